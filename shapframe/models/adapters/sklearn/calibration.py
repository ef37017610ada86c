"""`CalibratedClassifierCV`: the mean of its members, each through its own calibrators.

What a calibrator is fed has changed between releases: the member's decision function, its
probabilities, or their logarithms. So each reading is held against the fitted object's own
`predict_proba`, with a stand-in for the member, and the one that reproduces it is taken.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from shapframe._types import Floats
from shapframe.core import links
from shapframe.core.links import Link
from shapframe.models import composition
from shapframe.models.adapters.sklearn.classes import is_a
from shapframe.models.adapters.sklearn.members import Fitted, UnreadableError, with_score
from shapframe.models.composition import Formula
from shapframe.models.model import FLOAT32, Describe, Model

_METHODS = ("decision_function", "predict_proba")
_PROBES = 256
_WIDEST_MARGIN = 40.0
"""Beyond these log-odds, a probability is 0 or 1 in float64."""


@dataclass(frozen=True)
class _Reading:
    """One way from a member's output to the calibrated probabilities."""

    method: str
    """The member's method that is called."""
    feed: Link
    """From what that returns to what the calibrators are fed."""
    calibrator: Link

    def __call__(self, outputs: Floats) -> Floats:
        return self.calibrator(self.feed(outputs))


def read(model: Any, whole: Model, describe: Describe) -> Model:
    """The calibrated probabilities, with the mean of the members' margins as their score."""
    n_classes = len(model.classes_)
    last = slice(-1 if n_classes == 2 else 0, None)
    formulas, margins, curves = [], [], []
    for pair in model.calibrated_classifiers_:
        member = Fitted.on_frame(pair.estimator, whole, describe)
        if len(member.model.classes or ()) != n_classes:
            raise UnreadableError
        reading = _reading(pair, _probability_dtype(member.model))
        margin = _columns(composition.margin(member.model, member.positions), last)
        before = member.model.link
        if reading.method == "decision_function":
            before = links.IDENTITY if member.decides_by_margin else links.UNKNOWN
        if before == links.LOGISTIC and reading.feed.name == "logit" and member.model.replica:
            fed = margin.then(_rounded_log_odds(_probability_dtype(member.model)))
        else:
            given = _columns(member.output(reading.method), last)
            sums_leaves = member.model.response is None and member.model.has_paths
            if sums_leaves and reading.feed != links.IDENTITY:
                given = given.then(_SNAP)
            fed = given.then(reading.feed)
        formulas.append(fed.then(reading.calibrator))
        margins.append(margin)
        curves.append((before, reading))
    output = composition.mean(formulas)
    output = output.affine([[-1, 1]], [1, 0]) if n_classes == 2 else output
    link = _mean_curve(curves, n_classes, has_margin=member.model.response is not None)
    return with_score(whole, output, composition.mean(margins), link)


def _columns(formula: Formula, columns: slice) -> Formula:
    return formula.select(range(formula.n_outputs)[columns])


def _probability_dtype(member: Model) -> type[np.floating]:
    """XGBoost's probabilities are float32, and so are clipped further from 0 and 1."""
    single = member.response and member.replica and member.replica.precision >= FLOAT32
    return np.float32 if single and member.link != links.UNKNOWN else np.float64


def _reading(pair: Any, dtype: type[np.floating]) -> _Reading:
    """The reading that reproduces the prediction of a member's calibrators."""
    classes, random = pair.estimator.classes_, np.random.default_rng(0)
    # The two methods return unrelated numbers, of every size, so that no two readings agree.
    spread = np.geomspace(0.01, 60, _PROBES)[:, None]
    decisions, log_odds = spread * random.normal(size=(2, _PROBES, len(classes)))
    outputs = {
        "decision_function": decisions[:, 1] if len(classes) == 2 else decisions,
        "predict_proba": special.softmax(log_odds, axis=1),
    }
    outputs = {name: outputs[name] for name in _METHODS if hasattr(pair.estimator, name)}
    probe = copy(pair)
    probe.estimator = _stand_in(classes, outputs)
    last = slice(-1 if len(classes) == 2 else 0, None)
    expected = probe.predict_proba(np.zeros((_PROBES, 1)))[:, last]

    def readings(dtype: type[np.floating]) -> list[_Reading]:
        calibrators = _calibrators(pair)
        feeds = _feeds(float(np.finfo(dtype).eps), binary=len(classes) == 2)
        return [
            _Reading(method, feed, calibrator)
            for method in outputs
            for feed in (feeds if method == "predict_proba" else [links.IDENTITY])
            for calibrator in calibrators
        ]

    errors = [
        np.abs(reading(outputs[reading.method].reshape(_PROBES, -1)[:, last]) - expected).max()
        for reading in readings(np.float64)
    ]
    if not min(errors, default=np.inf) < 1e-5:
        raise UnreadableError("a kind of calibration that shapframe does not know")
    return readings(dtype)[np.argmin(errors)]


def _stand_in(classes: Any, outputs: dict[str, Floats]) -> Any:
    """A classifier whose methods return these arrays, whatever the rows."""
    from sklearn.base import BaseEstimator, ClassifierMixin

    def decision_function(self: object, rows: object) -> Floats:
        return outputs["decision_function"].copy()

    def predict_proba(self: object, rows: object) -> Floats:
        return outputs["predict_proba"].copy()

    methods = {f.__name__: f for f in (decision_function, predict_proba) if f.__name__ in outputs}
    return type("StandIn", (ClassifierMixin, BaseEstimator), {"classes_": classes, **methods})()


