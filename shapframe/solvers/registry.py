"""Which algorithm serves a problem. The explained rows have no say, so batching changes nothing."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from shapframe.errors import listing
from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import Problem
from shapframe.runtime.batches import IS_ONE_OF_MANY, marked
from shapframe.solvers.controlled import CompiledSolver, SurrogateSolver
from shapframe.solvers.exact import Enumerator
from shapframe.solvers.linear import LinearSolver, SumSolver, splits_into_members
from shapframe.solvers.loss import LossSolver
from shapframe.solvers.radial import QuadratureSolver
from shapframe.solvers.sampled import KernelSolver, PermutationSolver
from shapframe.solvers.solver import Solver, UnsupportedError
from shapframe.solvers.tree import LinearLeafSolver, NativeSolver, TreeSolver

SOLVERS: tuple[type[Solver], ...] = (
    TreeSolver,
    LinearLeafSolver,
    NativeSolver,
    LinearSolver,
    QuadratureSolver,
    Enumerator,
    CompiledSolver,
    PermutationSolver,
    KernelSolver,
    SurrogateSolver,
)
"""Every algorithm, in the order in which `algorithm="auto"` tries them. Those for one kind of leaf
come first. `SumSolver` and `LossSolver` only divide a problem among these."""


def choose_solver(problem: Problem) -> Solver:
    """Make the first solver that is wanted and can serve, or raise the most telling refusal."""
    if problem.options.scale == "loss":
        return LossSolver(problem, choose_solver)
    if splits_into_members(problem):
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
    """Make a solver of the same interventional problem, with another background and options."""
    problem = replace(solver.problem.with_options(**changes), background=background)
    with marked(IS_ONE_OF_MANY):
        if isinstance(solver, SurrogateSolver):  # Its trees are a control against any background.
            game = InterventionalGame(problem, background, problem.runs_compiled)
            return SurrogateSolver(game, solver.surrogate)
        return choose_solver(problem)


def is_sampler(algorithm: str) -> bool:
    """Whether the values of an algorithm, as a result names it, have standard errors."""
    return any(solver.algorithm == algorithm and not solver.exact for solver in SOLVERS)


def fallback_warning(solvers: Collection[Solver]) -> str:
    """Say why a model is slow and what would help, if the caller left the algorithm to us."""
    model = next(iter(solvers)).problem.model_output.model
    chosen = {solver.algorithm for solver in solvers if solver.problem.options.algorithm == "auto"}
    if not ((opaque := model.structure.opaque) and opaque.reason and chosen):
        return ""
    return (
        f"This {model.kind} has {opaque.reason}, which the tree engine cannot represent. "
        f"It is explained by the slower algorithm {listing(sorted(chosen))}. {opaque.remedy}"
    )
