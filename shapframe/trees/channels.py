"""Rows as bytes, so that one instruction tests 64 of them.

A channel is one byte a row. A numeric channel holds a value's rank among up to 254 thresholds of
one feature, with 0 for NaN. A category channel holds the outcomes of up to 8 category tests, one
in each bit. Either way, every test takes one form: `(byte - offset) & mask <= limit`.
"""

from typing import Any

import numpy as np

from shapframe._types import Bytes, Floats, Ints
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.memory import aligned, padded
from shapframe.runtime.simd import count_bits, load
from shapframe.runtime.threads import run_all, spans
from shapframe.trees.nodes import Nodes

TEST_FIELDS = [("channel", "i4"), ("offset", "u1"), ("mask", "u1"), ("limit", "u1")]
TEST = np.dtype(TEST_FIELDS, align=True)

_THRESHOLDS = 254


@helper
def passes(rows: Bytes, test: Any, first: int) -> Any:
    """One bit for each of 64 rows from `first` on: set where the row passes."""
    return (load(rows, (test.channel, first)) - test.offset) & test.mask <= test.limit


@helper
def test_key(test: Any) -> int:
    """A number that equal tests share."""
    return ((np.int64(test.channel) * 256 + test.offset) * 256 + test.mask) * 256 + test.limit


@helper
def copy_test(source: Any, target: Any) -> None:
    target.channel, target.offset = source.channel, source.offset
    target.mask, target.limit = source.mask, source.limit


