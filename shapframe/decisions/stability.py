"""How often a reason stays among the top when the background is resampled.

Interventional values are a mean over background rows. So the background is dealt into parts, each
part is explained once, and a resample's values are a weighted mean of the parts' values.

Most of what a reference adds to that mean is the negative of its own Shapley values, the same for
every applicant. Where those values are cheap they are resampled row by row, and a few parts serve
for the rest.
"""

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.decisions.ranking import ROUNDING, Lines, Ranking
from shapframe.runtime.progress import Progress, progress_bar, silent
from shapframe.runtime.threads import spans
from shapframe.solvers import Solver
from shapframe.solvers.parts import deviations
from shapframe.solvers.solver import Batch

PARTS, FEW_PARTS = 50, 6
"""A background of at most `PARTS` rows gets the plain bootstrap."""

_HELD_VALUES = 1 << 24
_RANKED_VALUES = 1 << 17


class Bootstrap:
    """Resamples of a solver's background, prepared once."""

    def __init__(self, solver: Solver, ranking: Ranking, resamples: int, seed: int) -> None:
        problem, self.ranking = solver.problem, ranking
        rng, size = np.random.default_rng(seed), len(problem.background)
        by_row = size > PARTS and solver.algorithm in ("tree", "linear")
        parts = np.array_split(rng.permutation(size), FEW_PARTS if by_row else min(size, PARTS))
        self.problem, self.deviations = problem, deviations(solver, parts, seed + 1)
        masses = np.array([problem.weights[part].sum() for part in parts])
        self.shifts = np.empty((len(parts), resamples))
        """Each part's weight in each resample, less its weight in the whole."""
        self.shared = np.zeros((len(ranking.reasons), resamples))
        """What resampling the rows within the parts does to every applicant's harm."""
        if not by_row:
            self.shifts[:] = _weight_shifts(masses, resamples, rng)
            return
        of_references = -self._harm(solver.values_of(problem.background, silent))
        for span in spans(resamples, max(1, _HELD_VALUES // size)):
            shifts = _weight_shifts(problem.weights, span.stop - span.start, rng)
            for i, part in enumerate(parts):
                mean = problem.weights[part] @ of_references[part] / masses[i]
                self.shifts[i, span] = shifts[part].sum(axis=0)
                self.shared[:, span] += (of_references[part] - mean).T @ shifts[part]

    def _harm(self, values: Floats) -> Floats:
        """From values, (..., features), to how much each reason counts against a row."""
        return self.ranking.sign * self.ranking.summed(values)

    def __call__(self, batch: Batch, values: Floats, lines: Lines, progress: Progress) -> Floats:
        """Each line's share of the resamples, given the rows' values, (rows, features)."""
        harm = self._harm(values)
        shares = np.full(len(lines.row), np.nan)
        n_held = max(1, _HELD_VALUES // len(self.shifts) // values.shape[1])
        with progress_bar(len(batch), "Resampling", progress) as advance:
            for rows, chunk in batch.chunks(self.problem, n_held):
                drift = self._harm(self.deviations(chunk, values[rows], advance)).swapaxes(1, 2)
                of_rows = (rows.start <= lines.row) & (lines.row < rows.stop)
                cited = np.flatnonzero(of_rows & (lines.reason >= 0))
                row, reason = lines.row[cited] - rows.start, lines.reason[cited]
                shares[cited] = self._shares(harm[rows], drift, row, reason)
        return shares

    def _shares(self, harm: Floats, drift: Floats, row: Ints, reason: Ints) -> Floats:
        """The stability of some lines, given how each part moves the harm: (rows, reasons, parts).

        A line is compared with the other reasons only if enough of them ever reach its lowest harm.
        """
        shares, top = np.empty(len(row)), self.ranking.top or harm.shape[1]
        floors = ROUNDING * np.abs(harm).max(axis=1, keepdims=True)
        for rows in spans(len(harm), max(1, _RANKED_VALUES // self.shared.size)):
            resampled = drift[rows] @ self.shifts
            resampled += self.shared
            resampled += harm[rows, :, None]
            resampled[:, ~self.ranking.citable] = -np.inf
            lines = slice(*np.searchsorted(row, [rows.start, rows.stop]))
            at, floor = row[lines] - rows.start, floors[row[lines]]
            cited = resampled[at, reason[lines]]
            stays = self.ranking.counts(cited, floor)
            reaching = resampled.max(axis=2)[at] >= cited.min(axis=1, keepdims=True) - floor
            doubtful = np.flatnonzero(reaching.sum(axis=1) > top)
            # A tie goes to the earlier reason.
            leeway = np.where(np.arange(harm.shape[1]) < reason[lines, None], -floor, floor)
            ahead = resampled[at[doubtful]] > cited[doubtful, None] + leeway[doubtful, :, None]
            stays[doubtful] &= ahead.sum(axis=1, dtype=np.int32) < top
            shares[lines] = np.count_nonzero(stays, axis=1) / stays.shape[1]
        return shares


def _weight_shifts(masses: Floats, resamples: int, rng: np.random.Generator) -> Floats:
    """(items, resamples): each item's weight in a resample, less its weight in the whole."""
    n = len(masses)
    picks = rng.integers(n, size=(resamples, n)) * resamples + np.arange(resamples)[:, None]
    drawn = masses[:, None] * np.bincount(picks.ravel(), minlength=picks.size).reshape(n, resamples)
    return drawn / drawn.sum(axis=0) - (masses / masses.sum())[:, None]
