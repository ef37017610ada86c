"""The algorithms, bound to a model, its players and its background."""

from shapframe.solvers.registry import choose_solver, fallback_warning, is_sampler, with_background
from shapframe.solvers.solver import Solver

__all__ = ["Solver", "choose_solver", "fallback_warning", "is_sampler", "with_background"]
