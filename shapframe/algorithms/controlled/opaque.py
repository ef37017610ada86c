"""Walks of a black box, whose control is a model that imitates it."""

from typing import Any

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.controlled.draws import Draws
from shapframe.algorithms.controlled.linked import Scores
from shapframe.algorithms.controlled.sampler import BLOCK, Walks
from shapframe.algorithms.value_function import ValueFunction


class OpaqueWalks(Walks):
    """There is a score for each output, and one band. A call takes about `batch` hybrids."""

    follows_control, costly = False, True

    def __init__(
        self,
        value_function: ValueFunction[Any],
        scores: Scores,
        of_references: Floats,
        prediction: Floats,
        base: Floats,
        batch: int,
    ) -> None:
        self.value_function, self.scores, self.control = value_function, scores, scores.exact
        self.of_references, self.prediction, self.base = of_references, prediction, base
        n_outputs, n_players, n_rows = self.control.shape
        self.slopes = np.eye(n_outputs)[None, ..., None].repeat(n_rows, axis=-1)
        self.batch = int(np.clip(batch // (2 * n_players * min(n_rows, BLOCK)), 2, BLOCK)) // 2 * 2

    def __call__(self, draws: Draws, rows: Ints) -> tuple[Floats, Floats]:
        scores, n_players = self.scores.path(draws, rows), draws.ranks.shape[1]
        ranks = np.stack([draws.ranks, n_players - 1 - draws.ranks], axis=1)
        coalitions = ranks[:, :, None] < np.arange(1, n_players)[:, None]
        plan = self.value_function.plan(
            coalitions.reshape(-1, n_players), draws.references.repeat(2 * (n_players - 1))
        )
        between = self.value_function(plan, rows)
        outputs = np.zeros(scores.shape)
        path = outputs[..., : len(rows)]
        path[:, :, :, 0] = self.of_references[:, draws.references, None, None]
        path[:, :, :, 1:-1] = np.moveaxis(between, -1, 0).reshape(path[:, :, :, 1:-1].shape)
        path[:, :, :, -1] = self.prediction[:, None, None, rows]
        return outputs, scores
