"""A dump's trees as an ensemble."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from shapframe.models.adapters.catboost.dumps import Dump
from shapframe.models.adapters.catboost.encoding import Encoder
from shapframe.models.adapters.catboost.inputs import Inputs
from shapframe.models.adapters.catboost.splits import Splits, label_features, tabulate
from shapframe.models.model import Replica
from shapframe.trees import LEAF, Ensemble, Tree


def has_weights(dump: Dump) -> bool:
    """Whether the leaves record their training weight, which an edited dump may not."""
    return all(tree.get("leaf_weights") for tree in dump.get("oblivious_trees") or [])


def replicate(dump: Dump, inputs: Inputs) -> Replica:
    if "trees" in dump:
        trees = [_flatten(root) for root in dump["trees"]]
    else:
        by_depth = groupby(sorted(dump["oblivious_trees"], key=_depth), key=_depth)
        trees = [
            tree for depth, same_depth in by_depth for tree in _expand(list(same_depth), depth)
        ]
    scale, bias = dump["scale_and_bias"]
    labelled = label_features(dump)
    ensemble = _with_tests(Ensemble.from_trees(trees, bias), tabulate(dump, labelled))
    encoder = Encoder(dump, inputs, labelled)
    return Replica(replace(ensemble, value=scale * ensemble.value), encoder, encoder.sources)


def _outline(left: Any, right: Any, split: Any, value: Any, cover: Any) -> Tree:
    """A tree whose `feature` holds each node's `split_index`, until `_with_tests` resolves it."""
    blank = np.zeros(len(left))
    return Tree(left, right, split, blank, blank, value, cover)


def _with_tests(outline: Ensemble, splits: Splits) -> Ensemble:
    def at_nodes(field: Any, at_leaf: Any) -> Any:
        # A leaf's `feature` is −1, which picks the appended entry.
        return np.append(field, field.dtype.type(at_leaf))[outline.feature]

    return replace(
        outline,
        feature=at_nodes(splits.feature, LEAF),
        threshold=at_nodes(splits.threshold, 0),
        missing_left=at_nodes(splits.missing_left, False),
        category_set=at_nodes(splits.category_set, -1),
        category_sets=splits.category_sets,
    )


def _depth(tree: Dump) -> int:
    return len(tree["splits"] or [])


def _expand(trees: list[Dump], depth: int) -> Iterator[Tree]:
    """Oblivious trees of one depth, level by level.

    The last split is the root, as in CatBoost's own path-dependent values. It sets the highest bit
    of a leaf's index, so the leaves keep their order.
    """
    n_leaves = 1 << depth
    nodes = np.arange(2 * n_leaves - 1)
    left = np.where(nodes < n_leaves - 1, 2 * nodes + 1, LEAF)
    levels = [[s["split_index"] for s in reversed(tree["splits"] or [])] + [LEAF] for tree in trees]
    splits = np.repeat(levels, 1 << np.arange(depth + 1), axis=1)
    leaves = np.array([tree["leaf_values"] for tree in trees], dtype=np.float64)
    values = np.pad(leaves.reshape(len(trees), n_leaves, -1), [(0, 0), (n_leaves - 1, 0), (0, 0)])
    covers = [np.array([tree["leaf_weights"] for tree in trees], dtype=np.float64)]
    for _ in range(depth):
        covers.insert(0, covers[0][:, ::2] + covers[0][:, 1::2])
    for split, value, cover in zip(splits, values, np.hstack(covers), strict=True):
        yield _outline(left, left + 1, split, value, cover)


def _flatten(root: Dump) -> Tree:
    """A Depthwise or Lossguide tree, from nested records."""
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes) if "split" in node else LEAF)
        if "split" in node:
            nodes += [node["left"], node["right"]]
    cover = [node.get("weight", 0.0) for node in nodes]
    for parent, child in reversed(list(enumerate(left))):
        if child != LEAF:
            cover[parent] = cover[child] + cover[child + 1]
    split = [node["split"]["split_index"] if "split" in node else LEAF for node in nodes]
    blank = np.zeros_like(nodes[-1]["value"]).tolist()
    value = np.reshape([node.get("value", blank) for node in nodes], (len(nodes), -1))
    return _outline(left, np.add(left, 1), split, value, cover)
