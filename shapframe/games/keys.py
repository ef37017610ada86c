"""Random 64-bit numbers that equal values share, so that repeated work can be found."""

import numpy as np
import pandas as pd

from shapframe._types import Bools, Ints
from shapframe.core import columns
from shapframe.games.game import Game


def value_keys(frame: pd.DataFrame, seed: int = 0) -> Ints:
    """A random 64-bit number for each row, which equal rows share."""
    return _cell_keys(frame, seed).sum(axis=0)


def player_keys(game: Game, frame: pd.DataFrame) -> Ints:
    """A key for each active player's values: (players, rows)."""
    members = list(game.problem.players.members.values())
    groups = [members[player] for player in game.active]
    cells = _cell_keys(columns.select(frame, [name for group in groups for name in group]))
    return np.add.reduceat(cells, np.cumsum([0, *map(len, groups[:-1])]))


def rare_values(game: Game) -> list[Bools]:
    """For each player that nearly always has the same value, the references where it differs."""
    keys = player_keys(game, game.references)
    differs = keys != np.sort(keys, axis=1)[:, [keys.shape[1] // 2]]
    return [rare for rare in differs if 0 < rare.mean() < 0.1]


def _cell_keys(frame: pd.DataFrame, seed: int = 0) -> Ints:
    """(columns, rows). Floats are keyed all at once, which a wide frame needs."""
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
