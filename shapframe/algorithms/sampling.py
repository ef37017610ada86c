"""Sampled values: each draw plays a few coalitions against one reference.

So the budget spreads over coalitions and references together. Every row meets the same draws in
the same order and stops by itself, so its values do not depend on the other rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.designs import Design
from shapframe.algorithms.moments import RunningMoments
from shapframe.algorithms.schedule import ReferenceSchedule
from shapframe.algorithms.value_function import Attribution, ValueFunction, without_noise
from shapframe.runtime.progress import ProgressCallback, silent
from shapframe.runtime.threads import run_all, spans

_FIRST_ROUND = 64
"""With fewer draws, an interaction that is rarely met would often pass for no error at all."""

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
        """The rows whose moments fit in a bounded memory."""
        visited = min(self.n_draws, len(self.schedule.order))
        return max(1, _STATE_VALUES // (max(visited, self._block) * self._width))

    @property
    def _width(self) -> int:
        return self.design.n_players * len(self.schedule.base)

    @property
    def _block(self) -> int:
        """The draws drawn at once."""
        return max(1, min(512, self.batch // max(self.design.size, 1)))

    def _rounds(self) -> Iterator[slice]:
        """Draws between checks. They do not depend on `tol`, so neither do the draws."""
        start, stop = 0, max(_FIRST_ROUND, self.schedule.fewest)
        while start < self.n_draws:
            if self.n_draws - stop < stop // 16:  # Too few are left for a round of their own.
                stop = self.n_draws
            yield slice(start, stop)
            start, stop = stop, stop + min(stop // 2, 1 << 20)

    def __call__(
        self, value_function: ValueFunction[Any], full: Floats, advance: ProgressCallback = silent
    ) -> Attribution:
        """Explain rows whose own outputs are `full`, (rows, outputs)."""
        shape = (self.design.n_players, *full.shape)
        values, stderr, moments = (
            np.empty(shape),
            np.empty(shape),
            RunningMoments(self.schedule, shape),
        )
        magnitude = np.maximum(np.abs(full), np.abs(self.schedule.outputs).max(axis=0))
        rows = np.arange(len(full))
        for draws in self._rounds():
            moments.reserve(draws)
            for block in spans(draws.stop - draws.start, self._block):
                batch = slice(draws.start + block.start, draws.start + block.stop)
                moments.add(
                    self.schedule.positions(batch),
                    self._estimates(value_function, batch, rows, full),
                )
                advance(len(rows) / len(full) * (batch.stop - batch.start) / self.n_draws)
            mean, error = (without_noise(part, magnitude[rows]) for part in moments.summary())
            values[:, rows], stderr[:, rows] = mean, error
            if self.tol > 0:
                unsettled = (error.max(axis=0) > self.tol * np.ptp(mean, axis=0)).any(axis=1)
                advance(np.count_nonzero(~unsettled) / len(full) * (1 - draws.stop / self.n_draws))
                rows = rows[unsettled]
                moments.keep(unsettled)
            if not len(rows):
                break
        converged = ~stderr.any(axis=(0, 2)) | ~np.isin(np.arange(len(full)), rows)
        values, stderr = np.moveaxis(values, 2, 0), np.moveaxis(stderr, 2, 0)
        return Attribution(values, self.schedule.base[:, None], full.T, stderr, converged)

    def _estimates(
        self, value_function: ValueFunction[Any], draws: slice, rows: Ints, full: Floats
    ) -> Floats:
        """(draws, players, rows, outputs)"""
        positions, size = self.schedule.positions(draws), self.design.size
        n, (n_players, n_outputs) = len(positions), (self.design.n_players, full.shape[1])
        coalitions, estimate = self.design.draw(
            np.random.default_rng([self.seed, 1 + draws.start]), n
        )
        references = self.schedule.order[positions].repeat(size)
        plan = value_function.plan(coalitions.reshape(-1, n_players), references)
        empty = self.schedule.outputs[positions, None, None]
        estimates = np.empty((n, n_players, len(rows), n_outputs))

        def fill(span: slice) -> None:
            n_rows = span.stop - span.start
            gains = value_function(plan, rows[span]).reshape(n, size, n_rows, n_outputs) - empty
            total = (full[rows[span]] - empty).reshape(n, 1, n_rows * n_outputs)
            by_game = estimate(gains.reshape(n, size, n_rows * n_outputs), total)
            estimates[:, :, span] = by_game.reshape(n, n_players, -1, n_outputs)

        at_once = max(1, self.batch // max(n * size, 1))
        run_all(fill, spans(len(rows), at_once), self.threads)
        return estimates
