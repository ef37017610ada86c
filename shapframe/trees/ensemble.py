"""The ensemble that every tree model is turned into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from shapframe._types import Floats, Ints
from shapframe.core.leaves import Json, Leaf, ReadArray, WriteArray, by_feature, rounding_of_sum
from shapframe.trees.nodes import LEAF, Nodes, Tree, category_table
from shapframe.trees.validation import reached_part, validate

if TYPE_CHECKING:
    from shapframe.trees.predict import Predictor

_MOST_CODES = 1 << 24
_SAVED = {
    "intercept": np.float64,
    "roots": np.int32,
    "output": np.int32,
    "left": np.int32,
    "right": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "value": np.float64,
    "cover": np.float64,
    "category_set": np.int32,
}


@dataclass(frozen=True, eq=False)
class Ensemble(Nodes, Leaf):
    """A sum of trees."""

    saved_as = "trees"
    has_paths = True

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

    @classmethod
    def weighted_sum(
        cls,
        leaves: Sequence["Ensemble"],
        weights: Sequence[Floats],
        features: Sequence[Ints],
        intercept: Floats | float = 0.0,
    ) -> "Ensemble":
        parts = [_weighted(ensemble, w) for ensemble, w in zip(leaves, weights, strict=True)]
        width = max(part.value.shape[1] for part in parts)
        nodes, sets = (
            np.cumsum([0, *counts]).tolist()
            for counts in zip(*((len(p.left), len(p.category_sets)) for p in parts), strict=True)
        )

        def joined(name: str, shifts: list[int] | None = None) -> Ints:
            arrays = [getattr(part, name) for part in parts]
            if shifts:
                arrays = [np.where(a < 0, a, a + s) for a, s in zip(arrays, shifts, strict=False)]
            return np.concatenate(arrays)

        places = [
            np.append(place, LEAF)[p.feature] for p, place in zip(parts, features, strict=True)
        ]
        return cls(
            intercept=np.sum([part.intercept for part in parts], axis=0) + intercept,
            roots=joined("roots", nodes),
            output=joined("output"),
            left=joined("left", nodes),
            right=joined("right", nodes),
            feature=np.concatenate(places).astype(np.int32),
            threshold=np.concatenate([part.threshold for part in parts]),
            missing_left=np.concatenate([part.missing_left for part in parts]),
            value=np.concatenate([p.value if width == 1 else _by_output(p) for p in parts]),
            cover=np.concatenate([part.cover for part in parts]),
            category_set=joined("category_set", sets),
            category_sets=tuple(codes for part in parts for codes in part.category_sets),
        )

    def with_values(self, value: Floats) -> "Ensemble":
        """The same trees with other leaves. `value` has a row for each node, unread at a split."""
        return replace(self, value=np.where(self.left[:, None] == LEAF, value, 0.0))

    @cached_property
    def predictor(self) -> "Predictor":
        """The compiled form, made on first use."""
        from shapframe.trees.predict import Predictor

        return Predictor(self)

    @property
    def node_outputs(self) -> Ints:
        """The output of each node's tree."""
        return np.repeat(self.output, np.diff(self.roots, append=len(self.left)))

    def predict(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        return self.predictor(matrix, n_jobs)

    @property
    def has_covers(self) -> bool:
        return bool(self.cover[self.roots[self.left[self.roots] >= 0]].all())

    def used_features(self, n_features: int) -> Ints:
        return np.flatnonzero(np.bincount(self.feature[self.left >= 0]))

    def coded_features(self) -> Ints:
        return np.unique(self.feature[(self.left >= 0) & (self.category_set >= 0)])

    def thresholds(self, n_features: int) -> list[Floats | None]:
        splits = self.left >= 0
        features, values = [self.feature[splits]], [self.threshold[splits]]
        for feature in self.coded_features():
            sets = np.unique(self.category_set[splits & (self.feature == feature)])
            last = max(max(self.category_sets[k], default=0) for k in sets[sets >= 0])
            codes = np.arange(-1.0, last + 2)
            values += [codes, np.nextafter(codes, -np.inf)]
            features.append(np.full(2 * len(codes), feature))
        return by_feature(np.concatenate(features), np.concatenate(values), n_features)

    def rounding(self, matrix: Floats, outputs: Floats, precision: float) -> Floats:
        size = np.abs(outputs).max() + np.abs(self.value).max(initial=0)
        return rounding_of_sum(len(self.roots), size, self.intercept, precision)

    def arrays_to_json(self, write: WriteArray) -> Json:
        """Write every node as it is, for a file that knows how many values a leaf has."""
        arrays = {name: write(getattr(self, name).ravel()) for name in _SAVED}
        return arrays | {"category_sets": [list(map(int, codes)) for codes in self.category_sets]}

    @classmethod
    def arrays_from_json(cls, document: Json, read: ReadArray, leaf_width: int = 1) -> "Ensemble":
        """Read what `arrays_to_json` wrote. The caller must `validate` the result."""
        arrays = {name: read(document[name], dtype) for name, dtype in _SAVED.items()}
        arrays["value"] = arrays["value"].reshape(-1, leaf_width)
        sets = (read(codes, np.int32).tolist() for codes in document["category_sets"])
        return cls(**arrays, category_sets=tuple(map(tuple, sets)))

    def to_json(self, write: WriteArray) -> Json:
        return {"leaf_width": self.value.shape[1]} | reached_part(self).arrays_to_json(write)

    @classmethod
    def from_json(cls, document: Json, read: ReadArray, n_features: int) -> "Ensemble":
        ensemble = cls.arrays_from_json(document, read, document["leaf_width"])
        validate(ensemble, [_MOST_CODES] * n_features)
        return ensemble

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickled compiled form may be that of another release, so it is made anew."""
        vars(self).update({name: value for name, value in state.items() if name != "predictor"})


def _by_output(ensemble: Ensemble) -> Floats:
    """Return the values of the nodes with a column for each output."""
    if ensemble.value.shape[1] > 1:
        return ensemble.value
    return ensemble.value * np.eye(ensemble.n_outputs)[ensemble.node_outputs]


def _weighted(ensemble: Ensemble, weights: Floats) -> Ensemble:
    """Mix the outputs. A leaf keeps a single value if each tree still feeds one output."""
    intercept = ensemble.intercept @ weights
    if ensemble.value.shape[1] > 1 or (np.count_nonzero(weights, axis=1) > 1).any():
        value = _by_output(ensemble) @ weights
        return replace(ensemble, intercept=intercept, value=value, output=0 * ensemble.output)
    value = ensemble.value * weights.sum(axis=1)[ensemble.node_outputs, None]
    output = np.abs(weights).argmax(axis=1).astype(np.int32)[ensemble.output]
    return replace(ensemble, intercept=intercept, value=value, output=output)
