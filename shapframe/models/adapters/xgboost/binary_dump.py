"""XGBoost's saved model: its Universal Binary JSON, and its trees as an ensemble."""

from struct import Struct
from typing import Any

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.models.model import Opaque
from shapframe.trees import LEAF, Ensemble, category_table
from shapframe.trees.nodes import below_in_float32

_NUMBERS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_SCALARS = {ord(marker): Struct(f">{code}") for marker, code in _NUMBERS.items()}
_DTYPES = {ord(marker): np.dtype(f">{code}") for marker, code in _NUMBERS.items()}
_ARRAY_HEADERS = {b"[$%c" % marker: dtype for marker, dtype in _DTYPES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _OBJECT_END, _ARRAY, _STRING, _TYPED = b"{}[S$"

_length = Struct(">xq").unpack_from
"""Every length is a marker and eight bytes."""


def read_learner(booster: Any) -> dict[str, Any]:
    """Return the saved model as dicts and lists. Its typed arrays are views of the bytes."""
    return _value(bytes(booster.save_raw("ubj")), 0)[0]["learner"]


def tree_model(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the model within a saved `gradient_booster`. Older DART boosters wrap another."""
    return saved.get("gbtree", saved)["model"]


def fewest_categories(saved: dict[str, Any], positions: list[int]) -> dict[int, int]:
    """Count, for each of these columns, the categories that the codes of its splits imply."""
    counts = dict.fromkeys(positions, 0)
    for tree in tree_model(saved).get("trees", []) if positions else []:
        features = np.repeat(
            tree["split_indices"][tree["categories_nodes"]], tree["categories_sizes"]
        )
        for position in counts.keys() & features.tolist():
            highest = int(tree["categories"][features == position].max())
            counts[position] = max(counts[position], highest + 1)
    return counts


class SavedTrees:
    """The trees of the first `rounds` rounds or, for 0, of all."""

    def __init__(self, saved: dict[str, Any], rounds: int) -> None:
        model = tree_model(saved)
        count = model["iteration_indptr"][rounds or -1]
        self._trees = model["trees"][:count]
        self._outputs = np.array(model["tree_info"][:count], dtype=np.int32)
        weights = saved.get("weight_drop", model.get("weight_drop", []))
        self._weights = np.array(weights[:count]) if len(weights) else np.ones(count)
        self._widths = [int(tree["tree_param"]["size_leaf_vector"]) for tree in self._trees]
        self._sizes = np.array([len(tree["left_children"]) for tree in self._trees])
        self._roots = (np.cumsum(self._sizes) - self._sizes).astype(np.int32)

    def obstacle(self) -> Opaque | None:
        """Say what an ensemble cannot represent, if anything."""
        if self._joined("split_type", np.uint8).max() > 1:
            return Opaque("an unknown kind of split")
        for tree, width in zip(self._trees, self._widths, strict=True):
            if width > 1 and not {"leaf_weights", "sum_hessian"} <= tree.keys():
                remedy = "A newer XGBoost would make it fast."
                return Opaque("vector leaves from before XGBoost 3.2", remedy)
        return None

    def ensemble(self, intercept: Floats) -> Ensemble:
        left = self._joined("left_children", np.int32)
        right = self._joined("right_children", np.int32)
        conditions = self._joined("split_conditions", np.float64)
        leaves, shift = left < 0, np.repeat(self._roots, self._sizes)
        category_set, category_sets = self._categories()
        by_number = np.flatnonzero(~leaves & (category_set < 0))
        threshold = np.zeros(len(left))
        threshold[by_number] = below_in_float32(conditions[by_number])

        # XGBoost names the categories that go right, and nothing is below −infinity. With the
        # children swapped, those categories go left, and so does every number.
        all_right = by_number[np.isneginf(conditions[by_number])]
        threshold[all_right] = np.inf
        swapped = category_set >= 0
        swapped[all_right] = True
        return Ensemble(
            intercept=intercept,
            roots=self._roots,
            output=self._outputs,
            left=np.where(leaves, np.int32(LEAF), np.where(swapped, right, left) + shift),
            right=np.where(leaves, np.int32(LEAF), np.where(swapped, left, right) + shift),
            feature=np.where(leaves, np.int32(LEAF), self._joined("split_indices", np.int32)),
            threshold=threshold,
            missing_left=self._joined("default_left", np.bool_) ^ swapped,
            value=self._values(leaves, conditions) * np.repeat(self._weights, self._sizes)[:, None],
            cover=self._joined("sum_hessian", np.float64),
            category_set=category_set,
            category_sets=category_sets,
        )

    def _joined(self, field: str, dtype: type) -> Any:
        return np.concatenate([tree[field] for tree in self._trees], dtype=dtype, casting="unsafe")

    def _categories(self) -> tuple[Ints, tuple[tuple[int, ...], ...]]:
        members = {}
        for root, tree in zip(self._roots, self._trees, strict=True):
            for k, node in enumerate(tree["categories_nodes"].tolist()):
                if tree["left_children"][node] >= 0:
                    start = tree["categories_segments"][k]
                    stop = start + tree["categories_sizes"][k]
                    members[root + node] = tree["categories"][start:stop].tolist()
        return category_table(self._sizes.sum(), members)

    def _values(self, leaves: Bools, conditions: Floats) -> Floats:
        """Return the values, (nodes, 1), or (nodes, outputs) if any tree has vector leaves."""
        scalars = np.where(leaves, conditions, 0.0)
        if max(self._widths) <= 1:
            return scalars[:, None]
        values = np.zeros((len(leaves), max(self._widths)))
        for k, tree in enumerate(self._trees):
            tree_leaves = np.flatnonzero(tree["left_children"] < 0)
            nodes = self._roots[k] + tree_leaves
            if self._widths[k] > 1:
                rows = tree["right_children"][tree_leaves]
                values[nodes] = tree["leaf_weights"].reshape(-1, self._widths[k])[rows]
            else:
                values[nodes, self._outputs[k]] = scalars[nodes]
        return values


def _value(data: bytes, offset: int) -> tuple[Any, int]:
    """Return the value that starts at a position, and the position after it."""
    marker = data[offset]
    if marker == _ARRAY:
        return (
            _typed_array(data, offset + 2)
            if data[offset + 1] == _TYPED
            else _list(data, offset + 2)
        )
    if marker == _STRING:
        return _text(data, offset + 1)
    if marker == _OBJECT:
        return _object(data, offset + 1)
    if scalar := _SCALARS.get(marker):
        return scalar.unpack_from(data, offset + 1)[0], offset + 1 + scalar.size
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], offset + 1
    raise ValueError(f"Unknown marker {chr(marker)!r} at byte {offset}.")


def _text(data: bytes, offset: int) -> tuple[str, int]:
    end = offset + 9 + _length(data, offset)[0]
    return data[offset + 9 : end].decode(), end


def _object(data: bytes, offset: int) -> tuple[dict[str, Any], int]:
    """Nearly all members are a tree's typed arrays, so those are read without further calls."""
    members = {}
    while data[offset] != _OBJECT_END:
        end = offset + 9 + _length(data, offset)[0]
        key = data[offset + 9 : end].decode()
        if (dtype := _ARRAY_HEADERS.get(data[end : end + 3])) is None:
            members[key], offset = _value(data, end)
        else:
            members[key] = array = np.frombuffer(data, dtype, _length(data, end + 4)[0], end + 13)
            offset = end + 13 + array.nbytes
    return members, offset + 1


def _list(data: bytes, offset: int) -> tuple[list[Any], int]:
    items, count, offset = [], _length(data, offset)[0], offset + 9
    for _ in range(count):
        item, offset = _value(data, offset)
        items.append(item)
    return items, offset


def _typed_array(data: bytes, offset: int) -> tuple[Any, int]:
    dtype = _DTYPES.get(data[offset])
    if dtype is None:
        raise ValueError(f"Unknown array type {chr(data[offset])!r} at byte {offset}.")
    array = np.frombuffer(data, dtype, _length(data, offset + 2)[0], offset + 11)
    return array, offset + 11 + array.nbytes
