"""TRANSITION: use `Ensemble.weighted_sum`."""

from shapframe.trees.ensemble import Ensemble

weighted_sum = Ensemble.weighted_sum