def _feeds(eps: float, binary: bool) -> list[Link]:
    """What a release may make of a member's probabilities before it calibrates them."""
    functions = {"logit": partial(_logit, eps), "shifted log": partial(_shifted_log, binary)}
    if not binary:
        functions["log"] = partial(_log, eps)
    return [links.IDENTITY, *(Link(name, function) for name, function in functions.items())]


def _logit(eps: float, probabilities: Floats) -> Floats:
    return special.logit(np.clip(probabilities, eps, 1 - eps))


def _log(eps: float, probabilities: Floats) -> Floats:
    return np.log(np.clip(probabilities, eps, 1 - eps))


def _shifted_log(binary: bool, probabilities: Floats) -> Floats:
    logarithms = np.log(np.maximum(probabilities, 0) + 1e-12)
    return logarithms - _shifted_log(False, 1 - probabilities) if binary else logarithms


def _snapped(slack: float, probabilities: Floats) -> Floats:
    return np.where(np.abs(probabilities - 0.5) > 0.5 - slack, probabilities > 0.5, probabilities)


_SNAP = Link("snap", partial(_snapped, 1e-12), fast=partial(_snapped, 1e-6))
"""A unanimous forest gives exactly 0 or 1. A logarithm would magnify the rounding of our sums of
its leaves, which the compiled sampler holds in fixed point."""


def _rounded_log_odds(dtype: type[np.floating]) -> Link:
    ends = special.logit([np.finfo(dtype).eps, 1 - np.finfo(dtype).eps])
    clip = links.interpolated(ends, ends)  # TRANSITION: a file holds only this much of it.
    return replace(clip, function=partial(_through_probability, dtype))


def _through_probability(dtype: type[np.floating], margins: Floats) -> Floats:
    """The log-odds of the margins' probabilities, which lose digits as they near 0 and 1."""
    far = np.abs(margins) > (8 if dtype is np.float64 else 2)
    if not far.any():
        return margins
    rounded = margins.copy()
    probabilities = special.expit(margins[far].astype(dtype)).astype(np.float64)
    rounded[far] = _logit(float(np.finfo(dtype).eps), probabilities)
    return rounded


def _calibrators(pair: Any) -> list[Link]:
    """The links that its calibrators may stand for, over all classes or the positive one of two."""
    first = pair.calibrators[0]
    if hasattr(first, "beta_"):
        if len(pair.classes) > 2:
            return [links.scaled(links.SOFTMAX, first.beta_)]
        # A lone margin m may stand for the two logits -m and m.
        return [links.scaled(links.LOGISTIC, factor * first.beta_) for factor in (1, 2)]
    if is_a(first, "IsotonicRegression"):
        steps = [links.interpolated(c.X_thresholds_, c.y_thresholds_) for c in pair.calibrators]
    elif hasattr(first, "a_"):
        steps = [links.scaled(links.LOGISTIC, -c.a_, -c.b_) for c in pair.calibrators]
    else:
        return []
    return steps if len(steps) == 1 else [_one_against_rest(steps)]


def _one_against_rest(steps: Sequence[Link]) -> Link:
    return replace(links.UNKNOWN, name="one-vs-rest", function=partial(_normalized, tuple(steps)))


def _normalized(steps: Sequence[Link], scores: Floats) -> Floats:
    """Where every class gets 0, all are equally likely."""
    shares = np.array([step(scores[..., k]) for k, step in enumerate(steps)])
    total = shares.sum(axis=0)
    even = np.full(shares.shape, 1 / len(steps))
    return np.moveaxis(np.divide(shares, total, out=even, where=total != 0), 0, -1)


def _mean_curve(curves: list[tuple[Link, _Reading]], n_classes: int, has_margin: bool) -> Link:
    """From a margin to the mean calibrated probability, if every member had that margin."""
    if any(before == links.UNKNOWN for before, _ in curves):
        return links.UNKNOWN
    before, reading = curves[0]
    undone = (before.name, reading.feed.name) in (("logistic", "logit"), ("softmax", "log"))
    if len(curves) == 1 and (undone or before == reading.feed == links.IDENTITY):
        return links.named(reading.calibrator.name)
    if n_classes > 2:
        return links.UNKNOWN
    log_odds = np.linspace(-_WIDEST_MARGIN, _WIDEST_MARGIN, 2049)
    grid = [log_odds] if has_margin else [np.linspace(0, 1, 1025), special.expit(log_odds[::2])]
    # Every corner of an isotonic calibrator is a point, so that its steps stay sharp.
    for before, reading in curves:
        corners = getattr(reading.calibrator.function, "keywords", {}).get("xp", np.empty(0))
        grid.append(before.inverse(corners) if before.inverse else np.empty(0))
    margins = np.unique(np.concatenate(grid))
    margins = margins[np.isfinite(margins)]
    responses = [reading(before(margins[:, None]))[:, 0] for before, reading in curves]
    return links.interpolated(margins, np.mean(responses, axis=0))
