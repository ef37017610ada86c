"""The conditional game, in which absent players are drawn given the present ones.

Each conditioner moves the absent columns of a reference so that they suit the present ones, and
keeps what is particular to that reference. So the empty coalition gets the background itself, and
independent columns do not move at all. docs/methods.md describes the conditioners.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any, Protocol

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.value_function import ValueFunction
from shapframe.core import columns, weights
from shapframe.core.kinds import MOST_LEVELS, Domain
from shapframe.core.players import Players
from shapframe.errors import listing
from shapframe.games.conditional import gaussian, matching
from shapframe.games.conditional.table import Table, fields_of
from shapframe.games.game import Game, value_keys
from shapframe.games.interventional import InterventionalGame
from shapframe.games.pool import stack
from shapframe.games.problem import CHUNK_VALUES, Problem

_FEWEST_ROWS = 10


class UnsuitedError(ValueError):
    """A conditioner cannot take the background."""


def conditional_game(problem: Problem) -> "ConditionalGame":
    """Make the game of the conditioner asked for, or of the one that suits the background."""
    background = problem.background
    copies = weights.copies(problem.given_weights)
    repeated = background.iloc[np.arange(len(copies)).repeat(copies)]
    counted = weights.are_counts(problem.given_weights)
    redundancy = 1 if counted else len(repeated) / weights.effective_size(problem.weights)
    known = [_learn_column(values) for _, values in repeated.items()]
    labelled = np.array([column.kind == "label" for column in known])
    table = Table(_encode_columns(repeated, known), labelled, redundancy)
    is_number = np.array([column.kind == "number" for column in known], dtype=bool)
    is_real = is_number & np.isfinite(table.matrix).all(axis=1)
    unfit = [known[position].name for position in np.flatnonzero(~is_real)]
    name: str = problem.options.conditioner
    if name == "auto":
        name = _suited(table, not unfit, all(dtype.kind == "f" for dtype in background.dtypes))
    elif name == "gaussian":
        unfit += [column for column, values in background.items() if values.dtype.kind == "m"]
    if name in ("gaussian", "copula") and unfit:
        raise UnsuitedError(
            f"The {name!r} conditioner needs finite numbers, but the background has text, times or "
            f"missing values in {listing(unfit)}. Use conditioner='tree'."
        )
    fewest = {"matching": 2, "tree": _FEWEST_ROWS}.get(name, max(_FEWEST_ROWS, len(known) + 2))
    if table.n_observations < fewest:
        size = f"{'it has' if counted else 'its weights amount to'} {table.n_observations} rows"
        raise UnsuitedError(
            f"The background is too small to condition on: {size}, and the "
            f"{name!r} conditioner needs at least {fewest}. Pass more, such as the training data."
        )
    return (GaussianGame if name == "gaussian" else DonorGame)(problem, name, known, table, copies)


def _suited(table: Table, all_real: bool, all_floats: bool) -> str:
    levels = [len(np.unique(values)) for values in table.sorted]
    if max(levels) <= MOST_LEVELS:
        cases = len(np.unique(value_keys(pd.DataFrame(table.matrix.T))))
        if prod(levels) <= table.n_observations or 3 * cases <= table.n_observations:
            return "matching"
    continuous = all(n == 1 or n > min(MOST_LEVELS, table.n_observations - 1) for n in levels)
    has_enough_rows = table.n_observations > 2 * len(levels)
    if all_real and continuous and has_enough_rows and gaussian.is_monotone(table):
        whole = (table.matrix % 1 == 0).all(axis=1) & (np.array(levels) > 1)
        may_move = all_floats and not whole.any()  # Off its grid, a value may mean nothing.
        return "gaussian" if may_move and gaussian.is_normal(table) else "copula"
    return "tree"


class Donors(Protocol):
    def donors(self, matrix: Floats, present: Bools, references: Ints) -> Callable[[Ints], Ints]:
        """From some rows of `matrix` to each absent column's donor row: (columns, n, rows)."""


def _learn_column(values: "pd.Series[Any]") -> columns.Column:
    column = columns.Column.learn(values)
    if column.kind != "label":
        return column
    counts = values.value_counts()
    return replace(column, levels=tuple(sorted(column.levels, key=lambda level: -counts[level])))


def _encode_columns(frame: pd.DataFrame, known: list[columns.Column]) -> Floats:
    """A label that the background lacks gets a code of its own, which nothing matches."""
    frame = columns.select(frame, [column.name for column in known])
    matrix = columns.encode(frame, known)
    return np.where(np.isnan(matrix) & frame.notna().to_numpy().T, np.inf, matrix)


