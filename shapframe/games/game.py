"""The game that the model-agnostic solvers play, and the keys by which they find repeated work."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.value_function import ValueFunction, batch_size
from shapframe.core import columns
from shapframe.games.problem import Problem
from shapframe.runtime.threads import thread_count


class Game(ABC):
    """Coalitions of the `active` players, against references that have every player's columns.

    `compiled` uses our copy of the model. Otherwise the model itself gets the frames.
    """

    conditioner = ""
    is_sample = False
    """Whether the references are a sample, and the values wanted are its population's."""

    def __init__(
        self, problem: Problem, references: pd.DataFrame, compiled: bool, active: Ints
    ) -> None:
        self.problem, self.references = problem, references
        self.compiled, self.active = compiled, active
        equal = np.ones(len(references)) / len(references)
        self.weights = problem.weights if references is problem.background else equal
        """Each reference's share."""
        self.n_outputs = len(problem.model_output.labels)
        self.batch = batch_size(len(problem.players.columns))
        """The most coalitions to prepare at once, and hybrids to evaluate at once."""
        # The caller's own function may not be safe to call from several threads.
        self.threads = thread_count(problem.options.n_jobs) if compiled else 1
        if compiled and any(isinstance(source, frozenset) for source in problem.replica.sources):
            self.threads = 1  # Hybrids may pass through the caller's steps.

    @abstractmethod
    def value_function(self, frame: pd.DataFrame) -> ValueFunction[Any]:
        """Set up the game of each of these rows."""

    def fit(self) -> None:  # noqa: B027
        """Do any costly preparation now, once a solver has taken the game on."""

    def warning(self, frame: pd.DataFrame) -> str:
        """Say what the caller should know about these rows, or return an empty text."""
        return ""

    def outputs(self, frame: pd.DataFrame) -> Floats:
        """Return the explained outputs, (rows, labels), of whole rows."""
        problem = self.problem
        if not self.compiled:
            return problem.model_output.predict(frame)
        margins = problem.replica.predict(problem.model_output.select(frame))
        return problem.model_output.of_margins(margins)


def value_keys(frame: pd.DataFrame, seed: int = 0) -> Ints:
    """Give each row a random 64-bit number, which equal rows share."""
    return _cell_keys(frame, seed).sum(axis=0)


def player_keys(game: Game, frame: pd.DataFrame) -> Ints:
    """Give each active player's values such a key: (players, rows)."""
    members = list(game.problem.players.members.values())
    groups = [members[player] for player in game.active]
    cells = _cell_keys(columns.select(frame, [name for group in groups for name in group]))
    return np.add.reduceat(cells, np.cumsum([0, *map(len, groups[:-1])]))


def rare_values(game: Game) -> list[Bools]:
    """Mark, for each player that nearly always has one value, the references where it differs."""
    keys = player_keys(game, game.references)
    differs = keys != np.sort(keys, axis=1)[:, [keys.shape[1] // 2]]
    return [rare for rare in differs if 0 < rare.mean() < 0.1]


def numeric_columns(game: Game) -> Floats:
    """Return the references' numbers in the active players' columns: (columns, references)."""
    members = list(game.problem.players.members.values())
    active = columns.select(game.references, [name for i in game.active for name in members[i]])
    is_number = [columns.kind_of(values) == "number" for _, values in active.items()]
    return columns.number_matrix(active.loc[:, is_number])


def _cell_keys(frame: pd.DataFrame, seed: int = 0) -> Ints:
    """Return keys, (columns, rows). Floats are keyed all at once, which a wide frame needs."""
    identities = np.empty(frame.shape[::-1], dtype=np.uint64)
    is_float = np.array([dtype in (np.float64, np.float32) for dtype in frame.dtypes], dtype=bool)
    if is_float.any():
        floats = (frame if is_float.all() else frame.iloc[:, is_float]).to_numpy(np.float64).T
        # One pattern of bits for every NaN, and one for both zeros.
        identities[is_float] = np.where(np.isnan(floats), np.nan, floats + 0.0).view(np.uint64)
    for position in np.flatnonzero(~is_float).tolist():
        identities[position] = columns.distinct(frame.iloc[:, position])[0]
    salts = np.random.default_rng(seed).integers(2**64, size=(len(identities), 1), dtype=np.uint64)
    return pd.util.hash_array((identities ^ salts).ravel()).reshape(identities.shape)
