"""The conditional game on frames, and the choice of a conditioner."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any, Protocol

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.sampling import Play
from shapframe.core import columns
from shapframe.core.players import Players
from shapframe.errors import listing
from shapframe.games.conditional import gaussian, matching
from shapframe.games.conditional.fields import fields_of
from shapframe.games.conditional.table import Table
from shapframe.games.game import Game
from shapframe.games.interventional import InterventionalGame, value_keys
from shapframe.games.problem import CHUNK_VALUES, Problem

_FEWEST_ROWS = 10
_MOST_LEVELS = 20
"""A column with more distinct values counts as continuous."""


class UnsuitedError(ValueError):
    """A conditioner cannot take the background."""


class Donors(Protocol):
    def donors(self, matrix: Floats, present: Bools, references: Ints) -> Callable[[Ints], Ints]:
        """From some rows of `matrix` to each absent column's donor row: (columns, n, rows)."""


def conditional_game(problem: Problem, compiled: bool) -> "ConditionalGame":
    """The game of the conditioner asked for, or of the one that suits the background."""
    background = problem.background
    known = [_learn(values) for _, values in background.items()]
    labelled = np.array([column.kind == "label" for column in known])
    table = Table(_encode(background, known), labelled)
    unfit = [c.name for c, own in zip(known, table.matrix, strict=True) if not _is_real(c, own)]
    name = problem.conditioner
    if name == "auto":
        name = _suited(table, not unfit, all(own.kind == "f" for own in background.dtypes))
    elif name == "gaussian":
        unfit += [column for column, values in background.items() if values.dtype.kind == "m"]
    if name in ("gaussian", "copula") and unfit:
        raise UnsuitedError(
            f"The {name!r} conditioner needs finite numbers, but the background has text, times or "
            f"missing values in {listing(unfit)}. Use conditioner='tree'."
        )
    fewest = {"matching": 2, "tree": _FEWEST_ROWS}.get(name, max(_FEWEST_ROWS, len(known) + 2))
    if table.n_rows < fewest:
        raise UnsuitedError(
            f"The background is too small to condition on: it has {table.n_rows} rows, and the "
            f"{name!r} conditioner needs at least {fewest}. Pass more, such as the training data."
        )
    return (GaussianGame if name == "gaussian" else DonorGame)(
        problem, compiled, name, known, table
    )


def _learn(values: "pd.Series[Any]") -> columns.Column:
    column = columns.Column.learn(values)
    if column.kind != "label":
        return column
    counts = values.value_counts()
    return replace(column, levels=tuple(sorted(column.levels, key=lambda level: -counts[level])))


def _encode(frame: pd.DataFrame, known: list[columns.Column]) -> Floats:
    """A label that the background lacks gets a code of its own, which nothing matches."""
    matrix = columns.encode(frame, known)
    return np.where(np.isnan(matrix) & frame.notna().to_numpy().T, np.inf, matrix)


def _is_real(column: columns.Column, values: Floats) -> bool:
    return column.kind == "number" and bool(np.isfinite(values).all())


def _suited(table: Table, all_real: bool, all_floats: bool) -> str:
    levels = [len(np.unique(own)) for own in table.sorted]
    if max(levels) <= _MOST_LEVELS:
        cases = len(np.unique(value_keys(pd.DataFrame(table.matrix.T))))
        if prod(levels) <= table.n_rows or 3 * cases <= table.n_rows:
            return "matching"
    continuous = all(n == 1 or n > min(_MOST_LEVELS, table.n_rows - 1) for n in levels)
    if all_real and continuous and table.n_rows > 2 * len(levels) and gaussian.is_monotone(table):
        whole = (table.matrix % 1 == 0).all(axis=1) & (np.array(levels) > 1)
        may_move = all_floats and not whole.any()  # Off its grid, a value may mean nothing.
        return "gaussian" if may_move and gaussian.is_normal(table) else "copula"
    return "tree"


class ConditionalGame(Game):
    """Every player is active: one that the model ignores still tells about the others."""

    def __init__(
        self, problem: Problem, compiled: bool, name: str, known: list[columns.Column], table: Table
    ) -> None:
        super().__init__(problem, problem.background, compiled, np.arange(len(problem.players)))
        self.conditioner, self.known, self.table = name, known, table
        self.column_players = problem.players.positions(problem.players.columns)
        if name in ("gaussian", "copula"):  # A coalition's slopes take this much room.
            self.batch = min(self.batch, CHUNK_VALUES // table.n_columns**2)

    def encode(self, frame: pd.DataFrame) -> Floats:
        return _encode(frame, self.known)

    def notice(self, frame: pd.DataFrame) -> str:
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
    """Absent columns take new values, which need not occur in the background."""

    def play(self, rows: pd.DataFrame) -> Play:
        regression, own = gaussian.Regression(self.table.matrix), self.encode(rows).T

        def against(coalitions: Bools, references: Ints) -> Callable[[Ints], Floats]:
            present = coalitions[:, self.column_players]
            move = regression.mover(present, references)

            def worths(some: Ints) -> Floats:
                hybrids = np.where(present[:, None], own[some], move(own[some]))
                frame = pd.DataFrame(
                    hybrids.reshape(-1, own.shape[1]), None, rows.columns, copy=False
                )
                return self.outputs(frame).reshape(len(references), len(some), self.n_outputs)

            return worths

        return against


class _ByField:
    """The tree conditioner, with one donor for all the columns of a field."""

    def __init__(self, table: Table, players: Ints, n_jobs: int | None) -> None:
        from shapframe.games.conditional.chain import Chain

        self.fields = fields_of(table, players)
        self.field_of = np.empty(table.n_columns, dtype=np.int64)
        for i, field in enumerate(self.fields):
            self.field_of[field.columns] = i
        labelled = np.array([field.labelled for field in self.fields])
        self.chain = Chain(Table(self._encode(table.matrix), labelled), n_jobs)

    def _encode(self, matrix: Floats) -> Floats:
        return np.array([field.encode(matrix) for field in self.fields])

    def donors(self, matrix: Floats, present: Bools, references: Ints) -> Callable[[Ints], Ints]:
        firsts = [field.columns[0] for field in self.fields]
        find = self.chain.donors(self._encode(matrix), present[:, firsts], references)
        if len(firsts) == len(matrix):
            return find
        return lambda some: find(some)[self.field_of]


class DonorGame(ConditionalGame):
    """Each absent column takes the value of some background row, with its dtype."""

    def __init__(
        self, problem: Problem, compiled: bool, name: str, known: list[columns.Column], table: Table
    ) -> None:
        super().__init__(problem, compiled, name, known, table)
        by_column = replace(problem, players=Players.of(problem.players.columns))
        self.hybrids = InterventionalGame(by_column, problem.background, compiled)
        self.source: Donors
        if name == "tree":
            self.source = _ByField(table, self.column_players, problem.n_jobs)
        else:
            self.source = gaussian.Copula(table) if name == "copula" else matching.Matching(table)

    def play(self, rows: pd.DataFrame) -> Play:
        payoff, matrix, read = self.hybrids.payoff(rows), self.encode(rows), self.hybrids.active

        def against(coalitions: Bools, references: Ints) -> Callable[[Ints], Floats]:
            present = coalitions[:, self.column_players]
            donors = self.source.donors(matrix, present, references)

            def worths(some: Ints) -> Floats:
                own = self.table.n_rows + some
                picks = np.where(present.T[read, :, None], own, donors(some)[read])
                found = payoff(picks.reshape(len(read), -1))
                return found.reshape(len(references), len(some), self.n_outputs)

            return worths

        return against
