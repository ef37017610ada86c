"""A background without tables: follow the rows and references that can still reach a leaf together.

A row and a reference reach a leaf together when, for every player, one of them passes. If the
reference fails a players and the row fails b, then with W(a, b) = ∫ t^a (1 − t)^b each of the
former gets W(a − 1, b) of the leaf, and each of the latter −W(a, b − 1).
"""

from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints
from shapframe.algorithms.tree.paths import Paths
from shapframe.algorithms.tree.quadrature import beta_table
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import broadcast, load, lowest_bit, store, where
from shapframe.trees.channels import passes

ROWS = 512
REFERENCES = 512
"""One call takes at most this many of each: a set of either is a vector of 8 words."""

_ONE = np.uint64(1)


class Block(NamedTuple):
    """A block of rows, or of references."""

    channels: Bytes
    start: int
    size: int


class Stack(NamedTuple):
    """The state at each depth of the current path."""

    rows_passed: Ints
    """(depths, 8): the rows that pass the edge and its player's earlier tests."""
    references_passed: Ints
    failures: Ints
    """(depths, rows): the number of players that each row has failed."""
    n_active: Ints
    active: Ints
    """(depths, references): the references that reach this node with some row."""
    row_sets: Ints
    """(depths, references, 8): the rows with which each of those reaches it."""
    path: Ints
    """Four lists: each depth's record; each slot's last depth, and player; the failed players."""
    losses: Floats
    """(rows,): what a leaf takes from each player that a row fails."""
    weights: Floats

    @classmethod
    def allocate(cls, depth: int, width: int) -> "Stack":
        rows_passed, references_passed = np.full((2, depth + 1, 8), ~np.uint64(0))
        active = np.empty((depth + 1, REFERENCES), dtype=np.int64)
        active[0] = np.arange(REFERENCES)
        return cls(
            rows_passed,
            references_passed,
            aligned((depth + 1, ROWS), np.uint16),
            np.zeros(depth + 1, dtype=np.int64),
            active,
            aligned((depth + 1, REFERENCES, 8), np.uint64),
            np.zeros((4, depth + 1), dtype=np.int64),
            aligned((ROWS,)),
            beta_table(width),
        )


@kernel
def traverse_trees(
    paths: Paths,
    starts: Ints,
    direct: Bools,
    pairs: Ints,
    rows: Block,
    references: Block,
    shares: Floats,
    stack: Stack,
    out: Floats,
) -> None:
    """Add the direct leaves of the given trees to `out`, each reference weighing its share."""
    stack.n_active[0] = references.size
    for word in range(8):
        spare = min(64, 64 * (word + 1) - rows.size)
        all_rows = ~np.uint64(0) >> np.uint64(max(spare, 0)) if spare < 64 else np.uint64(0)
        for r in range(references.size):
            stack.row_sets[0, r, word] = all_rows
    for root in starts:
        e = root + 1
        while e < paths.edges[root].end:
            if not direct[e] or not _descend(paths, e, rows, references, stack):
                e = paths.edges[e].end
                continue
            if paths.values[e] != 0:
                _list_slots(paths, e, stack)
                if len(pairs):
                    _credit_pairs(paths, e, shares, pairs, rows.start, stack, out)
                else:
                    _credit(paths, e, shares, rows, stack, out)
            e += 1


@helper
def _has(bits: Ints, depth: Any, i: int) -> Any:
    return np.int64(bits[depth, np.uint64(i >> 6)] >> np.uint64(i & 63) & _ONE)


