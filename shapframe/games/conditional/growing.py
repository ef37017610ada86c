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
_EVIDENCE = 12.0
"""The squared z-score that a split needs. The best of many random splits seldom reaches it."""


def summaries(table: Table, column: int) -> Floats:
    """(rows, 8): numbers whose means describe a column's distribution."""
    values, found = table.matrix[column], np.zeros((table.n_rows, 8))
    known = ~np.isnan(values)
    found[:, 7] = ~known
    if table.labelled[column]:
        found[np.flatnonzero(known), values[known].astype(np.int64) % 7] = 1
    else:  # Place, spread and skew, as polynomials in the rank.
        sides = [np.searchsorted(table.sorted[column], values[known], s) for s in ("left", "right")]
        found[known, :3] = np.polynomial.legendre.legvander(sum(sides) / known.sum() - 1, 3)[:, 1:]
    return found


def grow(
    bins: Bytes, labelled: Bools, target: int, described: Floats, given: Ints
) -> tuple[Records, Ints]:
    """The tree's nodes, and each leaf's rows below each bin of the target: (leaves, bins + 1)."""
    n_rows = bins.shape[1]
    nodes, rows = np.zeros(2 * _MAX_LEAVES + 2, dtype=NODE), np.arange(n_rows)
    counts = np.zeros((_MAX_LEAVES + 1, BINS + 1), dtype=np.int32)
    fewest = max(5, -(-n_rows // _MAX_LEAVES))
    scratch = np.empty((BINS + 1, 8)), np.empty(BINS, dtype=np.int64)
    size = _grow(bins, labelled, target, described, given, fewest, rows, scratch, nodes, counts)
    return nodes[:size].copy(), counts[: (size + 1) // 2].cumsum(axis=1, dtype=np.int32)


@kernel
def _grow(
    bins: Bytes,
    labelled: Bools,
    target: int,
    described: Floats,
    given: Ints,
    fewest: int,
    rows: Ints,
    scratch: tuple[Floats, Ints],
    nodes: Records,
    counts: Ints,
) -> int:
    nodes[0].stop, size, at, n_leaves = len(rows), 1, 0, 0
    while at < size:
        node, at = nodes[at], at + 1
        own, node.column = rows[node.start : node.stop], -1
        if len(own) >= 2 * fewest:
            _choose_split(node, own, bins, labelled, described, given, fewest, scratch)
        if node.column < 0:
            node.next, n_leaves = n_leaves, n_leaves + 1
            for row in own:
                counts[node.next, bins[target, row] + 1] += 1
            continue
        inside = 0
        for i in range(len(own)):
            own[i], own[inside] = own[inside], own[i]
            inside += node.low <= bins[node.column, own[inside]] <= node.high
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
    described: Floats,
    given: Ints,
    fewest: int,
    scratch: tuple[Floats, Ints],
) -> None:
    """Take the split that shifts any summary most: a threshold, or one label against the rest."""
    (sums, sizes), n, best = scratch, len(rows), _EVIDENCE
    total = squares = broadcast(0.0)
    for row in rows:
        own = load(described, (row, 0))
        total, squares = total + own, squares + own * own
    mean = total / n
    precision = broadcast(1.0) / (squares / n - mean * mean + 1e-9)
    for column in given:
        for b in range(BINS):
            sizes[b] = 0
            store(sums, (b, 0), broadcast(0.0))
        for row in rows:
            b = bins[column, row]
            sizes[b] += 1
            store(sums, (b, 0), load(sums, (b, 0)) + load(described, (row, 0)))
        inside, count = broadcast(0.0), 0
        for b in range(BINS):
            if labelled[column]:
                inside, count = broadcast(0.0), 0
            inside, count = inside + load(sums, (b, 0)), count + sizes[b]
            if sizes[b] and fewest <= count <= n - fewest:
                excess = inside - mean * count
                store(sums, (BINS, 0), excess * excess * precision * (n / count / (n - count)))
                for evidence in sums[BINS]:
                    if evidence > best:
                        best, node.column = evidence, column
                        node.low, node.high = b * labelled[column], b
