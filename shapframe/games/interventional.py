"""Rows that take some players' values from one row and the rest from another."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.sampling import Play
from shapframe.algorithms.value_function import Payoff
from shapframe.core import columns
from shapframe.games.game import Game
from shapframe.games.problem import Problem
from shapframe.runtime.memory import padded
from shapframe.trees import Ensemble


class InterventionalGame(Game):
    """The interventional game: absent players keep the values of a reference."""

    def __init__(self, problem: Problem, references: pd.DataFrame, compiled: bool) -> None:
        inputs = problem.players.positions(problem.model_output.inputs)
        active = problem.active if compiled else np.unique(inputs)
        super().__init__(problem, references, compiled, active)
        self._inputs = problem.model_output.select(references)
        self._encoded = problem.encode(references) if compiled else np.empty((0, 0))
        slot = np.zeros(len(problem.players), dtype=np.int64)  # The others may follow any player.
        slot[active] = np.arange(len(active))
        self._slots = slot[problem.feature_players if compiled else inputs]

    def payoff(self, rows: pd.DataFrame, n_jobs: int | None = 1) -> Payoff:
        problem, model_output = self.problem, self.problem.model_output
        if self.compiled:
            return self._of_copy(np.hstack([self._encoded, problem.encode(rows)]), n_jobs)
        pairs = zip(self._inputs.items(), model_output.select(rows).items(), strict=True)
        stacks = [stack(first, second) for (_, first), (_, second) in pairs]

        def of_model(picks: Ints) -> Floats:
            taken = {
                position: pd.Series(own.array.take(picks[slot]), dtype=own.dtype, copy=False)
                for position, (own, slot) in enumerate(zip(stacks, self._slots, strict=True))
            }
            frame = pd.DataFrame(taken, copy=False)
            frame.columns = self._inputs.columns
            return model_output.predict(frame)

        return of_model

    def _of_copy(self, pool: Floats, n_jobs: int | None) -> Payoff:
        form, of_margins = self.problem.replica.expression, self.problem.model_output.of_margins
        if not isinstance(form, Ensemble):
            return lambda picks: of_margins(
                form.predict(np.take_along_axis(pool, picks[self._slots], axis=1))
            )
        # The trees' bytes are mixed, so that each value is ranked once and not in every hybrid.
        channels = form.predictor.channels
        ranks, slots = channels.encode(pool), self._slots[channels.features]

        def of_trees(picks: Ints) -> Floats:
            count = picks.shape[1]
            mixed = np.empty((len(ranks), padded(count)), dtype=np.uint8)
            for channel, slot in enumerate(slots):
                ranks[channel].take(picks[slot], out=mixed[channel, :count], mode="clip")
            return of_margins(form.predictor.margins(mixed, count, n_jobs))

        return of_trees

    def play(self, rows: pd.DataFrame) -> Play:
        payoff, first = self.payoff(rows), len(self.references)

        def against(coalitions: Bools, references: Ints) -> Callable[[Ints], Floats]:
            present = np.ascontiguousarray(coalitions.T)[:, None]

            def worths(some: Ints) -> Floats:
                picks = np.where(present, first + some[:, None], references)
                found = payoff(picks.reshape(len(picks), -1))
                return found.reshape(len(some), len(references), found.shape[1]).swapaxes(0, 1)

            return worths

        return against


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
        return pd.Series(np.concatenate([columns.numbers(part) for part in parts]))
    return joined


def value_keys(frame: pd.DataFrame, seed: int = 0) -> Ints:
    """A random 64-bit number for each row, which equal rows share."""
    rng, keys = np.random.default_rng(seed), np.zeros(len(frame), dtype=np.uint64)
    for _, values in frame.items():
        positions, distinct = columns.distinct(values)
        keys += rng.integers(2**64, size=len(distinct) + 1, dtype=np.uint64)[positions]
    return keys


def player_keys(game: Game, frame: pd.DataFrame) -> Ints:
    """The `value_keys` of each active player: (players, rows)."""
    members = list(game.problem.players.members.values())
    return np.array([value_keys(columns.select(frame, members[i]), i) for i in game.active])


def widen(values: Floats, active: Ints, n_players: int) -> Floats:
    """From (outputs, active players, rows) to every player, with 0 for the others."""
    wide = np.zeros((len(values), n_players, values.shape[-1]))
    wide[:, active] = values
    return wide
