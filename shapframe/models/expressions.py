"""The linear leaves of an expression, and the composite that puts a head over several leaves.

The other leaves are in `trees` and `algorithms`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.combinations import CombinedTrees
from shapframe.algorithms.dense import Dense, Layer
from shapframe.core import heads
from shapframe.core.heads import Affine, Head
from shapframe.core.leaves import (
    Expression,
    Json,
    Leaf,
    ReadArray,
    WriteArray,
    read_finite,
    rounding_of_sum,
)
from shapframe.runtime.sums import weighted_sum
from shapframe.trees import Ensemble

__all__ = ["CombinedTrees", "Composite", "Ensemble", "Expression", "Leaf", "Linear", "LinearLeaves"]


@dataclass(frozen=True)
class Linear(Leaf):
    """A margin that is a weighted sum of features."""

    saved_as = "linear"
    is_additive = True

    coefficients: Floats
    """(features, outputs)"""
    intercept: Floats
    """(outputs,)"""

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        return weighted_sum(self.coefficients, matrix).T + self.intercept

    def rounding(self, matrix: Floats, outputs: Floats, precision: float) -> Floats:
        size = np.abs(outputs).max() + (np.abs(matrix.T) @ np.abs(self.coefficients)).max()
        return rounding_of_sum(len(self.coefficients), size, self.intercept, precision)

    @classmethod
    def weighted_sum(
        cls,
        leaves: Sequence["Linear"],
        weights: Sequence[Floats],
        features: Sequence[Ints],
        intercept: Floats | float = 0.0,
    ) -> "Linear":
        n_features = 1 + np.concatenate(features).max(initial=-1)
        coefficients = np.zeros((n_features, weights[0].shape[1]))
        for leaf, matrix, rows in zip(leaves, weights, features, strict=True):
            coefficients[rows] += leaf.coefficients @ matrix
        intercepts = np.concatenate([leaf.intercept for leaf in leaves])
        return cls(coefficients, intercepts @ np.vstack(weights) + intercept)

    def to_json(self, write: WriteArray) -> Json:
        return {"weights": write(self.coefficients.ravel()), "intercept": write(self.intercept)}

    @classmethod
    def from_json(cls, document: Json, read: ReadArray, n_features: int) -> "Linear":
        weights, intercept = (read_finite(document[key], read) for key in ("weights", "intercept"))
        return cls(weights.reshape(n_features, len(intercept)), intercept)


def network(layers: Iterable[Layer]) -> Dense | Linear:
    """Make the leaf of any layers. Without an activation they are linear, and so exact."""
    first, *others = (dense := Dense.of(layers)).layers
    return dense if others else Linear(first.weights, first.bias)


@dataclass(frozen=True, eq=False)
class LinearLeaves(Leaf):
    """Trees whose leaves add multiples of features to their constants.

    Each term has a node, a feature and a slope. No row reaches the node with that feature missing.
    """

    saved_as = "linear leaves"

    constants: Ensemble
    nodes: Ints
    features: Ints
    slopes: Floats

    @property
    def n_outputs(self) -> int:
        return self.constants.n_outputs

    @cached_property
    def by_feature(self) -> dict[int, Ensemble]:
        """For each feature, the trees with its slope in each leaf."""
        ensembles = {}
        for feature in np.unique(self.features).tolist():
            value, terms = np.zeros(self.constants.value.shape), self.features == feature
            value[self.nodes[terms], 0] = self.slopes[terms]
            ensembles[feature] = replace(
                self.constants, value=value, intercept=np.zeros(self.n_outputs)
            )
        return ensembles

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        margins = self.constants.predict(matrix, n_jobs)
        for feature, slopes in self.by_feature.items():
            margins += slopes.predict(matrix, n_jobs) * np.nan_to_num(matrix[feature])[:, None]
        return margins

    def to_json(self, write: WriteArray) -> Json:
        terms = {name: write(getattr(self, name)) for name in ("nodes", "features", "slopes")}
        return {"trees": self.constants.arrays_to_json(write)} | terms

    @classmethod
    def from_json(cls, document: Json, read: ReadArray, n_features: int) -> "LinearLeaves":
        trees = Ensemble.from_json({**document["trees"], "leaf_width": 1}, read, n_features)
        nodes, features = (read(document[name], np.int64) for name in ("nodes", "features"))
        slopes, leaves = read_finite(document["slopes"], read), np.flatnonzero(trees.left < 0)
        in_range = np.isin(nodes, leaves).all() and np.isin(features, range(n_features)).all()
        if not (len(nodes) == len(features) == len(slopes) and in_range):
            raise ValueError("a leaf's linear term is out of range")
        return cls(trees, nodes, features, slopes)


@dataclass(frozen=True, eq=False)
class Composite(Expression):
    """A head over the scores of several leaves, each of which reads a run of the features."""

    leaves: tuple[Leaf, ...]
    features: tuple[slice, ...]
    head: Head
    width: int
    """How many outputs the head has."""

    @property
    def n_outputs(self) -> int:
        return self.width

    @property
    def parts(self) -> list[tuple[Leaf, slice]]:
        return list(zip(self.leaves, self.features, strict=True))

    @property
    def has_affine_head(self) -> bool:
        return isinstance(self.head, Affine)

    def apply_head(self, scores: Floats, fast: bool = False) -> Floats:
        return self.head(scores, fast)

    def scores(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        """Return the leaves' outputs side by side, (rows, scores)."""
        return np.hstack([leaf.predict(matrix[span], n_jobs) for leaf, span in self.parts])

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        return self.head(self.scores(matrix, n_jobs))

    def used_features(self, n_features: int) -> Ints:
        used = (s.start + leaf.used_features(s.stop - s.start) for leaf, s in self.parts)
        return np.unique(np.concatenate(list(used)))

    def coded_features(self) -> Ints:
        coded = [span.start + leaf.coded_features() for leaf, span in self.parts]
        return np.unique(np.concatenate(coded))

    def thresholds(self, n_features: int) -> list[Floats | None]:
        joined: list[Floats | None] = [np.empty(0)] * n_features
        for leaf, span in self.parts:
            for feature, more in enumerate(leaf.thresholds(span.stop - span.start), span.start):
                known = joined[feature]
                joined[feature] = None if known is None or more is None else np.union1d(known, more)
        return joined

    def rounding(self, matrix: Floats, outputs: Floats, precision: float) -> Floats:
        """Pass the rounding of each leaf, and of each link, through what follows it in the head."""
        scores, slack, first = self.scores(matrix, 1), np.zeros(outputs.shape), 0
        for leaf, span in self.parts:
            of_leaf = slice(first, first := first + leaf.n_outputs)
            error = leaf.rounding(matrix[span], scores[:, of_leaf], precision).max()
            for step in error * np.eye(scores.shape[1])[of_leaf]:
                slack += np.abs(self.head(scores + step) - self.head(scores - step))
        if not self.has_affine_head:
            with np.errstate(all="ignore"):  # A probability may be pushed past 1.
                up, down = (_scaled(self.head, scores, 1 + k * precision) for k in (4, -4))
            exact = self.head(scores)
            slack += np.nan_to_num(np.abs([up - exact, down - exact]), posinf=0).max(axis=0)
        return slack + 64 * precision * np.abs(outputs).max()

    def simplified(self) -> Expression:
        """Fold a leading affine step into the leaves, if all are of a kind that can be joined."""
        first, *rest = self.head.steps if isinstance(self.head, heads.Chain) else [self.head]
        kind, *other_kinds = {type(leaf) for leaf in self.leaves}
        if other_kinds or not isinstance(first, Affine):
            return self
        weights = np.split(first.weights, np.cumsum([x.n_outputs for x in self.leaves])[:-1])
        features = [np.arange(span.start, span.stop) for span in self.features]
        if (leaf := kind.weighted_sum(self.leaves, weights, features, first.intercept)) is None:
            return self
        every = slice(0, max(span.stop for span in self.features))
        return Composite((leaf,), (every,), heads.chain(*rest), self.width) if rest else leaf


def _scaled(head: Head, scores: Floats, factor: float) -> Floats:
    """Apply a head, with the result of each of its links multiplied by a factor."""
    if isinstance(head, heads.Chain):
        for step in head.steps:
            scores = _scaled(step, scores, factor)
        return scores
    if isinstance(head, heads.Parallel):
        pairs = zip(head.heads, np.split(scores, np.cumsum(head.widths)[:-1], axis=1), strict=True)
        return np.hstack([_scaled(branch, part, factor) for branch, part in pairs])
    return head(scores) * (1 if isinstance(head, Affine) else factor)
