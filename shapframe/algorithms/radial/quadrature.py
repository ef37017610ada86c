"""Interventional values of radial basis functions. docs/kernel-machines.md has the method.

With the factors a of a row and c of a reference, a centre gives the player j

    (a_j − c_j) ∫₀¹ Π_{l≠j} (t·a_l + (1 − t)·c_l) dt.

Nothing is divided, so a factor may underflow to 0.
"""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.radial.factors import LANES, Factors, tabulate
from shapframe.algorithms.tree.quadrature import gauss_legendre
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.progress import ProgressCallback, silent
from shapframe.runtime.simd import broadcast, load, store, total, where
from shapframe.runtime.threads import run, spans

TOLERANCE = 1e-6
"""No value is further off than this share of the range of its row's values, but for rounding."""
_RADII = np.array([3.0, 12.0])
"""Each gives a bound. The larger is the tighter one for a wide kernel."""
_FEW_POINTS = 5
"""Where so many are exact, finding a bound would cost more than it saves."""
_TASK_ROWS = 32
"""So many rows share the references' factors."""
_TASK_FACTORS = 1 << 20


class Quadrature:
    """The game of a sum of basis functions against weighted references, (features, references)."""

    def __init__(
        self, factors: Factors, references: Floats, weights: Floats, n_jobs: int | None
    ) -> None:
        self.factors, self.n_jobs = factors, n_jobs
        self.references, self.weights = factors.points(references), np.array(weights)
        self.n_outputs, self.n_players = factors.coefficients.shape[1], len(factors.starts) - 1
        self.exact_points = (self.n_players + 1) // 2
        self.base = weights @ factors.sums(references, n_jobs)
        """The mean sum, without the intercept."""

    def __call__(self, matrix: Floats, advance: ProgressCallback = silent) -> tuple[Floats, Floats]:
        """Return the values, (outputs, players, rows), and the sums, (outputs, rows)."""
        values = np.empty((matrix.shape[1], self.n_outputs, self.n_players))
        for rows in spans(len(values), 4 * _TASK_ROWS):
            values[rows] = self._within_tolerance(self.factors.points(matrix[:, rows]))
            advance((rows.stop - rows.start) / len(values))
        sums = self.factors.sums(matrix, self.n_jobs)
        # Large coefficients that cancel, as a Gaussian process's do, magnify the rounding. The gap
        # is shared by size, so that the values add up and a player without an effect keeps 0.
        gaps, sizes = sums - self.base - values.sum(axis=2), np.abs(values).sum(axis=2)
        values += np.abs(values) / np.where(sizes > 0, sizes, 1)[..., None] * gaps[..., None]
        return values.transpose(1, 2, 0), sums.T

    def values(self, rows: Floats, n_points: int) -> Floats:
        """Integrate with so many points: (rows, outputs, players)."""
        return self._summed(_integrate, rows, self.n_players, *gauss_legendre(n_points))

    def majorants(self, rows: Floats) -> Floats:
        """Return (rows, outputs, radii), from which `error_bounds` follow."""
        return self._summed(_majorize, rows, len(_RADII), _RADII)

    def error_bounds(self, majorants: Floats, n_points: int) -> Floats:
        """The most by which any value is off with so many points: (rows, outputs)."""
        if n_points >= self.exact_points:
            return np.zeros(majorants.shape[:2])
        return np.fmin.reduce(majorants * _error_factors(n_points, self.n_players), axis=2)

    def _within_tolerance(self, rows: Floats) -> Floats:
        """One point shows about how wide a row's range is, and so how many points it needs."""
        if self.exact_points <= _FEW_POINTS:
            return self.values(rows, self.exact_points)
        majorants, n_points = self.majorants(rows), 1
        values, pending = self.values(rows, n_points), np.arange(len(rows))

        def suffices(positions: Ints) -> Ints:
            bounds = self.error_bounds(majorants[positions], n_points)
            return positions[(bounds <= TOLERANCE * np.ptp(values[positions], axis=2)).all(axis=1)]

        while len(pending) and n_points < self.exact_points:
            n_points = min(n_points + 1 + n_points // 8, self.exact_points)
            due = suffices(pending)
            values[due] = self.values(rows[due], n_points)
            pending = np.setdiff1d(pending, suffices(due))
        return values

    def _summed(
        self, add: Callable[..., None], rows: Floats, width: int, *arguments: Floats
    ) -> Floats:
        """Run a kernel in short tasks, in whose bounds the threads have no say."""
        per_block = len(self.references) * self.n_players * LANES
        blocks = spans(len(self.factors.centres), max(1, _TASK_FACTORS // per_block))
        tasks = list(product(spans(len(rows), _TASK_ROWS), blocks))

        def work(task: tuple[slice, slice]) -> Floats:
            these, factors = rows[task[0]], self.factors.part(task[1])
            sums = np.zeros((len(these), self.n_outputs, width))
            add(factors, these, self.references, self.weights, *arguments, sums)
            return sums

        sums = np.zeros((len(rows), self.n_outputs, width))
        for (span, _), added in zip(tasks, run(work, tasks, self.n_jobs), strict=True):
            sums[span] += added
        return sums


@cache
def _error_factors(n_points: int, n_players: int) -> Floats:
    """For each radius z, what turns a majorant into a bound on the error of every value.

    In u = 2t − 1 a factor is m + h·u, with m = (a + c) / 2 and h = (a − c) / 2. If a product of
    those is Σ g_k u^k, then Σ |g_k| z^k is at most the product of m + |h|·z. The quadrature is off
    by a known E_k for u^k, and so by at most that product times the largest E_k / z^k. The player's
    own |a − c| is at most (m + |h|·z) · 2 / z, which completes the product over all players.
    """
    points, weights = gauss_legendre(n_points)
    degrees = np.arange(2 * n_points, n_players, 2)[:, None]
    errors = 1 / (degrees + 1) - (2 * points - 1) ** degrees @ weights[:, None]
    return 2 / _RADII * ((np.abs(errors) + 1e-15) * (1 / _RADII) ** degrees).max(axis=0)


@kernel
def _majorize(
    factors: Factors, rows: Floats, references: Floats, weights: Floats, radii: Floats, sums: Floats
) -> None:
    """Add the products of m + |h|·z, weighted by the references and the coefficients' sizes."""
    n_players = len(factors.starts) - 1
    of_rows, of_reference = np.empty((len(rows), n_players, LANES)), np.empty((n_players, LANES))
    for block in range(len(factors.centres)):
        means = np.zeros((len(rows), len(radii), LANES))
        for row in range(len(rows)):
            tabulate(factors, block, rows[row], of_rows[row])
        for reference, weight in enumerate(weights):
            tabulate(factors, block, references[reference], of_reference)
            for row in range(len(rows)):
                for i, radius in enumerate(radii):
                    majorant = broadcast(weight, LANES)
                    for player in range(n_players):
                        a = load(of_rows, (row, player, 0), LANES)
                        c = load(of_reference, (player, 0), LANES)
                        larger = where(a < c, c, a)
                        majorant = majorant * (larger * radius - (a + c) * ((radius - 1) / 2))
                    store(means, (row, i, 0), load(means, (row, i, 0), LANES) + majorant)
        _add_weighted(means, np.abs(factors.coefficients[block]), sums)


@kernel
def _integrate(
    factors: Factors,
    rows: Floats,
    references: Floats,
    weights: Floats,
    points: Floats,
    point_weights: Floats,
    sums: Floats,
) -> None:
    """The product without a player is that of the factors before it times that of those after."""
    n_players = len(factors.starts) - 1
    of_rows = np.empty((len(rows), n_players, LANES))
    of_reference, leading = np.empty((n_players, LANES)), np.empty((n_players, LANES))
    for block in range(len(factors.centres)):
        means = np.zeros(of_rows.shape)
        for row in range(len(rows)):
            tabulate(factors, block, rows[row], of_rows[row])
        for reference, weight in enumerate(weights):
            tabulate(factors, block, references[reference], of_reference)
            for row in range(len(rows)):
                for i, t in enumerate(points):
                    before = broadcast(weight * point_weights[i], LANES)
                    for player in range(n_players):
                        c = load(of_reference, (player, 0), LANES)
                        rise = load(of_rows, (row, player, 0), LANES) - c
                        store(leading, (player, 0), before * rise)
                        before = before * (rise * t + c)
                    after = broadcast(1.0, LANES)
                    for player in range(n_players - 1, -1, -1):
                        at, c = (row, player, 0), load(of_reference, (player, 0), LANES)
                        term = load(leading, (player, 0), LANES) * after
                        store(means, at, load(means, at, LANES) + term)
                        after = after * ((load(of_rows, at, LANES) - c) * t + c)
        _add_weighted(means, factors.coefficients[block], sums)


@helper
def _add_weighted(by_centre: Floats, coefficients: Floats, sums: Floats) -> None:
    """From (rows, width, lanes) and (outputs, lanes) to (rows, outputs, width)."""
    for row, output, i in np.ndindex(sums.shape):
        terms = load(by_centre, (row, i, 0), LANES) * load(coefficients, (output, 0), LANES)
        sums[row, output, i] += total(terms)
