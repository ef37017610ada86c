"""Plan the work on an ensemble, cut it into short tasks and run them on threads."""

import math
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial

import numpy as np

from shapframe._types import Bools, Bytes, Floats, Ints, Records
from shapframe.algorithms.tree import lookup, one_row, pair_sweep, sweep, tables, traversal
from shapframe.algorithms.tree.games import Background, Independent
from shapframe.algorithms.tree.layout import BUNDLE, lay_out
from shapframe.algorithms.tree.paths import Paths, trace
from shapframe.algorithms.tree.plan import BLOCK, MAX_BITS, Workload, plan
from shapframe.runtime.batches import IS_ONE_OF_MANY, IS_PART
from shapframe.runtime.memory import aligned, padded
from shapframe.runtime.progress import ProgressCallback, silent
from shapframe.runtime.simd import vector_spans
from shapframe.runtime.threads import cuts, run_all, shared_pool, spans, thread_count
from shapframe.trees import Ensemble

NO_PAIRS = np.empty((0, 0), dtype=np.int64)

_BATCH_LINES = 1 << 17
"""Tables are built and read about 8 MB at a time."""

_KEPT_LINES = 1 << 21
"""Up to 128 MB of tables stay for the next call. More are built again each time."""

_PLANNED_ROWS = 1 << 15
"""A plan decides the order of the sums, and so the last digits. Batches of any size therefore share
the plan for so many rows, unless its tables would cost few rows far more than their own plan."""

_FEW_ROWS = 32

_DEEP_EDGES, _DEEP_PLANNED_ROWS = 512, 1 << 12
"""Trees with more edges on average share a plan for fewer rows. Their tables grow with it."""

_MODERATE_EDGES = 1 << 16
"""Up to so many, the tables of the shared plan are built in a fraction of a second."""

_READS = 48
"""Rows in a block for each entry of the average table."""

_TASK_CYCLES = 2e8
_THREAD_CYCLES = 2e6
"""Less work than this is not worth starting threads for."""


