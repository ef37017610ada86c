"""Calibrators, transformed targets and isolation forests: a monotone step behind a score."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.core.heads import Affine
from shapframe.core.links import Link
from shapframe.models import composition
from shapframe.models.adapters.rounding import at_most_in_float32
from shapframe.models.adapters.sklearn.classes import is_a
from shapframe.models.adapters.sklearn.inputs import Encoder
from shapframe.models.composition import Formula
from shapframe.models.model import Describe, Model, Replica
from shapframe.trees import Ensemble, Tree

_MARGINS = 20.0
"""A calibrator's table reaches this far in log-odds."""
_PROBES = np.array([[-1.5], [-0.25], [0.5], [1.0], [3.0]])


def _width(whole: Model) -> int | None:
    return len(whole.columns) if isinstance(whole.columns, tuple) else whole.columns


def _with_score(whole: Model, output: Formula, score: Formula, link: Link) -> Model:
    """`whole` with its formula, and its score for scale="link"."""
    outputs = whole.classes[-score.n_outputs :] if whole.classes else tuple(range(score.n_outputs))
    inner = replace(whole, raw=score, response=None, link=link, outputs=outputs)
    described = output.describes(whole)
    member = score.members[0].model
    unchanged = (
        len(score.members) == 1 and isinstance(score.head, Affine) and score.head.is_identity
    )
    inner = replace(score.describes(inner), levels=member.levels, notice=member.notice)
    inner = replace(inner, path_dependent=member.path_dependent) if unchanged else inner
    return replace(described, score=inner, levels=member.levels, notice=member.notice)


def _calibrated(model: Any, whole: Model, describe: Describe) -> Model:
    parts, width = model.calibrated_classifiers_, _width(whole)
    if width is None or any(len(part.estimator.classes_) != len(model.classes_) for part in parts):
        return whole
    members = [describe(part.estimator) for part in parts]
    n_margins = 1 if len(model.classes_) == 2 else len(model.classes_)
    if any(member.classes is None for member in members):
        return whole
    formulas, margins, curves = [], [], []
    for part, member in zip(parts, members, strict=True):
        # The calibrator reads a decision function if there is one, and else probabilities.
        decides = hasattr(part.estimator, "decision_function")
        given = (composition.margin if decides else composition.response)(member, width)
        last = range(given.n_outputs - n_margins, given.n_outputs)
        given, steps = given.select(last), _calibrators(part, decides)
        formulas.append(given.then(steps[0] if len(steps) == 1 else _one_against_rest(steps)))
        margin = composition.margin(member, width)
        margins.append(margin.select(range(margin.n_outputs - n_margins, margin.n_outputs)))
        curves.append((links.IDENTITY if decides else member.link, steps))
    output = composition.mean(formulas)
    output = output.affine([[-1, 1]], [1, 0]) if n_margins == 1 else output
    return _with_score(whole, output, composition.mean(margins), _mean_curve(curves, members[0]))


def _calibrators(part: Any, decides: bool) -> list[Link]:
    """One link for each class, or one for all of them. A binary model has one."""
    if part.method != "temperature":
        return [
            links.interpolated(step.X_thresholds_, step.y_thresholds_)
            if is_a(step, "IsotonicRegression")
            else links.scaled(links.LOGISTIC, -step.a_, -step.b_)
            for step in part.calibrators
        ]
    beta, binary = float(part.calibrators[0].beta_), len(part.classes) == 2
    if decides:
        return [
            links.scaled(links.LOGISTIC, 2 * beta) if binary else links.scaled(links.SOFTMAX, beta)
        ]
    return [replace(links.UNKNOWN, name="temperature", function=partial(_tempered, beta))]


def _tempered(beta: float, probabilities: Floats) -> Floats:
    """Of every class, or of the positive one alone."""
    powers = (np.maximum(probabilities, 0) + 1e-12) ** beta
    if probabilities.shape[-1] == 1:
        return powers / (powers + (np.maximum(1 - probabilities, 0) + 1e-12) ** beta)
    return powers / powers.sum(axis=-1, keepdims=True)


def _one_against_rest(steps: Sequence[Link]) -> Link:
    return replace(links.UNKNOWN, name="one-vs-rest", function=partial(_normalized, tuple(steps)))


def _normalized(steps: Sequence[Link], scores: Floats) -> Floats:
    """Where every class gets 0, all are equally likely."""
    shares = np.array([step(scores[..., k]) for k, step in enumerate(steps)])
    total = shares.sum(axis=0)
    even = np.full(shares.shape, 1 / len(steps))
    return np.moveaxis(np.divide(shares, total, out=even, where=total != 0), 0, -1)


def _mean_curve(curves: list[tuple[Link, list[Link]]], first: Model) -> Link:
    """From a margin to the mean calibrated probability, if every member had that margin."""
    if any(before == links.UNKNOWN or len(steps) > 1 for before, steps in curves):
        return links.UNKNOWN
    before, (step,) = curves[0]
    if len(curves) == 1 and before == links.IDENTITY and links.named(step.name) != links.UNKNOWN:
        return step
    if first.classes is None or len(first.classes) > 2:
        return links.UNKNOWN
    # Every corner of an isotonic calibrator is a point, so that its steps stay sharp.
    ends = (0.0, 1.0) if first.response is None else (-_MARGINS, _MARGINS)
    grid = [np.linspace(*ends, 1025)]
    for before, (step,) in curves:
        corners = getattr(step.function, "keywords", {}).get("xp", np.empty(0))
        grid.append(before.inverse(corners) if before.inverse else np.empty(0))
    margins = np.unique(np.concatenate(grid))
    margins = margins[np.isfinite(margins)]
    responses = [step(before(margins[:, None]))[:, 0] for before, (step,) in curves]
    return links.interpolated(margins, np.mean(responses, axis=0))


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
        return _with_score(whole, score.then(link), score, recorded or links.UNKNOWN)
    at_zero, at_one = link(np.array([0.0, 1.0]))
    affine = link.name.startswith(links.IDENTITY.name)
    output = score.affine(at_one - at_zero, at_zero) if affine else score.then(link)
    return _with_score(replace(whole, outputs=tuple(range(targets))), output, score, link)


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
    "CalibratedClassifierCV": _calibrated,
    "TransformedTargetRegressor": _transformed,
    "IsolationForest": _isolation_forest,
}
"""By class. Each is given the estimator, its description as a black box, and `describe`."""
