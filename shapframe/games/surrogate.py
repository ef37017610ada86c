"""Boosted trees that imitate a model on hybrids of its background."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.boosting.options import Settings
from shapframe.boosting.training import regression_trees
from shapframe.core import columns
from shapframe.games.interventional import InterventionalGame
from shapframe.runtime.threads import one_thread, spans
from shapframe.trees import Ensemble

TRAINING_ROWS = 100_000
_TRAINING_VALUES = 1 << 23
_SETTINGS: dict[str, Any] = {
    "n_trees": 1000,
    "depth": 4,
    "learning_rate": 0.2,
    "l2": 1.0,
    "n_bins": 64,
    "min_leaf": 20,
    "keep_background": 0,
}


class Surrogate:
    """An ensemble for each output. The explained rows have no part in it."""

    def __init__(self, game: InterventionalGame) -> None:
        problem, n_references = game.problem, len(game.references)
        inputs = problem.model_output.select(game.references)
        players = problem.players.positions(inputs.columns)
        read = np.flatnonzero(np.isin(players, game.active))
        self.players = np.searchsorted(game.active, players[read])
        """Each feature's active player."""
        self.columns = [_learn(values) for _, values in inputs.iloc[:, read].items()]

        rng, n_players = np.random.default_rng([problem.options.seed, 1]), len(game.active)
        distinct = 2.0 ** min(n_players, 30) * n_references**2
        n_rows = int(min(TRAINING_ROWS, _TRAINING_VALUES // len(read), distinct))
        # As on a walk, a hybrid mixes two rows, and coalitions of every size are equally likely.
        first, second = rng.integers(n_references, size=(2, n_rows))
        picks = np.where(rng.random((n_players, n_rows)) < rng.random(n_rows), first, second)
        hybrids = game.value_function(game.references.iloc[:1])
        outputs = np.concatenate([hybrids.predict(picks[:, s]) for s in spans(n_rows, game.batch)])
        pool = self._codes(game.references)
        table = self._table(np.take_along_axis(pool, picks[self.players], axis=1))
        self._features = tuple(columns.Column.learn(values) for _, values in table.items())
        matrix = columns.encode(table, self._features)
        with one_thread() if problem.options.n_jobs == 1 else nullcontext():
            self.trees = [_imitate(matrix, self._features, target) for target in outputs.T]

    def _codes(self, frame: pd.DataFrame) -> Floats:
        chosen = columns.select(frame, [column.name for column in self.columns])
        pairs = zip(self.columns, chosen.items(), strict=True)
        return np.array([_encode(column, values) for column, (_, values) in pairs])

    def _table(self, codes: Floats) -> pd.DataFrame:
        labelled = [i for i, column in enumerate(self.columns) if column.kind == "label"]
        return pd.DataFrame(codes.T).astype(dict.fromkeys(labelled, "category"))

    def encode(self, frame: pd.DataFrame) -> Floats:
        """The trees' (features, rows) matrix."""
        return columns.encode(self._table(self._codes(frame)), self._features)


def _imitate(matrix: Floats, features: tuple[columns.Column, ...], target: Floats) -> Ensemble:
    if np.ptp(target) == 0:
        return Ensemble.from_trees([], target[0])
    return regression_trees(matrix, features, np.ascontiguousarray(target), Settings(**_SETTINGS))


def _learn(values: "pd.Series[Any]") -> columns.Column:
    try:
        return columns.Column.learn(values)
    except TypeError:  # Cells such as lists tell the trees nothing.
        return columns.Column(values.name, "label")


def _encode(column: columns.Column, values: "pd.Series[Any]") -> Floats:
    """Cells unlike the background's count as missing: only the model may refuse them."""
    if column.kind == "label" and not column.levels:
        return np.zeros(len(values))
    try:
        return column.encode(values)
    except ValueError:
        if len(values) == 1:
            return np.full(1, np.nan)
        return np.concatenate([_encode(column, values.iloc[[i]]) for i in range(len(values))])
