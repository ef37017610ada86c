"""LightGBM's text format as an ensemble, or as trees with linear leaves."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.models.expressions import LinearLeaves
from shapframe.trees import LEAF, Ensemble, Tree, category_table

ZERO = float(np.float32(1e-35))
"""LightGBM reads magnitudes up to this as zero."""

_BY_CATEGORY, _DEFAULT_LEFT = 1, 2
"""The low bits of a split's `decision_type`. The bits above them say what counts as missing."""
_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING = range(3)
_CHUNK_CHARACTERS = 700_000
"""Characters to ask for at once. LightGBM writes text of more than a megabyte twice over."""


class SavedTrees:
    """The trees that a booster predicts with. Arrays have an entry for each split."""

    def __init__(self, booster: Any) -> None:
        chunks = list(_chunks(booster))
        self.header = _fields(chunks[0][0])
        self._trees = [_fields(tree) for chunk in chunks for tree in chunk[1:]]
        self.n_columns = int(self.header["max_feature_idx"]) + 1
        self.n_outputs = int(self.header["num_tree_per_iteration"])
        self.divisor = len(self._trees) // self.n_outputs if "average_output" in self.header else 1

        self._n_splits = self._joined("num_leaves", np.int32) - 1
        self._column = self._joined("split_feature", np.int32)
        decision = self._joined("decision_type", np.int32)
        self._by_category = decision & _BY_CATEGORY != 0
        self._default_left = decision & _DEFAULT_LEFT != 0
        self._missing = decision >> 2
        self._skips_zero = (self._missing == _ZERO_MISSING) & ~self._by_category

        self.coded = tuple(np.unique(self._column[self._by_category]).tolist())
        """The columns that are split by category."""
        self.zero_missing = tuple(np.unique(self._column[self._skips_zero]).tolist())
        """The columns whose zeros some split takes as missing. Each gets a second feature."""
        self.is_linear = any(tree.get("is_linear", "0") != "0" for tree in self._trees)
        known = [_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING]
        self.has_known_splits = bool(np.isin(self._missing, known).all())

    def leaf_models(self) -> Iterator[tuple[float, Ints, Floats]]:
        """Yield each linear leaf's constant, features and slopes, in the order of the nodes."""
        for tree in self._trees:
            constants, counts, features, slopes = (
                np.array(tree.get(field, "").split(), dtype=np.float64)
                for field in ("leaf_const", "num_features", "leaf_features", "leaf_coeff")
            )
            if not len(constants):  # A tree that could not split has a plain leaf.
                constants = np.array(tree["leaf_value"].split(), dtype=np.float64)
                counts = np.zeros(len(constants))
            ends = np.cumsum(counts).astype(np.int64)[:-1]
            yield from zip(
                constants / self.divisor,
                np.split(features.astype(np.int64), ends),
                np.split(slopes / self.divisor, ends),
                strict=True,
            )

    def ensemble(self) -> Ensemble:
        """Lay out each tree's splits and then its leaves. The leaves include the intercept."""
        counts = np.column_stack([self._n_splits, self._n_splits + 1])
        is_split = np.repeat(np.resize([True, False], counts.size), counts.ravel())
        splits, leaves = np.flatnonzero(is_split), np.flatnonzero(~is_split)
        roots = (np.cumsum(counts.sum(axis=1)) - counts.sum(axis=1)).astype(np.int32)

        def nodes(indices: Ints, values: Any, elsewhere: float) -> Any:
            array = np.full(len(is_split), elsewhere, dtype=values.dtype)
            array[indices] = values
            return array

        limits = self._thresholds()
        cover = nodes(splits, self._joined("internal_count", np.int64), 0)
        # Before 4.6, a tree of one leaf may have no count. Any will do: it has no split.
        cover[leaves] = self._joined("leaf_count", np.int64, absent="1")
        members = zip(splits[self._by_category].tolist(), self._categories(limits), strict=True)
        category_set, sets = category_table(len(cover), dict(members))
        missing_left = np.where(self._missing == _NOTHING_MISSING, limits >= 0, self._default_left)
        return Ensemble(
            intercept=np.zeros(self.n_outputs),
            roots=roots,
            output=np.arange(len(roots), dtype=np.int32) % self.n_outputs,
            left=nodes(splits, self._children("left_child", roots), LEAF),
            right=nodes(splits, self._children("right_child", roots), LEAF),
            feature=nodes(splits, self._features(), LEAF),
            threshold=nodes(splits, np.where(self._by_category, 0.0, _past_zero(limits)), 0),
            missing_left=nodes(splits, missing_left & ~self._by_category, False),
            value=nodes(leaves, self._joined("leaf_value", np.float64) / self.divisor, 0)[:, None],
            cover=cover.astype(np.float64),
            category_set=category_set,
            category_sets=sets,
        )

    def _joined(self, field: str, dtype: type, absent: str = "") -> Any:
        text = " ".join(filter(None, (tree[field] or absent for tree in self._trees)))
        return np.fromstring(text, dtype=dtype, sep=" ")

    def _thresholds(self) -> Floats:
        """Parsing 17 digits is slow, and the same few bin edges recur."""
        words = " ".join(tree["threshold"] for tree in self._trees).split()
        return np.fromiter(map(cache(float), words), np.float64, len(words))

    def _children(self, field: str, roots: Ints) -> Ints:
        """LightGBM numbers splits from 0 up and leaves from −1 down."""
        child = self._joined(field, np.int32)
        within = np.where(child >= 0, child, np.repeat(self._n_splits, self._n_splits) + ~child)
        return within + np.repeat(roots, self._n_splits)

    def _features(self) -> Ints:
        second = self.n_columns + np.searchsorted(self.zero_missing, self._column)
        return np.where(self._skips_zero, second, self._column).astype(np.int32)

    def _categories(self, limits: Floats) -> list[Ints]:
        """List the codes that go left at each split by category, whose threshold names a bitset."""
        owners = np.repeat(np.arange(len(self._trees)), self._n_splits)[self._by_category]
        bitsets = {owner: _bitsets(self._trees[owner]) for owner in np.unique(owners)}
        numbers = limits[self._by_category].astype(np.int64)
        return [bitsets[owner][number] for owner, number in zip(owners, numbers, strict=True)]


