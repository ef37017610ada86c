"""Our copies of models, as functions of a (features, rows) matrix."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.combinations import CombinedTrees
from shapframe.core.heads import Head
from shapframe.trees import Ensemble


class Expression(Protocol):
    """An `Ensemble`, a `Linear`, a `Composite`, or a kind of an adapter's own."""

    @property
    def n_outputs(self) -> int: ...

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        """(rows, outputs)"""


@dataclass(frozen=True)
class Linear:
    """A margin that is a weighted sum of features."""

    coefficients: Floats
    """(features, outputs)"""
    intercept: Floats
    """(outputs,)"""

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        """The margins, (rows, outputs), of a (features, rows) matrix."""
        return matrix.T @ self.coefficients + self.intercept


@dataclass(frozen=True, eq=False)
class Composite:
    """A head over the scores of several leaves, each of which reads a run of the features."""

    leaves: tuple[Expression, ...]
    features: tuple[slice, ...]
    head: Head
    n_outputs: int

    def scores(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        pairs = zip(self.leaves, self.features, strict=True)
        return np.hstack([leaf.predict(matrix[span], n_jobs) for leaf, span in pairs])

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        return self.head(self.scores(matrix, n_jobs))


def leaves_of(expression: Expression) -> list[tuple[Expression, slice]]:
    """Each leaf, with its features."""
    if isinstance(expression, Composite):
        return list(zip(expression.leaves, expression.features, strict=True))
    return [(expression, slice(0, None))]


def used_features(expression: Expression, n_features: int) -> Ints:
    """The features that can change its outputs, some more than once."""
    used = []
    for leaf, span in leaves_of(expression):
        features = np.arange(n_features)[span]
        if isinstance(leaf, Ensemble):
            features = features[leaf.feature[leaf.left >= 0]]
        elif isinstance(leaf, CombinedTrees):
            features = features[leaf.feature]
        used.append(features)
    return np.concatenate(used)


def rounding(expression: Expression, matrix: Floats, outputs: Floats, precision: float) -> Floats:
    """How far a library's rounding may move these outputs, for each row or for all."""
    if isinstance(expression, Composite):
        scores, slack, first = expression.scores(matrix, 1), np.zeros(outputs.shape), 0
        for leaf, span in leaves_of(expression):
            of_leaf = slice(first, first := first + leaf.n_outputs)
            error = rounding(leaf, matrix[span], scores[:, of_leaf], precision).max()
            for step in error * np.eye(scores.shape[1])[of_leaf]:
                slack += np.abs(expression.head(scores + step) - expression.head(scores - step))
        return slack + 64 * precision * np.abs(outputs).max()
    size, terms, intercept = np.abs(outputs).max(), 4096, np.zeros(1)
    if isinstance(expression, Ensemble):
        terms, intercept = len(expression.roots), expression.intercept
        size += np.abs(expression.value).max(initial=0)
    elif isinstance(expression, Linear):
        terms, intercept = len(expression.coefficients), expression.intercept
        size += (np.abs(matrix.T) @ np.abs(expression.coefficients)).max()
    # Roundings mostly cancel, but those against a large intercept can all lean one way.
    return precision * np.array((16 + 4 * np.sqrt(terms)) * size + terms * np.abs(intercept).max())
