"""Trees whose leaves are linear models, as LightGBM's `linear_tree` grows them."""

from typing import Any

import numpy as np

from shapframe.models.adapters.lightgbm.trees import SavedTrees
from shapframe.models.expressions import LinearLeaves
from shapframe.trees import LEAF, Ensemble, Tree


def with_linear_leaves(saved: SavedTrees) -> LinearLeaves:
    """A leaf falls back on its plain value if a feature that it reads is missing.

    So each leaf grows a chain of splits, which send the missing values aside.
    """
    plain, models = saved.ensemble(), saved.leaf_models()
    trees: list[Tree] = []
    slopes = []
    bounds = [*plain.roots.tolist(), len(plain.left)]
    for root, end, output in zip(bounds, bounds[1:], plain.output.tolist(), strict=False):
        nodes = _Nodes(plain, root, end)
        for leaf in np.flatnonzero(plain.left[root:end] == LEAF).tolist():
            constant, features, coefficients = next(models)
            fallback = nodes.value[leaf]
            for feature in features.tolist():
                leaf = nodes.split(leaf, feature, np.inf, fallback)
            nodes.value[leaf] = constant
            slopes += [
                (len(trees), leaf, f, c) for f, c in zip(features, coefficients, strict=True)
            ]
        trees.append(nodes.tree(output))
    constants = Ensemble.from_trees(trees, plain.intercept)
    tree, leaf, feature, slope = np.reshape(slopes, (-1, 4)).T
    nodes_of_terms = constants.roots[tree.astype(np.int64)] + leaf.astype(np.int64)
    return LinearLeaves(constants, nodes_of_terms, feature.astype(np.int64), slope)


class _Nodes:
    """One tree as lists that can grow."""

    def __init__(self, ensemble: Ensemble, root: int, end: int) -> None:
        def part(name: str) -> Any:
            return getattr(ensemble, name)[root:end]

        self.left, self.right = (
            np.where(part(n) < 0, LEAF, part(n) - root).tolist() for n in ("left", "right")
        )
        self.feature, self.threshold = part("feature").tolist(), part("threshold").tolist()
        self.missing_left, self.value = part("missing_left").tolist(), part("value")[:, 0].tolist()
        sets = enumerate(part("category_set").tolist())
        self.categories = {node: ensemble.category_sets[s] for node, s in sets if s >= 0}

    def split(self, leaf: int, feature: int, threshold: float, right_value: float) -> int:
        """Give a leaf two children, and return the left one. Missing values go right."""
        child = len(self.left)
        self.left[leaf], self.right[leaf], self.missing_left[leaf] = child, child + 1, False
        self.feature[leaf], self.threshold[leaf] = feature, threshold
        for field in (self.left, self.right, self.feature, self.threshold, self.missing_left):
            field += [LEAF, LEAF]
        self.value += [0.0, right_value]
        return child

    def tree(self, output: int) -> Tree:
        fields = self.left, self.right, self.feature, self.threshold, self.missing_left
        return Tree(*fields, self.value, np.ones(len(self.left)), output, self.categories)
