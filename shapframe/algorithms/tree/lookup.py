"""Read tables: find each row's entries and add them to the result."""

from typing import Any

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.algorithms.tree.layout import Layout
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, load, store, transpose, where
from shapframe.trees.channels import passes


@helper
def index_rows(table: Any, conditions: Records, rows: Bytes, first: int) -> Any:
    """A table's index for 64 rows."""
    index = broadcast(np.uint16((1 << table.bits) - 1))
    for c in range(np.uint64(table.first), np.uint64(table.last)):
        condition = conditions[c]
        index = where(passes(rows, condition, first), index, index & condition.keep)
    return index


@kernel
def add_entries(
    tables: Records,
    layout: Layout,
    entries: Floats,
    rows: Bytes,
    start: int,
    stop: int,
    index: Ints,
    out: Floats,
) -> None:
    """Add every table's entry to `out`, (targets + 1, rows), for the rows from start to stop."""
    first = 0
    while first < len(tables):
        last = first + 1
        while last < len(tables) and tables[last].lanes == tables[first].lanes:
            last += 1
        bundle = tables[first:last]
        for t in range(len(bundle)):
            for row in range(start, stop, 64):
                store(index, (t, row - start), index_rows(bundle[t], layout.conditions, rows, row))
        for slab in range(bundle[0].slabs):
            targets = layout.lanes[bundle[0].lanes + slab]
            for row in range(start, stop, 8):
                by_lane = transpose(_sum_entries(bundle, slab, entries, index, row - start))
                for lane in range(8):
                    position = (targets[lane], row)
                    store(out, position, load(out, position) + by_lane[lane])
        first = last


@helper
def _sum_entries(bundle: Records, slab: int, entries: Floats, index: Ints, row: int) -> Any:
    """One slab of a bundle's summed entries for 8 rows, spelled out to keep them in registers."""
    a = b = c = d = e = f = g = h = broadcast(0.0)
    for t in range(len(bundle)):
        slab_entries = entries[(bundle[t].line + (slab << bundle[t].bits)) * 8 :]
        indices = index[t, row:]
        a += load(slab_entries, (indices[0] * 8,))
        b += load(slab_entries, (indices[1] * 8,))
        c += load(slab_entries, (indices[2] * 8,))
        d += load(slab_entries, (indices[3] * 8,))
        e += load(slab_entries, (indices[4] * 8,))
        f += load(slab_entries, (indices[5] * 8,))
        g += load(slab_entries, (indices[6] * 8,))
        h += load(slab_entries, (indices[7] * 8,))
    return a, b, c, d, e, f, g, h