class ConditionalGame(Game):
    """Every player is active: one that the model ignores still tells about the others.

    The table and the references have so many `copies` of each background row, which share its
    weight.
    """

    def __init__(
        self, problem: Problem, name: str, known: list[columns.Column], table: Table, copies: Ints
    ) -> None:
        references = problem.background.iloc[np.arange(len(copies)).repeat(copies)]
        everyone = np.arange(len(problem.players))
        super().__init__(problem, references, problem.runs_compiled, everyone)
        self.weights = (problem.weights / copies).repeat(copies)
        self.conditioner, self.known, self.table = name, known, table
        self.column_players = problem.players.positions(problem.players.columns)
        if name in ("gaussian", "copula"):  # A coalition's slopes take this much memory.
            self.batch = min(self.batch, CHUNK_VALUES // table.n_columns**2)

    def encode(self, frame: pd.DataFrame) -> Floats:
        return _encode_columns(frame, self.known)

    def warning(self, frame: pd.DataFrame) -> str:
        if self.conditioner != "matching" or not len(frame):
            return ""
        case = value_keys(pd.DataFrame(np.hstack([self.table.matrix, self.encode(frame)]).T))
        alone = ~np.isin(case[self.table.n_rows :], case[: self.table.n_rows])
        if not alone.any():
            return ""
        return (
            f"{alone.sum()} of {len(frame)} rows match no background row. Where nothing matches "
            "a coalition's values, its absent features are drawn as for method='interventional'. "
            "Pass a larger background, or use conditioner='tree'."
        )


class GaussianGame(ConditionalGame):
    """Absent columns take new values, which need not occur in the background.

    Flags, codes and counts go to the nearest value that can occur, and every dtype is kept.
    """

    @cached_property
    def rounded(self) -> dict[int, Domain]:
        """The columns that cannot take every number, by their position."""
        domains = enumerate(Domain.of(values) for _, values in self.references.items())
        return {i: domain for i, domain in domains if domain.discrete or domain.whole}

    def value_function(self, frame: pd.DataFrame) -> "_GaussianValues":
        return _GaussianValues(self, frame)


class _GaussianValues(ValueFunction[tuple[Bools, Callable[[Floats], Floats]]]):
    def __init__(self, game: GaussianGame, frame: pd.DataFrame) -> None:
        self.game, self.matrix = game, game.encode(frame).T
        self.regression = gaussian.Regression(game.table.matrix, game.table.n_observations)
        dtypes = {name: stack(seen, frame[name]).dtype for name, seen in game.references.items()}
        self.dtypes = {n: t for n, t in dtypes.items() if t.kind in "biuf" and t != np.float64}
        self.rounded = game.rounded

    def plan(self, coalitions: Bools, references: Ints) -> tuple[Bools, Callable[[Floats], Floats]]:
        present = coalitions[:, self.game.column_players]
        return present, self.regression.mover(present, references)

    def __call__(self, plan: tuple[Bools, Callable[[Floats], Floats]], rows: Ints) -> Floats:
        (present, move), game, matrix = plan, self.game, self.matrix[rows]
        moved = move(matrix)
        for position, domain in self.rounded.items():
            values = moved[..., position]
            below, above = domain.round_down(values), domain.round_up(values)
            values[:] = np.where(np.isnan(below) | (above - values < values - below), above, below)
        hybrids = np.where(present[:, None], matrix, moved).reshape(-1, matrix.shape[1])
        frame = pd.DataFrame(hybrids, None, game.references.columns, copy=False)
        frame = frame.astype(self.dtypes) if self.dtypes else frame
        return game.outputs(frame).reshape(len(present), len(rows), game.n_outputs)


class _ByField:
    """The tree conditioner, with one donor for all the columns of a field."""

    def __init__(self, table: Table, players: Ints, n_jobs: int | None) -> None:
        from shapframe.games.conditional.chain import Chain

        self.fields = fields_of(table, players)
        self.field_of = np.empty(table.n_columns, dtype=np.int64)
        for i, field in enumerate(self.fields):
            self.field_of[field.columns] = i
        labelled = np.array([field.labelled for field in self.fields])
        self.chain = Chain(Table(self._encode(table.matrix), labelled, table.redundancy), n_jobs)

    def _encode(self, matrix: Floats) -> Floats:
        return np.array([field.encode(matrix) for field in self.fields])

    def donors(self, matrix: Floats, present: Bools, references: Ints) -> Callable[[Ints], Ints]:
        firsts = [field.columns[0] for field in self.fields]
        find = self.chain.donors(self._encode(matrix), present[:, firsts], references)
        if len(firsts) == len(matrix):
            return find
        return lambda rows: find(rows)[self.field_of]


class DonorGame(ConditionalGame):
    """Each absent column takes the value of some background row, with its dtype."""

    def fit(self) -> None:
        _ = self.source, self.by_column

    @cached_property
    def source(self) -> Donors:
        if self.conditioner == "tree":
            return _ByField(self.table, self.column_players, self.problem.options.n_jobs)
        return (gaussian.Copula if self.conditioner == "copula" else matching.Matching)(self.table)

    @cached_property
    def by_column(self) -> InterventionalGame:
        """The game that mixes the donors' columns."""
        problem = replace(self.problem, players=Players.of(self.problem.players.columns))
        return InterventionalGame(problem, self.references, self.compiled)

    def value_function(self, frame: pd.DataFrame) -> "_DonorValues":
        return _DonorValues(self, frame)


class _DonorValues(ValueFunction[tuple[Bools, Callable[[Ints], Ints]]]):
    def __init__(self, game: DonorGame, frame: pd.DataFrame) -> None:
        self.game, self.matrix = game, game.encode(frame)
        self.hybrids = game.by_column.value_function(frame)

    def plan(self, coalitions: Bools, references: Ints) -> tuple[Bools, Callable[[Ints], Ints]]:
        present = coalitions[:, self.game.column_players]
        return present, self.game.source.donors(self.matrix, present, references)

    def __call__(self, plan: tuple[Bools, Callable[[Ints], Ints]], rows: Ints) -> Floats:
        (present, donors), game, read = plan, self.game, self.game.by_column.active
        picks = np.where(present.T[read, :, None], game.table.n_rows + rows, donors(rows)[read])
        outputs = self.hybrids.predict(picks.reshape(len(read), -1))
        return outputs.reshape(len(present), len(rows), game.n_outputs)
