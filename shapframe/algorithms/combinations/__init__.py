"""Oblivious trees whose splits may read several features at once, as CatBoost's do."""

from shapframe.algorithms.combinations.trees import ABOVE, EQUAL, LABEL, CombinedTrees

__all__ = ["ABOVE", "EQUAL", "LABEL", "CombinedTrees"]
