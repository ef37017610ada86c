"""Gradient-boosted trees on histograms.

`training` checks the input with `targets` and `options`, bins it with `binning`, and then
alternates between `losses` and `growing`, whose loops are in `kernels`. The outcome is a `model`,
which `serialization` saves and loads.
"""

from shapframe.boosting.model import BoostedTrees, load_model
from shapframe.boosting.training import fit

__all__ = ["BoostedTrees", "fit", "load_model"]
