"""Sampled values: each unit of work plays a few coalitions against one reference.

So the budget spreads over coalitions and references together. Every row meets the same units in
the same order and stops by itself, so its values do not depend on the other rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.algorithms.designs import Design
from shapframe.algorithms.moments import ReferenceSchedule, RunningMoments
from shapframe.algorithms.value_function import Values, without_noise
from shapframe.runtime.progress import ProgressCallback, silent
from shapframe.runtime.threads import run_all, spans

Play = Callable[[Bools, Ints], Callable[[Ints], Floats]]
"""Given coalitions, (n, players), and a reference for each, a function from some rows' positions
to their worths, (n, rows, outputs)."""

_FIRST_ROUND = 64
"""With fewer units, an interaction that is rarely met would often pass for no error at all."""

_STATE_VALUES = 1 << 23


@dataclass(frozen=True)
class Sampler:
    design: Design
    schedule: ReferenceSchedule
    n_draws: int
    """The most for one row."""
    tol: float
    seed: int
    batch: int
    """About the most hybrids in one call."""
    threads: int

    @property
    def chunk(self) -> int:
        """The rows whose tallies fit in a bounded memory."""
        visited = min(self.n_draws, len(self.schedule.order))
        return max(1, _STATE_VALUES // (max(visited, self._block) * self._width))

    @property
    def _width(self) -> int:
        return self.design.n_players * len(self.schedule.base)

    @property
    def _block(self) -> int:
        """The units drawn at once."""
        return max(1, min(512, self.batch // max(self.design.size, 1)))

    def _rounds(self) -> Iterator[slice]:
        """Units between checks. They do not depend on `tol`, so neither do the draws."""
        start, stop = 0, max(_FIRST_ROUND, self.schedule.fewest)
        while start < self.n_draws:
            yield slice(start, min(stop, self.n_draws))
            start, stop = stop, stop + min(stop // 2, 1 << 20)

    def __call__(self, play: Play, full: Floats, advance: ProgressCallback = silent) -> Values:
        """Explain rows whose own outputs are `full`, (rows, outputs)."""
        shape = (self.design.n_players, *full.shape)
        values, stderr, tally = (
            np.empty(shape),
            np.empty(shape),
            RunningMoments(self.schedule, shape),
        )
        magnitude = np.maximum(np.abs(full), np.abs(self.schedule.outputs).max(axis=0))
        rows = np.arange(len(full))
        for units in self._rounds():
            tally.reserve(units)
            for block in spans(units.stop - units.start, self._block):
                some = slice(units.start + block.start, units.start + block.stop)
                tally.add(self.schedule.places(some), self._estimates(play, some, rows, full))
                advance(len(rows) / len(full) * (some.stop - some.start) / self.n_draws)
            found, error = (without_noise(part, magnitude[rows]) for part in tally.summary())
            values[:, rows], stderr[:, rows] = found, error
            if self.tol > 0:
                going = (error.max(axis=0) > self.tol * np.ptp(found, axis=0)).any(axis=1)
                advance(np.count_nonzero(~going) / len(full) * (1 - units.stop / self.n_draws))
                rows = rows[going]
                tally.keep(going)
            if not len(rows):
                break
        converged = ~stderr.any(axis=(0, 2)) | ~np.isin(np.arange(len(full)), rows)
        values, stderr = np.moveaxis(values, 2, 0), np.moveaxis(stderr, 2, 0)
        return Values(values, self.schedule.base[:, None], full.T, stderr, converged)

    def _estimates(self, play: Play, units: slice, rows: Ints, full: Floats) -> Floats:
        """(units, players, rows, outputs)"""
        places, size = self.schedule.places(units), self.design.size
        n, (n_players, n_outputs) = len(places), (self.design.n_players, full.shape[1])
        draw = self.design.draw(np.random.default_rng([self.seed, 1 + units.start]), n)
        worths = play(
            draw.coalitions.reshape(-1, n_players), self.schedule.order[places].repeat(size)
        )
        empty = self.schedule.outputs[places, None, None]
        estimates = np.empty((n, n_players, len(rows), n_outputs))

        def fill(span: slice) -> None:
            games = (span.stop - span.start) * n_outputs
            worth = worths(rows[span]).reshape(n, size, span.stop - span.start, n_outputs) - empty
            whole = (full[rows[span]] - empty).reshape(n, 1, games)
            found = draw.estimate(worth.reshape(n, size, games), whole)
            estimates[:, :, span] = found.reshape(n, n_players, -1, n_outputs)

        at_once = max(1, self.batch // max(n * size, 1))
        run_all(fill, spans(len(rows), at_once), self.threads)
        return estimates
