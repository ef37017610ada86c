"""Trials that show which players the features of an unknown step read.

A feature that reads certain players is the same in a hybrid and in its twin, which has those
players' values and other values for the rest. Where the two differ, one is turned into the other a
player at a time, which shows who else is read. docs/models.md says which hybrids are tried.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.core import columns
from shapframe.games.pool import Pool
from shapframe.models.model import Encode
from shapframe.runtime.threads import spans

_AFFORDABLE_ROWS, _AFFORDABLE_VALUES = 1 << 17, 1 << 23
"""So much passes through the steps for less than a black box's explanation of one row."""
_FEWEST_OF_A_ROW, _MOST_OF_A_ROW = 16, 1 << 15
_EXTREME_HYBRIDS = 2048
_FEW_PLAYERS = 6
"""Up to this many, every coalition is tried."""
_WITNESSES, _NEIGHBOURS = 32, 2048
_BLOCK_VALUES = 1 << 19


class Trials:
    """Hybrids of some rows with the references, or with each other if there are none."""

    def __init__(self, references: pd.DataFrame, rows: pd.DataFrame, players: Ints) -> None:
        self.n_references, self.n_rows = len(references), len(rows)
        self.slots = np.unique(players, return_inverse=True)[1]
        """Each column's player, numbered from 0."""
        self.n_players, self.rng = int(self.slots.max()) + 1, np.random.default_rng(0)
        self.pool = Pool(references if len(references) else rows.iloc[:0], rows, self.slots)
        positions = np.arange(len(references) + len(rows))
        self.every = self.pool.take(np.tile(positions, (self.n_players, 1)))
        """The references, and then the rows."""
        self.donors = [
            _Donors(self.every.loc[:, self.slots == slot]) for slot in range(self.n_players)
        ]
        self._n_encoded = 0

    @property
    def all_vary(self) -> bool:
        return all(len(donors.firsts) > 1 for donors in self.donors)

    def encoded(self, encode: Encode, picks: Ints) -> Floats:
        """Return the features of the hybrids of these picks, (players, hybrids)."""
        self._n_encoded += picks.shape[1]
        return encode(self.pool.take(picks))

    def blocks(self, n_features: int) -> Iterator[Ints]:
        """Yield the picks of hybrids: some of extreme values, and then each row's with references.

        They end when every pair has met in all its coalitions, or when no more are affordable.
        """
        width = max(self.n_players, n_features)
        size = block_size(width)
        for span in spans(_EXTREME_HYBRIDS, size):
            yield self._extremes(span.stop - span.start)
        # A player is present by a parity of the turn's bits. Any three odd codes are independent,
        # so any three players are present and absent in every way.
        players = np.arange(self.n_players)
        codes = 1 << players if self.n_players <= _FEW_PLAYERS else 2 * players + 1
        places = np.arange(int(codes[-1]).bit_length())
        flips = self.rng.random((self.n_players, len(self.every))) < 0.5
        n_others = self.n_references or self.n_rows
        firsts = self.rng.integers(n_others, size=self.n_rows)
        n_turns = self.n_references * 2 ** len(places) or _FEWEST_OF_A_ROW
        affordable = min(_AFFORDABLE_ROWS, _AFFORDABLE_VALUES // width)
        most = self._n_encoded + min(affordable, _MOST_OF_A_ROW * self.n_rows)
        n_hybrids = self.n_rows * (1 + n_turns)  # The first turn has the rows as they are.
        for start in range(0, n_hybrids, size):
            if start >= self.n_rows * _FEWEST_OF_A_ROW and self._n_encoded >= most:
                return
            turns, rows = np.divmod(np.arange(start, min(start + size, n_hybrids)), self.n_rows)
            laps, others = turns // n_others, (turns + firsts[rows]) % n_others
            parities = (codes[:, None] >> places & 1) @ (laps >> places[:, None] & 1) % 2
            rows += self.n_references
            is_present = (parities != flips[:, rows] ^ flips[:, others]) | (turns == 0)
            yield np.where(is_present, rows, others)

    def _extremes(self, count: int) -> Ints:
        return np.array([donors.draw(self.rng, count) for donors in self.donors])

    def reads(self, encode: Encode, known: Bools, is_traced: Bools) -> Bools:
        """Add to the `known` players of each traced feature, (features, players)."""
        reads = known.copy()
        for block in self.blocks(len(reads)):
            picks = block
            while (witnesses := self._learn(encode, picks, reads, is_traced)).size:
                # A branch that was taken once may read further players, so its surroundings follow.
                count = min(_NEIGHBOURS, block_size(len(reads)))
                near = self.rng.choice(witnesses, count, axis=1)
                is_changed = self.rng.random(near.shape) < 0.25
                picks = np.hstack([block, np.where(is_changed, self._extremes(count), near)])
            if reads[is_traced].all():
                break
        return reads

    def _learn(self, encode: Encode, picks: Ints, reads: Bools, is_traced: Bools) -> Ints:
        """Mark in `reads` what these hybrids and their twins show, and return some that show it."""
        features = np.flatnonzero(is_traced & ~reads.all(axis=1))
        sets, set_of = np.unique(reads[features], axis=0, return_inverse=True)
        set_of, matrix = set_of.ravel(), self.encoded(encode, picks)
        is_refuted, count = np.zeros(len(reads), dtype=bool), picks.shape[1]
        pairs = [np.empty((2, self.n_players, 0), dtype=np.int64)]
        for apart in _disjoint(sets):
            # Each set's values move to another hybrid, so that one twin serves all of these sets.
            of_sets, of_rest = np.split(self.rng.choice(count, sum(sets.shape)), [len(sets)])
            members = sets[apart]
            twins = _rolled(picks, np.where(members.any(axis=0), of_sets[apart] @ members, of_rest))
            is_tried = np.isin(set_of, apart)
            tried, shifts = features[is_tried], of_sets[set_of[is_tried]]
            differs = differ(self.encoded(encode, twins)[tried], _rolled(matrix[tried], shifts))
            is_refuted[tried] = differs.any(axis=1)
            which, spots = np.nonzero(differs)
            each_first = np.flatnonzero(np.diff(which, prepend=-1))
            chosen = np.union1d(each_first, self.rng.permutation(len(which))[:_WITNESSES])
            here, there = np.unique([(spots - shifts[which])[chosen], spots[chosen]], axis=1)
            pairs.append(np.array([picks[:, here], twins[:, there]]))
        hybrids, twins = np.concatenate(pairs, axis=2)
        is_new = self._changes(encode, hybrids, twins, len(reads)) & is_traced[:, None] & ~reads
        reads |= is_new | (is_refuted & ~is_new.any(axis=1))[:, None]
        return np.hstack([hybrids, twins])

    def _changes(self, encode: Encode, starts: Ints, ends: Ints, n_features: int) -> Bools:
        """Mark the players that change each feature on the way from starts to ends."""
        changes = np.zeros((n_features, self.n_players), dtype=bool)
        has_moved = np.triu(np.ones((self.n_players, self.n_players + 1), dtype=bool), 1)[..., None]
        size = _BLOCK_VALUES // (self.n_players + 1) // max(self.n_players, n_features)
        for span in spans(starts.shape[1], max(size, 1)):
            picks = np.where(has_moved, ends[:, None, span], starts[:, None, span])
            matrix, count = self.encoded(encode, picks.reshape(self.n_players, -1)), picks.shape[2]
            differs = differ(matrix[:, count:], matrix[:, :-count])
            changes |= differs.reshape(n_features, self.n_players, count).any(axis=2)
        return changes


class _Donors:
    """The rows that lend one player its values. Branches mostly begin at extremes and gaps."""

    def __init__(self, of_player: pd.DataFrame) -> None:
        joint: Any = np.zeros(len(of_player), dtype=np.int64)
        self.extremes: list[np.intp] = []
        for _, values in of_player.items():
            codes = columns.distinct(values)[0]
            _, self.firsts, joint = np.unique(
                joint * (len(values) + 1) + codes, return_index=True, return_inverse=True
            )
            self.extremes += list(np.flatnonzero(codes < 0)[:1])
            if (codes >= 0).any():
                is_label = columns.kind_of(values) == "label"
                sizes = np.bincount(codes + 1)[codes + 1] if is_label else columns.numbers(values)
                self.extremes += [np.nanargmin(sizes), np.nanargmax(sizes)]

    def draw(self, rng: np.random.Generator, count: int) -> Ints:
        is_extreme = rng.random(count) < 0.6
        return np.where(is_extreme, *(rng.choice(r, count) for r in (self.extremes, self.firsts)))


def block_size(width: int) -> int:
    """How many hybrids of so many features are held at once."""
    return int(np.clip(_BLOCK_VALUES // width, 256, 16_384))


def _disjoint(sets: Bools) -> Iterator[list[int]]:
    """Divide the sets of players, (sets, players), into lists within which none overlap."""
    left = list(range(len(sets)))
    while left:
        is_taken, apart = np.zeros(sets.shape[1], dtype=bool), []
        for number in left:
            if not (is_taken & sets[number]).any():
                is_taken |= sets[number]
                apart.append(number)
        yield apart
        left = sorted(set(left).difference(apart))


def _rolled(matrix: Any, shifts: Ints) -> Any:
    return np.array([np.roll(row, shift) for row, shift in zip(matrix, shifts, strict=True)])


def differ(after: Floats, before: Floats) -> Bools:
    """Compare features, but for rounding: a matrix product minds a row's position."""
    differs: Bools = (after != before) & ~(np.isnan(after) & np.isnan(before))
    if len(unequal := np.flatnonzero(differs.any(axis=1))):
        after, before = after[unequal], before[unequal]
        sizes = np.nan_to_num(np.abs(before), posinf=0)
        precision = np.where(columns.fits_float32(before), 2.0**-19, 2.0**-44)[:, None]
        slack = precision * np.maximum(sizes, np.median(sizes, axis=1, keepdims=True))
        slack *= (sizes != np.round(sizes)).any(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            differs[unequal] &= ~(np.abs(after - before) <= slack)
    return differs
