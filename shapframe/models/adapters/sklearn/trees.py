"""scikit-learn's decision trees, forests and both kinds of gradient boosting."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.core import links
from shapframe.models.adapters.rounding import at_most_in_float32
from shapframe.models.adapters.sklearn.calls import Call
from shapframe.models.adapters.sklearn.classes import is_a, loss_link, predicts_as
from shapframe.models.adapters.sklearn.inputs import Encoder
from shapframe.models.model import Model, Replica
from shapframe.trees import LEAF, Ensemble, Tree

_BOOSTING, _HISTOGRAM = "BaseGradientBoosting", "BaseHistGradientBoosting"
_NUMERIC, _BITSET, _HASH = range(3)
"""The values of `tree_.split_kind` at a split."""
_MAX_ROUTES = 1 << 24
"""The most (split, category) pairs to tabulate."""
_LARGEST_SINGLE = float(at_most_in_float32(np.finfo(np.float32).max))


class _UnsupportedError(Exception):
    """The ensemble cannot represent the model. The message is the `Model.unsupported_reason`."""


def supports(model: object) -> bool:
    """Whether it predicts as one of scikit-learn's tree models."""
    forests = "ForestClassifier", "ForestRegressor"
    return predicts_as(model, "BaseDecisionTree", *forests, _BOOSTING, _HISTOGRAM)


def read(model: Any, described: Model) -> Model:
    """Add the replica and the link to the model's description as a black box."""
    if is_a(model, _BOOSTING, _HISTOGRAM):
        described = _with_link(described, loss_link(model._loss))
    replicate = (
        _histogram if is_a(model, _HISTOGRAM) else _boosting if is_a(model, _BOOSTING) else _forest
    )
    try:
        replica = replicate(model)
    except _UnsupportedError as error:
        return replace(described, unsupported_reason=str(error))
    outputs = described.outputs or tuple(range(replica.expression.n_outputs))
    return replace(described, replica=replica, outputs=outputs, levels=_levels(model))


def _levels(model: Any) -> dict[int, list[Any]]:
    """The labels of each categorical column, by position."""
    if getattr(model, "_preprocessor", None) is None:
        return {}
    encoder = getattr(model, "_categorical_encoder", None)
    categories = (encoder or model._preprocessor.named_transformers_["encoder"]).categories_
    positions = np.flatnonzero(model.is_categorical_).tolist()
    return {
        position: labels[pd.notna(labels)].tolist()
        for position, labels in zip(positions, categories, strict=True)
    }


def _with_link(described: Model, link: links.Link) -> Model:
    if described.classes or link == links.IDENTITY:
        return replace(described, link=link)
    assert isinstance(described.raw, Call)
    raw = replace(described.raw, method="_raw_predict")
    return replace(described, raw=raw, response=described.raw, link=link)


def _forest(model: Any) -> Replica:
    """A forest, or one tree."""
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    trees = [_tree(tree, _leaf_values(tree) / len(members)) for tree in members]
    ensemble = _joined(trees, np.zeros(np.shape(trees[0].value)[1]))
    if hasattr(members[0], "split_kind"):
        ensemble = _with_categories(ensemble, model, members)
    encode = Encoder(model, takes_nan=True, largest=_LARGEST_SINGLE)
    return Replica(ensemble, encode, tuple(range(model.n_features_in_)))


def _leaf_values(tree: Any) -> Floats:
    """(nodes, outputs): each target's value or class fractions, one target after another."""
    return np.hstack([tree.value[:, target, :n] for target, n in enumerate(tree.n_classes)])


def _boosting(model: Any) -> Replica:
    if model.init not in (None, "zero"):
        raise _UnsupportedError("a custom init estimator")
    trees = []
    for (_, output), member in np.ndenumerate(model.estimators_):
        if np.any(getattr(member.tree_, "split_kind", _NUMERIC) > _NUMERIC):
            raise _UnsupportedError("an unknown kind of split")
        trees.append(_tree(member.tree_, model.learning_rate * member.tree_.value[:, 0, 0], output))
    intercept = model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))[0]
    encode = Encoder(model, largest=_LARGEST_SINGLE)
    return Replica(_joined(trees, intercept), encode, tuple(range(model.n_features_in_)))


