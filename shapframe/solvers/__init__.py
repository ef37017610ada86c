"""The algorithms, bound to a model, its players and its background."""

from shapframe.solvers.choice import choose_solver, obstacle_notice
from shapframe.solvers.problem import Problem, Solver

__all__ = ["Problem", "Solver", "choose_solver", "obstacle_notice"]
