"""XGBoost's saved trees as an ensemble."""

from typing import Any

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.models.adapters.rounding import below_in_float32
from shapframe.trees import LEAF, Ensemble, category_table


def tree_model(saved: dict[str, Any]) -> dict[str, Any]:
    """The model within a saved `gradient_booster`. Older DART boosters wrap another."""
    return saved.get("gbtree", saved)["model"]


def fewest_categories(saved: dict[str, Any], positions: list[int]) -> dict[int, int]:
    """For each of these columns, how many categories it takes to have the codes of its splits."""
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

    def unsupported_reason(self) -> str:
        """What an ensemble cannot represent, if anything."""
        if self._joined("split_type", np.uint8).max() > 1:
            return "an unknown kind of split"
        for tree, width in zip(self._trees, self._widths, strict=True):
            if width > 1 and not {"leaf_weights", "sum_hessian"} <= tree.keys():
                return "vector leaves from before XGBoost 3.2"
        return ""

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
        """(nodes, 1), or (nodes, outputs) if any tree has vector leaves."""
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