def _tree(tree: Any, value: Floats, output: int = 0) -> Tree:
    return Tree(
        left=tree.children_left,
        right=tree.children_right,
        feature=tree.feature,
        threshold=tree.threshold,
        missing_left=tree.missing_go_to_left,
        value=value,
        cover=tree.weighted_n_node_samples,
        output=output,
    )


def _joined(trees: list[Tree], intercept: Floats) -> Ensemble:
    """These trees round a value to float32, and compare it with a float64 threshold."""
    ensemble = Ensemble.from_trees(trees, intercept)
    splits, threshold = ensemble.left >= 0, np.zeros_like(ensemble.threshold)
    threshold[splits] = at_most_in_float32(ensemble.threshold[splits])
    return replace(ensemble, threshold=threshold)


def _with_categories(ensemble: Ensemble, model: Any, members: list[Any]) -> Ensemble:
    """Turn the splits on categories, by bitset or by hash, into sets of codes."""
    kind = np.concatenate([tree.split_kind for tree in members])
    nodes = np.flatnonzero((ensemble.left >= 0) & (kind != _NUMERIC))
    if not len(nodes):
        return ensemble
    if not np.isin(kind[nodes], [_BITSET, _HASH]).all():
        raise _UnsupportedError("an unknown kind of split")
    counts = model._categorical_counts
    if counts[ensemble.feature[nodes]].sum() > _MAX_ROUTES:
        raise _UnsupportedError("too many splits on too many categories")

    bitsets = np.concatenate([tree._left_cat_bitset for tree in members])
    sets: list[tuple[int, ...]] = []
    category_set = ensemble.category_set.copy()
    for feature, split in np.unique([ensemble.feature[nodes], kind[nodes]], axis=1).T:
        group = nodes[(ensemble.feature[nodes] == feature) & (kind[nodes] == split)]
        route = _in_bitsets if split == _BITSET else _hashed_left
        group_sets, inverse = _distinct_sets(route(bitsets[group], counts[feature]))
        category_set[group] = len(sets) + inverse
        sets += group_sets
    threshold = np.where(category_set >= 0, 0.0, ensemble.threshold)
    return replace(
        ensemble, threshold=threshold, category_set=category_set, category_sets=tuple(sets)
    )


def _in_bitsets(bitsets: Ints, n_codes: int) -> Bools:
    """(splits, codes): whether each code's bit is set, in rows of 32-bit words."""
    codes = np.arange(n_codes, dtype=np.uint32)
    return (bitsets[:, codes // 32] >> (codes % 32)) & 1 == 1


def _hashed_left(bitsets: Ints, n_codes: int) -> Bools:
    """(splits, codes): the last bit of the lowbias32 hash of each code and the split's seed."""
    state = bitsets[:, :1] ^ np.arange(n_codes, dtype=np.uint32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        state = (state ^ (state >> shift)) * np.uint32(factor)
    return (state ^ (state >> 16)) & 1 == 1


def _distinct_sets(left: Bools) -> tuple[list[tuple[int, ...]], Ints]:
    """The distinct rows as sets of codes, and each row's position among them."""
    packed = np.ascontiguousarray(np.packbits(left, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return [tuple(np.flatnonzero(row).tolist()) for row in left[first]], inverse


def _histogram(model: Any) -> Replica:
    trees = [
        _histogram_tree(predictor, output)
        for iteration in model._predictors
        for output, predictor in enumerate(iteration)
    ]
    sources = np.arange(model.n_features_in_)
    if getattr(model, "_preprocessor", None) is not None:
        sources = np.argsort(~model.is_categorical_, kind="stable")  # Categories come first.
    ensemble = Ensemble.from_trees(trees, np.ravel(model._baseline_prediction))
    encode = Encoder(model, takes_nan=True, largest=np.inf)
    return Replica(ensemble, encode, tuple(sources.tolist()))


def _histogram_tree(predictor: Any, output: int) -> Tree:
    nodes = predictor.nodes
    leaves = nodes["is_leaf"] == 1
    by_category = np.flatnonzero(~leaves & (nodes["is_categorical"] == 1))
    bitsets = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][by_category]]
    left_codes = map(np.flatnonzero, _in_bitsets(bitsets, 32 * bitsets.shape[1]))
    return Tree(
        left=np.where(leaves, LEAF, nodes["left"].astype(np.int32)),
        right=nodes["right"],
        feature=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        value=nodes["value"],
        cover=nodes["count"],
        output=output,
        categories=dict(zip(by_category.tolist(), left_codes, strict=True)),
    )
