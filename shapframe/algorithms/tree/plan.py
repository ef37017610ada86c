"""Choose, by estimated cost, which subtrees become tables and which leaves are worked directly."""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Floats, Ints, Records
from shapframe.algorithms.tree.paths import Paths
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import count_bits
from shapframe.trees.channels import test_key
from shapframe.trees.edges import is_leaf

MAX_BITS = 16
"""A table's index is a uint16, and 8 quadrature points are exact for 16 players."""

BLOCK = 2048
"""Rows that read a table while it is in the cache."""

_MAX_LINES = 1 << 17
"""Vectors in one table: 8 MB."""

_SUBTREE = np.dtype(
    [
        ("tests", "i8", (MAX_BITS + 1,)),  # The distinct tests, until they are too many.
        ("n_tests", "i8"),
        ("players", "u8"),  # A bit for each player on the path or below it, modulo 64.
        ("leaves", "f8"),
        ("leaf_cost", "f8"),  # Of the leaves' own tables.
        ("tabled_cost", "f8"),  # Of the best plan that has only tables.
        ("cost", "f8"),  # Of the best plan, given that direct work reaches the parent.
    ]
)


class Workload(NamedTuple):
    """The work to plan for."""

    rows: int
    references: int
    """0 where absent players are independent."""
    pairs: bool
    max_bits: int = MAX_BITS


class Plan(NamedTuple):
    tables: Ints
    """The records whose subtrees become one table each."""
    direct: Bools
    """For each record, whether its subtree has leaves that no table holds."""
    costs: Floats
    """For each tree, the estimated cycles of that direct work."""


def plan(paths: Paths, starts: Ints, workload: Workload) -> Plan:
    """The cheapest mix of tables and direct work. Leaves of value 0 need neither."""
    size = int((paths.edges["end"][starts] - starts).max(initial=0))
    tabled, direct = np.zeros((2, len(paths.edges)), dtype=bool)
    costs = np.zeros(len(starts))
    _choose_tables(paths, starts, workload, np.zeros(size, dtype=_SUBTREE), tabled, direct, costs)
    return Plan(np.flatnonzero(tabled), direct, costs)


# The costs below are processor cycles, measured roughly. They steer speed and never values.


@helper
def _terms(width: int, workload: Workload) -> float:
    return width * (width - 1) / 2 if workload.pairs else float(width)


@helper
def _split_cost(tree_width: int, workload: Workload) -> float:
    """The sweep for Shapley values pays at splits, and the other direct kernels at leaves."""
    if workload.references or workload.pairs:
        return 0.0
    return (workload.rows + 48) * (2.2 + 0.3 * tree_width)


@helper
def _direct_cost(width: int, workload: Workload) -> float:
    pair_factor = 1 + width / 3 if workload.pairs else 1.0
    if workload.references == 0:
        return (workload.rows + 24) * (2 + 0.7 * width) * pair_factor if workload.pairs else 0.0
    n_reaching = workload.references * 0.75**width  # The references that reach the leaf with a row.
    return workload.rows * (3 + 20 * n_reaching * pair_factor**2) + 40 * workload.references + 400


@helper
def _table_cost(bits: int, subtree: Any, workload: Workload) -> float:
    entries, slabs = 2.0**bits, np.ceil(_terms(count_bits(subtree.players), workload) / 8)
    if entries * slabs > _MAX_LINES:
        return np.inf
    build = 1500 + subtree.leaf_cost + entries * (subtree.leaves * (3 + 2 * slabs) + 25 * slabs)
    lookup = 3.5 + 10 * (1 - np.exp(-entries / BLOCK))  # The first read of an entry misses.
    return build + workload.rows * (slabs * lookup + bits / 12) + workload.references * 3


@helper
def _add_test(subtree: Any, key: int) -> None:
    for i in range(subtree.n_tests):
        if subtree.tests[i] == key:
            return
    if subtree.n_tests <= MAX_BITS:
        subtree.tests[subtree.n_tests] = key
        subtree.n_tests += 1


@helper
def _join(parent: Any, child: Any) -> None:
    for i in range(child.n_tests):
        if parent.n_tests <= MAX_BITS:
            _add_test(parent, child.tests[i])
    parent.players |= child.players
    parent.leaves += child.leaves
    parent.leaf_cost += child.leaf_cost
    parent.tabled_cost += child.tabled_cost
    parent.cost += child.cost


@kernel
def _choose_tables(
    paths: Paths,
    starts: Ints,
    workload: Workload,
    subtrees: Records,
    tabled: Bools,
    direct: Bools,
    costs: Floats,
) -> None:
    edges, steps, values = paths
    for tree in range(len(starts)):
        root = starts[tree]
        end, tree_width = edges[root].end, 0
        for e in range(root, end):
            subtree, tree_width = subtrees[e - root], max(tree_width, steps[e].width)
            subtree.n_tests, subtree.players, subtree.leaves = 0, 0, 0
            subtree.leaf_cost, subtree.tabled_cost, subtree.cost = 0, 0, 0
            if e > root:
                bit = np.uint64(1) << np.uint64(steps[e].player % 64)
                subtree.players = subtrees[edges[e].parent - root].players | bit
        split_cost = _split_cost(tree_width, workload)

        for e in range(end - 1, root - 1, -1):  # Children first.
            subtree, width = subtrees[e - root], steps[e].width
            if not is_leaf(edges, e):
                _add_test(subtree, test_key(edges[e + 1]))
                subtree.cost += split_cost
            elif values[e] != 0 and _terms(width, workload) > 0:
                subtree.leaves, subtree.tabled_cost = 1, np.inf
                subtree.cost = _direct_cost(width, workload)
                subtree.leaf_cost = 200 + 2.0**width * (12 + width + 2.5 * _terms(width, workload))
            if subtree.leaves and width + subtree.n_tests <= workload.max_bits:
                cost = _table_cost(width + subtree.n_tests, subtree, workload)
                tabled[e] = cost < subtree.tabled_cost
                subtree.tabled_cost = min(cost, subtree.tabled_cost)
            direct[e] = subtree.cost < subtree.tabled_cost
            subtree.cost = min(subtree.cost, subtree.tabled_cost)
            if e > root:
                _join(subtrees[edges[e].parent - root], subtree)

        covered = root
        for e in range(root, end):  # Direct work starts at the root. Keep the topmost tables below.
            direct[e] &= e == root or direct[edges[e].parent]
            tabled[e] &= e >= covered and not direct[e]
            if tabled[e]:
                covered = edges[e].end
            elif direct[e]:
                at_leaf = is_leaf(edges, e)
                costs[tree] += _direct_cost(steps[e].width, workload) if at_leaf else split_cost
