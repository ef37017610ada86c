"""A model's predictions for rows in which some columns are set to other values."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.binding.preparation import prepare
from shapframe.core import columns
from shapframe.core.weights import normalised, row_weights
from shapframe.errors import warn
from shapframe.games.guard import HybridGuard
from shapframe.games.options import Options
from shapframe.inspection.checks import warn_of_doubtful_predictions
from shapframe.inspection.grids import Values, with_values
from shapframe.models import describe
from shapframe.models.expressions import Composite, Expression, Linear, leaves_of
from shapframe.models.guard import Guard, ReplicaGuard, evenly_spaced
from shapframe.runtime.progress import ProgressCallback
from shapframe.runtime.threads import run, spans
from shapframe.trees import Ensemble

Points = Mapping[Hashable, Values]
"""For each varied column, its value at each point."""

_CURVE_VALUES = 1 << 19
_MODEL_ROWS = 1 << 16
_SUMMED_ROWS = 1 << 14


class Curves:
    """A checked model and its rows. Our copy of the model serves where it gives the scale."""

    def __init__(
        self, df: pd.DataFrame, model: object, varied: Sequence[Hashable], options: Options
    ) -> None:
        columns.require_frame(df)
        if not len(df):
            raise ValueError("The frame is empty. Pass at least one row.")
        self.problem = problem = prepare(describe(model), options, df)["interventional"]
        self.output, self.n_jobs = problem.model_output, options.n_jobs
        self.rows = columns.select(df, list(dict.fromkeys([*problem.players.columns, *varied])))
        given = np.ones(len(df)) if options.weights is None else row_weights(df, options.weights)
        self.weights, self.compiled = normalised(given), problem.runs_compiled
        self.guard: Guard = (
            ReplicaGuard(self.output, problem.replica, False)
            if self.compiled
            else HybridGuard(problem)
        )
        self.guard(self.output.select(evenly_spaced(self.rows)), "explained")
        warn_of_doubtful_predictions(self.output, self.rows)
        if (notice := self.output.model.notice) and (text := notice(self.output.select(self.rows))):
            warn(text)
        self.matrix = problem.encode(self.rows) if self.compiled else np.empty((0, len(df)))

    def column(self, name: Hashable) -> Values:
        return columns.select(self.rows, [name]).iloc[:, 0]

    def predict(self, rows: pd.DataFrame) -> Floats:
        """(rows, outputs)"""
        if self.compiled:
            margins = self.problem.replica.expression.predict(
                self.problem.encode(rows), self.n_jobs
            )
            return self.output.of_margins(margins)
        batches = spans(len(rows), _MODEL_ROWS)
        return np.vstack([self.output.predict(rows.iloc[batch]) for batch in batches])

    def individual(
        self, points: Points, advance: ProgressCallback
    ) -> Iterator[tuple[slice, Floats]]:
        """Runs of rows, with their (rows, points, outputs). `advance` counts to 1."""
        n_points = _count(points)
        if self.compiled:
            size = _CURVE_VALUES // (n_points * self.problem.replica.expression.n_outputs)
            work, size, n_jobs = self._copied(points), max(64, size // 64 * 64), self.n_jobs
        else:
            work, size, n_jobs = self._called(points), max(1, _MODEL_ROWS // n_points), 1
        tasks = spans(len(self.rows), size)
        for wave in spans(len(tasks), 16):  # Bounds the results that wait to be read.
            for span, curves in zip(tasks[wave], run(work, tasks[wave], n_jobs), strict=True):
                yield span, curves
                advance(1 / len(tasks))

    def average(self, points: Points, advance: ProgressCallback) -> Floats:
        """The weighted mean of the rows' curves: (points, outputs)."""
        ensemble = self.problem.ensemble
        if ensemble is None or self.output.linked:
            parts = self.individual(points, advance)
            return np.sum([np.einsum("r,rpo->po", self.weights[s], c) for s, c in parts], axis=0)
        from shapframe.trees.curves import TreeCurves

        trees, tasks = (
            TreeCurves(ensemble, *self._encoded(points)),
            spans(len(self.rows), _SUMMED_ROWS),
        )
        margins = np.zeros((_count(points), ensemble.n_outputs))
        for total in run(
            lambda s: trees.total(self.matrix[:, s], self.weights[s]), tasks, self.n_jobs
        ):
            margins += total
            advance(1 / len(tasks))
        return self.output.of_margins(margins)

    def features_of(self, names: Sequence[Hashable]) -> Bools:
        """Which of the replica's features derive from these columns."""
        inputs = self.output.inputs
        return np.array([inputs[source] in names for source in self.problem.replica.sources], bool)

    def at(self, points: Points) -> pd.DataFrame:
        """A row for each point, with the frame's own values in the other columns."""
        return with_values(self.rows.iloc[np.arange(_count(points)) % len(self.rows)], points)

    def _encoded(self, points: Points) -> tuple[Bools, Floats]:
        rows = self.at(points)
        self.guard(self.output.select(rows), "altered")
        return self.features_of(list(points)), self.problem.encode(rows.reset_index(drop=True))

    def _called(self, points: Points) -> Callable[[slice], Floats]:
        def curves(span: slice) -> Floats:
            shape = (span.stop - span.start, _count(points))
            row, point = np.indices(shape).reshape(2, -1)
            rows = self.rows.iloc[span.start + row].reset_index(drop=True)
            values = {name: grid.iloc[point] for name, grid in points.items()}
            return self.predict(with_values(rows, values)).reshape(*shape, -1)

        return curves

    def _copied(self, points: Points) -> Callable[[slice], Floats]:
        expression, (varied, grid) = self.problem.replica.expression, self._encoded(points)
        leaves = [(_along(leaf, varied[s], grid[s]), s) for leaf, s in leaves_of(expression)]

        def curves(span: slice) -> Floats:
            scores = [along(self.matrix[features, span]) for along, features in leaves]
            margins = np.concatenate(scores, axis=2) if len(scores) > 1 else scores[0]
            flat = margins.reshape(-1, margins.shape[2])
            flat = expression.head(flat) if isinstance(expression, Composite) else flat
            return self.output.of_margins(flat).reshape(*margins.shape[:2], -1)

        return curves


def _count(points: Points) -> int:
    return len(next(iter(points.values())))


def _along(leaf: Expression, varied: Bools, grid: Floats) -> Callable[[Floats], Any]:
    """From a (features, rows) matrix to the leaf's (rows, points, outputs)."""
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
