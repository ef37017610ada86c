"""Give each table its index and its lanes, and bundle the tables that can share lanes.

A table's index has one bit for each player above its subtree, set when the row passes all of that
player's tests, then one bit for each distinct test inside, set when the row goes left. An entry
is one or more slabs of 8 lanes, and each lane feeds one row of the result. The tables of a bundle
have the same lanes, so their entries are summed in registers before the result is touched.
"""

from typing import NamedTuple

import numpy as np

from shapframe._types import Ints, Records
from shapframe.algorithms.tree.paths import Paths, list_targets
from shapframe.algorithms.tree.plan import MAX_BITS
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import load
from shapframe.trees.channels import TEST_FIELDS, copy_test, test_key
from shapframe.trees.edges import is_leaf

BUNDLE = 16
"""The most tables in a bundle."""

MAX_TERMS = MAX_BITS * (MAX_BITS - 1) // 2
"""The most lanes that a table can need: one for each pair of its players."""

TABLE = np.dtype(
    [
        ("root", "i8"),
        ("bits", "i8"),
        ("first", "i8"),  # Its conditions.
        ("last", "i8"),
        ("lanes", "i8"),  # Its first row of `Layout.lanes`, the same throughout a bundle.
        ("slabs", "i8"),
        ("line", "i8"),  # Where its entries start in its batch's store.
    ]
)
CONDITION = np.dtype([("keep", "u2"), *TEST_FIELDS], align=True)
"""A row that fails the test keeps only these bits of its index."""


class Layout(NamedTuple):
    conditions: Records
    lanes: Ints
    """(slabs, 8): the result row of each lane. Unused lanes feed a spare last row."""
    bit_of: Ints
    """For each split inside a table, the index bit of its test."""
    pairs: Ints
    """(players, players) result rows of interactions, or empty for Shapley values."""


def lay_out(
    paths: Paths, roots: Ints, pairs: Ints, n_targets: int, n_rows: int
) -> tuple[Records, Layout]:
    """The tables of the given subtrees, bundle by bundle, and what they refer to."""
    tables = np.zeros(len(roots), dtype=TABLE)
    tables["root"] = roots
    n_conditions = int(paths.edges["depth"][roots].sum()) + MAX_BITS * len(roots)
    max_slabs = -(-min(n_targets, MAX_TERMS if len(pairs) else MAX_BITS) // 8)
    layout = Layout(
        np.zeros(n_conditions, dtype=CONDITION),
        np.full((len(roots) * max_slabs, 8), n_targets, dtype=np.uint64),
        np.zeros(len(paths.edges), dtype=np.uint8),
        pairs,
    )
    _index(paths, tables, layout, np.zeros(MAX_BITS, dtype=np.int64))
    window = min(2048, n_rows // 32)  # A longer search for a bundle pays only with more rows.
    scratch = np.zeros((4, max(MAX_TERMS, len(layout.lanes), n_targets)), dtype=np.int64)
    _bundle(paths, tables, layout, n_targets, window, scratch, np.zeros(MAX_TERMS, dtype=np.int64))
    return tables[np.argsort(tables["lanes"], kind="stable")], layout


@kernel
def _index(paths: Paths, tables: Records, layout: Layout, keys: Ints) -> None:
    edges, steps, _ = paths
    count = 0
    for table in tables:
        table.first, e = count, table.root
        while edges[e].depth:
            copy_test(edges[e], layout.conditions[count])
            layout.conditions[count].keep = ~(1 << steps[e].slot)
            count, e = count + 1, edges[e].parent
        table.bits = width = steps[table.root].width
        for e in range(table.root, edges[table.root].end):
            if is_leaf(edges, e):
                continue
            key, bit = test_key(edges[e + 1]), np.int64(width)
            while bit < table.bits and keys[bit] != key:
                bit += 1
            layout.bit_of[e] = bit
            if bit == table.bits:
                copy_test(edges[e + 1], layout.conditions[count])
                layout.conditions[count].keep = ~(1 << bit)
                keys[bit], table.bits, count = key, bit + 1, count + 1
        table.last = count


@helper
def _count_absent(lanes: Ints, slab: int, wanted: Ints, count: int) -> int:
    """How many of the wanted targets have no lane in a slab."""
    present, missing = load(lanes, (slab, 0)), 0
    for i in range(count):
        missing += (present == wanted[i]) == 0
    return missing


@kernel
def _bundle(
    paths: Paths,
    tables: Records,
    layout: Layout,
    n_targets: int,
    window: int,
    scratch: Ints,
    wanted: Ints,
) -> None:
    """Put each table in the recent bundle that it widens least, or in a new one."""
    players, targets, seen, vacancies = scratch[0], scratch[1], scratch[2], scratch[3]
    lanes, n_slabs = layout.lanes, 0
    for t in range(len(tables)):
        table, count = tables[t], 0
        for leaf in range(table.root, paths.edges[table.root].end):
            if paths.values[leaf] != 0:
                for i in range(list_targets(paths, leaf, layout.pairs, players, targets)):
                    if targets[i] >= 0 and seen[targets[i]] != t + 1:
                        seen[targets[i]], wanted[count] = t + 1, targets[i]
                        count += 1
        table.slabs = max(1, (count + 7) // 8)

        table.lanes, fewest_added = n_slabs, 9
        for slab in range(n_slabs - 1, max(n_slabs - window, 0) - 1, -1):
            if vacancies[slab] and count <= 8:
                n_added = _count_absent(lanes, slab, wanted, count)
                if n_added < fewest_added and (
                    n_added == 0 or lanes[slab, 8 - n_added] == n_targets
                ):
                    table.lanes, fewest_added = slab, n_added
                    if n_added == 0:
                        break
        if table.lanes == n_slabs:
            vacancies[n_slabs] = BUNDLE if count <= 8 else 1
            n_slabs += table.slabs
        vacancies[table.lanes] -= 1
        for i in range(count):
            lane = find_lane(lanes, table.lanes, wanted[i], n_targets)
            lanes[table.lanes + lane // 8, lane % 8] = wanted[i]


@helper
def find_lane(lanes: Ints, slab: int, target: int, free: int) -> int:
    """The first lane, counted from a slab, that holds `target` or `free`."""
    lane = 0
    while True:
        occupant = np.int64(lanes[slab + lane // 8, lane % 8])
        if occupant == target or occupant == free:  # noqa: SIM109
            return lane
        lane += 1
