"""Compiled prediction."""

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, load, store, where
from shapframe.runtime.threads import run_all, spans
from shapframe.trees.channels import Channels, test_key
from shapframe.trees.edges import is_leaf, preorder
from shapframe.trees.nodes import Nodes

_BLOCK = 2048
_SWEEP_NODES = 256
"""Up to this size a node's number fits in a byte, and every split tests 64 rows at once."""


class Predictor:
    """An ensemble as the kernels read it."""

    def __init__(self, ensemble: Nodes) -> None:
        self.ensemble = ensemble
        self.channels = Channels(ensemble)
        self.edges, self.starts = preorder(ensemble, self.channels.tests)
        self._values = np.ascontiguousarray(ensemble.value[self.edges["node"]].T)

    def trees_of(self, output: int) -> tuple[Ints, Floats]:
        """The first records of the trees that feed an output, and each record's value for it."""
        if len(self._values) > 1:
            return self.starts, self._values[output]
        return self.starts[self.ensemble.output == output], self._values[0]

    def margin(self, rows: Bytes, n_rows: int, output: int, n_jobs: int | None) -> Floats:
        """One output's margin, (rows,), from channel bytes."""
        starts, values = self.trees_of(output)
        sums = np.zeros(n_rows)

        def add(span: slice) -> None:
            scratch = np.empty(_BLOCK, dtype=np.uint8)
            _add_leaves(self.edges, starts, values, rows, span.start, scratch, sums[span])

        small = n_rows * len(starts) < 1e6
        run_all(add, spans(n_rows, _BLOCK * 4), 1 if small else n_jobs)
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
    sums: Floats,
) -> None:
    for block in range(0, len(sums), _BLOCK):
        block_sums = sums[block : block + _BLOCK]
        for root in starts:
            tree_values, start = values[root:], first + block
            if len(block_sums) >= 16 and edges[root].end - root <= _SWEEP_NODES:
                _sweep(edges, root, rows, start, len(block_sums), positions)
                for row in range(len(block_sums)):
                    block_sums[row] += tree_values[positions[row]]
                continue
            for row in range(0, len(block_sums), 4):  # Four at once, so that their waits overlap.
                a = b = c = d = root
                while not (
                    is_leaf(edges, a) & is_leaf(edges, b) & is_leaf(edges, c) & is_leaf(edges, d)
                ):
                    a, b = (
                        _step(edges, a, rows, start + row),
                        _step(edges, b, rows, start + row + 1),
                    )
                    c, d = (
                        _step(edges, c, rows, start + row + 2),
                        _step(edges, d, rows, start + row + 3),
                    )
                for i, leaf in enumerate((a, b, c, d)):
                    if row + i < len(block_sums):
                        block_sums[row + i] += values[leaf]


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
    edges: Records, root: int, rows: Bytes, first: int, n_rows: int, positions: Bytes
) -> None:
    """Move every row down to its leaf, counted from the root, by visiting each split once.

    In an oblivious tree, the first split of each depth speaks for the others.
    """
    for row in range(0, n_rows, 64):
        store(positions, (row,), broadcast(np.uint8(0)))
    oblivious = _is_oblivious(edges, root)
    for e in range(root, edges[root].end):
        if is_leaf(edges, e):
            if oblivious:
                break
            continue
        left, split = edges[e + 1], np.uint8(e - root)
        channel, offset, mask, limit = rows[left.channel], left.offset, left.mask, left.limit
        left_step, right_step, node_mask = (
            broadcast(np.uint8(1)),
            np.uint8(left.end - e),
            np.uint8(oblivious - 1),
        )
        for row in range(0, n_rows, 64):
            current = load(positions, (row,))
            moved = current + where(
                (load(channel, (first + row,)) - offset) & mask <= limit, left_step, right_step
            )
            store(positions, (row,), where((current - split) & node_mask == 0, moved, current))
