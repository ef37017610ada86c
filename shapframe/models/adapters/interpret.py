"""InterpretML's explainable boosting machines. Each term's table is written as one tree."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.models import composition, generalized
from shapframe.models.adapters import sklearn
from shapframe.models.adapters.sklearn.calls import Call, InputAdapter
from shapframe.models.model import Describe, Model, Replica
from shapframe.trees import LEAF, Ensemble, Tree

_LINKS = {"logit": links.LOGISTIC, "mlogit": links.SOFTMAX, "log": links.EXP}
_LEAST_COVER = 1e-9
"""An empty bin gets a little, so that every split has shares."""


def read(model: Any, describe: Describe) -> Model:
    is_ebm = any(cls.__name__ == "EBMModel" for cls in type(model).__mro__)
    if is_ebm and not hasattr(model, "term_scores_"):
        raise ValueError(f"This {type(model).__name__} is not fitted. Call its fit method first.")
    whole = sklearn.read(model, describe)
    if not (is_ebm and model.term_features_) or model.link_ == "monoclassification":
        return whole
    whole = _with_columns(whole, list(model.feature_names_in_))
    call = whole.raw
    assert isinstance(call, Call)
    replica = _replica(model, call.adapter)
    if whole.classes:
        return replace(whole, replica=replica, link=_LINKS.get(model.link_, links.UNKNOWN))
    whole = replace(whole, outputs=(0,))
    if model.link_ == "identity":
        return replace(whole, replica=replica)
    if model.link_ not in _LINKS:
        return replace(whole, unsupported_reason=f"the link {model.link_!r}")
    raw_score = replace(call, method="eval_terms", arrange=partial(_total, model.intercept_))
    terms = replace(whole, raw=raw_score, replica=replica)
    score = composition.margin(terms, len(model.feature_names_in_))
    return generalized.behind_link(score, _LINKS[model.link_], whole, raw_score)


def _total(intercept: float, terms: Floats) -> Floats:
    return terms.sum(axis=1) + intercept


def _with_columns(whole: Model, names: list[str]) -> Model:
    """It stores names as text, and makes them up for an array."""
    if names != [f"feature_{i:04}" for i in range(len(names))]:
        return replace(whole, normalize_name=str)
    adapter = InputAdapter(len(names))
    raw, response = (
        replace(call, adapter=adapter) if isinstance(call, Call) else None
        for call in (whole.raw, whole.response)
    )
    return replace(whole, raw=raw or whole.raw, response=response, names_may_be_invented=True)


def _replica(model: Any, adapter: InputAdapter) -> Replica:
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
        _Bins(binner, adapter),
        tuple(column for column, _ in features),
    )


@dataclass(frozen=True, eq=False)
class _Bins:
    binner: Any
    adapter: InputAdapter

    def __call__(self, frame: pd.DataFrame) -> Floats:
        return np.ascontiguousarray(self.adapter(frame, self.binner.eval_terms).T)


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