@helper
def _descend(paths: Paths, e: int, rows: Block, references: Block, stack: Stack) -> int:
    """Apply an edge's test, and count the references that get past it with some row."""
    edge, earlier = paths.edges[e], paths.steps[e].earlier
    depth = edge.depth
    stack.path[0, depth] = e
    for word in range((rows.size + 63) // 64):
        before = stack.rows_passed[earlier, word]
        passing = before & passes(rows.channels, edge, rows.start + 64 * word)
        failures = load(stack.failures, (depth - 1, 64 * word))
        stack.rows_passed[depth, word] = passing
        store(stack.failures, (depth, 64 * word), where(before ^ passing, failures + 1, failures))
    for word in range((references.size + 63) // 64):
        passing = passes(references.channels, edge, references.start + 64 * word)
        stack.references_passed[depth, word] = stack.references_passed[earlier, word] & passing

    passed, count = load(stack.rows_passed, (depth, 0)), 0
    parent_active, active = stack.active[depth - 1], stack.active[depth]
    for i in range(stack.n_active[depth - 1]):
        row_sets = load(stack.row_sets, (depth - 1, i, 0))
        all_lanes = -_has(stack.references_passed, depth, parent_active[i])
        row_sets = where(all_lanes, row_sets, row_sets & passed)
        store(stack.row_sets, (depth, count, 0), row_sets)
        active[np.uint64(count)] = parent_active[i]
        count += (row_sets != 0) != 0
    stack.n_active[depth] = count
    return count


@helper
def _list_slots(paths: Paths, leaf: int, stack: Stack) -> None:
    for depth in range(1, paths.edges[leaf].depth + 1):
        step = paths.steps[stack.path[0, depth]]
        stack.path[1, step.slot], stack.path[2, step.slot] = depth, step.player


@helper
def _list_failed(passed: Ints, i: int, width: int, stack: Stack, count: int) -> int:
    """Append the players that a row or a reference fails, and return the list's new length."""
    last, players, failed = stack.path[1], stack.path[2], stack.path[3]
    for slot in range(width):
        failed[np.uint64(count)] = players[slot]
        count += 1 - _has(passed, np.uint64(last[slot]), i)
    return count


@helper
def _credit(
    paths: Paths, leaf: int, shares: Floats, rows: Block, stack: Stack, out: Floats
) -> None:
    depth, width = paths.edges[leaf].depth, paths.steps[leaf].width
    value, failed, failures = paths.values[leaf], stack.path[3], stack.failures[depth]
    for i in range(stack.n_active[depth]):
        a = _list_failed(stack.references_passed, stack.active[depth, i], width, stack, 0)
        share = shares[stack.active[depth, i]]
        gain_weights, loss_weights = stack.weights[a + 1, 2:], stack.weights[a + 2, 1:]
        words = load(stack.row_sets, (depth, i, 0)) != 0
        while words:
            word = lowest_bit(words)
            words &= words - _ONE
            row_sets = stack.row_sets[depth, i, word]
            while row_sets:
                row = np.uint64(64 * word + lowest_bit(row_sets))
                row_sets &= row_sets - _ONE
                stack.losses[row] += share * loss_weights[failures[row]]
                gain = value * share * gain_weights[failures[row]]
                for j in range(a):
                    out[np.uint64(failed[j]), np.uint64(rows.start) + row] += gain

    for first in range(0, rows.size, 8):
        row_losses = load(stack.losses, (first,))
        store(stack.losses, (first,), broadcast(0.0))
        for slot in range(width):
            passed = stack.rows_passed[stack.path[1, slot], first >> 6] >> np.uint64(first & 63)
            position = (stack.path[2, slot], rows.start + first)
            store(
                out,
                position,
                where(passed, load(out, position), load(out, position) - row_losses * value),
            )


@helper
def _credit_pairs(
    paths: Paths, leaf: int, shares: Floats, pairs: Ints, start: int, stack: Stack, out: Floats
) -> None:
    """Two failed players each leave their side's count. Opposite sides give a negative sign."""
    depth, width = paths.edges[leaf].depth, paths.steps[leaf].width
    value, failed = paths.values[leaf] / 2, stack.path[3]
    for i in range(stack.n_active[depth]):
        a = _list_failed(stack.references_passed, stack.active[depth, i], width, stack, 0)
        share = shares[stack.active[depth, i]]
        for word in range(8):
            row_sets = stack.row_sets[depth, i, word]
            while row_sets:
                row = 64 * word + lowest_bit(row_sets)
                row_sets &= row_sets - _ONE
                b = _list_failed(stack.rows_passed, row, width, stack, a) - a
                for j in range(a + b):
                    for k in range(j):
                        target, n_row_failures = (
                            pairs[failed[j], failed[k]],
                            (j >= a) + (k >= a),
                        )
                        weight = share * stack.weights[a + n_row_failures, b + 2 - n_row_failures]
                        if target >= 0:
                            out[target, start + row] += (
                                -value if n_row_failures == 1 else value
                            ) * weight
