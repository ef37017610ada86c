"""The algorithms, bound to a model, its players and its background."""

from shapframe.solvers.registry import against, choose_solver, fallback_notice, is_sampler
from shapframe.solvers.solver import Solver

__all__ = ["Solver", "against", "choose_solver", "fallback_notice", "is_sampler"]
