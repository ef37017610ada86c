"""A radial basis function is a product with a factor for each player. Centres are the lanes."""

import math
from typing import Any, NamedTuple

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.runtime.jit import helper, kernel
from shapframe.runtime.simd import broadcast, load, power_of_two, store, total, where
from shapframe.runtime.threads import run_all, spans

LANES = 16
_TASK_TERMS = 1 << 24

_TAYLOR = tuple(1 / math.factorial(degree) for degree in range(12, -1, -1))
_LOG_2 = (0.6931471803691238, 1.9082149292705877e-10)
"""Two parts, of which the first has so few bits that its whole multiples are exact."""
_ROUNDER = 1.5 * 2.0**52 + 1023
"""Adding it leaves a number's nearest integer in the lowest bits, as a biased exponent."""
_LOWEST_EXPONENT = -708.0


class Factors(NamedTuple):
    """Centres in blocks of `LANES`, with the features in the order of their players."""

    centres: Floats
    """(blocks, features, lanes)"""
    coefficients: Floats
    """(blocks, outputs, lanes), with 0 in the lanes that are left over."""
    gammas: Floats
    starts: Ints
    """Each player's first feature, and then the number of features."""
    order: Ints
    """Each feature's row in a matrix."""

    @classmethod
    def of(
        cls, centres: Floats, gammas: Floats, coefficients: Floats, players: Ints, n_players: int
    ) -> "Factors":
        order = np.argsort(players, kind="stable")
        starts = np.searchsorted(players[order], np.arange(n_players + 1))
        return cls(_blocks(centres[:, order]), _blocks(coefficients), gammas[order], starts, order)

    def part(self, blocks: slice) -> "Factors":
        return self._replace(centres=self.centres[blocks], coefficients=self.coefficients[blocks])

    def points(self, matrix: Floats) -> Floats:
        """From a (features, rows) matrix to the (rows, features) that the kernels read."""
        return np.ascontiguousarray(matrix[self.order].T, dtype=np.float64)

    def sums(self, matrix: Floats, n_jobs: int | None) -> Floats:
        """Return the weighted sums of the basis functions, (rows, outputs)."""
        sums = np.zeros((matrix.shape[1], self.coefficients.shape[1]))
        tasks = spans(len(sums), max(1, _TASK_TERMS // max(self.centres.size, 1)))
        run_all(lambda rows: _add(self, self.points(matrix[:, rows]), sums[rows]), tasks, n_jobs)
        return sums


def _blocks(by_centre: Floats) -> Floats:
    padded = np.pad(by_centre, ((0, -len(by_centre) % LANES), (0, 0)))
    blocks = padded.reshape(-1, LANES, by_centre.shape[1]).swapaxes(1, 2)
    return np.ascontiguousarray(blocks, dtype=np.float64)


@helper
def _exp(x: Any) -> Any:
    """For exponents of at most 0, to the last digit or two. It is 0 in place of a subnormal."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    halvings = rounded - _ROUNDER
    rest = x - halvings * _LOG_2[0] - halvings * _LOG_2[1]
    series = broadcast(0.0, LANES)
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return where(x < _LOWEST_EXPONENT, broadcast(0.0, LANES), series * power_of_two(rounded))


@helper
def tabulate(factors: Factors, block: int, point: Floats, table: Floats) -> None:
    """Fill (players, lanes) with each player's factor between a point and a block of centres."""
    for player in range(len(table)):
        exponent = broadcast(0.0, LANES)
        for feature in range(factors.starts[player], factors.starts[player + 1]):
            distance = load(factors.centres, (block, feature, 0), LANES) - point[feature]
            exponent = exponent - distance * factors.gammas[feature] * distance
        store(table, (player, 0), _exp(exponent))


@kernel
def _add(factors: Factors, points: Floats, sums: Floats) -> None:
    table = np.empty((len(factors.starts) - 1, LANES))
    for block in range(len(factors.centres)):
        for row in range(len(points)):
            tabulate(factors, block, points[row], table)
            product = broadcast(1.0, LANES)
            for player in range(len(table)):
                product = product * load(table, (player, 0), LANES)
            for output in range(sums.shape[1]):
                coefficients = load(factors.coefficients, (block, output, 0), LANES)
                sums[row, output] += total(product * coefficients)
