"""Exact Shapley values of tree ensembles. docs/tree-engine.md has the mathematics."""

from shapframe.algorithms.tree.engine import TreeEngine
from shapframe.algorithms.tree.games import Background, Independent, cover_game, marginal_game

__all__ = ["Background", "Independent", "TreeEngine", "cover_game", "marginal_game"]
