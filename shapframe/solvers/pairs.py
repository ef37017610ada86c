"""Exact Shapley interaction values, on top of a solver of Shapley values."""

from functools import partial

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms import enumeration
from shapframe.algorithms.value_function import Attribution
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.runtime.progress import ProgressCallback, part_of
from shapframe.solvers.exact import Enumerator
from shapframe.solvers.linear import SumSolver, splits_into_members
from shapframe.solvers.radial import QuadratureSolver
from shapframe.solvers.registry import choose_solver
from shapframe.solvers.solver import Solver
from shapframe.solvers.tree import LinearLeafSolver, NativeSolver, TreeSolver


def pair_solver(problem: Problem, shown: Ints) -> Solver:
    if splits_into_members(problem):
        return SumSolver(problem, partial(pair_solver, shown=shown))
    return PairSolver(problem, shown)


class PairSolver(Solver):
    """Its values are (outputs, partners, shown players, rows).

    Two players each get half of their interaction. What is left of a player's Shapley value is
    its interaction with itself.
    """

    exact = True

    def __init__(self, problem: Problem, shown: Ints) -> None:
        solver = choose_solver(problem)
        if isinstance(solver, LinearLeafSolver | QuadratureSolver):  # They have no pairs.
            solver = choose_solver(problem.with_options(algorithm="exact"))
        if not solver.exact or isinstance(solver, NativeSolver):
            raise ValueError(
                f"Interactions are exact, but this takes the {solver.algorithm!r} algorithm. "
                f"They need the tree engine, or a background and at most {enumeration.MAX_PLAYERS} "
                "players whose coalitions × background rows fit the budget. Use groups=, or a "
                "smaller background."
            )
        super().__init__(problem)
        self.solver, self.shown = solver, shown
        self.algorithm, self.uses_replica = solver.algorithm, solver.uses_replica
        self.conditioner = solver.conditioner
        n = len(problem.players)
        wanted = np.isin(np.arange(n), shown)
        self.first, self.second = np.nonzero(
            np.triu((wanted | wanted[:, None]) & _may_interact(solver, n), 1)
        )
        self.pairs = np.full((n, n), -1)
        serial = np.arange(len(self.first))
        self.pairs[self.first, self.second] = self.pairs[self.second, self.first] = serial
        width = n * len(shown) * len(problem.model_output.labels)
        self.chunk = min(solver.chunk, max(64, 4 * CHUNK_VALUES // width))
        if isinstance(solver, TreeSolver) and len(serial):
            solver.engine.saves_memory = True
            self.engine = solver.engine.for_pairs(self.pairs)

    @property
    def model_rows(self) -> float:
        return self.solver.model_rows

    def warning(self, frame: pd.DataFrame) -> str:
        return self.solver.warning(frame)

    def _halves(self, frame: pd.DataFrame, advance: ProgressCallback) -> tuple[Attribution, Floats]:
        """Return the Shapley values, and half of each interaction: (outputs, pairs, rows)."""
        solver = self.solver
        if isinstance(solver, TreeSolver) and len(self.first):
            halves, _ = self.engine(self.problem.encode(frame), part_of(advance, 0.75))
            halves *= np.where(self.problem.model_output.mirrored, -1.0, 1.0)[:, None, None]
            return solver(frame, part_of(advance, 0.25)), halves
        shape = (len(self.problem.model_output.labels), max(len(self.first), 1), len(frame))
        halves = np.zeros(shape)
        if not isinstance(solver, Enumerator):  # A linear model, or no two players that interact.
            return solver(frame, advance), halves
        worth, slot = solver.worth(frame, advance), {p: i for i, p in enumerate(solver.active)}
        for pair, (i, j) in enumerate(zip(self.first, self.second, strict=True)):
            halves[:, pair] = enumeration.interaction(worth, slot[i], slot[j]) / 2
        return solver.of_worth(worth), halves

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        attribution, halves = self._halves(frame, advance)
        pairs = self.pairs[:, self.shown]
        values = halves[:, pairs]
        values[:, pairs < 0] = 0
        diagonal = (self.shown, np.arange(len(self.shown)))
        values[:, *diagonal] = attribution.values[:, self.shown] - values.sum(axis=1)
        return attribution._replace(values=values)


def _may_interact(solver: Solver, n_players: int) -> Bools:
    """Mark the pairs of players that can interact. The others take no memory until the result."""
    if isinstance(solver, TreeSolver):
        return solver.engine.sharing_a_path(n_players)
    is_active = np.isin(
        np.arange(n_players), solver.active if isinstance(solver, Enumerator) else []
    )
    return is_active & is_active[:, None]
