"""Draw in rounds until each row's standard errors are small enough.

Every row meets the same draws and stops by itself, so its values do not depend on the others.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.controlled import moments
from shapframe.algorithms.controlled.draws import Draws, Strata
from shapframe.algorithms.controlled.moments import Controls
from shapframe.algorithms.controlled.walkers import Scores
from shapframe.algorithms.value_function import Attribution, without_noise
from shapframe.runtime.progress import ProgressCallback
from shapframe.runtime.simd import vector_spans
from shapframe.runtime.sums import total
from shapframe.runtime.threads import run, spans

_ROUNDS = {0: 320, 320: 448}
"""The first rounds' lengths, by their starts. Each later one adds half. A long round has fine
strata, and so less variance than several short ones."""
_LONG_START, _LONGEST_ROUND, _TASK_DRAWS = 1024, 8192, _ROUNDS[0]
_CACHED_VALUES = 1 << 17
"""A link makes several passes over the scores, so it takes about this many at once."""
_CAUTION = 2.0
"""A row stops when its estimated error is this many of its own standard errors below the limit.
Otherwise the rows that stop are mostly those whose error was underestimated."""


class Integrand(ABC):
    """The explained outputs of some rows along walks, and the scores that control them."""

    scores: Scores
    prediction: Floats
    """(outputs, rows)"""
    base: Floats
    """(outputs, 1), or (outputs, rows)"""
    slopes: Floats
    """(bands, outputs, scores, rows): about how much each output moves with each score. One
    band stands for all."""
    control: Floats
    """(outputs, players, rows): the exact mean of the scores' steps times those slopes."""
    known: Floats | None = None
    """(outputs, players, rows): the exact values of a part of the outputs that is not walked."""
    rounding: Floats | None = None
    """(outputs, rows): an error of the walks that draws do not show, and so the least reported."""
    long_start = False
    """Whether the first round is long, so that its strata are nearly single references."""
    costly = False
    """Whether a draw calls the model itself."""
    tol_share = 1.0
    """Sampling goes on to this share of `tol`, if the budget allows."""
    follows_control = False
    """Whether the outputs are a function of the scores."""

    def batch(self, n_rows: int) -> int:
        """How many draws so many rows should take at once, an even number."""
        return self.scores.batch(n_rows)

    def path(self, draws: Draws, rows: Ints) -> Floats:
        """The scores along the walks."""
        return self.scores.path(draws, rows)

    def steps(self, draws: Draws, rows: Ints) -> tuple[Floats, Ints]:
        """The steps of any `Control`, and each score's position among them, or -1 for its own."""
        return np.empty((0, 0, 0, 0)), np.full(self.slopes.shape[2], -1)

    @abstractmethod
    def __call__(self, path: Floats, draws: Draws, rows: Ints) -> Floats:
        """The path of the outputs. Without slopes, it may overwrite that of the scores."""


