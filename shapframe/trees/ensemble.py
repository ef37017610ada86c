"""The ensemble that every tree model is turned into."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.trees.nodes import LEAF, Nodes, Tree, category_table

if TYPE_CHECKING:
    from shapframe.trees.predict import Predictor


@dataclass(frozen=True, eq=False)
class Ensemble(Nodes):
    """A sum of trees."""

    @classmethod
    def from_trees(cls, trees: Sequence[Tree], intercept: ArrayLike) -> "Ensemble":
        """Lay the trees end to end."""
        sizes = np.array([np.size(tree.left) for tree in trees], dtype=np.int32)
        roots = (np.cumsum(sizes) - sizes).astype(np.int32)

        def joined(name: str, dtype: type) -> Any:
            parts: list[Any] = [np.asarray(getattr(tree, name), dtype=dtype) for tree in trees]
            return np.concatenate(parts) if parts else np.empty(0, dtype)

        categories = {
            root + node: codes
            for root, tree in zip(roots, trees, strict=True)
            for node, codes in tree.categories.items()
        }
        category_set, category_sets = category_table(int(sizes.sum()), categories)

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
            category_sets=category_sets,
        )

    @cached_property
    def predictor(self) -> "Predictor":
        """The compiled form, made on first use."""
        from shapframe.trees.predict import Predictor

        return Predictor(self)

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        """The margins, (rows, outputs), of a (features, rows) matrix."""
        return self.predictor(matrix, n_jobs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickled compiled form may be that of another release, so it is made anew."""
        vars(self).update({name: value for name, value in state.items() if name != "predictor"})
