"""The probabilities of classes from those of their pairs, as libsvm finds them.

This is the second method of Wu, Lin and Weng (JMLR 2004). libsvm stops its iteration early, for two
classes too, which leaves up to a few thousandths between its result and the solution. So its start
and its rule to stop are part of the model. Importing this module loads Numba.
"""

import numpy as np

from shapframe._types import Floats
from shapframe.runtime.jit import helper, kernel

_LEAST = 1e-7
_PRECISION = 0.005
_SWEEPS = 100


@kernel
def couple(wins: Floats, probabilities: Floats) -> None:
    """Fill (rows, classes), given (rows, pairs): the chance that a pair's first class wins it.

    The probabilities p sum to 1, and minimize a quadratic form p'Qp one coordinate at a time.
    """
    n = probabilities.shape[1]
    form, p = np.empty((n, n)), np.empty(n)
    for row in range(len(wins)):
        pair = 0
        for i in range(n):
            form[i, i], p[i] = 0.0, 1 / n
        for i in range(n):
            for j in range(i + 1, n):
                win = min(max(wins[row, pair], _LEAST), 1 - _LEAST)
                form[i, i] += (1 - win) ** 2
                form[j, j] += win**2
                form[i, j] = form[j, i] = -win * (1 - win)
                pair += 1
        for _ in range(max(_SWEEPS, n)):
            value, lowest, highest = 0.0, np.inf, -np.inf
            for i in range(n):
                slope = _dot(form, i, p)
                value, lowest, highest = (
                    value + p[i] * slope,
                    min(lowest, slope),
                    max(highest, slope),
                )
            if max(highest - value, value - lowest) < _PRECISION / n:
                break
            for i in range(n):
                slope = _dot(form, i, p)
                step = (value - slope) / form[i, i]
                shrinkage = 1 / (1 + step)
                value = (value + step * (step * form[i, i] + 2 * slope)) * shrinkage**2
                p[i] += step
                for j in range(n):
                    p[j] *= shrinkage
        for i in range(n):
            probabilities[row, i] = p[i]


@helper
def _dot(matrix: Floats, row: int, vector: Floats) -> float:
    result = 0.0
    for column in range(len(vector)):
        result += matrix[row, column] * vector[column]
    return result