@dataclass(frozen=True)
class ControlledSampler:
    strata: Strata
    n_draws: int
    """The most for one row."""
    tol: float
    seed: int
    threads: int
    sample_size: float = np.inf
    """If the references are a sample, whose error counts too, their number."""

    def _rounds(self, integrand: Integrand) -> Iterator[slice]:
        """Draws between checks. Costly ones overshoot less."""
        period = self.strata.period
        start, last = 0, self.n_draws // period * period
        while start < last:
            length = min(_ROUNDS.get(start, start // 128 * 64), _LONGEST_ROUND)
            length = length // 2 if integrand.costly and start else length
            length = length if start else max(length, self._opening(integrand))
            length = -(-length // period) * period
            yield slice(start, min(start + length, last))
            start += length

    def _opening(self, integrand: Integrand) -> int:
        """The least length of the first round. A looser `tol` than the default shortens it."""
        return int(integrand.long_start * _LONG_START * (0.01 / max(self.tol, 0.01)) ** 2)

    def _tasks(self, integrand: Integrand, draws: Draws, rows: Ints) -> list[tuple[Draws, Ints]]:
        """A round in short parts. The threads have no say in them, and so change no bit."""
        most = 64 if integrand.costly else integrand.scores.most_rows // 64 * 64
        blocks = [rows[block] for block in vector_spans(len(rows), most, 1)]
        parts = [draws.part(span) for span in spans(len(draws.ranks), _TASK_DRAWS)]
        return list(product(parts, blocks))

    def __call__(self, integrand: Integrand, advance: ProgressCallback) -> Attribution:
        control = integrand.control
        (_, n_players, n_rows), whole = control.shape, integrand.prediction - integrand.base
        known = np.zeros(control.shape) if integrand.known is None else integrand.known
        whole = whole - total(known, 1)
        magnitude = (np.abs(integrand.prediction) + np.abs(integrand.base))[:, None]
        sums, (values, stderr) = (
            np.zeros((moments.N_SUMS, *control.shape)),
            np.zeros((2, *control.shape)),
        )
        rows, progress = np.arange(n_rows), 0.0
        for span in self._rounds(integrand):
            rng = np.random.default_rng([self.seed, span.start])
            draws = self.strata.draw(rng, span.stop - span.start, n_players)
            tasks = self._tasks(integrand, draws, rows)
            results = run(lambda task: _sums(integrand, *task), tasks, self.threads)
            for (_, block), added in zip(tasks, results, strict=True):
                sums[..., block] += added
                advance(0)
            mean, variance = moments.estimate(
                sums[..., rows],
                span.stop,
                control[..., rows],
                whole[:, rows],
                integrand.follows_control,
            )
            mean += known[..., rows]
            variance += sums[2][..., rows] / span.stop / self.sample_size
            if integrand.rounding is not None:
                variance += (mean != 0) * integrand.rounding[:, None, rows] ** 2
            variance *= n_players > 1  # One player gets the whole of a known total.
            mean, error = (
                without_noise(x, magnitude[..., rows]) for x in (mean, np.sqrt(variance))
            )
            values[..., rows], stderr[..., rows] = mean, error
            needed = self._draws_needed(mean, error, span.stop) / integrand.tol_share**2
            rows, needed = rows[needed > span.stop], needed[needed > span.stop]
            done = 1 - (1 - span.stop / np.minimum(needed, self.n_draws)).sum() / n_rows
            advance(max(done - progress, 0))
            progress = max(progress, done)
            if not len(rows):
                break
        advance(1 - progress)
        converged = (stderr.max(axis=1) <= self.tol * np.ptp(values, axis=1)).all(axis=0)
        return Attribution(values, integrand.base, integrand.prediction, stderr, converged)

    def _draws_needed(self, values: Floats, stderr: Floats, n_draws: int) -> Floats:
        """For each row, about how many draws bring its errors within `tol`."""
        if self.tol == 0:
            return np.full(values.shape[-1], np.inf)
        largest = stderr.max(axis=1) * (1 + _CAUTION / np.sqrt(n_draws))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(largest > 0, largest / (self.tol * np.ptp(values, axis=1)), 0)
        return n_draws * ratios.max(axis=0) ** 2


def _sums(integrand: Integrand, draws: Draws, rows: Ints) -> Floats:
    slopes = np.ascontiguousarray(integrand.slopes[..., rows])
    sums = np.zeros((moments.N_SUMS, *integrand.control.shape[:2], len(rows)))
    for span in spans(len(draws.ranks), integrand.batch(len(rows))):
        walked = draws.part(span)
        path = integrand.path(walked, rows)
        in_cache = max(_CACHED_VALUES // path[:, :2].size, 1) * 2
        for part in spans(len(walked.ranks), _TASK_DRAWS if integrand.costly else in_cache):
            scores, these = np.ascontiguousarray(path[:, part]), walked.part(part)
            outputs = np.ascontiguousarray(integrand(scores, these, rows))
            controls = Controls(scores[: slopes.shape[2]], *integrand.steps(these, rows), slopes)
            moments.add_draws(outputs, controls, these, sums)
    return sums
