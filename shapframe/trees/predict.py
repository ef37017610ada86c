"""Compiled prediction."""

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import load, spread, store, where
from shapframe.runtime.threads import run_all, spans
from shapframe.trees.channels import Channels, passes
from shapframe.trees.edges import is_leaf, preorder
from shapframe.trees.ensemble import Ensemble

_BLOCK = 2048
_SWEEP_NODES = 1024
"""Up to this size it is faster to test every node on 64 rows at once than to follow each row."""


class Predictor:
    """An ensemble as the kernels read it."""

    def __init__(self, ensemble: Ensemble) -> None:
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
            scratch = np.empty((1, _BLOCK), dtype=np.uint16)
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
    edges: Records, starts: Ints, values: Floats, rows: Bytes, first: int, at: Ints, sums: Floats
) -> None:
    for block in range(0, len(sums), _BLOCK):
        part = sums[block : block + _BLOCK]
        for root in starts:
            if len(part) < 8 or edges[root].end - root > _SWEEP_NODES:
                for row in range(len(part)):
                    part[row] += values[_follow(edges, root, rows, first + block + row)]
            else:
                _sweep(edges, root, rows, first + block, len(part), at)
                own = values[root:]
                for row in range(len(part)):
                    part[row] += own[at[0, row]]


@helper
def _follow(edges: Records, e: int, rows: Bytes, row: int) -> int:
    """The leaf that one row reaches."""
    while not is_leaf(edges, e):
        left = edges[e + 1]
        byte = (np.int64(rows[left.channel, row]) - np.int64(left.offset)) & np.int64(left.mask)
        e = e + 1 if byte <= left.limit else left.end
    return e


@helper
def _sweep(edges: Records, root: int, rows: Bytes, first: int, n_rows: int, at: Ints) -> None:
    """Move every row down to its leaf, counted from the root, by visiting each split once."""
    for row in range(0, n_rows, 64):
        store(at, (0, row), spread(np.uint16(0)))
    for e in range(root, edges[root].end):
        if not is_leaf(edges, e):
            left = edges[e + 1]
            to_left, to_right = spread(np.uint16(e + 1 - root)), np.uint16(left.end - root)
            for row in range(0, n_rows, 64):
                now = load(at, (0, row))
                child = where(passes(rows, left, first + row), to_left, to_right)
                store(at, (0, row), where(now == e - root, child, now))
