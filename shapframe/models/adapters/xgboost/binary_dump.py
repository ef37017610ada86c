"""XGBoost's saved model: its Universal Binary JSON, and its trees as an ensemble."""

import re
from dataclasses import dataclass
from struct import Struct
from typing import Any

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.models.expressions import Linear
from shapframe.models.model import FLOAT32, Encode, Opaque, Replica, Structure
from shapframe.trees import LEAF, Ensemble, category_table
from shapframe.trees.nodes import below_in_float32

_NUMBERS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_SCALARS = {ord(marker): Struct(f">{code}") for marker, code in _NUMBERS.items()}
_DTYPES = {ord(marker): np.dtype(f">{code}") for marker, code in _NUMBERS.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _OBJECT_END, _ARRAY, _STRING, _TYPED = b"{}[S$"

_length = Struct(">xq").unpack_from
"""Every length is a marker and eight bytes."""
_IN_TREE = re.compile(rb"(?s)L\0\0\0\0\0\0\0.([a-z_]++)(?:\[\$(.)#L(........)|SL.{8}(\d+)}})")
"""A name, and then an array's type and length, or else the leaf width that ends a tree."""


def read_learner(booster: Any) -> dict[str, Any]:
    """Return the saved model as dicts and lists. Its list of trees becomes `SavedTrees`."""
    return _value(bytes(booster.save_raw("ubj")), 0)[0]["learner"]


def inner_model(learner: dict[str, Any]) -> dict[str, Any]:
    """Return the model within its `gradient_booster`. Older DART boosters wrap another."""
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def replicate(learner: dict[str, Any], rounds: int, intercept: Floats, encode: Encode) -> Structure:
    """Copy the linear model, or else the trees of the first `rounds` rounds or, for 0, of all."""
    booster, model = learner["gradient_booster"], inner_model(learner)
    sources = tuple(range(int(learner["learner_model_param"]["num_feature"])))
    if booster["name"] == "gblinear":
        weights = np.array(model["weights"], np.float64).reshape(-1, len(intercept))
        return Replica(Linear(weights[:-1], intercept + weights[-1]), encode, sources, FLOAT32)
    count = model["iteration_indptr"][rounds or -1]
    trees: SavedTrees = model["trees"].first(count)
    if obstacle := trees.obstacle():
        return obstacle
    outputs = np.array(model["tree_info"][:count], dtype=np.int32)
    dropout = booster.get("weight_drop", model.get("weight_drop", []))
    weights = np.array(dropout[:count]) if len(dropout) else np.ones(count)
    return Replica(trees.ensemble(intercept, outputs, weights), encode, sources, FLOAT32)


@dataclass(frozen=True)
class SavedTrees:
    """A booster's trees. Each is the bytes of its arrays, which are converted only when joined."""

    trees: list[dict[bytes, memoryview]]
    widths: list[int]
    """How many values a leaf of each tree has."""
    markers: dict[bytes, bytes]
    """The type of each array."""

    def first(self, count: int) -> "SavedTrees":
        return SavedTrees(self.trees[:count], self.widths[:count], self.markers)

    def joined(self, field: bytes, dtype: type) -> Any:
        """Lay the arrays of one name end to end. A tree may lack one."""
        data = b"".join([tree.get(field, b"") for tree in self.trees])
        return np.frombuffer(data, _DTYPES[self.markers[field][0]]).astype(dtype)

    def lengths(self, field: bytes) -> Ints:
        sizes = np.array([len(tree.get(field, b"")) for tree in self.trees])
        return sizes // _DTYPES[self.markers[field][0]].itemsize

    def categories(self) -> dict[int, Ints]:
        """Return the codes that go right, by the position of their split among all the nodes."""
        sizes = self.lengths(b"left_children")
        nodes = np.repeat(np.cumsum(sizes) - sizes, self.lengths(b"categories_nodes"))
        nodes += self.joined(b"categories_nodes", np.int64)
        ends = np.cumsum(self.joined(b"categories_sizes", np.int64))
        codes = np.split(self.joined(b"categories", np.int64), ends)
        return dict(zip(nodes.tolist(), codes, strict=False))

    def fewest_categories(self, positions: list[int]) -> dict[int, int]:
        """Count, for each of these columns, the categories that the codes of its splits imply."""
        counts, features = dict.fromkeys(positions, 0), self.joined(b"split_indices", np.int64)
        for node, codes in self.categories().items():
            if (position := int(features[node])) in counts:
                counts[position] = max(counts[position], int(codes.max(initial=-1)) + 1)
        return counts

    def obstacle(self) -> Opaque | None:
        """Say what an ensemble cannot represent, if anything."""
        if self.joined(b"split_type", np.uint8).max() > 1:
            return Opaque("an unknown kind of split")
        for tree, width in zip(self.trees, self.widths, strict=True):
            if width > 1 and not {b"leaf_weights", b"sum_hessian"} <= tree.keys():
                remedy = "A newer XGBoost would make it fast."
                return Opaque("vector leaves from before XGBoost 3.2", remedy)
        return None

    def ensemble(self, intercept: Floats, outputs: Ints, weights: Floats) -> Ensemble:
        """Each tree has a weight and, unless its leaves are vectors, an output."""
        left = self.joined(b"left_children", np.int32)
        right = self.joined(b"right_children", np.int32)
        conditions = self.joined(b"split_conditions", np.float64)
        leaves, sizes = left < 0, self.lengths(b"left_children")
        roots = (np.cumsum(sizes) - sizes).astype(np.int32)
        shift, values = np.repeat(roots, sizes), np.where(leaves, conditions, 0.0)[:, None]
        if (width := max(self.widths)) > 1:
            values = np.where(np.repeat(outputs, sizes)[:, None] == np.arange(width), values, 0.0)
            # A vector leaf's right child is its row among its tree's `leaf_weights`.
            vectors = leaves & np.repeat(np.greater(self.widths, 1), sizes)
            n_rows = self.lengths(b"leaf_weights") // width
            rows = (right + np.repeat(np.cumsum(n_rows) - n_rows, sizes))[vectors]
            values[vectors] = self.joined(b"leaf_weights", np.float64).reshape(-1, width)[rows]
        members = {node: codes.tolist() for node, codes in self.categories().items()}
        category_set, category_sets = category_table(len(left), members)
        category_set[leaves] = -1  # Pruning leaves a split's categories behind.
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
            roots=roots,
            output=outputs,
            left=np.where(leaves, np.int32(LEAF), np.where(swapped, right, left) + shift),
            right=np.where(leaves, np.int32(LEAF), np.where(swapped, left, right) + shift),
            feature=np.where(leaves, np.int32(LEAF), self.joined(b"split_indices", np.int32)),
            threshold=threshold,
            missing_left=self.joined(b"default_left", np.bool_) ^ swapped,
            value=values * np.repeat(weights, sizes)[:, None],
            cover=self.joined(b"sum_hessian", np.float64),
            category_set=category_set,
            category_sets=category_sets,
        )


