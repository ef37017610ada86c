"""`sf.plot`: pictures of a result. Each takes `ax=`, returns the Axes and never calls `show`."""

from shapframe.plot.beeswarm import beeswarm
from shapframe.plot.compare import compare
from shapframe.plot.contrast import contrast
from shapframe.plot.correlated_groups import correlated_groups
from shapframe.plot.dependence import dependence
from shapframe.plot.disparity import disparity
from shapframe.plot.drift import drift
from shapframe.plot.effect import effect
from shapframe.plot.evaluate import evaluate
from shapframe.plot.gaps import gaps
from shapframe.plot.heatmap import heatmap
from shapframe.plot.importance import importance
from shapframe.plot.interactions import interactions
from shapframe.plot.link import link
from shapframe.plot.monotonicity import monotonicity
from shapframe.plot.partial_dependence import partial_dependence
from shapframe.plot.proxies import proxies
from shapframe.plot.select_features import select_features
from shapframe.plot.waterfall import waterfall
from shapframe.plot.weak_spots import weak_spots

bar = importance

__all__ = [
    "bar",
    "beeswarm",
    "compare",
    "contrast",
    "correlated_groups",
    "dependence",
    "disparity",
    "drift",
    "effect",
    "evaluate",
    "gaps",
    "heatmap",
    "importance",
    "interactions",
    "link",
    "monotonicity",
    "partial_dependence",
    "proxies",
    "select_features",
    "waterfall",
    "weak_spots",
]
