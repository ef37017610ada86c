"""Sums of radial basis functions, as in support vector machines and Gaussian processes.

Importing the modules of this folder loads Numba.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.core.leaves import Json, Leaf, ReadArray, WriteArray, read_finite, rounding_of_sum

if TYPE_CHECKING:
    from shapframe.algorithms.radial.factors import Factors


@dataclass(frozen=True, eq=False)
class RadialBasis(Leaf):
    """An intercept, and for each centre a multiple of exp(−Σ gamma · (feature − centre)²)."""

    saved_as = "radial basis"

    centres: Floats
    """(centres, features): the support vectors, or the training rows."""
    gammas: Floats
    """(features,)"""
    coefficients: Floats
    """(centres, outputs)"""
    intercept: Floats
    """(outputs,)"""

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    def factors(self, players: Ints, n_players: int) -> "Factors":
        """Write each basis function as a product over players. `players` has each feature's."""
        from shapframe.algorithms.radial.factors import Factors

        return Factors.of(self.centres, self.gammas, self.coefficients, players, n_players)

    @cached_property
    def _whole(self) -> "Factors":
        return self.factors(np.zeros(len(self.gammas), dtype=np.int64), 1)

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        return self._whole.sums(matrix, n_jobs) + self.intercept

    def rounding(self, matrix: Floats, outputs: Floats, precision: float) -> Floats:
        magnitudes = self._whole._replace(coefficients=np.abs(self._whole.coefficients))
        size = np.abs(outputs).max() + magnitudes.sums(matrix, 1).max()
        return rounding_of_sum(len(self.centres), size, self.intercept, precision)

    def mixed(self, weights: Floats, intercept: Floats | float = 0.0) -> "RadialBasis":
        """Mix the outputs by `weights`, which is (its outputs, new outputs)."""
        intercept = self.intercept @ weights + intercept
        return replace(self, coefficients=self.coefficients @ weights, intercept=intercept)

    @classmethod
    def weighted_sum(
        cls,
        leaves: Sequence["RadialBasis"],
        weights: Sequence[Floats],
        features: Sequence[Ints],
        intercept: Floats | float = 0.0,
    ) -> "RadialBasis | None":
        """Several leaves stay apart, since each centre would be given the features of all."""
        is_alone = len(leaves) == 1 and features[0][0] == 0
        return leaves[0].mixed(weights[0], intercept) if is_alone else None

    def to_json(self, write: WriteArray) -> Json:
        return {name: write(getattr(self, name).ravel()) for name in _ARRAYS}

    @classmethod
    def from_json(cls, document: Json, read: ReadArray, n_features: int) -> "RadialBasis":
        centres, gammas, coefficients, intercept = (
            read_finite(document[name], read) for name in _ARRAYS
        )
        if gammas.shape != (n_features,) or (gammas < 0).any():
            raise ValueError("a kernel needs a gamma of 0 or more for each feature")
        centres = centres.reshape(-1, n_features)
        return cls(centres, gammas, coefficients.reshape(len(centres), len(intercept)), intercept)


_ARRAYS = ("centres", "gammas", "coefficients", "intercept")
