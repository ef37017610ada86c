"""The three operators for tree ensembles, as one `Ensemble`."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from shapframe._types import Bools, Floats, Ints
from shapframe.errors import FileFormatError
from shapframe.models.adapters.onnx.graph import Node, Unreadable, attribute, labels_in
from shapframe.trees import LEAF, Ensemble
from shapframe.trees.nodes import at_most_in_float32, category_table
from shapframe.trees.validation import validate

_MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(8)
_CODES = {f"BRANCH_{mode}": code for code, mode in enumerate(_MODES)} | {"LEAF": _LEAF}
_AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]


class DamagedTreesError(FileFormatError):
    """An operator's arrays are no trees, so that even onnxruntime must not run them."""


class CodedFeature(NamedTuple):
    """A feature that is tested for equality gets a second: its place among the tested values."""

    feature: int
    values: Floats

    def __call__(self, matrix: Floats) -> Floats:
        numbers = matrix[self.feature]
        places = pd.Index(self.values).get_indexer(pd.Index(numbers))
        return np.where(np.isnan(numbers), np.nan, np.where(places < 0, len(self.values), places))


@dataclass(frozen=True)
class Forest:
    """The nodes of an operator's trees, in any order. Nodes refer to each other by position."""

    roots: Ints
    modes: Ints
    features: Ints
    thresholds: Floats
    true: Ints
    false: Ints
    missing_is_true: Bools
    members: dict[int, list[float]]
    """The values that pass each test of membership."""
    leaves: Ints
    targets: Ints
    weights: Floats
    """Each weight belongs to one of the `leaves` and one of the `targets`."""
    n_targets: int

    @classmethod
    def of(cls, node: Node) -> "Forest":
        """Refuse damaged arrays, before onnxruntime can follow a cycle in them for ever."""
        try:
            forest = _by_position(node) if node.op_type == "TreeEnsemble" else _by_id(node)
            forest._check()
        except (ValueError, TypeError, IndexError) as error:
            raise DamagedTreesError(
                f"This ONNX model's {node.op_type} is damaged: {error}."
            ) from None
        return forest

    def _check(self) -> None:
        n_nodes, splits = len(self.modes), np.flatnonzero(self.modes != _LEAF)
        parents, children = np.tile(splits, 2), np.r_[self.true[splits], self.false[splits]]
        for part, values, stop in (
            ("a root", self.roots, n_nodes),
            ("a child", children, n_nodes),
            ("a weight's leaf", self.leaves, n_nodes),
            ("a weight's target", self.targets, self.n_targets),
            ("a feature", self.features[splits], 2**31),
            ("a mode", self.modes, _LEAF + 1),
        ):
            if ((values < 0) | (values >= stop)).any():
                raise ValueError(f"{part} is out of range")
        edges = sparse.csr_array((np.ones(len(parents)), (parents, children)), (n_nodes, n_nodes))
        n_parts, _ = sparse.csgraph.connected_components(edges, connection="strong")
        if n_parts < n_nodes or (parents == children).any():
            raise ValueError("its nodes form a cycle")
        if not np.isfinite(self.weights).all():
            raise ValueError("a weight is not finite")

    def ensemble(self, n_features: int, is_double: bool) -> tuple[Ensemble, list[CodedFeature]]:
        """Return the sum of the trees, and the features that it reads after the given ones.

        Unless the features are doubles, they are compared in float32. ONNX has no covers.
        """
        false, members = self._joined_tests()
        nodes, trees, roots, true, false = self._laid_out(false)
        modes, feature = self.modes[nodes], self.features[nodes]
        is_leaf, is_turned = modes == _LEAF, np.isin(modes, (_GTE, _GT, _NEQ))
        threshold = self.thresholds[nodes]
        threshold = np.where(
            np.isin(modes, (_LT, _GTE)), np.nextafter(threshold, -np.inf), threshold
        )
        threshold = threshold if is_double else at_most_in_float32(threshold)
        if (feature[~is_leaf] >= n_features).any():
            raise DamagedTreesError(
                "This ONNX model's trees are damaged: a feature is out of range."
            )

        coded: list[CodedFeature] = []
        categories: dict[int, Ints] = {}
        is_coded = np.isin(modes, (_EQ, _NEQ, _MEMBER))
        for original in np.unique(feature[is_coded]).tolist():
            tests = np.flatnonzero(is_coded & (self.features[nodes] == original))
            values = np.unique(np.concatenate([members[i] for i in nodes[tests]]))
            categories |= {k: np.searchsorted(values, members[nodes[k]]) for k in tests.tolist()}
            feature[tests] = n_features + len(coded)
            coded.append(CodedFeature(original, values))
        category_set, category_sets = category_table(len(nodes), categories)

        value, output = self._values(nodes, trees)
        ensemble = Ensemble(
            intercept=np.zeros(self.n_targets),
            roots=roots.astype(np.int32),
            output=output.astype(np.int32),
            left=np.where(is_turned, false, true).astype(np.int32),
            right=np.where(is_turned, true, false).astype(np.int32),
            feature=np.where(is_leaf, LEAF, feature).astype(np.int32),
            threshold=np.where(is_leaf | is_coded, 0.0, threshold),
            # NaN differs from every number, whichever way the node would send it.
            missing_left=(self.missing_is_true[nodes] | (modes == _NEQ)) != is_turned,
            value=np.where(is_leaf[:, None], value, 0.0),
            cover=np.zeros(len(nodes)),
            category_set=category_set,
            category_sets=category_sets,
        )
        try:
            validate(ensemble, [0] * n_features + [len(extra.values) for extra in coded])
        except ValueError as error:
            raise Unreadable(f"trees in which {error}") from None
        return ensemble, coded

    def _joined_tests(self) -> tuple[Ints, dict[int, list[float]]]:
        """Make one test of each chain of equalities that all lead to the same node.

        That is how a set of categories is written. It returns the new `false` and `members`.
        """
        false, members = self.false.copy(), dict(self.members)
        for i in np.flatnonzero(np.isin(self.modes, (_EQ, _NEQ))).tolist():
            members[i] = [self.thresholds[i]]
            while self.modes[i] == self.modes[later := false[i]] == _EQ and (
                self.true[later] == self.true[i]
                and self.features[later] == self.features[i]
                and self.missing_is_true[later] <= self.missing_is_true[i]
            ):
                members[i] += members.get(later, [self.thresholds[later]])
                false[i] = false[later]
        return false, members

    def _laid_out(self, false: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints]:
        """Walk down from the roots, and put each tree's nodes together. A shared node is repeated.

        It returns each new node's old position and tree, and the new roots and children.
        """
        level, level_trees = self.roots, np.arange(len(self.roots))
        levels, n_nodes = [], 0
        while len(level):
            n_nodes += len(level)
            if n_nodes > 4 * len(self.modes) + 4096:
                raise Unreadable("trees whose branches share many nodes")
            splits = self.modes[level] != _LEAF
            first_child = np.where(splits, n_nodes + 2 * np.cumsum(splits) - 2, LEAF)
            levels.append([level, level_trees, first_child])
            level = np.column_stack([self.true[level[splits]], false[level[splits]]]).ravel()
            level_trees = np.repeat(level_trees[splits], 2)
        nodes, trees, first_child = np.hstack(levels)
        order = np.argsort(trees, kind="stable")
        moved = np.append(np.argsort(order), LEAF)
        true = moved[first_child[order]]
        roots = moved[: len(self.roots)]
        return nodes[order], trees[order], roots, true, np.where(true < 0, LEAF, true + 1)

    def _values(self, nodes: Ints, trees: Ints) -> tuple[Floats, Ints]:
        """Return the values and each tree's output. A leaf has one value if no tree feeds two."""
        shape = len(self.modes), self.n_targets
        table = sparse.csr_array((self.weights, (self.leaves, self.targets)), shape)[nodes]
        rows, targets = table.nonzero()
        output = np.zeros(len(self.roots), dtype=np.int64)
        output[trees[rows]] = targets
        if (output[trees[rows]] == targets).all():
            return table.sum(axis=1)[:, None], output
        return table.toarray(), 0 * output


