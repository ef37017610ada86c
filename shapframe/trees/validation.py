"""Check an ensemble from outside. Kernels test no bounds, and would follow a cycle for ever."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from shapframe._types import Bools, Ints
from shapframe.trees.nodes import LEAF, Nodes

_Trees = TypeVar("_Trees", bound=Nodes)
_PER_NODE = ("right", "feature", "threshold", "missing_left", "cover", "category_set")


def validate(ensemble: Nodes, n_levels: Sequence[int]) -> None:
    """Raise a ValueError unless the ensemble is sound.

    `n_levels` has an entry for each feature: how many category codes it has, or 0 for a number.
    """
    _check_shapes(ensemble)
    _check_children(ensemble)
    _check_reach(ensemble)
    _check_splits(ensemble, n_levels)
    _check_numbers(ensemble)


def reached_part(ensemble: _Trees) -> _Trees:
    """Leave out the nodes that a library's pruning has cut off, which `validate` refuses."""
    kept = _reached(ensemble)
    moved = np.append(np.cumsum(kept) - 1, LEAF).astype(np.int32)
    nodes = {name: getattr(ensemble, name)[kept] for name in (*_PER_NODE, "left", "value")}
    nodes |= {name: moved[nodes[name]] for name in ("left", "right")}
    return replace(ensemble, roots=moved[ensemble.roots], **nodes)


def _refuse(wrong: Bools, fault: str, item: str = "node") -> None:
    if wrong.any():
        raise ValueError(f"{item} {np.argmax(wrong)} {fault}")


def _outside(values: Ints, start: Ints | int, stop: Ints | int) -> Bools:
    return (values < start) | (values >= stop)


def _check_shapes(ensemble: Nodes) -> None:
    n_nodes, roots = len(ensemble.left), ensemble.roots
    for name in _PER_NODE:
        if (size := len(getattr(ensemble, name))) != n_nodes:
            raise ValueError(f"{name} has {size} entries for {n_nodes} nodes")
    if not ensemble.n_outputs:
        raise ValueError("the intercept is empty")
    if ensemble.value.shape not in ((n_nodes, 1), (n_nodes, ensemble.n_outputs)):
        raise ValueError(f"value has shape {ensemble.value.shape} for {n_nodes} nodes")
    if len(ensemble.output) != len(roots):
        raise ValueError(f"output has {len(ensemble.output)} entries for {len(roots)} trees")
    _refuse(_outside(ensemble.output, 0, ensemble.n_outputs), "has an output out of range", "tree")
    _refuse(_outside(roots, 0, n_nodes), "has a root out of range", "tree")
    _refuse(np.diff(roots, prepend=-1) <= 0, "has a root out of order", "tree")
    if n_nodes and 0 not in roots:
        raise ValueError("node 0 is in no tree")


def _check_children(ensemble: Nodes) -> None:
    """With one parent at most, and none for a root, what a root reaches is a tree."""
    n_nodes, splits = len(ensemble.left), ensemble.left != LEAF
    _refuse(~splits & (ensemble.right != LEAF), "has only one child")
    bounds = np.append(ensemble.roots, n_nodes)
    start, stop = (np.repeat(ends, np.diff(bounds)) for ends in (bounds[:-1], bounds[1:]))
    for child in (ensemble.left, ensemble.right):
        _refuse(splits & _outside(child, start, stop), "has a child out of its tree's range")
    entered = np.concatenate([ensemble.roots, ensemble.left[splits], ensemble.right[splits]])
    _refuse(np.bincount(entered) > 1, "is reached twice, so it is shared or in a cycle")


def _reached(ensemble: Nodes) -> Bools:
    reached, level = np.zeros(len(ensemble.left), dtype=bool), ensemble.roots
    while len(level):
        reached[level] = True
        splits = level[ensemble.left[level] != LEAF]
        level = np.concatenate([ensemble.left[splits], ensemble.right[splits]])
    return reached


def _check_reach(ensemble: Nodes) -> None:
    _refuse(~_reached(ensemble), "is cut off from its root, or in a cycle")


def _check_splits(ensemble: Nodes, n_levels: Sequence[int]) -> None:
    splits, sets = ensemble.left != LEAF, ensemble.category_sets
    _refuse(splits & _outside(ensemble.feature, 0, len(n_levels)), "has a feature out of range")
    _refuse(np.isnan(ensemble.threshold), "has a threshold of NaN")
    _refuse(_outside(ensemble.category_set, -1, len(sets)), "has a category set out of range")
    for node in np.flatnonzero(splits & (ensemble.category_set >= 0)):
        count = n_levels[ensemble.feature[node]]
        if not all(0 <= code < count for code in sets[ensemble.category_set[node]]):
            raise ValueError(f"node {node} has a category code out of range")


def _check_numbers(ensemble: Nodes) -> None:
    _refuse(~np.isfinite(ensemble.intercept), "has an intercept that is not finite", "output")
    _refuse(~np.isfinite(ensemble.value.sum(axis=1)), "has a value that is not finite")
    valued = np.count_nonzero(ensemble.value, axis=1) > 0
    _refuse((ensemble.left != LEAF) & valued, "is a split but has a value")
    _refuse(~np.isfinite(ensemble.cover), "has a cover that is not finite")
    _refuse(ensemble.cover < 0, "has a negative cover")
