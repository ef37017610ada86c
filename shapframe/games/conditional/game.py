"""The conditional game: absent players are drawn given the present ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.value_function import ValueFunction
from shapframe.core import columns
from shapframe.core.players import Players
from shapframe.games.conditional import gaussian, matching
from shapframe.games.conditional.fields import fields_of
from shapframe.games.conditional.table import Table
from shapframe.games.game import Game
from shapframe.games.interventional import InterventionalGame
from shapframe.games.keys import value_keys
from shapframe.games.problem import CHUNK_VALUES, Problem


class Donors(Protocol):
    def donors(self, matrix: Floats, present: Bools, references: Ints) -> Callable[[Ints], Ints]:
        """From some rows of `matrix` to each absent column's donor row: (columns, n, rows)."""


def learn_column(values: "pd.Series[Any]") -> columns.Column:
    column = columns.Column.learn(values)
    if column.kind != "label":
        return column
    counts = values.value_counts()
    return replace(column, levels=tuple(sorted(column.levels, key=lambda level: -counts[level])))


def encode_columns(frame: pd.DataFrame, known: list[columns.Column]) -> Floats:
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
        super().__init__(
            problem, references, problem.runs_compiled, np.arange(len(problem.players))
        )
        self.weights = (problem.weights / copies).repeat(copies)
        self.conditioner, self.known, self.table = name, known, table
        self.column_players = problem.players.positions(problem.players.columns)
        if name in ("gaussian", "copula"):  # A coalition's slopes take this much room.
            self.batch = min(self.batch, CHUNK_VALUES // table.n_columns**2)

    def encode(self, frame: pd.DataFrame) -> Floats:
        return encode_columns(frame, self.known)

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

    def value_function(self, frame: pd.DataFrame) -> "_GaussianValues":
        return _GaussianValues(self, frame)


class _GaussianValues(ValueFunction[tuple[Bools, Callable[[Floats], Floats]]]):
    def __init__(self, game: GaussianGame, frame: pd.DataFrame) -> None:
        self.game, self.matrix = game, game.encode(frame).T
        self.regression = gaussian.Regression(game.table.matrix, game.table.n_observations)

    def plan(self, coalitions: Bools, references: Ints) -> tuple[Bools, Callable[[Floats], Floats]]:
        present = coalitions[:, self.game.column_players]
        return present, self.regression.mover(present, references)

    def __call__(self, plan: tuple[Bools, Callable[[Floats], Floats]], rows: Ints) -> Floats:
        (present, move), game, matrix = plan, self.game, self.matrix[rows]
        hybrids = np.where(present[:, None], matrix, move(matrix)).reshape(-1, matrix.shape[1])
        frame = pd.DataFrame(hybrids, None, game.references.columns, copy=False)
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
