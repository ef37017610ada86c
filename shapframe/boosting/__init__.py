"""Gradient-boosted trees on histograms.

`training` checks the input with `targets` and `options`, bins it with `binning`, and then
alternates between `losses` and `growing`, whose loops are in `kernels`. The outcome is a `model`.
"""

from shapframe.boosting.model import BoostedTrees
from shapframe.boosting.training import fit

__all__ = ["BoostedTrees", "fit"]