def _value(data: bytes, offset: int) -> tuple[Any, int]:
    """Return the value that starts at a position, and the position after it."""
    marker = data[offset]
    if marker == _ARRAY and data[offset + 1] == _TYPED:
        dtype, count = _DTYPES[data[offset + 2]], _length(data, offset + 4)[0]
        return np.frombuffer(data, dtype, count, offset + 13), offset + 13 + count * dtype.itemsize
    if marker == _ARRAY:
        return _list(data, offset + 2)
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
    members = {}
    while data[offset] != _OBJECT_END:
        key, offset = _text(data, offset)
        read = _trees if key == "trees" and data[offset] == _ARRAY else _value
        members[key], offset = read(data, offset)
    return members, offset + 1


def _list(data: bytes, offset: int) -> tuple[list[Any], int]:
    items, count, offset = [], _length(data, offset)[0], offset + 9
    for _ in range(count):
        item, offset = _value(data, offset)
        items.append(item)
    return items, offset


def _trees(data: bytes, offset: int) -> tuple[Any, int]:
    """Trees are nearly all of a model, so this jumps from each of their arrays to the next."""
    saved, view, tree = SavedTrees([], [], {}), memoryview(data), {}
    count = _length(data, offset + 2)[0]
    while len(saved.trees) < count and (member := _IN_TREE.search(data, offset)):
        name, marker, length, width = member.groups()
        offset = start = member.end()
        if marker:
            offset += int.from_bytes(length) * _SCALARS[marker[0]].size
            tree[name], saved.markers[name] = view[start:offset], marker
        else:
            saved.trees.append(tree)
            saved.widths.append(int(width))
            tree = {}
    return saved, offset
