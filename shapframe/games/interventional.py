"""The interventional game: absent players keep the values of a reference row.

A hybrid is a row that takes some players' values from one row, and the rest from another.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.value_function import ValueFunction
from shapframe.core.leaves import Leaf
from shapframe.games.game import Game
from shapframe.games.pool import Pool
from shapframe.games.problem import Problem
from shapframe.models.model import source_groups
from shapframe.models.preprocessing import StagedCall
from shapframe.runtime.memory import padded
from shapframe.trees import Ensemble


class InterventionalGame(Game):
    def __init__(self, problem: Problem, references: pd.DataFrame, compiled: bool) -> None:
        inputs = problem.players.positions(problem.model_output.inputs)
        active = problem.active if compiled else np.unique(inputs)
        super().__init__(problem, references, compiled, active)
        self.encoded = problem.encode(references) if compiled else np.empty((0, 0))
        self.slot_of = np.zeros(len(problem.players), dtype=np.int64)
        """Each player's place among the active ones. The others may follow any of those."""
        self.slot_of[active] = np.arange(len(active))
        self.column_slots = self.slot_of[inputs]
        self.slots = self.slot_of[problem.feature_players] if compiled else self.column_slots
        """The place of the player of each feature of the replica that has one."""
        self.mixes_features = compiled and not problem.mixed.any()
        """Whether hybrids can be made of the replica's features, and need no frame."""

    def value_function(self, frame: pd.DataFrame) -> "InterventionalValues":
        call = self.problem.model_output.explained_call
        if not self.compiled and isinstance(call, StagedCall):
            slots = source_groups(call.sources, self.column_slots)
            # As one batch, since steps may choose their output's form by the rows that they get.
            every = np.tile(np.arange(len(self.references) + len(frame)), (len(self.active), 1))
            derived = call.derive(self.pool(frame).take(every)) if (slots >= 0).all() else None
            if derived is not None:
                return _OfLastStep(self, derived, slots, call.last_step)
        return _OfReplica(self, frame) if self.mixes_features else OfFrames(self, frame)

    def of_scores(self, scores: list[Floats]) -> Floats:
        """From each leaf's scores, (hybrids, scores), to the explained outputs."""
        side_by_side = np.concatenate([each.T for each in scores]).T
        margins = self.problem.replica.expression.apply_head(side_by_side)
        return self.problem.model_output.of_margins(margins)

    def pool(self, frame: pd.DataFrame) -> Pool:
        """The model's columns, of the references and of these rows."""
        select = self.problem.model_output.select
        return Pool(select(self.references), select(frame), self.column_slots)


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


class OfFrames(InterventionalValues):
    """The columns are mixed, and then given to the model or to our copy of it."""

    def __init__(self, game: InterventionalGame, frame: pd.DataFrame) -> None:
        super().__init__(game)
        self.pool = game.pool(frame)

    def predict(self, picks: Ints, n_jobs: int | None = 1) -> Floats:
        return self.game.outputs(self.pool.take(picks))


class _OfLastStep(InterventionalValues):
    """What the steps before a black box return is mixed, so that no hybrid passes through them."""

    def __init__(
        self, game: InterventionalGame, derived: Any, slots: Ints, last_step: Callable[[Any], Any]
    ) -> None:
        super().__init__(game)
        n_references, self.last_step = len(game.references), last_step
        self.pool = Pool(derived[:n_references], derived[n_references:], slots)

    def predict(self, picks: Ints, n_jobs: int | None = 1) -> Floats:
        returned = self.last_step(self.pool.take(picks))
        return self.model_output.pick(self.model_output.checked(returned, picks.shape[1]))


class _OfReplica(InterventionalValues):
    """Our copy's features are mixed."""

    def __init__(self, game: InterventionalGame, frame: pd.DataFrame) -> None:
        super().__init__(game)
        parts = game.problem.replica.expression.parts
        pool = np.hstack([game.encoded, game.problem.encode(frame)])
        self.parts = [leaf_hybrids(leaf, pool[span], game.slots[span]) for leaf, span in parts]

    def predict(self, picks: Ints, n_jobs: int | None = 1) -> Floats:
        return self.game.of_scores([part(picks, n_jobs) for part in self.parts])


def leaf_hybrids(leaf: Leaf, pool: Floats, slots: Ints) -> Callable[[Ints, int | None], Floats]:
    """From picks and `n_jobs` to a leaf's scores, for a pool of (features, references and rows)."""
    if not isinstance(leaf, Ensemble):
        return lambda picks, n_jobs: leaf.predict(np.take_along_axis(pool, picks[slots], axis=1))
    # The trees' bytes are mixed, so that each value is ranked once and not in every hybrid.
    trees = leaf.predictor.summable
    ranks, channel_slots = trees.channels.encode(pool), slots[trees.channels.features]

    def scores(picks: Ints, n_jobs: int | None) -> Floats:
        count = picks.shape[1]
        mixed = np.empty((len(ranks), padded(count)), dtype=np.uint8)
        for channel, slot in enumerate(channel_slots):
            ranks[channel].take(picks[slot], out=mixed[channel, :count], mode="clip")
        return trees.margins(mixed, count, n_jobs)

    return scores