class TreeEngine:
    """One game on an ensemble, for the outputs asked for.

    `players` gives each feature's player. Results have a row for each player or, given `pairs`,
    the row `pairs[i, j]` for the interaction of i and j; -1 leaves a pair out.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        game: Background | Independent,
        players: Ints,
        n_players: int,
        outputs: list[int],
        *,
        pairs: Ints = NO_PAIRS,
        n_jobs: int | None = None,
        max_bits: int = MAX_BITS,
    ) -> None:
        self.predictor = predictor = ensemble.predictor
        self.outputs, self.pairs, self.max_bits = outputs, pairs, max_bits
        self.threads = thread_count(n_jobs)
        self.n_targets = int(pairs.max()) + 1 if len(pairs) else n_players
        matrix = game.matrix if isinstance(game, Background) else np.empty((len(players), 0))
        self.references, self.n_references = predictor.channels.encode(matrix), matrix.shape[1]
        weights = game.weights if isinstance(game, Background) else None
        self.weights = np.ones(self.n_references) if weights is None else np.array(weights, float)
        if self.weights.shape != (self.n_references,):
            raise ValueError(f"There are {self.weights.size} weights for {matrix.shape[1]} rows.")
        self.steps = trace(
            predictor, players, game.ratios if isinstance(game, Independent) else None
        )
        self.of_references = self._margins(self.references, self.n_references)
        """(outputs, references)"""
        if self.n_references:
            self.base = np.average(self.of_references, axis=1, weights=self.weights)
        else:
            self.base = np.array([self._mean_leaf(output) for output in outputs])
        self.saves_memory = False
        """Whether few rows get a plan of their own even if the usual tables could be kept."""
        self._shares_plan = not IS_ONE_OF_MANY.get()
        is_deep = len(predictor.edges) > _DEEP_EDGES * len(predictor.starts)
        self._planned_rows = _DEEP_PLANNED_ROWS if is_deep else _PLANNED_ROWS
        self._programs: dict[int, list[_Program]] = {}

    def __getstate__(self) -> dict[str, object]:
        """Without the tables, which take longer to send than to build."""
        return vars(self) | {"_programs": {}}

    def _margins(self, rows: Bytes, n_rows: int) -> Floats:
        margin = self.predictor.margin
        return np.array([margin(rows, n_rows, k, self.threads) for k in self.outputs])

    def _mean_leaf(self, output: int) -> float:
        """The base where every player is absent and independent."""
        starts, values = self.predictor.trees_of(output)
        if not len(starts):
            return float(self.predictor.ensemble.intercept[output])
        tree_means = np.add.reduceat(values * self.steps["mass"], self.predictor.starts)
        in_output = np.isin(self.predictor.starts, starts)
        return float(self.predictor.ensemble.intercept[output] + tree_means[in_output].sum())

    def sharing_a_path(self, n_players: int) -> Bools:
        """(players, players): whether some path tests both. No other two can interact."""
        parent, player = self.predictor.edges["parent"], self.steps["player"]
        shared = np.zeros((n_players, n_players), dtype=bool)
        below = above = np.flatnonzero(parent >= 0)
        while len(below):
            shared[player[below], player[above]] = True
            above = parent[above]
            is_test = parent[above] >= 0
            below, above = below[is_test], above[is_test]
        return shared | shared.T

    def for_pairs(self, pairs: Ints) -> "TreeEngine":
        """The same game's interactions."""
        engine = copy(self)
        engine.pairs, engine.n_targets, engine._programs = pairs, int(pairs.max()) + 1, {}
        return engine

    def __call__(self, matrix: Floats, advance: ProgressCallback = silent) -> tuple[Floats, Floats]:
        """Values (outputs, targets, rows) and margins (outputs, rows) of (features, rows).

        `advance` receives shares of the work, which add up to 1.
        """
        if matrix.shape[1] == 1 and not (self._shares_plan and IS_PART.get()):
            return self._solve_row(matrix, advance)
        with shared_pool(self.threads):
            return self._solve(matrix, advance)

    def _solve_row(self, matrix: Floats, advance: ProgressCallback) -> tuple[Floats, Floats]:
        rows = self.predictor.channels.encode(matrix)
        out = np.zeros((len(self.outputs), self.n_targets + 1))
        for program, output_values in zip(self._planned(1), out, strict=True):
            program.run_row(rows, output_values)
            advance(1 / len(self.outputs))
        return out[:, :-1, None], self._margins(rows, 1)

    def _solve(self, matrix: Floats, advance: ProgressCallback) -> tuple[Floats, Floats]:
        n_rows = matrix.shape[1]
        rows = self.predictor.channels.encode(matrix, self.threads)
        shape = (self.n_targets + 1, padded(n_rows))
        # Kernels write whole vectors. Where those are mostly padding, only the rows are kept.
        trims = 2 * n_rows < padded(n_rows)
        out = aligned((len(self.outputs), shape[0], n_rows if trims else shape[1]))
        for program, output_values in zip(self._planned(n_rows), out, strict=True):
            vectors = aligned(shape) if trims else output_values
            for share in program.run(rows, n_rows, vectors):
                advance(share / len(self.outputs))
            if trims:
                output_values[:] = vectors[:, :n_rows]
        return out[:, :-1, :n_rows], self._margins(rows, n_rows)

    def _planned(self, n_rows: int) -> list["_Program"]:
        """The programs for a batch. The usual ones and the last others stay, with their tables."""
        is_moderate = len(self.predictor.edges) <= _MODERATE_EDGES
        if self._shares_plan:
            is_many = IS_PART.get() or n_rows >= _FEW_ROWS
            is_cheap = is_moderate and not self.saves_memory
            if is_many or (is_cheap and self._programs_for(self._planned_rows)[0].keeps):
                return self._programs_for(self._planned_rows)
        size = 4 ** round(math.log2(max(n_rows, 1024 if is_moderate else 64)) / 2)
        return self._programs_for(size)

    def _programs_for(self, size: int) -> list["_Program"]:
        known = self._programs
        if size not in known:
            workload = Workload(size, self.n_references, len(self.pairs) > 0, self.max_bits)
            known = {rows: known[rows] for rows in known if rows == self._planned_rows}
            known[size] = [_Program(self, output, workload) for output in self.outputs]
            self._programs = known
        return known[size]