def scores(
    node: Node, n_features: int, is_double: bool, example: Floats
) -> tuple[Ensemble, list[CodedFeature], Floats, Floats]:
    """Return an operator's trees, their coded features, and weights and an intercept.

    The last two lead from the trees' sum to the scores, which `example` has for one row.
    """
    forest, base = Forest.of(node), attribute(node, "base_values", np.empty(0))
    aggregate = attribute(node, "aggregate_function", "SUM")
    aggregate = aggregate if isinstance(aggregate, str) else _AGGREGATES[aggregate]
    if aggregate in ("MIN", "MAX"):
        raise Unreadable(f"the {aggregate} of trees")
    weights = np.eye(forest.n_targets) / (len(forest.roots) if aggregate == "AVERAGE" else 1)
    intercept = np.pad(base, (0, max(forest.n_targets - len(base), 0))).astype(np.float64)
    if node.op_type == "TreeEnsembleClassifier" and forest.n_targets == 2:
        # The standard leaves two classes open. These are onnxruntime's readings that have a use.
        counts = np.bincount(forest.targets, minlength=2)
        if counts[1] == 0 and len(base) < 2:  # The other score is its negative or its complement.
            forest, weights = replace(forest, n_targets=1), np.array([[-1.0, 1.0]])
            intercept = np.array([np.round(example.sum()) - intercept[0], intercept[0]])
        elif counts[1] and len(base) == 2:
            weights, intercept = np.array([[-1.0, 1.0], [0, 0]]), np.array([-base[1], base[1]])
        if counts[1] or len(base) == 2:  # A class that no leaf names does not get its base.
            intercept *= counts > 0
        if counts[1] and not np.isin(forest.leaves, forest.leaves[forest.targets == 1]).all():
            raise Unreadable("two classes, of which some leaves name only the first")
    return *forest.ensemble(n_features, is_double), weights, intercept


