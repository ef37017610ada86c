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
from shapframe.inspection.grids import Points, with_values
from shapframe.models.expressions import Leaf, Linear
from shapframe.runtime.progress import ProgressCallback, silent
from shapframe.runtime.threads import run, spans
from shapframe.trees import Ensemble

_CURVE_VALUES = 1 << 19
_MODEL_ROWS = 1 << 16
_SUMMED_ROWS = 1 << 14


class Curves:
    """The curves of a bound model through some rows. `varied` may name columns that it ignores.

    Where `compiled` is true they come from our copy of the model. Otherwise the model is called.
    """

    def __init__(
        self,
        bound: BoundModel,
        df: pd.DataFrame,
        varied: Sequence[Hashable] = (),
        weights: Weights = None,
    ) -> None:
        require_rows(df)
        # The rows lend each other their values, so they are their own background.
        self.bound = bind(bound, None, replace(bound.options, background=df, weights=None))
        self.bound.check(df)
        self.problem, self.output = self.bound.problem, self.bound.output
        self.compiled, self.n_jobs = self.problem.runs_compiled, bound.options.n_jobs
        given = np.ones(len(df)) if weights is None else row_weights(df, weights, "frame")
        self.weights = normalised(given)
        self._set_rows(columns.select(df, list(dict.fromkeys([*bound.players.columns, *varied]))))

    def with_rows(self, rows: pd.DataFrame) -> Self:
        """The curves through rows that a verb has made up. They are not checked again."""
        curves = copy(self)
        curves.weights = np.full(len(rows), 1 / max(len(rows), 1))
        curves._set_rows(rows)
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
        self, points: Points, advance: ProgressCallback
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the rows, with their (rows, points, outputs). `advance` counts to 1."""
        n_points = _count(points)
        if self.compiled and (varied := self.features_of(points)) is not None:
            size = _CURVE_VALUES // (n_points * self.problem.replica.expression.n_outputs)
            work, n_jobs = self._by_replica(varied, self._encoded(points)), self.n_jobs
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

        trees = TreeCurves(ensemble, varied, self._encoded(points))
        tasks = spans(len(self.rows), _SUMMED_ROWS)
        margins = np.zeros((_count(points), ensemble.n_outputs))
        for total in run(
            lambda s: trees.total(self.matrix[:, s], self.weights[s]), tasks, self.n_jobs
        ):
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
        return None if (sides < 0).any() else sides == 1

    def at(self, points: Points) -> pd.DataFrame:
        """Make a row for each point, with the frame's own values in the other columns."""
        return with_values(self.rows.iloc[np.arange(_count(points)) % len(self.rows)], points)

    def _encoded(self, points: Points) -> Floats:
        rows = self.at(points)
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
        expression = self.problem.replica.expression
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
