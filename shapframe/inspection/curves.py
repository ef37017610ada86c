"""A model's predictions for rows in which some columns are set to other values."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.binding import BoundModel, bind
from shapframe.core import columns
from shapframe.core.weights import Weights, normalised, row_weights
from shapframe.errors import listing
from shapframe.inspection.grids import Points, with_values
from shapframe.models.derived import derived_sources
from shapframe.models.expressions import Leaf, Linear
from shapframe.runtime.progress import ProgressCallback, silent
from shapframe.runtime.threads import run, spans
from shapframe.trees import LEAF, Ensemble
from shapframe.trees.validation import reached_part

_CURVE_VALUES = 1 << 19
_MODEL_ROWS = 1 << 16
_SUMMED_ROWS = 1 << 14
_MANY_ROWS = 1 << 13
"""So many rows repay the compiling of pruned trees."""


class Curves:
    """The curves of a bound model through some rows. `varied` may name columns that it ignores.

    Where `compiled` is true they come from our copy of the model. Otherwise the model is called.
    """

    _pruned: Ensemble | None = None

    def __init__(
        self,
        bound: BoundModel,
        df: pd.DataFrame,
        varied: Sequence[Hashable] = (),
        weights: Weights = None,
    ) -> None:
        if derived := derived_sources(bound.model.signature, varied):
            name, sources = derived.popitem()
            raise ValueError(
                f"The model derives {name!r} from {listing(sources)}, so it cannot vary by itself. "
                "Name those in its place."
            )
        # The rows lend each other their values, so they are their own background.
        self.bound = bind(bound, None, replace(bound.options, background=df, weights=None))
        self.bound.check(df)
        self._given, self._varied = df, varied
        self.problem, self.output = self.bound.problem, self.bound.output
        self.compiled, self.n_jobs = self.problem.runs_compiled, bound.options.n_jobs
        self.weights = normalised(row_weights(df, weights, "frame"))
        self._set_rows(columns.select(df, list(dict.fromkeys([*bound.players.columns, *varied]))))

    def through(self, partition: pd.DataFrame, weights: Floats) -> "Curves":
        """The curves through other rows of the user's, with these weights. Not all are 0."""
        is_same = partition is self._given
        curves = copy(self) if is_same else Curves(self.bound, partition, self._varied)
        curves.weights = normalised(weights)
        return curves

    def with_rows(self, rows: pd.DataFrame) -> Self:
        """The curves through rows that a verb has made up, and that need no check."""
        curves = copy(self)
        curves.weights = np.full(len(rows), 1 / max(len(rows), 1))
        curves._set_rows(rows)
        return curves

    def up_to_constants(self, names: Collection[Hashable]) -> Self:
        """The curves along these columns, for a verb that reads only the steps within each."""
        ensemble, varied = self.problem.ensemble, self.features_of(names)
        if ensemble is None or varied is None or self.output.linked or len(self.rows) < _MANY_ROWS:
            return self
        curves = copy(self)
        curves._pruned = _moving_part(ensemble, varied)
        return curves

    def _set_rows(self, rows: pd.DataFrame) -> None:
        self.rows = rows
        self.matrix = self.problem.encode(rows) if self.compiled else np.empty((0, len(rows)))

    def predict(self, rows: pd.DataFrame, advance: ProgressCallback = silent) -> Floats:
        """Predict any rows: (rows, outputs). `advance` counts to 1."""
        parts = []
        for span in spans(len(rows), _MODEL_ROWS):
            batch = rows.iloc[span]
            if self.compiled:
                margins = self.problem.replica.predict(self.output.select(batch), self.n_jobs)
                parts.append(self.output.of_margins(margins))
            else:
                parts.append(self.output.predict(batch))
            advance(len(batch) / len(rows))
        return np.vstack(parts)

    def individual(
        self, points: Points, advance: ProgressCallback, check: bool = True
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the rows, with their (rows, points, outputs). `advance` counts to 1.

        `check` may be false if an earlier call has had the same points.
        """
        n_points = _count(points)
        if self.compiled and (varied := self.features_of(points)) is not None:
            size = _CURVE_VALUES // (n_points * self.problem.replica.expression.n_outputs)
            work, n_jobs = self._by_replica(varied, self.encoded(points, check)), self.n_jobs
            size = max(64, size // 64 * 64)
        else:
            work, size, n_jobs = self._by_rows(points), max(1, _MODEL_ROWS // n_points), 1
        tasks = spans(len(self.rows), size)
        for wave in spans(len(tasks), 16):  # Bounds the results that wait to be read.
            for span, curves in zip(tasks[wave], run(work, tasks[wave], n_jobs), strict=True):
                yield span, curves
                advance(1 / len(tasks))

    def average(self, points: Points, advance: ProgressCallback) -> Floats:
        """Return the weighted mean of the rows' curves: (points, outputs)."""
        ensemble, varied = self.problem.ensemble, self.features_of(points)
        if ensemble is None or varied is None or self.output.linked:
            # Equal weights become 1, so that the mean of a constant is exactly that constant.
            parts, weights = self.individual(points, advance), self.weights / self.weights.max()
            sums = [np.einsum("r,rpo->po", weights[span], curves) for span, curves in parts]
            return np.asarray(np.sum(sums, axis=0) / weights.sum())
        from shapframe.trees.curves import TreeCurves

        trees = TreeCurves(ensemble, varied, self.encoded(points))
        tasks = spans(len(self.rows), _SUMMED_ROWS)
        totals = run(lambda s: trees.total(self.matrix[:, s], self.weights[s]), tasks, self.n_jobs)
        margins = np.zeros((_count(points), ensemble.n_outputs))
        for total in totals:
            margins += total
            advance(1 / len(tasks))
        return self.output.of_margins(margins)

    def features_of(self, names: Collection[Hashable]) -> Bools | None:
        """Mark the replica's features that derive from these columns.

        The answer is None if there is no replica, or if such a feature reads another column too,
        as a ratio does. Its value at a point then differs from row to row.
        """
        if (replica := self.output.model.replica) is None:
            return None
        is_varied = np.array([name in names for name in self.output.inputs], np.int64)
        sides = replica.feature_groups(is_varied)
        if (sides < 0).any() and (sides[replica.expression.used_features(len(sides))] < 0).any():
            return None
        return np.asarray(sides == 1)

    def at(self, points: Points) -> pd.DataFrame:
        """Make a row for each point, with the frame's own values in the other columns."""
        return with_values(self.rows.iloc[np.arange(_count(points)) % len(self.rows)], points)

    def encoded(self, points: Points, check: bool = True) -> Floats:
        """Return the replica's (features, points). `check` holds it against the model there."""
        rows = self.at(points)
        if check:
            self.bound.check(rows, "altered")
        return self.problem.encode(rows.reset_index(drop=True))

    def _by_rows(self, points: Points) -> Callable[[slice], Floats]:
        def curves(span: slice) -> Floats:
            shape = (span.stop - span.start, _count(points))
            row, point = np.indices(shape).reshape(2, -1)
            rows = self.rows.iloc[span.start + row].reset_index(drop=True)
            values = {name: grid.iloc[point] for name, grid in points.items()}
            return self.predict(with_values(rows, values)).reshape(*shape, -1)

        return curves

    def _by_replica(self, varied: Bools, grid: Floats) -> Callable[[slice], Floats]:
        expression = self._pruned or self.problem.replica.expression
        leaves = [(_along(leaf, varied[s], grid[s]), s) for leaf, s in expression.parts]

        def curves(span: slice) -> Floats:
            scores = [along(self.matrix[features, span]) for along, features in leaves]
            margins = np.concatenate(scores, axis=2) if len(scores) > 1 else scores[0]
            flat = expression.apply_head(margins.reshape(-1, margins.shape[2]))
            return self.output.of_margins(flat).reshape(*margins.shape[:2], -1)

        return curves


def require_rows(df: pd.DataFrame) -> None:
    """Refuse anything but a pandas frame that has rows."""
    columns.require_frame(df)
    if not len(df):
        raise ValueError("The frame is empty. Pass at least one row.")


def _count(points: Points) -> int:
    return len(next(iter(points.values())))


def _moving_part(ensemble: Ensemble, varied: Bools) -> Ensemble:
    """Cut off the branches that have no test of a varied feature above them or within them."""
    left, right, moves = ensemble.left, ensemble.right, np.append(varied, False)[ensemble.feature]
    levels, nodes = [], ensemble.roots
    while len(splits := nodes[left[nodes] != LEAF]):
        levels.append(splits)
        nodes = np.append(left[splits], right[splits])
        moves[nodes] |= np.tile(moves[splits], 2)
    for splits in reversed(levels):
        moves[splits] |= moves[left[splits]] | moves[right[splits]]
    tests = ("left", "right", "feature", "category_set")
    cut: Any = {name: np.where(moves, getattr(ensemble, name), np.int32(LEAF)) for name in tests}
    return reached_part(replace(ensemble, value=ensemble.value * moves[:, None], **cut))


def _along(leaf: Leaf, varied: Bools, grid: Floats) -> Callable[[Floats], Any]:
    """Return the function from a (features, rows) matrix to a leaf's (rows, points, outputs)."""
    if isinstance(leaf, Ensemble):
        from shapframe.trees.curves import TreeCurves

        return TreeCurves(leaf, varied, grid).individual
    mask = varied[:, None]
    if isinstance(leaf, Linear):
        of_points = grid[varied].T @ leaf.coefficients[varied]
        return lambda matrix: leaf.predict(np.where(mask, 0.0, matrix))[:, None] + of_points
    return lambda matrix: np.stack(
        [leaf.predict(np.where(mask, point[:, None], matrix), 1) for point in grid.T], axis=1
    )
