"""One column's distribution given a few others, as a tree with a histogram in each leaf."""

from typing import Any

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints, Records
from shapframe.games.conditional.table import BINS, Table
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, load, store

NODE = np.dtype(
    [
        ("column", "i4"),  # -1 at a leaf.
        ("low", "i4"),  # The bins from low to high go to the first child.
        ("high", "i4"),
        ("next", "i4"),  # The first child, or a leaf's histogram. Both count from the tree's first.
        ("start", "i4"),  # Its rows, while growing.
        ("stop", "i4"),
    ]
)

_MAX_LEAVES = 256
_MIN_Z_SQUARED = 12.0
"""The squared z-score that a split needs. The best of many random splits seldom reaches it."""


def summaries(table: Table, column: int) -> Floats:
    """(rows, 8): numbers whose means describe a column's distribution."""
    values, statistics = table.matrix[column], np.zeros((table.n_rows, 8))
    known = ~np.isnan(values)
    statistics[:, 7] = ~known
    if table.labelled[column]:
        statistics[np.flatnonzero(known), values[known].astype(np.int64) % 7] = 1
    else:  # Place, spread and skew, as polynomials in the rank.
        sides = [np.searchsorted(table.sorted[column], values[known], s) for s in ("left", "right")]
        statistics[known, :3] = np.polynomial.legendre.legvander(sum(sides) / known.sum() - 1, 3)[
            :, 1:
        ]
    return statistics


def grow(
    bins: Bytes, labelled: Bools, target: int, statistics: Floats, redundancy: float, given: Ints
) -> tuple[Records, Ints]:
    """The tree's nodes, and each leaf's rows below each bin of the target: (leaves, bins + 1)."""
    n_rows = bins.shape[1]
    nodes, rows = np.zeros(2 * _MAX_LEAVES + 2, dtype=NODE), np.arange(n_rows)
    counts = np.zeros((_MAX_LEAVES + 1, BINS + 1), dtype=np.int32)
    limits = max(round(5 * redundancy), -(-n_rows // _MAX_LEAVES)), _MIN_Z_SQUARED * redundancy
    scratch = np.empty((BINS + 1, 8)), np.empty(BINS, dtype=np.int64)
    size = _grow(bins, labelled, target, statistics, given, limits, rows, scratch, nodes, counts)
    return nodes[:size].copy(), counts[: (size + 1) // 2].cumsum(axis=1, dtype=np.int32)


@kernel
def _grow(
    bins: Bytes,
    labelled: Bools,
    target: int,
    statistics: Floats,
    given: Ints,
    limits: tuple[int, float],
    rows: Ints,
    scratch: tuple[Floats, Ints],
    nodes: Records,
    counts: Ints,
) -> int:
    nodes[0].stop, size, current, n_leaves = len(rows), 1, 0, 0
    while current < size:
        node, current = nodes[current], current + 1
        node_rows, node.column = rows[node.start : node.stop], -1
        if len(node_rows) >= 2 * limits[0]:
            _choose_split(node, node_rows, bins, labelled, statistics, given, limits, scratch)
        if node.column < 0:
            node.next, n_leaves = n_leaves, n_leaves + 1
            for row in node_rows:
                counts[node.next, bins[target, row] + 1] += 1
            continue
        inside = 0
        for i in range(len(node_rows)):
            node_rows[i], node_rows[inside] = node_rows[inside], node_rows[i]
            inside += node.low <= bins[node.column, node_rows[inside]] <= node.high
        nodes[size].start, nodes[size].stop = node.start, node.start + inside
        nodes[size + 1].start, nodes[size + 1].stop = node.start + inside, node.stop
        node.next, size = size, size + 2
    return size


@helper
def _choose_split(
    node: Any,
    rows: Ints,
    bins: Bytes,
    labelled: Bools,
    statistics: Floats,
    given: Ints,
    limits: tuple[int, float],
    scratch: tuple[Floats, Ints],
) -> None:
    """Take the split that shifts any summary most: a threshold, or one label against the rest.

    `limits` are the fewest rows of a leaf, and the least squared z-score.
    """
    (sums, sizes), n, (min_leaf, best) = scratch, len(rows), limits
    total = squares = broadcast(0.0)
    for row in rows:
        statistic = load(statistics, (row, 0))
        total, squares = total + statistic, squares + statistic * statistic
    mean = total / n
    precision = broadcast(1.0) / (squares / n - mean * mean + 1e-9)
    for column in given:
        for b in range(BINS):
            sizes[b] = 0
            store(sums, (b, 0), broadcast(0.0))
        for row in rows:
            b = bins[column, row]
            sizes[b] += 1
            store(sums, (b, 0), load(sums, (b, 0)) + load(statistics, (row, 0)))
        inside, count = broadcast(0.0), 0
        for b in range(BINS):
            if labelled[column]:
                inside, count = broadcast(0.0), 0
            inside, count = inside + load(sums, (b, 0)), count + sizes[b]
            if sizes[b] and min_leaf <= count <= n - min_leaf:
                excess = inside - mean * count
                store(sums, (BINS, 0), excess * excess * precision * (n / count / (n - count)))
                for z_squared in sums[BINS]:
                    if z_squared > best:
                        best, node.column = z_squared, column
                        node.low, node.high = b * labelled[column], b
