"""Check trees from outside, since kernels test no bounds."""

import numpy as np

from shapframe._types import Ints
from shapframe.algorithms.combinations.arrays import LABEL, TreeArrays

_MAX_DEPTH = 16


def validate(trees: TreeArrays, n_features: int) -> None:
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
    _require(_within(depths, _MAX_DEPTH + 1) and np.array_equal(leaves, 1 << depths), "leaves")
    _require(_within(trees.split, n_splits), "splits")
    _require(bool(np.isfinite(trees.value).all()), "values")


def _lengths(firsts: Ints, total: int) -> Ints:
    """Of the runs that divide so many entries."""
    _require(len(firsts) > 0 and firsts[0] == 0 and firsts[-1] == total, "runs")
    _require(_within(firsts, total + 1) and _within(np.diff(firsts), total + 1), "runs")
    return np.diff(firsts)


def _within(values: Ints, stop: int) -> bool:
    return bool(((values >= 0) & (values < stop)).all())


def _require(holds: bool, part: str) -> None:
    if not holds:
        raise ValueError(f"the {part} of its combined trees are out of range")
