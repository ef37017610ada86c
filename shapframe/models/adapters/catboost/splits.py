"""A dump's splits as tests on our features, its trees as an ensemble, and frames as features.

The first features are the numeric columns. Then comes one for each one-hot column, which says
which of its tested labels a row holds, and one for each target statistic, which counts the borders
that a label's statistic exceeds. A split that holds sends a row to the right.

A model stores hashes in place of labels, so a label's features are found by asking CatBoost.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.models.adapters.catboost import dumps, pools
from shapframe.models.adapters.catboost.dumps import Dump, features
from shapframe.models.adapters.catboost.pools import CatBoostInputs, Label, distinct_labels
from shapframe.models.model import Replica
from shapframe.runtime.threads import spans
from shapframe.trees import LEAF, Ensemble, Tree
from shapframe.trees.nodes import at_most_in_float32

_PROBED_AT_ONCE = 4096


class LabelFeature(NamedTuple):
    column: int
    splits: range
    """Its values of `split_index`."""
    one_hot: bool

    def value(self, holds: Ints) -> Ints:
        """Compute the feature of each label from whether its splits hold, (labels, splits)."""
        return holds @ np.arange(1, len(self.splits) + 1) if self.one_hot else holds.sum(axis=1)


class Splits(NamedTuple):
    """The ensemble's fields of these names, for each `split_index`."""

    feature: Ints
    threshold: Floats
    missing_left: Bools
    category_set: Ints
    category_sets: tuple[tuple[int, ...], ...]


def _borders(dump: Dump) -> list[list[float]]:
    return [record.get("borders") or [] for record in features(dump, "float_features")]


def missing_is_above(record: Dump) -> bool:
    """Whether a numeric column's missing values count as above each of its borders."""
    return bool(record["has_nans"] and record["nan_value_treatment"] == "AsTrue")


def label_features(dump: Dump) -> list[LabelFeature]:
    """`split_index` runs through numeric borders, one-hot labels, then the statistics' borders."""
    records = features(dump, "categorical_features")
    column = {record["feature_index"]: record["flat_feature_index"] for record in records}
    tested = [(record, record.get("values"), True) for record in records]
    tested += [(ctr["elements"][0], ctr["borders"], False) for ctr in features(dump, "ctrs")]
    labelled, start = [], sum(map(len, _borders(dump)))
    for record, split_values, one_hot in tested:
        if split_values:
            source = column[record["feature_index" if one_hot else "cat_feature_index"]]
            labelled.append(LabelFeature(source, range(start, start + len(split_values)), one_hot))
            start += len(split_values)
    return labelled


def tabulate(dump: Dump, labelled: list[LabelFeature]) -> Splits:
    borders = _borders(dump)
    counts = [*map(len, borders), *(len(feature.splits) for feature in labelled)]
    feature = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    numeric = np.array([*chain.from_iterable(borders)], dtype=np.float32)
    threshold = np.zeros(len(feature))
    threshold[: len(numeric)] = at_most_in_float32(numeric)
    nan_holds = np.flatnonzero([*map(missing_is_above, features(dump, "float_features"))])
    category_set = np.full(len(feature), -1, dtype=np.int32)
    sets: list[tuple[int, ...]] = []
    for _, splits, one_hot in labelled:
        for rank, split in enumerate(splits):
            if one_hot:
                category_set[split] = len(sets)
                sets.append(tuple(code for code in range(len(splits) + 1) if code != rank + 1))
            else:
                threshold[split] = rank
    return Splits(feature, threshold, ~np.isin(feature, nan_holds), category_set, tuple(sets))


def has_weights(dump: Dump) -> bool:
    """Whether the leaves record their training weight, which an edited dump may not."""
    return all(tree.get("leaf_weights") for tree in dump.get("oblivious_trees") or [])


def replicate(dump: Dump, inputs: CatBoostInputs) -> Replica:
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
    encoder = FeatureEncoder(dump, inputs, labelled)
    return Replica(replace(ensemble, value=scale * ensemble.value), encoder, encoder.sources)


def _outline(left: Any, right: Any, split: Any, value: Any, cover: Any) -> Tree:
    """Make a tree whose `feature` holds the `split_index`, for `_with_tests` to resolve."""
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
    """Expand oblivious trees of one depth, level by level.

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
    """Read a Depthwise or Lossguide tree from nested records."""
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


class FeatureEncoder:
    """Called with a model's columns, it returns the (features, rows) matrix."""

    def __init__(self, dump: Dump, inputs: CatBoostInputs, labelled: list[LabelFeature]) -> None:
        records = features(dump, "float_features")
        self._numeric = [record["flat_feature_index"] for record in records]
        self.sources = (*self._numeric, *(feature.column for feature in labelled))
        self._inputs, self._labelled = inputs, labelled
        # Entries are only ever added, whole, and depend on the label alone: threads need no lock.
        self._known: dict[int, dict[Label, list[int]]] = {column: {} for column in inputs.labels}
        if labelled:
            self._first = labelled[0].splits.start
            self._stumps = dumps.stumps(dump, range(self._first, labelled[-1].splits.stop))

    def __call__(self, frame: pd.DataFrame) -> Floats:
        if len(self._numeric) == frame.shape[1]:
            return pools.number_matrix(frame)
        matrix = np.empty((len(self.sources), len(frame)))
        matrix[: len(self._numeric)] = pools.number_matrix(frame.iloc[:, self._numeric])
        for column in self._inputs.labels:
            positions, labels = distinct_labels(frame.iloc[:, column])
            rows = [row for row, source in enumerate(self.sources) if source == column]
            if rows and labels:
                for row, values in zip(rows, self._look_up(column, labels), strict=True):
                    matrix[row] = values[positions]
        return matrix

    def _look_up(self, column: int, labels: list[Label]) -> Floats:
        """Return one column's features, (features, labels)."""
        known = self._known[column]
        new = [label for label in labels if label not in known]
        for span in spans(len(new), _PROBED_AT_ONCE):
            known.update(zip(new[span], self._probe(column, new[span]), strict=True))
        return np.array([known[label] for label in labels], dtype=np.float64).T

    def _probe(self, column: int, labels: list[Label]) -> list[list[int]]:
        """Ask for each label's features. The other columns hold 0, both a number and a label."""
        rows = np.zeros((len(labels), len(self._inputs.names)), dtype=object)
        rows[:, column] = labels
        holds = self._stumps.calc_leaf_indexes(rows)
        values = [
            feature.value(holds[:, np.subtract(feature.splits, self._first)])
            for feature in self._labelled
            if feature.column == column
        ]
        return np.transpose(values).tolist()
