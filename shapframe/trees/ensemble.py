"""Trees as flat arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from shapframe._types import Bools, Floats, Ints

if TYPE_CHECKING:
    from shapframe.trees.predict import Predictor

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
class Ensemble:
    """A sum of trees, laid end to end. The fields are those of `Tree`; children index the whole."""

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

    @classmethod
    def from_trees(cls, trees: Sequence[Tree], intercept: ArrayLike) -> "Ensemble":
        """Lay the trees end to end."""
        sizes = np.array([np.size(tree.left) for tree in trees], dtype=np.int32)
        roots = (np.cumsum(sizes) - sizes).astype(np.int32)

        def joined(name: str, dtype: type) -> Any:
            parts: list[Any] = [np.asarray(getattr(tree, name), dtype=dtype) for tree in trees]
            return np.concatenate(parts) if parts else np.empty(0, dtype)

        sets: dict[tuple[int, ...], int] = {}
        category_set = np.full(sizes.sum(), -1, dtype=np.int32)
        for root, tree in zip(roots, trees, strict=True):
            for node, members in tree.categories.items():
                key = tuple(sorted(map(int, members)))
                category_set[root + node] = sets.setdefault(key, len(sets))

        left, value = joined("left", np.int32), joined("value", np.float64)
        leaves, shift = left < 0, np.repeat(roots, sizes)
        return cls(
            intercept=np.array(intercept, dtype=np.float64, ndmin=1),
            roots=roots,
            output=np.array([tree.output for tree in trees], dtype=np.int32),
            left=np.where(leaves, np.int32(LEAF), left + shift),
            right=np.where(leaves, np.int32(LEAF), joined("right", np.int32) + shift),
            feature=np.where(leaves, np.int32(LEAF), joined("feature", np.int32)),
            threshold=np.where(leaves | (category_set >= 0), 0.0, joined("threshold", np.float64)),
            missing_left=joined("missing_left", np.bool_),
            value=np.where(leaves[:, None], value[:, None] if value.ndim == 1 else value, 0.0),
            cover=joined("cover", np.float64),
            category_set=category_set,
            category_sets=tuple(sets),
        )

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @cached_property
    def predictor(self) -> "Predictor":
        """The compiled form, made on first use."""
        from shapframe.trees.predict import Predictor

        return Predictor(self)

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        """The margins, (rows, outputs), of a (features, rows) matrix."""
        return self.predictor(matrix, n_jobs)