class Channels:
    """An ensemble's channels, and its splits as tests on them."""

    def __init__(self, ensemble: Nodes) -> None:
        self.tests = np.zeros((len(ensemble.left), 2), dtype=TEST)
        """(nodes, 2): what a row must pass to go left, and to go right."""
        splits, by_category = ensemble.left >= 0, ensemble.category_set >= 0
        self._rank_numbers(ensemble, np.flatnonzero(splits & ~by_category))
        self._tabulate_categories(ensemble, np.flatnonzero(splits & by_category))

    def __len__(self) -> int:
        return len(self._features) + len(self._category_features)

    @property
    def features(self) -> Ints:
        """The feature that each channel reads."""
        return np.concatenate([self._features, self._category_features])

    def _set_tests(self, nodes: Ints, side: int, **fields: Any) -> None:
        for name, values in fields.items():
            self.tests[name][nodes, side] = values

    def _rank_numbers(self, ensemble: Nodes, nodes: Ints) -> None:
        nodes = nodes[np.argsort(ensemble.threshold[nodes])]
        nodes = nodes[np.argsort(ensemble.feature[nodes], kind="stable")]
        feature, threshold = ensemble.feature[nodes], ensemble.threshold[nodes]
        new_feature = np.diff(feature, prepend=-1) != 0
        new_threshold = new_feature | (threshold != np.roll(threshold, 1))
        serial = np.cumsum(new_threshold) - 1
        rank = (serial - np.maximum.accumulate(serial * new_feature)) % _THRESHOLDS
        new_channel = new_threshold & (rank == 0)
        channel = np.cumsum(new_channel) - 1

        self._features = feature[new_channel].astype(np.int64)
        self._thresholds = search_levels = np.full((len(self._features), 3, 264), np.inf)
        """For each channel: every 32nd threshold, every 4th, and all."""
        search_levels[channel, 2, rank] = threshold
        search_levels[:, 1, :64], search_levels[:, 0, :8] = (
            search_levels[:, 2, 3:256:4],
            search_levels[:, 2, 31:256:32],
        )
        # Subtracting 1 wraps NaN's 0 round to 255, past every limit, and so to the right.
        offset = 1 - ensemble.missing_left[nodes]
        limit = rank + 1 - offset
        self._set_tests(nodes, 0, channel=channel, offset=offset, mask=255, limit=limit)
        self._set_tests(nodes, 1, channel=channel, offset=rank + 2, mask=255, limit=254 - limit)

    def _tabulate_categories(self, ensemble: Nodes, nodes: Ints) -> None:
        keys = [ensemble.feature, ensemble.category_set, ensemble.missing_left]
        distinct_tests, test_index = np.unique(
            [key[nodes] for key in keys], axis=1, return_inverse=True
        )
        features: list[int] = []
        lookups: list[Bytes] = []
        channel, mask = np.zeros((2, distinct_tests.shape[1]), dtype=np.int64)
        for feature in np.unique(distinct_tests[0]):
            members = np.flatnonzero(distinct_tests[0] == feature)
            for group in (members[span] for span in spans(len(members), 8)):
                sets = [list(ensemble.category_sets[s]) for s in distinct_tests[1, group]]
                size = max(max(codes, default=0) for codes in sets) + 3
                right = np.ones((size, len(group)), dtype=bool)
                for bit, codes in enumerate(sets):
                    right[codes, bit] = False
                right[-1] = distinct_tests[2, group] == 0
                channel[group] = len(self._features) + len(features)
                mask[group] = 1 << np.arange(len(group))
                features.append(feature)
                lookups.append(np.packbits(right, axis=1, bitorder="little")[:, 0])
        self._category_features = np.array(features, np.int64)
        self._lookups = np.concatenate([np.empty(0, np.uint8), *lookups])
        """Channel after channel: its byte for each code, for any higher code, and for NaN."""
        self._bounds = np.cumsum([0, *map(len, lookups)])
        channel, mask = channel[test_index.ravel()], mask[test_index.ravel()]
        self._set_tests(nodes, 0, channel=channel, mask=mask)
        self._set_tests(nodes, 1, channel=channel, mask=mask, offset=mask)  # Flips the bit.

    def encode(self, matrix: Floats, n_jobs: int | None = 1) -> Bytes:
        """The (channels, padded rows) bytes of a (features, rows) matrix."""
        matrix = np.ascontiguousarray(matrix, np.float64)
        matrix = matrix if matrix.flags.writeable else matrix.copy()  # One compiled signature.
        n_rows = matrix.shape[1]
        rows: Bytes = aligned((max(len(self), 1), padded(n_rows)), np.uint8)

        def fill(span: slice) -> None:
            _rank(matrix, self._features, self._thresholds, span.start, span.stop, rows)
            if len(features := self._category_features):
                channels = rows[len(self._features) :]
                _look_up(
                    matrix, features, self._lookups, self._bounds, span.start, span.stop, channels
                )

        run_all(fill, spans(n_rows, 16_384), n_jobs)
        return rows


@kernel
def _rank(
    matrix: Floats, features: Ints, thresholds: Floats, start: int, stop: int, rows: Bytes
) -> None:
    """Count the thresholds below each value in three steps, each of which compares 8 at once."""
    for channel in range(len(features)):
        values, search_levels = matrix[features[channel], start:stop], thresholds[channel]
        ranks = rows[channel, start:stop]
        for row in range(len(values)):
            value = values[row]
            below = 8 * count_bits(load(search_levels, (0, 0)) < value)
            below = 4 * (below + count_bits(load(search_levels, (1, np.uint64(below))) < value))
            below += count_bits(load(search_levels, (2, np.uint64(below))) < value)
            ranks[row] = below + (not np.isnan(value))


@kernel
def _look_up(
    matrix: Floats, features: Ints, lookups: Bytes, bounds: Ints, start: int, stop: int, rows: Bytes
) -> None:
    for channel in range(len(features)):
        codes, out = matrix[features[channel], start:stop], rows[channel, start:stop]
        lookup = lookups[bounds[channel] : bounds[channel + 1]]
        beyond = len(lookup) - 2
        for row in range(len(codes)):
            code = codes[row]
            out[row] = lookup[int(code) if 0 <= code < beyond else beyond + np.isnan(code)]
