"""The algorithms, bound to a model, its players and its background."""

from shapframe.games.problem import Problem, Solver
from shapframe.solvers.registry import choose_solver, fallback_notice

__all__ = ["Problem", "Solver", "choose_solver", "fallback_notice"]
