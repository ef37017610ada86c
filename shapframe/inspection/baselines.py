"""The mean Shapley values of a group against a baseline, and their errors, from the group's parts.

A gap is a mean over pairs of rows, a two-sample U-statistic. Its variance is that of each side's
means over the other side (Hoeffding). Exchanging the rows of a pair only changes the sign of its
values, so explaining the baseline against the group gives those means for the baseline's rows.
Arrays have outputs first, then features, and rows last.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.algorithms.value_function import Attribution
from shapframe.binding import BoundModel, PreparedExplainer, prepare
from shapframe.core.weights import normalised
from shapframe.inspection.approvals import ApprovalModel
from shapframe.inspection.grouped_rows import Rows
from shapframe.inspection.metrics import variance_of_mean
from shapframe.solvers.sampled import SamplingSolver

_BATCH_ROWS = 200
_MAX_BATCHES = 32
"""Rows that share a sampler's draws share its error, so each batch of a group has its own seed."""
_SAMPLED_REFERENCES = 2_000
"""A sampler is slow, so only this many of the baseline's rows measure that side's variance."""
_APPROVAL_DRAWS = 0.1
"""Each row's approval gets this many draws over the square of `tol`. Rows far from the cutoff have
values near 0, which would use up any budget before their errors were a share `tol` of them."""


class PartSums(NamedTuple):
    """What a gap needs of some of a group's rows. The sums are weighted by the rows' shares."""

    n_rows: int
    weight: float
    values: Floats
    base: Floats
    prediction: Floats
    squared_shares: float
    centre: Floats
    scatter: Floats
    """The sum of squares about `centre`. Both are weighted by the squared shares."""
    errors: Floats
    """The sampler's, for each batch."""
    references: Floats
    """The values of the baseline's rows against these rows."""
    shared: Floats | float
    """For each of the baseline's rows that is among these too, its share times its deviation."""
    converged: bool


