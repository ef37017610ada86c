"""What every expression offers. An expression is our copy of a model, as a function of a matrix.

The matrix has a row for each feature and a column for each of the user's rows. An expression is
a leaf, such as a sum of trees, or a `Composite` of leaves. A new kind of leaf derives from `Leaf`,
and the guards, the curves and the saved explainers then take it as it is.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from shapframe._types import Floats, Ints

Json = dict[str, Any]
WriteArray = Callable[[NDArray[Any]], list[Any]]
ReadArray = Callable[[Any, Any], NDArray[Any]]
"""These are `to_list` and `from_list` of `core.files.arrays`, which a leaf may not import."""


class Expression(ABC):
    """A function from a (features, rows) matrix to a model's margins."""

    has_paths: ClassVar[bool] = False
    """Whether it is a plain sum of trees, which has path-dependent values if it `has_covers`."""
    is_additive: ClassVar[bool] = False
    """Whether each feature adds a term of its own, whatever the other features hold."""

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @abstractmethod
    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        """Return the margins, (rows, outputs)."""

    @property
    @abstractmethod
    def parts(self) -> list[tuple["Leaf", slice]]:
        """Each leaf, with the run of features that it reads."""

    def apply_head(self, scores: Floats, fast: bool = False) -> Floats:
        """Turn the leaves' scores, side by side along the last axis, into the margins."""
        return scores

    @property
    def has_affine_head(self) -> bool:
        """Whether the margins are a weighted sum of the leaves' scores."""
        return True

    @property
    def has_covers(self) -> bool:
        """Whether its trees, if it has any, record how the training rows divided at each split."""
        return True

    def used_features(self, n_features: int) -> Ints:
        """Return the features that can change the margins, in increasing order."""
        return np.arange(n_features)

    def coded_features(self) -> Ints:
        """Return the features that are tested as the codes of labels, and not by their size."""
        return np.empty(0, dtype=np.int64)

    def thresholds(self, n_features: int) -> list[Floats | None]:
        """Return, for each feature, the sorted values at which the margins can change.

        A feature has None if its value itself counts, as in a linear model.
        """
        return [None] * n_features

    def rounding(self, matrix: Floats, outputs: Floats, precision: float) -> Floats:
        """Return how far a library's rounding may move these margins, for each row or for all."""
        return rounding_of_sum(4096, np.abs(outputs).max(), np.zeros(1), precision)


class Leaf(Expression):
    """An expression that has no others inside it."""

    saved_as: ClassVar[str]
    """Its name in a saved explainer."""

    @property
    def parts(self) -> list[tuple["Leaf", slice]]:
        return [(self, slice(0, None))]

    @classmethod
    def weighted_sum(
        cls,
        leaves: Sequence[Self],
        weights: Sequence[Floats],
        features: Sequence[Ints],
        intercept: Floats | float = 0.0,
    ) -> Self | None:
        """Join leaves of this kind into one, or return None if the kind cannot be joined.

        Each has its `weights`, (its outputs, outputs), and its `features` among those of the sum.
        """
        return None

    @abstractmethod
    def to_json(self, write: WriteArray) -> Json: ...

    @classmethod
    @abstractmethod
    def from_json(cls, document: Json, read: ReadArray, n_features: int) -> Self:
        """Raise a ValueError unless the leaf is sound, since kernels test no bounds."""


def rounding_of_sum(n_terms: int, size: float, intercept: Floats, precision: float) -> Floats:
    """Return how far rounding may move a sum whose terms and result are at most `size`."""
    # Roundings mostly cancel, but those against a large intercept can all lean one way.
    leaning = n_terms * np.abs(intercept).max()
    return precision * np.array((16 + 4 * np.sqrt(n_terms)) * size + leaning)


def by_feature(features: Ints, values: Floats, n_features: int) -> list[Floats | None]:
    """Return the distinct values that belong to each feature, sorted."""
    order = np.argsort(features, kind="stable")
    ends = np.searchsorted(features[order], np.arange(1, n_features))
    return [np.unique(run) for run in np.split(values[order], ends)[:n_features]]


def read_finite(values: Any, read: ReadArray) -> Floats:
    """Read a list of coefficients from a file."""
    if not np.isfinite(numbers := read(values, np.float64)).all():
        raise ValueError("a coefficient is not finite")
    return numbers