def _arrays(node: Node, names: list[str]) -> list[Any]:
    """Return attributes that must be equally long. Whether NaN is true may be left out."""
    size, arrays = len(attribute(node, names[0], ())), []
    for name in names:
        values = attribute(node, name, np.empty(0, np.int64))
        if name.endswith("tracks_true") and not len(values):
            values = np.zeros(size)
        if np.shape(values) != (size,) or not size:
            raise ValueError(f"{name} has {np.size(values)} entries, and {names[0]} has {size}")
        arrays.append(values)
    return arrays


def _node_arrays(node: Node, *others: str) -> list[Any]:
    names = ["featureids", "modes", "truenodeids", "falsenodeids", "missing_value_tracks_true"]
    return _arrays(node, [f"nodes_{name}" for name in (*names, *others)])


def _by_id(node: Node) -> Forest:
    """The older operators know a node by its tree and an id. A tree's first node is its root."""
    features, modes, true, false, missing, thresholds, trees, ids = _node_arrays(
        node, "values", "treeids", "nodeids"
    )
    kind = "class" if node.op_type == "TreeEnsembleClassifier" else "target"
    leaf_trees, leaf_ids, targets, weights = _arrays(
        node, [f"{kind}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    )
    index = pd.MultiIndex.from_arrays([trees, ids])
    if not index.is_unique:
        raise ValueError("two nodes of a tree have the same id")
    true, false, leaves = (
        index.get_indexer(pd.MultiIndex.from_arrays(pair))
        for pair in ([trees, true], [trees, false], [leaf_trees, leaf_ids])
    )
    return Forest(
        np.sort(np.unique(trees, return_index=True)[1]),
        np.array([_CODES.get(mode, -1) for mode in modes]),
        features,
        thresholds.astype(np.float64),
        true,
        false,
        missing != 0,
        {},
        leaves,
        targets,
        weights.astype(np.float64),
        attribute(node, "n_targets", len(labels_in(node, "classlabels_"))),
    )


def _by_position(node: Node) -> Forest:
    """The newer operator lists splits and leaves apart. Here the leaves follow the splits."""
    features, modes, true, false, missing, thresholds, true_is_leaf, false_is_leaf = _node_arrays(
        node, "splits", "trueleafs", "falseleafs"
    )
    targets, weights = _arrays(node, ["leaf_targetids", "leaf_weights"])
    (roots,) = _arrays(node, ["tree_roots"])
    values = attribute(node, "membership_values", np.empty(0)).astype(np.float64)
    sets = [
        run[~np.isnan(run)].tolist() for run in np.split(values, np.flatnonzero(np.isnan(values)))
    ]
    tests, n_splits, blank = np.flatnonzero(modes == _MEMBER).tolist(), len(modes), 0 * targets
    if len(sets) < len(tests):
        raise ValueError("membership_values has too few sets")

    def positions(children: Ints, is_leaf: Any) -> Ints:
        """One that is out of its own list's range becomes -1."""
        is_valid = (children >= 0) & (children < np.where(is_leaf, len(targets), n_splits))
        return np.where(is_valid, children + n_splits * (is_leaf != 0), -1)

    return Forest(
        positions(roots, 0),
        np.r_[np.where(modes > _MEMBER, -1, modes.astype(np.int64)), blank + _LEAF],
        np.r_[features, blank],
        np.r_[thresholds, blank].astype(np.float64),
        np.r_[positions(true, true_is_leaf), blank],
        np.r_[positions(false, false_is_leaf), blank],
        np.r_[missing, blank] != 0,
        dict(zip(tests, sets, strict=False)),
        n_splits + np.arange(len(targets)),
        targets,
        weights.astype(np.float64),
        attribute(node, "n_targets", 0),
    )