class _Program:
    """The plan for one output: batches of tables, then trees with direct leaves."""

    def __init__(self, engine: TreeEngine, output: int, workload: Workload) -> None:
        self.references, self.n_references = engine.references, engine.n_references
        self.threads, self.pairs, self.weights = engine.threads, engine.pairs, engine.weights
        starts, values = engine.predictor.trees_of(output)
        self.paths = Paths(engine.predictor.edges, engine.steps, values)
        roots, self.direct, costs = plan(self.paths, starts, workload)
        self.starts, self.costs = starts[costs > 0], costs[costs > 0] / workload.rows
        """The trees with direct leaves, and their cycles for each row."""
        self.depth = int(self.paths.edges["depth"][self.direct].max(initial=0))
        widths = np.maximum.reduceat(self.paths.steps["width"] * self.direct, self.starts)
        self.widths = widths + widths % 2
        """For each of those trees, the most players on a path, in whole quadrature points."""

        all_tables, self.layout = lay_out(
            self.paths, roots, self.pairs, engine.n_targets, workload.rows
        )
        lines = all_tables["slabs"] << all_tables["bits"]
        self.batches = [
            all_tables[span] for span in cuts(lines + self.n_references / 100, _BATCH_LINES)
        ]
        for batch in self.batches:
            batch["line"] = np.cumsum(_lines(batch)) - _lines(batch)
        self.keeps = lines.sum() * len(engine.outputs) <= _KEPT_LINES
        self.kept: dict[int, Floats] = {}
        self.cycles = 4 * all_tables["slabs"].sum() + self.costs.sum()

    def run(self, rows: Bytes, n_rows: int, out: Floats) -> Iterator[float]:
        """Add this output's values to `out`. Yields the share of the work that each step did."""
        threads = self.threads if self.cycles * n_rows > _THREAD_CYCLES else 1
        for batch, entries in self._built():
            read = partial(self._look_up, batch, entries, rows, out)
            # Large tables are read by more rows at a time, to pay for bringing them into the cache.
            size = _READS * int(_lines(batch).sum() / batch["slabs"].sum())
            size = min(max(size, BLOCK), 8 * BLOCK)
            run_all(read, vector_spans(n_rows, size, threads), threads)
            yield 4 * batch["slabs"].sum() / self.cycles

        size = traversal.ROWS if self.n_references or len(self.pairs) else BLOCK
        blocks = vector_spans(n_rows, size, threads)
        for work, cycles in self._direct_steps(rows, size, out):
            for span in spans(len(blocks), 4 * threads):
                run_all(work, blocks[span], threads)
                yield cycles / self.cycles * (span.stop - span.start) / len(blocks)

    def run_row(self, rows: Bytes, out: Floats) -> None:
        """Add this output's values for a lone row to `out`, (targets + 1,)."""
        for batch, entries in self._built():
            one_row.add_entries(
                batch, self.layout.conditions, self.layout.lanes, entries, rows, out
            )
        if not len(self.starts):
            return
        width, row = int(self.widths.max()), slice(0, 1)
        if not self.n_references and not len(self.pairs):
            rule = one_row.quadrature(width)
            one_row.sweep(*self.paths, self.starts, self.direct, self.depth, rule, rows, out)
            return
        vectors = aligned((len(out), padded(1)))
        if not self.n_references:
            self._sweep(self.starts, width, rows, vectors, row)
        for part in spans(self.n_references, traversal.REFERENCES):
            self._traverse(self.starts, width, part, rows, vectors, row)
        out += vectors[:, 0]

    def _built(self) -> Iterator[tuple[Records, Floats]]:
        """Each batch with its entries. Batches that are not kept share one buffer."""
        buffer = None
        if not self.keeps:
            buffer = aligned((8 * max(int(_lines(batch).sum()) for batch in self.batches),))
        for number, batch in enumerate(self.batches):
            entries = self.kept.get(number)
            if entries is None:
                entries = aligned((8 * int(_lines(batch).sum()),)) if buffer is None else buffer
                parts = cuts(_lines(batch), max(2048, _lines(batch).sum() / (2 * self.threads)))
                work = partial(self._build, entries)
                run_all(work, [batch[part] for part in parts], self.threads)
                if self.keeps:
                    self.kept[number] = entries
            yield batch, entries

    def _build(self, entries: Floats, batch: Records) -> None:
        work = tables.Workspace.allocate(batch)
        tables.build(self.paths, batch, self.layout, self.references, self.weights, work, entries)

    def _look_up(
        self, batch: Records, entries: Floats, rows: Bytes, out: Floats, block: slice
    ) -> None:
        index = aligned((BUNDLE * lookup.ROWS,), np.uint16)
        lookup.add_entries(batch, self.layout, entries, rows, block.start, block.stop, index, out)

    def _direct_steps(
        self, rows: Bytes, block_size: int, out: Floats
    ) -> Iterator[tuple[Callable[[slice], None], float]]:
        """Short pieces of work on a block of rows, each with its cycles for one row."""
        parts = spans(self.n_references, traversal.REFERENCES)
        for width in np.unique(self.widths).tolist():
            starts, costs = self.starts[self.widths == width], self.costs[self.widths == width]
            for trees in cuts(costs * block_size / max(len(parts), 1), _TASK_CYCLES):
                cycles = costs[trees].sum()
                if not parts:
                    yield partial(self._sweep, starts[trees], width, rows, out), cycles
                for part in parts:
                    work = partial(self._traverse, starts[trees], width, part, rows, out)
                    yield work, cycles / len(parts)

    def _sweep(self, starts: Ints, width: int, rows: Bytes, out: Floats, block: slice) -> None:
        paths, direct, span = self.paths, self.direct, (block.start, block.stop)
        if len(self.pairs):
            pair_stack = pair_sweep.Stack.allocate(self.depth, width)
            pair_sweep.sweep(paths, starts, direct, self.pairs, rows, *span, pair_stack, out)
        else:
            n_splits = int((paths.edges["end"][starts] - starts).max()) // 2
            stack = sweep.Stack.allocate(self.depth, width, n_splits)
            sweep.sweep(paths, starts, direct, rows, *span, stack, out)

    def _traverse(
        self, starts: Ints, width: int, part: slice, rows: Bytes, out: Floats, block: slice
    ) -> None:
        traversal.traverse_trees(
            self.paths,
            starts,
            self.direct,
            self.pairs,
            traversal.Block(rows, block.start, block.stop - block.start),
            traversal.Block(self.references, part.start, part.stop - part.start),
            self.weights[part] / self.weights.sum(),
            traversal.Stack.allocate(self.depth, width),
            out,
        )


def _lines(batch: Records) -> Ints:
    return batch["slabs"] << batch["bits"]
