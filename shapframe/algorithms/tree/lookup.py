"""Read tables: find each row's entries and add them to the result."""

from typing import Any

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.algorithms.tree.layout import Layout
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, load, prefetch, store, transpose, where
from shapframe.trees.channels import passes

ROWS = 256
"""Rows that are indexed at once, so that their indices stay in the nearest cache."""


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
    first, last = 0, _bundle_end(tables, 0)
    while first < len(tables):
        # The next bundle's entries arrive bit by bit while this one's are read.
        following = _bundle_end(tables, last)
        line, end_line = _end_line(tables[last - 1]), _end_line(tables[following - 1])
        n_reads = min(ROWS, stop - start) * (following - last)
        n_lines = min((end_line - line) * ROWS // (stop - start) + 1, n_reads)
        for row in range(start, stop, ROWS):
            for upcoming in range(line, min(line + n_lines, end_line)):
                prefetch(entries, (8 * upcoming,))
            line, end = line + n_lines, min(row + ROWS, stop)
            _add_bundle(tables[first:last], layout, entries, rows, row, end, index, out)
        first, last = last, following


@helper
def _bundle_end(tables: Records, first: int) -> int:
    last = first
    while last < len(tables) and tables[last].lanes == tables[first].lanes:
        last += 1
    return last


@helper
def _end_line(table: Any) -> int:
    return table.line + (table.slabs << table.bits)


@helper
def _add_bundle(
    bundle: Records,
    layout: Layout,
    entries: Floats,
    rows: Bytes,
    start: int,
    stop: int,
    index: Ints,
    out: Floats,
) -> None:
    for t in range(len(bundle)):
        for row in range(start, stop, 64):
            indices = index_rows(bundle[t], layout.conditions, rows, row)
            store(index, (t * ROWS + row - start,), indices)
    for slab in range(bundle[0].slabs):  # A table of several slabs is alone in its bundle.
        lanes = layout.lanes[np.uint64(bundle[0].lanes + slab)]
        targets = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4], lanes[5], lanes[6], lanes[7]
        line = bundle[0].line + (slab << bundle[0].bits)
        for row in range(start, stop, 8):
            sums = _entries(entries, line, index, row - start)
            for t in range(1, len(bundle)):
                place = t * ROWS + row - start
                sums = _add(sums, _entries(entries, bundle[np.uint64(t)].line, index, place))
            by_lane = transpose(sums)
            for lane in range(8):
                position = (targets[lane], row)
                store(out, position, load(out, position) + by_lane[lane])


@helper
def _entry(entries: Floats, line: int, index: Ints, place: int) -> Any:
    return load(entries, (8 * line + 8 * np.int64(index[np.uint64(place)]),))


@helper
def _entries(entries: Floats, line: int, index: Ints, place: int) -> Any:
    """The entries of 8 rows, spelled out to keep them in registers."""
    return (
        _entry(entries, line, index, place),
        _entry(entries, line, index, place + 1),
        _entry(entries, line, index, place + 2),
        _entry(entries, line, index, place + 3),
        _entry(entries, line, index, place + 4),
        _entry(entries, line, index, place + 5),
        _entry(entries, line, index, place + 6),
        _entry(entries, line, index, place + 7),
    )


@helper
def _add(a: Any, b: Any) -> Any:
    return (
        a[0] + b[0],
        a[1] + b[1],
        a[2] + b[2],
        a[3] + b[3],
        a[4] + b[4],
        a[5] + b[5],
        a[6] + b[6],
        a[7] + b[7],
    )
