"""`sf.plot`: pictures of a result. Each takes `ax=`, returns the Axes and never calls `show`."""

from shapframe.plots.beeswarm import beeswarm
from shapframe.plots.compare import compare
from shapframe.plots.contrast import contrast
from shapframe.plots.dependence import dependence
from shapframe.plots.effect import effect
from shapframe.plots.heatmap import heatmap
from shapframe.plots.importance import importance
from shapframe.plots.interactions import interactions
from shapframe.plots.link import link
from shapframe.plots.waterfall import waterfall

bar = importance

__all__ = [
    "bar",
    "beeswarm",
    "compare",
    "contrast",
    "dependence",
    "effect",
    "heatmap",
    "importance",
    "interactions",
    "link",
    "waterfall",
]
