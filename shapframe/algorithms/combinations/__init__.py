"""Oblivious trees whose splits may read several features at once, as CatBoost's do."""

from shapframe.algorithms.combinations.arrays import ABOVE, EQUAL, LABEL
from shapframe.algorithms.combinations.trees import CombinedTrees

__all__ = ["ABOVE", "EQUAL", "LABEL", "CombinedTrees"]
