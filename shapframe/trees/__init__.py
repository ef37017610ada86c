"""The one ensemble that every tree model is turned into, and its prediction."""

from shapframe.trees.ensemble import Ensemble
from shapframe.trees.nodes import LEAF, Tree, category_table

__all__ = ["LEAF", "Ensemble", "Tree", "category_table"]