def _chunks(booster: Any) -> Iterator[list[str]]:
    """Yield a header and some trees at a time, up to the best iteration."""
    total = booster.current_iteration()
    total = min(booster.best_iteration, total) if booster.best_iteration > 0 else total
    start, step = 0, 8
    while start < total:
        step = min(step, total - start)
        text = booster.model_to_string(num_iteration=step, start_iteration=start)
        yield text[: text.index("\nend of trees\n")].split("\nTree=")
        start, step = start + step, max(step * _CHUNK_CHARACTERS // len(text), 8)


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _bitsets(tree: dict[str, str]) -> list[Ints]:
    words = np.fromstring(tree["cat_threshold"], dtype=np.uint32, sep=" ").astype("<u4")
    bits = np.unpackbits(words.view(np.uint8), bitorder="little")
    starts = [32 * int(word) for word in tree["cat_boundaries"].split()[1:-1]]
    return [np.flatnonzero(bitset) for bitset in np.split(bits, starts)]


def _past_zero(limits: Floats) -> Floats:
    """Move thresholds clear of the values that count as zero, which then go where zero does."""
    cleared = np.where(limits >= 0, ZERO, np.nextafter(-ZERO, -np.inf))
    return np.where(np.abs(limits) <= ZERO, cleared, limits)


def with_linear_leaves(saved: SavedTrees) -> LinearLeaves:
    """Read the trees of `linear_tree`, whose leaves are linear models.

    A leaf falls back on its plain value if a feature that it reads is missing. So each leaf grows
    a chain of splits, which send the missing values aside.
    """
    plain, models = saved.ensemble(), saved.leaf_models()
    shift = np.repeat(plain.roots, np.diff(plain.roots, append=len(plain.left)))
    left, right = (np.where(side < 0, LEAF, side - shift) for side in (plain.left, plain.right))
    fields = left, right, plain.feature, plain.threshold, plain.missing_left, plain.value[:, 0]
    trees, terms = [], []
    for tree, (root, end) in enumerate(pairwise([*plain.roots.tolist(), len(left)])):
        nodes = list(zip(*(field[root:end].tolist() for field in fields), strict=True))
        for leaf in np.flatnonzero(left[root:end] == LEAF).tolist():
            (constant, features, slopes), fallback = next(models), nodes[leaf]
            for feature in features.tolist():
                nodes[leaf] = (len(nodes), len(nodes) + 1, feature, np.inf, False, 0.0)
                leaf = len(nodes)
                nodes += [fallback, fallback]
            nodes[leaf] = (*fallback[:-1], constant)
            terms += [(tree, leaf, *term) for term in zip(features, slopes, strict=True)]
        sets = enumerate(plain.category_set[root:end].tolist())
        categories = {node: plain.category_sets[k] for node, k in sets if k >= 0}
        arrays: list[Any] = [*zip(*nodes, strict=True), np.ones(len(nodes))]
        trees.append(replace(Tree(*arrays), output=int(plain.output[tree]), categories=categories))
    constants, table = Ensemble.from_trees(trees, plain.intercept), np.reshape(terms, (-1, 4)).T
    owners, leaves, columns = table[:3].astype(np.int64)
    return LinearLeaves(constants, constants.roots[owners] + leaves, columns, table[3])
