"""Which algorithm serves a problem. The explained rows have no say, so batching changes nothing."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from shapframe.errors import listing
from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import Problem
from shapframe.solvers.compiled import CompiledSolver
from shapframe.solvers.exact import Enumerator
from shapframe.solvers.linear import LinearSolver
from shapframe.solvers.linear_leaves import LinearLeafSolver
from shapframe.solvers.loss import LossSolver
from shapframe.solvers.native import NativeSolver
from shapframe.solvers.sampled import KernelSolver, PermutationSolver
from shapframe.solvers.solver import Solver, UnsupportedError
from shapframe.solvers.sums import SumSolver, splits
from shapframe.solvers.surrogate import SurrogateSolver
from shapframe.solvers.tree import TreeSolver

SOLVERS: tuple[type[Solver], ...] = (
    TreeSolver,
    LinearLeafSolver,
    NativeSolver,
    LinearSolver,
    Enumerator,
    CompiledSolver,
    PermutationSolver,
    KernelSolver,
    SurrogateSolver,
)
"""In the order in which `algorithm="auto"` tries them."""


def choose_solver(problem: Problem) -> Solver:
    """The first solver that is wanted and can serve. Else the most telling refusal is raised."""
    if problem.options.scale == "loss":
        return LossSolver(problem, choose_solver)
    if splits(problem):
        return SumSolver(problem, choose_solver)
    refusals = []
    for solver in SOLVERS:
        if problem.options.algorithm in ("auto", solver.algorithm):
            try:
                return solver.create(problem)
            except UnsupportedError as refusal:
                refusals.append(refusal)
    # Of the two samplers of permutations, the plain one takes more problems.
    raise ValueError(str(refusals[-1 if problem.options.algorithm == "permutation" else 0]))


def with_background(solver: Solver, background: pd.DataFrame, **changes: Any) -> Solver:
    """A solver of the same interventional problem with another background, and other options."""
    problem = replace(solver.problem.with_options(**changes), background=background)
    if isinstance(solver, SurrogateSolver):  # Its trees are a control against any background.
        game = InterventionalGame(problem, background, problem.runs_compiled)
        return SurrogateSolver(game, solver.surrogate)
    return choose_solver(problem)


def is_sampler(algorithm: str) -> bool:
    """Whether the values of an algorithm, as a result names it, have standard errors."""
    return any(solver.algorithm == algorithm and not solver.exact for solver in SOLVERS)


def fallback_warning(solvers: Collection[Solver]) -> str:
    """What to tell a caller who left the choice to us, and whose trees the engine cannot take."""
    model = next(iter(solvers)).problem.model_output.model
    chosen = {solver.algorithm for solver in solvers if solver.problem.options.algorithm == "auto"}
    if not ((opaque := model.structure.opaque) and opaque.reason and chosen):
        return ""
    return (
        f"This {model.kind} has {opaque.reason}, which the tree engine cannot represent. "
        f"It is explained by the slower algorithm {listing(sorted(chosen))}. {opaque.remedy}"
    )


against, fallback_notice = with_background, fallback_warning  # TRANSITION
