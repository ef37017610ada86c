"""Gradient-boosted trees on histograms.

`training` checks the input with `options` and `objectives`, and bins it with `binning`. Each round
then takes the objective's derivatives and has `growing` fit a tree, whose loops are in `kernels`.
The outcome is a `model`.
"""

from shapframe.boosting.model import BoostedTrees, load_model
from shapframe.boosting.training import fit

__all__ = ["BoostedTrees", "fit", "load_model"]
