"""Oblivious trees whose splits may read several features at once, as CatBoost's do.

The kernels are in `predict`, which is imported on first use because it loads Numba.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.core.leaves import Json, Leaf, ReadArray, WriteArray, by_feature

if TYPE_CHECKING:
    from shapframe.algorithms.combinations.predict import Predictor

ABOVE, EQUAL, LABEL = range(3)
"""An element is whether a feature is above or equal to an operand, or else a label's hash."""
MAX_DEPTH = 16
"""CatBoost grows no deeper oblivious trees."""
_NOT_INT64 = {
    "operand": np.float64,
    "value": np.float64,
    "keys": np.uint64,
    "missing_above": np.bool_,
    "holds": np.bool_,
}


@dataclass(frozen=True, eq=False)
class CombinedTrees(Leaf):
    """Oblivious trees, whose splits are looked up by the hash of a combination.

    A combination is a run of elements. Each of its keys has a bucket, and one more bucket serves
    every other hash. An array named `first_...` delimits runs, and so has one entry more.
    """

    saved_as = "combined trees"

    feature: Ints
    kind: Ints
    operand: Floats
    missing_above: Bools
    """These four are (elements,)."""
    first_element: Ints
    first_key: Ints
    first_split: Ints
    """These three are (combinations + 1,). A combination with no keys is a lone test."""
    keys: Ints
    first_bucket: Ints
    """(splits + 1,)"""
    holds: Bools
    """For each split, whether it holds in each bucket."""
    first_level: Ints
    first_leaf: Ints
    """These two are (trees + 1,)."""
    split: Ints
    """(levels,): where it holds, a tree's level d sets bit d of the leaf's number."""
    value: Floats
    """(outputs, leaves)"""

    @property
    def n_outputs(self) -> int:
        return len(self.value)

    @cached_property
    def predictor(self) -> "Predictor":
        """The compiled form, made on first use."""
        from shapframe.algorithms.combinations.predict import Predictor

        return Predictor.of(self)

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        from shapframe.algorithms.combinations.predict import margins

        return margins(self.predictor, matrix, n_jobs).T

    def used_features(self, n_features: int) -> Ints:
        return np.unique(self.feature)

    def coded_features(self) -> Ints:
        return np.unique(self.feature[self.kind != ABOVE])

    def thresholds(self, n_features: int) -> list[Floats | None]:
        return by_feature(self.feature, self.operand, n_features)

    def to_json(self, write: WriteArray) -> Json:
        arrays = {name: getattr(self, name).astype(dtype) for name, dtype in _dtypes().items()}
        return {"n_outputs": self.n_outputs} | {n: write(a.ravel()) for n, a in arrays.items()}

    @classmethod
    def from_json(cls, document: Json, read: ReadArray, n_features: int) -> "CombinedTrees":
        arrays = {name: read(document[name], dtype) for name, dtype in _dtypes().items()}
        arrays["value"] = arrays["value"].reshape(document["n_outputs"], -1)
        _validate(trees := cls(**arrays), n_features)
        return trees

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "predictor"}


def _dtypes() -> dict[str, Any]:
    return {field.name: _NOT_INT64.get(field.name, np.int64) for field in fields(CombinedTrees)}


def _validate(trees: CombinedTrees, n_features: int) -> None:
    """Raise a ValueError unless every index stays within its array."""
    n_elements, n_splits = len(trees.feature), len(trees.first_bucket) - 1
    per_element = trees.kind, trees.operand, trees.missing_above
    _require(all(len(array) == n_elements for array in per_element), "elements")
    _require(_within(trees.feature, n_features) and _within(trees.kind, LABEL + 1), "elements")
    elements = _lengths(trees.first_element, n_elements)
    keys = _lengths(trees.first_key, len(trees.keys))
    splits = _lengths(trees.first_split, n_splits)
    _require(len(elements) == len(keys) == len(splits), "combinations")
    lone = keys == 0
    _require(bool((elements[lone] > 0).all()), "combinations")
    _require(bool((trees.kind[trees.first_element[:-1][lone]] != LABEL).all()), "combinations")
    buckets = _lengths(trees.first_bucket, len(trees.holds))
    _require(bool((buckets >= np.repeat(np.maximum(keys + 1, 2), splits)).all()), "buckets")
    depths = _lengths(trees.first_level, len(trees.split))
    leaves = _lengths(trees.first_leaf, trees.value.shape[1])
    _require(_within(depths, MAX_DEPTH + 1) and np.array_equal(leaves, 1 << depths), "leaves")
    _require(_within(trees.split, n_splits), "splits")
    _require(bool(np.isfinite(trees.value).all()), "values")


def _lengths(firsts: Ints, total: int) -> Ints:
    """Return the lengths of the runs that divide so many entries."""
    _require(len(firsts) > 0 and firsts[0] == 0 and firsts[-1] == total, "runs")
    _require(_within(firsts, total + 1) and _within(np.diff(firsts), total + 1), "runs")
    return np.diff(firsts)


def _within(values: Ints, stop: int) -> bool:
    return bool(((values >= 0) & (values < stop)).all())


def _require(holds: bool, part: str) -> None:
    if not holds:
        raise ValueError(f"the {part} of its combined trees are out of range")
