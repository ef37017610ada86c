"""Random 64-bit numbers that equal values share, so that repeated work can be found."""

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.core import columns
from shapframe.games.game import Game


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
