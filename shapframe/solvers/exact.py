"""Exact values from every coalition."""

from abc import abstractmethod
from functools import cached_property, partial

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms import enumeration
from shapframe.algorithms.value_function import Attribution
from shapframe.games import marginals
from shapframe.games.conditional import ConditionalGame, matching
from shapframe.games.game import Game, player_keys, value_keys
from shapframe.games.interventional import InterventionalGame
from shapframe.games.problem import CHUNK_VALUES, Problem
from shapframe.runtime.progress import ProgressCallback, silent
from shapframe.runtime.threads import run, spans
from shapframe.solvers.row_by_row import RowByRow
from shapframe.solvers.solver import Batch, GameSolver, Solver, UnsupportedError, game_of, widen

AFFORDABLE = 65_536
"""Without a budget, "auto" enumerates up to this many model rows for each explained row."""
_FEW_ROWS = 4
_MOST_LISTED = 4 * AFFORDABLE


class Enumerator(GameSolver):
    """Finds the worth of every coalition."""

    algorithm, exact = "exact", True

    @classmethod
    def create(cls, problem: Problem) -> Solver:
        if problem.options.method in marginals.MARGINAL:
            factors = marginals.independent_factors(problem)
            _require_affordable(problem, len(problem.active), marginals.grid_size(factors))
            grid, weights = marginals.grid(problem, factors)
            on_grid = InterventionalGame(problem, grid, problem.runs_compiled)
            return InterventionalEnumerator(on_grid, weights)
        game = game_of(problem)
        n_players = len(game.active)
        if n_players > enumeration.MAX_PLAYERS:  # Before any work on the references.
            _require_affordable(problem, n_players, len(game.references))
        if isinstance(game, InterventionalGame):
            enumerator = InterventionalEnumerator(game)
            _require_affordable(problem, n_players, enumerator.n_references)
            return enumerator
        if isinstance(game, ConditionalGame) and game.conditioner == "matching":
            matcher = MatchingEnumerator(game)
            _require_affordable(problem, n_players, matcher.n_references, 256 * AFFORDABLE)
            return matcher
        _require_affordable(problem, n_players, len(game.references))
        return ConditionalEnumerator(game)

    def __init__(self, game: Game, n_references: int) -> None:
        super().__init__(game)
        self.active, self.n_references = game.active, n_references
        self.chunk = max(1, (CHUNK_VALUES >> len(self.active)) // game.n_outputs)

    @property
    def model_rows(self) -> float:
        return 2 ** len(self.active) * self.n_references

    @abstractmethod
    def worth(self, frame: pd.DataFrame, advance: ProgressCallback) -> Floats:
        """Return the worth of each coalition, (outputs, rows, 2^active players)."""

    def __call__(self, frame: pd.DataFrame, advance: ProgressCallback) -> Attribution:
        return self.of_worth(self.worth(frame, advance))

    def of_worth(self, worth: Floats) -> Attribution:
        values = enumeration.shapley_values(worth)
        values = widen(values, self.active, len(self.game.problem.players))
        return Attribution(values, worth[..., 0], worth[..., -1])


class InterventionalEnumerator(Enumerator):
    """The interventional game. Each distinct hybrid is evaluated once."""

    game: InterventionalGame

    def __init__(self, game: InterventionalGame, weights: Floats | None = None) -> None:
        self.weights = game.weights if weights is None else weights
        self.references = enumeration.References(player_keys(game, game.references), self.weights)
        super().__init__(game, len(self.references.weights))

    def worth(self, frame: pd.DataFrame, advance: ProgressCallback) -> Floats:
        hybrids, keys = self.game.value_function(frame), player_keys(self.game, frame)
        predict = partial(hybrids.predict, n_jobs=self.problem.options.n_jobs)
        return enumeration.coalition_worth(predict, keys, self.references, advance)

    @cached_property
    def row_by_row(self) -> RowByRow:
        return RowByRow(self.game, self.references)

    def is_few(self, batch: Batch) -> bool:
        """Whether these rows share too few hybrids with each other for that to be worth finding."""
        return len(batch) <= _FEW_ROWS and self.model_rows <= _MOST_LISTED

    def of_batch(self, batch: Batch, advance: ProgressCallback) -> Attribution:
        if not (self.is_few(batch) and (self.game.mixes_features or len(batch) == 1)):
            return super().of_batch(batch, advance)
        worth = self.row_by_row.hybrids.worth(self.row_by_row.outputs(batch))
        advance(1)
        return self.of_worth(worth)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "row_by_row"}


