"""The interventional game: absent players keep the values of a reference row.

A hybrid is a row that takes some players' values from one row, and the rest from another.
"""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.value_function import ValueFunction
from shapframe.core import columns
from shapframe.games.game import Game
from shapframe.games.problem import Problem
from shapframe.runtime.memory import padded
from shapframe.trees import Ensemble


class InterventionalGame(Game):
    def __init__(self, problem: Problem, references: pd.DataFrame, compiled: bool) -> None:
        inputs = problem.players.positions(problem.model_output.inputs)
        active = problem.active if compiled else np.unique(inputs)
        super().__init__(problem, references, compiled, active)
        self.encoded = problem.encode(references) if compiled else np.empty((0, 0))
        slot = np.zeros(len(problem.players), dtype=np.int64)  # The others may follow any player.
        slot[active] = np.arange(len(active))
        self.slots = slot[problem.feature_players if compiled else inputs]
        """For each feature of the replica, or column of the model, its active player."""

    def value_function(self, frame: pd.DataFrame) -> "InterventionalValues":
        if not self.compiled:
            return _OfModel(self, frame)
        if (ensemble := self.problem.ensemble) is not None:
            return _OfTrees(self, frame, ensemble)
        return _OfReplica(self, frame)


class InterventionalValues(ValueFunction[tuple[Bools, Ints]]):
    def __init__(self, game: InterventionalGame) -> None:
        self.game, self.model_output = game, game.problem.model_output

    @abstractmethod
    def predict(self, picks: Ints, n_jobs: int | None = 1) -> Floats:
        """Return the outputs of hybrids. See `PredictHybrids`."""

    def plan(self, coalitions: Bools, references: Ints) -> tuple[Bools, Ints]:
        return np.ascontiguousarray(coalitions.T)[:, None], references

    def __call__(self, plan: tuple[Bools, Ints], rows: Ints) -> Floats:
        present, references = plan
        picks = np.where(present, len(self.game.references) + rows[:, None], references)
        outputs = self.predict(picks.reshape(len(picks), -1))
        return outputs.reshape(len(rows), len(references), outputs.shape[1]).swapaxes(0, 1)


class _OfModel(InterventionalValues):
    """The model itself is given frames."""

    def __init__(self, game: InterventionalGame, frame: pd.DataFrame) -> None:
        super().__init__(game)
        references, rows = (self.model_output.select(part) for part in (game.references, frame))
        pairs = zip(references.items(), rows.items(), strict=True)
        self.names = references.columns
        dtypes = {*references.dtypes.tolist(), *rows.dtypes.tolist()}
        self.matrix, self.pools = None, []
        if len(dtypes) == 1 and columns.only_numpy_numbers(dtypes):  # One block spares the columns.
            self.matrix = np.hstack([references.to_numpy().T, rows.to_numpy().T])
        else:
            self.pools = [stack(first, second) for (_, first), (_, second) in pairs]

    def predict(self, picks: Ints, n_jobs: int | None = 1) -> Floats:
        if self.matrix is not None:
            block = np.take_along_axis(self.matrix, picks[self.game.slots], axis=1)
            return self.model_output.predict(pd.DataFrame(block.T, None, self.names, copy=False))
        taken = {
            position: pd.Series(pool.array.take(picks[slot]), dtype=pool.dtype, copy=False)
            for position, (pool, slot) in enumerate(zip(self.pools, self.game.slots, strict=True))
        }
        hybrids = pd.DataFrame(taken, copy=False)
        hybrids.columns = self.names
        return self.model_output.predict(hybrids)


class _OfReplica(InterventionalValues):
    """Our copy's features are mixed."""

    def __init__(self, game: InterventionalGame, frame: pd.DataFrame) -> None:
        super().__init__(game)
        self.pool = np.hstack([game.encoded, game.problem.encode(frame)])

    def predict(self, picks: Ints, n_jobs: int | None = 1) -> Floats:
        hybrids = np.take_along_axis(self.pool, picks[self.game.slots], axis=1)
        return self.model_output.of_margins(self.game.problem.replica.expression.predict(hybrids))


class _OfTrees(_OfReplica):
    """The trees' bytes are mixed, so that each value is ranked once and not in every hybrid."""

    def __init__(self, game: InterventionalGame, frame: pd.DataFrame, ensemble: Ensemble) -> None:
        super().__init__(game, frame)
        self.predictor = ensemble.predictor
        self.ranks = self.predictor.channels.encode(self.pool)
        self.slots = game.slots[self.predictor.channels.features]

    def predict(self, picks: Ints, n_jobs: int | None = 1) -> Floats:
        count = picks.shape[1]
        mixed = np.empty((len(self.ranks), padded(count)), dtype=np.uint8)
        for channel, slot in enumerate(self.slots):
            self.ranks[channel].take(picks[slot], out=mixed[channel, :count], mode="clip")
        return self.model_output.of_margins(self.predictor.margins(mixed, count, n_jobs))


def _survives(values: "pd.Series[Any]", dtype: Any) -> bool:
    """Whether a column's values are the same in another dtype, other than `object`."""
    if dtype == np.dtype(object):
        return False
    try:
        with np.errstate(all="ignore"):
            converted = values.astype(dtype)
        same_gaps = np.array_equal(converted.isna(), values.isna())
        return same_gaps and converted.dropna().tolist() == values.dropna().tolist()
    except (TypeError, ValueError, OverflowError):
        return False


def stack(references: "pd.Series[Any]", rows: "pd.Series[Any]") -> "pd.Series[Any]":
    """Put two columns end to end, in the dtype of either if that loses nothing.

    Otherwise it is one that holds both, and stays categorical if either is.
    """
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
    for either in (rows.dtype, references.dtype):
        if all(_survives(part, either) for part in parts):
            return pd.concat([part.astype(either) for part in parts], ignore_index=True)
    joined = pd.concat(parts, ignore_index=True)
    if kinds == {"number"} and joined.dtype == object:
        return pd.Series(np.concatenate([columns.numbers(part) for part in parts]))
    return joined
