"""Rows that take some players' values from one row and the rest from another."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from shapframe import columns
from shapframe._types import Floats, Ints
from shapframe.players import Players
from shapframe.shapley.game import Payoff
from shapframe.solvers.problem import Problem


class Hybrids:
    """Evaluates hybrids of references and explained rows, over the `active` players.

    `compiled` uses our copy of the model. Otherwise the model itself gets frames with the dtypes
    that it was given.
    """

    def __init__(
        self, problem: Problem, references: pd.DataFrame, active: Ints, compiled: bool
    ) -> None:
        self.problem, self.compiled = problem, compiled
        self.references = problem.readout.select(references)
        self._encoded = problem.encode(references) if compiled else np.empty((0, 0))
        slot = np.zeros(len(problem.players), dtype=np.int64)  # The others may follow any player.
        slot[active] = np.arange(len(active))
        inputs = problem.players.positions(problem.readout.inputs)
        self._slots = slot[problem.feature_players if compiled else inputs]

    def payoff(self, rows: pd.DataFrame) -> Payoff:
        problem, readout = self.problem, self.problem.readout
        if self.compiled:
            pool = np.concatenate([self._encoded, problem.encode(rows)], axis=1)

            def of_copy(picks: Ints) -> Floats:
                matrix = np.empty((len(pool), picks.shape[1]))
                for feature, slot in enumerate(self._slots):
                    pool[feature].take(picks[slot], out=matrix[feature], mode="clip")
                return readout.of_margins(problem.replica.form.predict(matrix, problem.n_jobs))

            return of_copy

        pairs = zip(self.references.items(), readout.select(rows).items(), strict=True)
        stacks = [stack(first, second) for (_, first), (_, second) in pairs]

        def of_model(picks: Ints) -> Floats:
            taken = {
                position: pd.Series(own.array.take(picks[slot]), dtype=own.dtype, copy=False)
                for position, (own, slot) in enumerate(zip(stacks, self._slots, strict=True))
            }
            frame = pd.DataFrame(taken, copy=False)
            frame.columns = self.references.columns
            return readout.own(frame)

        return of_model


def stack(references: "pd.Series[Any]", rows: "pd.Series[Any]") -> "pd.Series[Any]":
    """Two columns end to end, in a dtype that holds both and stays categorical if either is."""
    parts = [references, rows]
    if references.dtype == rows.dtype:
        return pd.concat(parts, ignore_index=True)
    categorical = [part for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]
    if categorical:
        known = categorical[0].cat
        seen = [label for part in parts for label in part.dropna().unique().tolist()]
        levels = list(dict.fromkeys([*known.categories, *seen]))
        dtype = pd.CategoricalDtype(levels, known.ordered)
        return pd.concat([part.astype(object).astype(dtype) for part in parts], ignore_index=True)
    kinds = {columns.kind_of(part) for part in parts if part.notna().any()}
    if len(kinds) > 1:
        raise ValueError(
            f"Column {rows.name!r} is {references.dtype} in the background but {rows.dtype} in "
            f"the explained rows, which hold {rows.dropna().iloc[0]!r}. Give both the same type."
        )
    joined = pd.concat(parts, ignore_index=True)
    if kinds == {"number"} and joined.dtype == object:
        return pd.Series(columns.numbers(joined))
    return joined


def value_keys(frame: pd.DataFrame, players: Players, active: Ints) -> Ints:
    """(players, rows): a random 64-bit number for each distinct value of each active player."""
    rng = np.random.default_rng(0)
    keys = np.zeros((len(active), len(frame)), dtype=np.uint64)
    for key, player in zip(keys, active, strict=True):
        own: list[Hashable] = players.members[players.names[player]]
        for _, values in columns.select(frame, own).items():
            positions, distinct = pd.factorize(values)
            key += rng.integers(2**64, size=len(distinct) + 1, dtype=np.uint64)[positions]
    return keys


def widen(values: Floats, active: Ints, n_players: int) -> Floats:
    """From (outputs, active players, rows) to every player, with 0 for the others."""
    wide = np.zeros((len(values), n_players, values.shape[-1]))
    wide[:, active] = values
    return wide
