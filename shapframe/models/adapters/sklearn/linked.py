"""Transformed targets and isolation forests: a monotone step behind a score."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.core.links import Link
from shapframe.models import composition
from shapframe.models.adapters.rounding import at_most_in_float32
from shapframe.models.adapters.sklearn.classes import is_a
from shapframe.models.adapters.sklearn.inputs import Encoder
from shapframe.models.adapters.sklearn.members import with_score
from shapframe.models.model import Describe, Model, Replica
from shapframe.trees import Ensemble, Tree

_PROBES = np.array([[-1.5], [-0.25], [0.5], [1.0], [3.0]])


def _width(whole: Model) -> int | None:
    return len(whole.columns) if isinstance(whole.columns, tuple) else whole.columns


def _transformed(model: Any, whole: Model, describe: Describe) -> Model:
    if (width := _width(whole)) is None:
        return whole
    inner = describe(model.regressor_)
    targets = model.transformer_.n_features_in_
    score = composition.response(replace(inner, outputs=tuple(range(targets))), width)
    inverse = partial(_inverse_transform, model.transformer_)
    link = _recognized(inverse, targets)
    if link is None:
        link = replace(links.UNKNOWN, name="inverse transform", function=inverse)
        reach = _reach(inner, model.transformer_) if targets == 1 else None
        recorded = (
            replace(links.tabulated(inverse, *reach), gives_probability=False) if reach else None
        )
        return with_score(whole, score.then(link), score, recorded or links.UNKNOWN)
    at_zero, at_one = link(np.array([0.0, 1.0]))
    affine = link.name.startswith(links.IDENTITY.name)
    output = score.affine(at_one - at_zero, at_zero) if affine else score.then(link)
    return with_score(replace(whole, outputs=tuple(range(targets))), output, score, link)


def _inverse_transform(transformer: Any, scores: Floats) -> Floats:
    flat = np.array(scores).reshape(-1, scores.shape[-1])
    return np.asarray(transformer.inverse_transform(flat), dtype=np.float64).reshape(scores.shape)


def _recognized(inverse: Callable[[Floats], Floats], n_targets: int) -> Link | None:
    """The named link that an inverse transform equals, however it was written."""
    probes = np.tile(_PROBES, n_targets) * np.array([1.0, 30.0])[:, None, None]
    with np.errstate(all="ignore"):
        responses = inverse(probes)
        at_zero, at_one = inverse(np.tile([[0.0], [1.0]], n_targets))
    candidates = [links.named(name) for name in ("exp", "expm1", "square", "logistic")]
    candidates.append(links.scaled(links.EXP, np.log(10)))
    if np.isfinite([at_zero, at_one]).all():
        candidates.append(links.scaled(links.IDENTITY, at_one[0] - at_zero[0], at_zero[0]))
    return next(
        (link for link in candidates if np.allclose(link(probes), responses, 1e-9, 0)), None
    )


def _reach(inner: Model, transformer: Any) -> tuple[float, float] | None:
    """Scores between which a row's, with or without a feature's contribution, must lie."""
    trees = inner.replica and inner.replica.expression
    if isinstance(trees, Ensemble) and inner.response is None and len(trees.roots):
        extremes = (np.minimum, np.maximum)
        low, high = (extreme.reduceat(trees.value[:, 0], trees.roots).sum() for extreme in extremes)
        room = (high - low) / 4 + 1e-9
        return trees.intercept[0] + low - room, trees.intercept[0] + high + room
    standard = is_a(transformer, "QuantileTransformer") or getattr(
        transformer, "standardize", False
    )
    return (-8.0, 8.0) if standard else None


def _isolation_forest(model: Any, whole: Model, describe: Describe) -> Model:
    """Its decision function is −2^(−h / c) less an offset, for the mean path length h."""
    from sklearn.ensemble._iforest import _average_path_length

    typical, trees = float(_average_path_length([model._max_samples])[0]), []
    if typical == 0:
        return whole
    for i, member in enumerate(model.estimators_):
        tree, features = member.tree_, np.asarray(model.estimators_features_[i])
        subset = len(features) < model.n_features_in_
        lengths = model._decision_path_lengths[i] + model._average_path_length_per_tree[i] - 1.0
        trees.append(
            Tree(
                left=tree.children_left,
                right=tree.children_right,
                feature=features[np.maximum(tree.feature, 0)] if subset else tree.feature,
                threshold=at_most_in_float32(tree.threshold),
                missing_left=tree.missing_go_to_left,
                value=lengths / len(model.estimators_),
                cover=tree.weighted_n_node_samples,
            )
        )
    encode = Encoder(model, takes_nan=True, largest=np.inf)
    replica = Replica(Ensemble.from_trees(trees, 0.0), encode, tuple(range(model.n_features_in_)))
    link = links.scaled(links.EXP, -np.log(2) / typical, 0, -1, -model.offset_)
    path_length = partial(_path_length, whole.raw, model.offset_, typical)
    score = replace(whole, raw=path_length, replica=replica, outputs=(0,), link=link)
    output = composition.margin(score, model.n_features_in_).then(link)
    return replace(output.describes(replace(whole, outputs=(0,))), score=score)


def _path_length(
    decide: Callable[..., Any], offset: float, typical: float, frame: pd.DataFrame
) -> Floats:
    return -typical * np.log2(-(decide(frame) + offset))


READERS: dict[str, Callable[[Any, Model, Describe], Model]] = {
    "TransformedTargetRegressor": _transformed,
    "IsolationForest": _isolation_forest,
}
"""By class. Each is given the estimator, its description as a black box, and `describe`."""