class Baseline:
    """The rows that groups are compared with."""

    def __init__(self, bound: BoundModel, rows: Rows) -> None:
        self._bound, self._rows = bound, rows
        self.explainer = self._against(rows)
        (self._solver,) = self.explainer.solvers.values()
        self._has_set_draws = False
        options, solver = bound.options, self._solver
        if isinstance(bound, ApprovalModel) and isinstance(solver, SamplingSolver):
            self._has_set_draws = True
            draws = _APPROVAL_DRAWS / options.tol**2 if options.tol else solver.n_draws
            budget = int(np.clip(draws, 2 * solver.fewest_draws, None)) * solver.draw_size + 2
            options = replace(options, tol=0, budget=options.budget or budget)
            self._bound = replace(bound, options=options)
            self.explainer = self._against(rows)
            (self._solver,) = self.explainer.solvers.values()
        self._seeded = {0: self.explainer}
        self._references = rows
        if not solver.exact and rows.positions is None and len(rows.frame) > _SAMPLED_REFERENCES:
            order = np.random.default_rng(options.seed).permutation(len(rows.frame))
            self._references = rows.take(order[:_SAMPLED_REFERENCES])

    def _against(self, rows: Rows) -> PreparedExplainer:
        weights = rows.weights if np.ptp(rows.weights) else None
        options = replace(self._bound.options, background=rows.frame, weights=weights)
        return prepare(self._bound, None, replace(options, progress=False), "interventional")

    def _for_batch(self, batch: int) -> PreparedExplainer:
        if batch not in self._seeded:
            seed = (self._bound.options.seed + 1) * _MAX_BATCHES + batch
            problem = self._solver.problem.with_options(seed=seed)
            self._seeded[batch] = PreparedExplainer(dict.fromkeys(self.explainer.solvers, problem))
        return self._seeded[batch]

    def _batches(self, n_rows: int) -> list[Ints]:
        fits_trees = self._bound.options.algorithm == "surrogate"  # Each batch would fit its own.
        most = 1 if self._solver.exact or fits_trees else _MAX_BATCHES
        return np.array_split(np.arange(n_rows), np.clip(n_rows // _BATCH_ROWS, 1, most))

    def sums(self, rows: Rows) -> PartSums:
        """Explain some of a group's rows against the baseline, and the baseline against them."""
        batches, shares = self._batches(len(rows.frame)), normalised(rows.weights)
        results = [
            self._for_batch(number).solve(rows.frame.iloc[batch], False)
            for number, batch in enumerate(batches)
        ]
        arrays = zip(*map(_arrays, results), strict=True)
        values, errors, base, prediction = (np.concatenate(array, axis=-1) for array in arrays)
        mean, centre = values @ shares, values @ normalised(shares**2)
        by_batch = np.zeros((*mean.shape, _MAX_BATCHES))
        starts = [batch[0] for batch in batches]
        by_batch[..., : len(batches)] = np.add.reduceat(errors * shares, starts, axis=-1)
        references = _arrays(self._against(rows).solve(self._references.frame, False))[0]
        shared: Floats | float = 0.0
        if rows.positions is not None and self._rows.positions is not None:
            _, here, there = np.intersect1d(rows.positions, self._rows.positions, True, True)
            shared = np.zeros(references.shape)
            shared[..., there] = (values[..., here] - mean[..., None]) * shares[here]
        return PartSums(
            n_rows=len(shares),
            weight=rows.weights.sum(),
            values=mean,
            base=base @ shares,
            prediction=prediction @ shares,
            squared_shares=float(shares @ shares),
            centre=centre,
            scatter=(values - centre[..., None]) ** 2 @ shares**2,
            errors=by_batch,
            references=references,
            shared=shared,
            converged=self._has_set_draws or all(phi.converged.values.all() for phi in results),
        )

    def gap(self, parts: list[PartSums]) -> Attribution:
        """Merge the parts of a group into one row of a result."""
        shares = normalised(np.array([part.weight for part in parts]))
        pairs = list(zip(shares, parts, strict=True))

        def merged(field: str) -> Floats:
            return np.asarray(sum(share * getattr(part, field) for share, part in pairs))

        values, references = merged("values"), merged("references")
        n_rows, n_baseline = sum(part.n_rows for part in parts), len(self._rows.weights)
        variance: Any = _correction(n_rows) * sum(
            share**2 * (part.scatter + (part.centre - values) ** 2 * part.squared_shares)
            for share, part in pairs
        )
        weights = normalised(self._references.weights)
        variance += variance_of_mean(references, weights) * len(weights) / n_baseline
        # A row that is in both groups moves both means. Such groups come in one part.
        deviations = (references - (references @ weights)[..., None]) * weights
        covariance = (merged("shared") * deviations).sum(axis=-1)
        variance -= 2 * covariance * np.sqrt(_correction(n_rows) * _correction(n_baseline))
        # A sampler's errors may not cancel within a batch, but those of batches are independent.
        variance += (merged("errors") ** 2).sum(axis=-1)
        return Attribution(
            values=values[..., None],
            base=merged("base")[..., None],
            prediction=merged("prediction")[..., None],
            stderr=np.sqrt(np.maximum(variance, 0))[..., None],
            converged=np.array([all(part.converged for part in parts)]),
        )

    def no_gap(self) -> Attribution:
        """Return the baseline's own row of a result."""
        values, _, base, _ = _arrays(self.explainer.solve(self._rows.frame.iloc[:1], False))
        return Attribution(values=np.zeros(values.shape), base=base, prediction=base)


def _correction(n_rows: int) -> float:
    """Bessel's. One row has no variance that could be estimated."""
    return n_rows / (n_rows - 1) if n_rows > 1 else np.nan


def _arrays(phi: xr.DataArray) -> list[Floats]:
    """Return the values, stderr, base and prediction."""
    phi = phi.isel(method=0)
    parts = (phi.variable, *(phi[name].variable for name in ("stderr", "base", "prediction")))
    return [part.values.T if "output" in phi.dims else part.values.T[None] for part in parts]
