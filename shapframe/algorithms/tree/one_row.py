"""One row, for which vectors of 64 rows would be nearly all padding.

The sweep is that of `sweep`, with quadrature points in place of rows as a vector's lanes. The
kernels take plain arrays, since Numba is slow to find the type of a named tuple.
"""

from functools import cache
from typing import Any

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints, Records
from shapframe.algorithms.tree.quadrature import gauss_legendre
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, load, prefetch, store, total


@helper
def _passes(rows: Bytes, test: Any) -> bool:
    byte = np.int64(rows[np.uint64(test.channel), 0]) - np.int64(test.offset)
    return bool(byte & np.int64(test.mask) <= test.limit)


@kernel
def add_entries(
    tables: Records, conditions: Records, lanes: Ints, entries: Floats, rows: Bytes, out: Floats
) -> None:
    """Add every table's entry for the first row to `out`, (targets + 1,)."""
    lines = np.empty(len(tables), np.int64)
    for t in range(len(tables)):  # Every entry is asked for before any is read.
        table = tables[t]
        index = (1 << table.bits) - 1
        for c in range(np.uint64(table.first), np.uint64(table.last)):
            index &= np.int64(conditions[c].keep) | -np.int64(_passes(rows, conditions[c]))
        lines[t] = table.line + index
        prefetch(entries, (8 * lines[t],))
    sums = np.zeros(8)
    for t in range(len(tables)):
        table = tables[t]
        ends_bundle = t + 1 == len(tables) or tables[t + 1].lanes != table.lanes
        for slab in range(table.slabs):  # A table of several slabs is alone in its bundle.
            entry = load(entries, (8 * (lines[t] + (slab << table.bits)),))
            store(sums, (0,), load(sums, (0,)) + entry)
            if ends_bundle:
                for lane in range(8):
                    out[lanes[table.lanes + slab, lane]] += sums[lane]
                store(sums, (0,), broadcast(0.0))


@cache
def quadrature(width: int) -> Floats:
    """Points and weights for paths of this many players, in whole vectors: (2, points)."""
    return np.array(gauss_legendre(8 * max(1, -(-width // 16))))


@kernel
def sweep(
    edges: Records,
    steps: Records,
    values: Floats,
    starts: Ints,
    direct: Bools,
    max_depth: int,
    rule: Floats,
    rows: Bytes,
    out: Floats,
) -> None:
    """Add the direct leaves of the given trees to `out`, (targets + 1,), for the first row."""
    size = 0
    for root in starts:
        size = max(size, edges[root].end - root)
    # For each depth of the current path:
    passed, shares = np.ones(max_depth + 1, np.bool_), np.ones(max_depth + 1)
    products = np.empty((max_depth + 1, 8))
    # For each node visited: the factor of its edge, what its player gets of its sum, and that sum.
    visited, vectors = np.empty(size, np.int64), np.empty((size, 24))
    credits, ones = np.zeros((len(out), 8)), broadcast(1.0)
    for point in range(0, rule.shape[1], 8):
        t = load(rule, (0, point))
        store(products, (0, 0), load(rule, (1, point)))
        for root in starts:
            e, end, count = root + 1, edges[root].end, 0
            store(vectors, (0, 16), broadcast(0.0))
            while e < end:
                edge, step = edges[np.uint64(e)], steps[np.uint64(e)]
                if not direct[np.uint64(e)]:
                    e = edge.end
                    continue
                depth, earlier = np.uint64(edge.depth), np.uint64(step.earlier)
                before, share, passing = passed[earlier], shares[earlier], _passes(rows, edge)
                passed[depth], shares[depth] = before & passing, step.share
                excess = np.float64(before) * (np.float64(passing) - step.ratio)
                inverse = ones / (t + (ones - t) * share)
                factor = t * inverse * excess + step.ratio
                product = load(products, (edge.depth - 1, 0))
                store(products, (edge.depth, 0), product * factor)
                store(vectors, (e - root, 0), factor)
                store(vectors, (e - root, 8), product * inverse * inverse * (share * excess))
                store(vectors, (e - root, 16), broadcast(values[np.uint64(e)]))
                visited[np.uint64(count)] = e
                e, count = e + 1, count + 1
            for i in range(count - 1, -1, -1):  # Children first.
                e = visited[np.uint64(i)]
                below = load(vectors, (e - root, 16))
                parent, player = (edges[np.uint64(e)].parent - root, 16), steps[np.uint64(e)].player
                store(vectors, parent, load(vectors, parent) + below * load(vectors, (e - root, 0)))
                credit = below * load(vectors, (e - root, 8))
                store(credits, (player, 0), load(credits, (player, 0)) + credit)
    for player in range(len(out)):
        out[player] += total(load(credits, (player, 0)))
