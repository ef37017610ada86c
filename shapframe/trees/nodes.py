"""Trees as flat arrays, and the thresholds that make their one routing rule fit any library."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from shapframe._types import Bools, Floats, Ints

LEAF = -1


@dataclass(frozen=True)
class Tree:
    """One tree, with an entry a node in each array. Node 0 is the root.

    There is one routing rule, in float64. NaN goes left where `missing_left`. Otherwise a row goes
    left when its code is in `categories[node]` or, at other nodes, when `value <= threshold`.
    Nodes that the root does not reach are ignored.
    """

    left: ArrayLike
    """Children; `LEAF` at a leaf."""
    right: ArrayLike
    feature: ArrayLike
    threshold: ArrayLike
    missing_left: ArrayLike
    value: ArrayLike
    """(nodes,), or (nodes, outputs) where a leaf feeds every output. Read at leaves only."""
    cover: ArrayLike
    """The training weight that reached each node, for path-dependent values."""
    output: int = 0
    """The output that scalar leaves feed."""
    categories: Mapping[int, Iterable[int]] = field(default_factory=dict)
    """The codes that go left. Codes are small and not negative: they index a table."""


@dataclass(frozen=True, eq=False)
class Nodes:
    """Trees laid end to end. The fields are those of `Tree`; children index the whole."""

    intercept: Floats
    """(outputs,)"""
    roots: Ints
    """(trees,), increasing: a tree's nodes lie between its root and the next."""
    output: Ints
    """(trees,)"""
    left: Ints
    right: Ints
    feature: Ints
    threshold: Floats
    missing_left: Bools
    value: Floats
    """(nodes, 1) or (nodes, outputs); 0 at a split."""
    cover: Floats
    category_set: Ints
    """(nodes,): an index into `category_sets`, or -1."""
    category_sets: tuple[tuple[int, ...], ...]

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)


def category_table(
    n_nodes: int, categories: Mapping[int, Iterable[int]]
) -> tuple[Ints, tuple[tuple[int, ...], ...]]:
    """Make `category_set` and `category_sets` from the codes that go left at some nodes."""
    sets: dict[tuple[int, ...], int] = {}
    category_set = np.full(n_nodes, -1, dtype=np.int32)
    for node, codes in categories.items():
        category_set[node] = sets.setdefault(tuple(sorted(map(int, codes))), len(sets))
    return category_set, tuple(sets)


def at_most_in_float32(limits: ArrayLike) -> Floats:
    """Restate a comparison in float32: return the largest float64 x with `float32(x) <= limit`."""
    limits = np.asarray(limits, dtype=np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        near = limits.astype(np.float32)
        below = np.where(near > limits, np.nextafter(near, np.float32(-np.inf)), near)
        above = np.nextafter(below, np.float32(np.inf))
        # Past the largest float32, rounding treats infinity as the next power of two.
        ends = np.clip([below, above], -(2.0**128), 2.0**128, dtype=np.float64)
        halfway = ends.mean(axis=0)
        largest = np.where(
            halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf)
        )
    return np.where(np.isposinf(limits), np.inf, largest)


def below_in_float32(limits: ArrayLike) -> Floats:
    """Return the largest float64 x with `float32(x) < float32(limit)`, for limits above −inf."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(limits, dtype=np.float64).astype(np.float32)
        return at_most_in_float32(np.nextafter(rounded, np.float32(-np.inf)))
