"""Build tables: what a subtree's leaves contribute, for every way of passing their tests.

A pattern p has bit j set when a row passes all of a leaf's tests on its player j, and h(q) is the
chance that the absent players pass as in q. Owen's integral needs

    g_t(p) = Σ_q h(q) Π_j (t·p_j + (1 − t)·q_j),

which is a butterfly pass for each player, with the 8 quadrature points t as a vector's lanes.
Tabulating by pattern is the idea of Woodelf (Wettenstein et al.).
"""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.algorithms.tree.layout import MAX_TERMS, Layout, find_lane
from shapframe.algorithms.tree.lookup import index_rows
from shapframe.algorithms.tree.paths import Paths, list_targets
from shapframe.algorithms.tree.plan import MAX_BITS
from shapframe.algorithms.tree.quadrature import gauss_legendre
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import broadcast, load, store, total, where

_QUADRATURE = np.array(gauss_legendre(MAX_BITS // 2))


class Workspace(NamedTuple):
    """One thread's scratch arrays, sized for the largest table."""

    shares: Floats
    """The references' distribution over a table's entries."""
    patterns: Ints
    """A leaf's pattern at each entry."""
    g: Floats
    moments: Floats
    """Integrals of g, for each pattern."""
    contributions: Floats
    """A leaf's contributions, for each slab and pattern."""
    slots: Ints
    """For each of a leaf's slots: its player, the index bits that it needs set, and clear."""
    targets: Ints
    indices: Ints

    @classmethod
    def allocate(cls, tables: Records) -> "Workspace":
        entries = max(64, 1 << int(tables["bits"].max()))
        return cls(
            np.empty(entries),
            np.empty(entries, dtype=np.uint16),
            aligned((entries * 8,)),
            np.empty((6, entries)),
            aligned((int((tables["slabs"] << tables["bits"]).max()) * 8,)),
            np.empty((3, MAX_BITS), dtype=np.int64),
            np.empty(MAX_TERMS, dtype=np.int64),
            np.empty(64, dtype=np.uint16),
        )


@kernel
def build(
    paths: Paths,
    tables: Records,
    layout: Layout,
    references: Bytes,
    weights: Floats,
    work: Workspace,
    entries: Floats,
) -> None:
    """Fill the tables' entries. Without references, absent players are independent."""
    total_weight = weights.sum()
    for table in tables:
        size = 1 << table.bits
        for line in range(table.line, table.line + table.slabs * size):
            store(entries, (8 * line,), broadcast(0.0))
        if len(weights):
            _count(table, layout, references, weights, total_weight, work)
        for leaf in range(table.root, paths.edges[table.root].end):
            if paths.values[leaf] == 0:
                continue
            width = paths.steps[leaf].width
            _find_patterns(paths, leaf, table, layout, work)
            if len(weights):
                _transform_counts(width, size, work)
            else:
                _transform_shares(paths, leaf, work)

            for line in range(table.slabs << width):
                store(work.contributions, (8 * line,), broadcast(0.0))
            for i in range(list_targets(paths, leaf, layout.pairs, work.slots[0], work.targets)):
                if work.targets[i] >= 0:  # From a result row to its place in `contributions`.
                    lane = find_lane(layout.lanes, table.lanes, work.targets[i], -1)
                    work.targets[i] = (lane // 8 << width) * 8 + lane % 8
            if len(layout.pairs):
                _interactions(width, work)
            else:
                _values(width, work)

            for slab in range(table.slabs):
                for entry in range(size):
                    position = ((table.line + slab * size + entry) * 8,)
                    contribution = load(
                        work.contributions, (((slab << width) + work.patterns[entry]) * 8,)
                    )
                    store(
                        entries,
                        position,
                        load(entries, position) + contribution * paths.values[leaf],
                    )


@helper
def _count(
    table: Any,
    layout: Layout,
    references: Bytes,
    weights: Floats,
    total_weight: float,
    work: Workspace,
) -> None:
    shares, index, count = work.shares, work.indices, len(weights)
    for entry in range(1 << table.bits):
        shares[entry] = 0
    for first in range(0, count, 64):
        store(index, (0,), index_rows(table, layout.conditions, references, first))
        block_weights = weights[first : first + 64]
        for i in range(len(block_weights)):
            shares[index[i]] += block_weights[i]
    for entry in range(1 << table.bits):
        shares[entry] /= total_weight


_ENTRY = np.arange(64, dtype=np.uint16)


@helper
def _find_patterns(paths: Paths, leaf: int, table: Any, layout: Layout, work: Workspace) -> None:
    edges, steps, _ = paths
    need_set, need_clear, width = work.slots[1], work.slots[2], steps[leaf].width
    for slot in range(width):
        need_set[slot], need_clear[slot] = (slot < steps[table.root].width) << slot, 0
    e = leaf
    while e != table.root:
        parent = edges[e].parent
        side = need_set if e == parent + 1 else need_clear
        side[steps[e].slot] |= 1 << np.int64(layout.bit_of[parent])
        e = parent
    for first in range(0, 1 << table.bits, 64):
        entry, pattern = load(_ENTRY, (0,)) + first, broadcast(np.uint16(0))
        for slot in range(width):
            passed = (entry & need_set[slot] == need_set[slot]) & (entry & need_clear[slot] == 0)
            pattern = where(passed, pattern + (1 << slot), pattern)
        store(work.patterns, (first,), pattern)


@helper
def _transform_counts(width: int, size: int, work: Workspace) -> None:
    """g from the references' patterns."""
    g, h, t = work.g, work.moments[0], load(_QUADRATURE, (0, 0))
    for p in range(1 << width):
        h[p] = 0
    for entry in range(size):
        h[work.patterns[entry]] += work.shares[entry]
    for p in range(1 << width):
        store(g, (8 * p,), broadcast(h[p]))
    for slot in range(width):
        bit = 1 << slot
        for i in range(1 << (width - 1)):
            p = i + (i & -bit)  # The i-th pattern with this bit clear.
            failing, passing = load(g, (8 * p,)), load(g, (8 * (p + bit),))
            store(g, (8 * p,), (broadcast(1.0) - t) * passing)
            store(g, (8 * (p + bit),), t * failing + passing)


@helper
def _transform_shares(paths: Paths, leaf: int, work: Workspace) -> None:
    """g where players pass independently, so that it is a product."""
    g, shares, t = work.g, work.shares, load(_QUADRATURE, (0, 0))
    width, e = paths.steps[leaf].width, leaf
    for slot in range(width):
        shares[slot] = 1
    while paths.edges[e].depth:
        shares[paths.steps[e].slot] *= paths.steps[e].ratio
        e = paths.edges[e].parent
    store(g, (0,), broadcast(1.0))
    for slot in range(width):
        absent = (broadcast(1.0) - t) * shares[slot]
        for p in range(1 << slot):
            rest = load(g, (8 * p,))
            store(g, (8 * p,), rest * absent)
            store(g, (8 * (p + (1 << slot)),), rest * (t + absent))


@helper
def _integrate(width: int, weight: Any, work: Workspace, moment: int) -> None:
    for p in range(1 << width):
        work.moments[moment, p] = total(load(work.g, (8 * p,)) * weight)


@helper
def _values(width: int, work: Workspace) -> None:
    """With a = 1/t and b = 1/(1 − t), a player gets −b·g(p), or a·(g(p) − b·g(p without it))."""
    t, weight = load(_QUADRATURE, (0, 0)), load(_QUADRATURE, (1, 0))
    _integrate(width, weight / t, work, 0)
    _integrate(width, weight / (broadcast(1.0) - t), work, 1)
    a, b = work.moments[0], work.moments[1]
    for slot in range(width):
        bit, contributions = 1 << slot, work.contributions[work.targets[slot] :]
        for i in range(1 << (width - 1)):
            p = np.uint64(i + (i & -bit))
            passed = p + np.uint64(bit)
            contributions[p << np.uint64(3)] = -b[p]
            contributions[passed << np.uint64(3)] = a[passed] - a[p] - b[p]  # As ab = a + b.


@helper
def _interactions(width: int, work: Workspace) -> None:
    """The same rule for two players in turn. Each of the two gets half."""
    t = load(_QUADRATURE, (0, 0))
    a, b = broadcast(1.0) / t, broadcast(1.0) / (broadcast(1.0) - t)
    for moment, factor in enumerate((b * b, a * b, a * b * b, a * a, a * a * b, a * a * b * b)):
        _integrate(width, factor * load(_QUADRATURE, (1, 0)) * 0.5, work, moment)
    m, pair = work.moments, 0
    for i in range(width):
        for j in range(i):
            offset, pair = work.targets[pair], pair + 1
            if offset < 0:
                continue
            contributions, bit_i, bit_j = work.contributions[offset:], 1 << i, 1 << j
            for n in range(1 << (width - 2)):
                p = n + (n & -bit_j)
                p += p & -bit_i
                both = p + bit_i + bit_j
                contributions[8 * p] = m[0, p]
                contributions[8 * (p + bit_i)] = m[2, p] - m[1, p + bit_i]
                contributions[8 * (p + bit_j)] = m[2, p] - m[1, p + bit_j]
                contributions[8 * both] = m[3, both] - m[4, p + bit_i] - m[4, p + bit_j] + m[5, p]
