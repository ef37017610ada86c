"""Compiled prediction."""

from copy import copy
from functools import cached_property

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.memory import aligned
from shapframe.runtime.simd import broadcast, load, store, where
from shapframe.runtime.sums import summable
from shapframe.runtime.threads import run_all, spans
from shapframe.trees.channels import Channels, test_key
from shapframe.trees.edges import is_leaf, preorder
from shapframe.trees.nodes import Nodes

_BLOCK = 2048
_SWEEP_NODES = 256
"""Up to this size a node's number fits in a byte, and every split tests 64 rows at once."""
_WIDE_SWEEP_NODES = 4096
"""Up to this size that still beats walking, with two bytes for a number."""


class Predictor:
    """An ensemble as the kernels read it."""

    def __init__(self, ensemble: Nodes) -> None:
        self.ensemble = ensemble
        self.channels = Channels(ensemble)
        self.edges, self.starts = preorder(ensemble, self.channels.tests)
        self._values = np.ascontiguousarray(ensemble.value[self.edges["node"]].T)
        self._trees = self._by_output(list(self._values))

    def _by_output(self, values: list[Floats]) -> list[tuple[Ints, Floats]]:
        if len(values) > 1:  # Each tree feeds every output.
            return [(self.starts, each) for each in values]
        outputs = range(self.ensemble.n_outputs)
        return [(self.starts[self.ensemble.output == k], values[0]) for k in outputs]

    @cached_property
    def summable(self) -> "Predictor":
        """The same trees, whose leaves have the same sum to the last bit in any order."""
        rounded = copy(self)
        rounded._trees = self._by_output([summable(each, self.starts) for each in self._values])
        return rounded

    def trees_of(self, output: int) -> tuple[Ints, Floats]:
        """The first records of the trees that feed an output, and each record's value for it."""
        return self._trees[output]

    def margin(self, rows: Bytes, n_rows: int, output: int, n_jobs: int | None) -> Floats:
        """One output's margin, (rows,), from channel bytes."""
        starts, values = self.trees_of(output)
        if n_rows == 1:
            leaves = _sum_of_row(self.edges, starts, values, rows)
            return np.array([leaves + self.ensemble.intercept[output]])
        sums = np.zeros(n_rows)

        def add(span: slice) -> None:
            scratch = aligned((4, _BLOCK), np.uint8), aligned((_BLOCK,), np.uint16)
            _add_leaves(self.edges, starts, values, rows, span.start, *scratch, sums[span])

        small = n_rows * len(starts) < 1e6
        run_all(add, spans(n_rows, _BLOCK * min(4, 1 + n_rows // 20_000)), 1 if small else n_jobs)
        return sums + self.ensemble.intercept[output]

    def __call__(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        """The margins, (rows, outputs), of a (features, rows) matrix."""
        return self.margins(self.channels.encode(matrix, n_jobs), matrix.shape[1], n_jobs)

    def margins(self, rows: Bytes, n_rows: int, n_jobs: int | None) -> Floats:
        """The margins, (rows, outputs), from channel bytes."""
        outputs = range(self.ensemble.n_outputs)
        return np.array([self.margin(rows, n_rows, k, n_jobs) for k in outputs]).T


@kernel
def _add_leaves(
    edges: Records,
    starts: Ints,
    values: Floats,
    rows: Bytes,
    first: int,
    positions: Bytes,
    wide_positions: Records,
    sums: Floats,
) -> None:
    """Add the trees in their order, whichever way their leaves are found."""
    for block in range(0, len(sums), _BLOCK):
        block_sums, start, tree = sums[block : block + _BLOCK], first + block, 0
        n_rows = len(block_sums)
        while tree < len(starts):
            root, count = starts[tree], 0
            while count < 4 and tree + count < len(starts) and n_rows >= 16:
                small = starts[tree + count]
                if edges[small].end - small > _SWEEP_NODES:
                    break
                _sweep(edges, small, rows, start, n_rows, positions[count])
                count += 1
            if count:
                _add_values(values, starts[tree : tree + count], positions, block_sums)
            elif n_rows >= 16 and edges[root].end - root <= min(_WIDE_SWEEP_NODES, 8 * n_rows):
                _sweep(edges, root, rows, start, n_rows, wide_positions)
                for row in range(n_rows):
                    block_sums[row] += values[np.uint64(root + wide_positions[row])]
            else:
                _walk(edges, root, values, rows, start, block_sums)
            tree += max(count, 1)


@kernel
def _sum_of_row(edges: Records, starts: Ints, values: Floats, rows: Bytes) -> float:
    """The first row's leaves, added in order. Four trees are walked at once, as in `_walk`."""
    leaves, last = 0.0, len(starts) - 1
    for tree in range(0, len(starts), 4):
        a, b = starts[tree], starts[min(tree + 1, last)]
        c, d = starts[min(tree + 2, last)], starts[min(tree + 3, last)]
        while not (is_leaf(edges, a) & is_leaf(edges, b) & is_leaf(edges, c) & is_leaf(edges, d)):
            a, b = _step(edges, a, rows, 0), _step(edges, b, rows, 0)
            c, d = _step(edges, c, rows, 0), _step(edges, d, rows, 0)
        for i, leaf in enumerate((a, b, c, d)):
            if tree + i <= last:
                leaves += values[leaf]
    return leaves


@helper
def _add_values(values: Floats, roots: Ints, positions: Bytes, sums: Floats) -> None:
    """Four trees share one reading and writing of the sums."""
    if len(roots) == 4:
        a, b, c, d = values[roots[0] :], values[roots[1] :], values[roots[2] :], values[roots[3] :]
        for row in range(len(sums)):
            partial = sums[row] + a[positions[0, row]] + b[positions[1, row]]
            sums[row] = partial + c[positions[2, row]] + d[positions[3, row]]
        return
    for tree in range(len(roots)):
        tree_values = values[roots[tree] :]
        for row in range(len(sums)):
            sums[row] += tree_values[positions[tree, row]]


@helper
def _walk(edges: Records, root: int, values: Floats, rows: Bytes, first: int, sums: Floats) -> None:
    """Follow each row from the root, four at once so that their waits overlap."""
    for offset in range(0, len(sums), 4):
        a = b = c = d = root
        row = first + offset
        while not (is_leaf(edges, a) & is_leaf(edges, b) & is_leaf(edges, c) & is_leaf(edges, d)):
            a, b = _step(edges, a, rows, row), _step(edges, b, rows, row + 1)
            c, d = _step(edges, c, rows, row + 2), _step(edges, d, rows, row + 3)
        for i, leaf in enumerate((a, b, c, d)):
            if offset + i < len(sums):
                sums[offset + i] += values[leaf]


@helper
def _step(edges: Records, e: int, rows: Bytes, row: int) -> int:
    """The child that a row goes to, or the leaf that it is at. There is no branch to mispredict."""
    moves = np.int64(not is_leaf(edges, e))
    left = edges[np.uint64(e + moves)]
    byte = np.int64(rows[np.uint64(left.channel), np.uint64(row)]) - np.int64(left.offset)
    right = np.int64(byte & np.int64(left.mask) > left.limit)
    return e + moves * (1 + right * (left.end - e - 1))


@helper
def _is_oblivious(edges: Records, root: int) -> bool:
    """Whether every node is like the first one of its depth."""
    for e in range(root + 1, edges[root].end):
        leftmost = root + edges[e].depth
        if (
            edges[leftmost].depth != edges[e].depth
            or edges[leftmost].end - leftmost != edges[e].end - e
        ):
            return False
        if e == edges[e].parent + 1 and test_key(edges[e]) != test_key(edges[leftmost]):
            return False
    return True


@helper
def _sweep(
    edges: Records, root: int, rows: Bytes, first: int, n_rows: int, positions: Records
) -> None:
    """Move every row down to its leaf, counted from the root, by visiting each split once.

    In an oblivious tree, the first split of each depth speaks for the others.
    """
    number = positions.dtype.type
    for row in range(0, n_rows, 64):
        store(positions, (row,), broadcast(number(0)))
    oblivious = _is_oblivious(edges, root)
    for e in range(root, edges[root].end):
        if is_leaf(edges, e):
            if oblivious:
                break
            continue
        left, split = edges[e + 1], number(e - root)
        channel, offset, mask, limit = rows[left.channel], left.offset, left.mask, left.limit
        left_step, right_step, node_mask = (
            broadcast(number(1)),
            number(left.end - e),
            number(oblivious - 1),
        )
        for row in range(0, n_rows, 64):
            current = load(positions, (row,))
            moved = current + where(
                (load(channel, (first + row,)) - offset) & mask <= limit, left_step, right_step
            )
            store(positions, (row,), where((current - split) & node_mask == 0, moved, current))
