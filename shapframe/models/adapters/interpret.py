"""InterpretML's explainable boosting machines. Each term's table is written as one tree."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shapframe._types import Floats
from shapframe.core import links
from shapframe.models import composition
from shapframe.models.adapters import sklearn
from shapframe.models.calls import Call, Caller
from shapframe.models.estimators import is_a, look_invented
from shapframe.models.model import POWERS, Calls, Describe, Model, Opaque, Replica, UnfittedError
from shapframe.trees import LEAF, Ensemble, Tree

_LINKS = {"logit": links.LOGISTIC, "mlogit": links.SOFTMAX, "log": links.EXP}
_LEAST_COVER = 1e-9
"""An empty bin gets a little, so that every split has shares."""


def read(model: Any, describe: Describe) -> Model:
    is_ebm = is_a(model, "EBMModel", library="interpret")
    if is_ebm and not hasattr(model, "term_scores_"):
        raise UnfittedError.of(model)
    described = sklearn.read(model, describe)
    if not (is_ebm and model.term_features_) or model.link_ == "monoclassification":
        return described
    # It stores names as text, and makes them up for an array.
    described = described.with_signature(
        normalize_name=str, names_may_be_invented=look_invented(described.columns)
    )
    call, link = described.calls.raw, _LINKS.get(model.link_, links.UNKNOWN)
    assert isinstance(call, Call)
    replica = _replica(model, call.caller)
    if described.classes:
        return replace(described, structure=replica, link=link)
    described = replace(described, outputs=(0,), power=_power(model.objective))
    if model.link_ == "identity":
        return replace(described, structure=replica)
    if link == links.UNKNOWN:
        return replace(described, structure=Opaque(f"the link {model.link_!r}"))
    call_score = replace(call, method="eval_terms", arrange=partial(_total, model.intercept_))
    terms = replace(described, calls=Calls(call_score), structure=replica)
    score = composition.margin(terms, len(model.feature_names_in_))
    return composition.with_linked_score(score, link, described, call_score)


def _power(objective: str) -> float | None:
    """Read an objective such as "poisson_deviance" or "tweedie_deviance:variance_power=1.3"."""
    family, power = objective.partition("_")[0], objective.partition("variance_power=")[2]
    return float(power or 1.5) if family == "tweedie" else POWERS.get(family)


def _total(intercept: float, terms: Floats) -> Floats:
    return terms.sum(axis=1) + intercept


def _replica(model: Any, caller: Caller) -> Replica:
    """A feature is a column's bin. Pairs have coarser bins than single columns."""
    features: dict[tuple[int, int], int] = {}
    # A copy whose terms return their bins' numbers leaves all the reading of values to the library.
    binner = copy(model)
    binner.intercept_, binner.term_features_, binner.term_scores_ = 0.0, [], []
    trees = []
    tables = zip(model.term_features_, model.term_scores_, model.bin_weights_, strict=True)
    for term, scores, weights in tables:
        keys = [(column, min(len(term), len(model.bins_[column]))) for column in term]
        for key, bins in zip(keys, np.indices(weights.shape, dtype=np.float64), strict=True):
            if key not in features:
                features[key] = len(features)
                binner.term_features_.append(term)
                binner.term_scores_.append(bins)
        table = scores.reshape(*weights.shape, -1)
        trees.append(_tree(table, weights, [features[key] for key in keys]))
    return Replica(
        Ensemble.from_trees(trees, model.intercept_),
        Call(binner, caller, "eval_terms", _by_feature),
        tuple(column for column, _ in features),
    )


def _by_feature(bins: Floats) -> Floats:
    return np.ascontiguousarray(bins.T)


def _tree(table: Floats, weights: Floats, features: list[int]) -> Tree:
    """Halve a table of (bins, ..., outputs) along one axis after another, a level at a time."""
    starts = []
    for axis in range(weights.ndim):  # Neighbouring bins with equal scores become one.
        slices = np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)
        starts.append(np.flatnonzero(np.r_[True, (slices[1:] != slices[:-1]).any(axis=1)]))
        table = table.take(starts[-1], axis)
        weights = np.add.reduceat(weights, starts[-1], axis)
    first_bins, offsets = np.concatenate(starts), np.cumsum([0, *weights.shape])

    low, high = np.zeros((1, weights.ndim), np.int64), np.array([weights.shape])
    levels, n_nodes = [], 0
    while len(low):
        nodes, n_nodes = np.arange(len(low)), n_nodes + len(low)
        splits, axes = (high - low > 1).any(axis=1), (high - low > 1).argmax(axis=1)
        middle = (low + high)[nodes, axes] // 2
        left = np.where(splits, n_nodes + 2 * np.cumsum(splits) - 2, LEAF)
        levels.append((left, axes, first_bins[offsets[axes] + middle] - 0.5, low))
        low, high = np.repeat(low[splits], 2, axis=0), np.repeat(high[splits], 2, axis=0)
        lefts = np.arange(0, len(low), 2)
        high[lefts, axes[splits]] = low[lefts + 1, axes[splits]] = middle[splits]
    left, axes, threshold, cells = map(np.concatenate, zip(*levels, strict=True))

    cover = np.maximum(weights[*cells.T], _LEAST_COVER)
    for _ in levels:
        cover = np.where(left < 0, cover, cover[left] + cover[left + 1])
    feature = np.array(features)[axes]
    return Tree(left, left + 1, feature, threshold, np.ones(len(left)), table[*cells.T], cover)