class ConditionalEnumerator(Enumerator):
    """Plays each coalition against each reference. That is exact, given the conditioner."""

    def __init__(self, game: Game) -> None:
        super().__init__(game, len(game.references))
        self.base = game.weights @ game.outputs(game.references)

    def worth(self, frame: pd.DataFrame, advance: ProgressCallback) -> Floats:
        game, n, n_players = self.game, self.n_references, len(self.active)
        value_function = game.value_function(frame)
        sums = np.zeros((1 << n_players, len(frame), game.n_outputs))
        total = (len(sums) - 2) * n
        for block in spans(total, game.batch):
            coalition, references = np.divmod(np.arange(block.start, block.stop) + n, n)
            plan = value_function.plan(enumeration.members(coalition, n_players), references)
            weights = game.weights[references, None, None]
            played, starts = np.unique(coalition, return_index=True)
            parts = spans(len(frame), max(1, game.batch // len(references)))
            positions = [np.arange(len(frame))[rows] for rows in parts]
            by_part = run(partial(value_function, plan), positions, game.threads)
            for rows, values in zip(parts, by_part, strict=True):
                sums[played, rows] += np.add.reduceat(values * weights, starts)
                advance(len(references) / total * values.shape[1] / len(frame))
        advance(total == 0)
        sums[0], sums[-1] = self.base, game.outputs(frame)
        return sums.T


class MatchingEnumerator(Enumerator):
    """A matching reference is its own hybrid, so the model is called only where none matches."""

    game: ConditionalGame

    def __init__(self, game: ConditionalGame) -> None:
        references = game.references
        self.fallback = InterventionalEnumerator(
            InterventionalGame(game.problem, references, game.compiled), game.weights
        )
        super().__init__(game, self.fallback.n_references)
        self.outputs = game.outputs(references)

    def worth(self, frame: pd.DataFrame, advance: ProgressCallback) -> Floats:
        game, fallback = self.game, self.fallback
        starts = np.unique(game.column_players, return_index=True)[1]
        matrix = game.encode(frame)
        _, first, which = np.unique(value_keys(frame), return_index=True, return_inverse=True)
        by_row = []
        for row in matrix.T[first]:
            agrees = np.logical_and.reduceat(matching.agreement(row, game.table.matrix), starts)
            by_row.append(matching.matched_worth(agrees, self.outputs, game.weights))
            advance(1 / len(first))
        worth = np.stack(by_row, axis=1)
        if len(alone := np.flatnonzero(np.isnan(worth[0, :, -1]))):
            present = enumeration.members(np.arange(worth.shape[-1]), len(self.active))
            coalitions = present[:, fallback.active] @ (1 << np.arange(len(fallback.active)))
            instead = fallback.worth(frame.iloc[first[alone]], silent)[..., coalitions]
            worth[:, alone] = np.where(np.isnan(worth[:, alone]), instead, worth[:, alone])
        return worth[:, which]


def _require_affordable(
    problem: Problem, n_players: int, n_references: float, affordable: int = AFFORDABLE
) -> None:
    insists = problem.options.algorithm == "exact"
    limit = int(problem.options.budget or (enumeration.MAX_MODEL_ROWS if insists else affordable))
    if n_players > enumeration.MAX_PLAYERS or 2**n_players * n_references > limit:
        raise UnsupportedError(
            f"Enumeration over {n_players} players and {n_references:,.0f} distinct "
            f"background rows takes 2^{n_players} × {n_references:,.0f} model rows for "
            f"each explained row. The limits are {enumeration.MAX_PLAYERS} players and a "
            f"budget of {limit:,} model rows. Use "
            "algorithm='auto', fewer players through groups=, or a smaller background."
        )
