"""The one ensemble that every tree model is turned into, and its prediction."""

from shapframe.trees.ensemble import LEAF, Ensemble, Tree

__all__ = ["LEAF", "Ensemble", "Tree"]
