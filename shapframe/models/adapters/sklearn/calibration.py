"""`CalibratedClassifierCV`: the mean of its members, each through its own calibrators.

What a calibrator is fed has changed between releases: the member's decision function, its
probabilities, or their logarithms. So each reading is held against the fitted object's own
`predict_proba`, with a stand-in for the member, and the one that reproduces it is taken.
"""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from shapframe._types import Floats
from shapframe.core import links
from shapframe.core.links import Link
from shapframe.models import composition
from shapframe.models.adapters.sklearn.members import InnerEstimator, UnreadableError, with_score
from shapframe.models.composition import Composition
from shapframe.models.estimators import is_a
from shapframe.models.model import FLOAT32, Describe, Model

_PROBES = 256
_TOLERANCE = 1e-5


class _Reading(NamedTuple):
    """One way from a member's output to the calibrated probabilities."""

    method: str
    """The member's method that is called."""
    feed: Link
    """Leads from what that method returns to what the calibrators are fed."""
    calibrator: Link


def read(model: Any, wrapper: Model, describe: Describe) -> Model:
    """Describe the calibrated probabilities, with the mean of the members' margins as the score."""
    pairs = model.calibrated_classifiers_
    members = [InnerEstimator.of(pair.estimator, wrapper, describe) for pair in pairs]
    if any(len(member.model.classes or ()) != len(model.classes_) for member in members):
        raise UnreadableError
    # A search may have chosen members with other methods in each fold.
    chosen = {
        methods: _true_reading([pair for pair in pairs if _methods(pair) == methods])
        for methods in set(map(_methods, pairs))
    }
    outputs, margins, curves = [], [], []
    for pair, member in zip(pairs, members, strict=True):
        output, curve = _calibrated(member, pair, chosen[_methods(pair)])
        outputs.append(output)
        curves.append(curve)
        margins.append(_calibrated_columns(composition.margin(member.model, member.positions)))
    output, score = composition.mean(outputs), composition.mean(margins)
    return with_score(wrapper, output, score, links.mean(curves))


def _calibrated(member: InnerEstimator, pair: Any, reading: int) -> tuple[Composition, Link]:
    """Return a member's calibrated probabilities, and the link from its margin to them."""
    model = member.model
    # XGBoost's probabilities are float32, and so they are clipped further from 0 and 1.
    has_link = model.calls.response is not None and model.link != links.UNKNOWN
    single = bool(has_link and model.replica and model.replica.precision >= FLOAT32)
    method, feed, calibrator = _readings(pair, single)[reading]
    output = _calibrated_columns(member.output(method))
    if method == "decision_function":
        return output.then(calibrator), calibrator if member.decides_by_margin else links.UNKNOWN
    if model.link == links.LOGISTIC and feed.kind == "logit":  # The one undoes the other.
        if model.replica:
            output = composition.margin(model, member.positions)
            feed = links.rounded_log_odds(single)
        return output.then(feed).then(calibrator), calibrator
    if model.calls.response is None and model.has_paths and feed != links.IDENTITY:
        # A logarithm would magnify the rounding in our sum of a unanimous forest's leaves.
        feed = links.chain([links.SNAP, feed])
    undone = model.link == links.SOFTMAX and feed.kind == "log"
    curve = calibrator if undone else links.chain([model.link, feed, calibrator])
    return output.then(feed).then(calibrator), curve


def _calibrated_columns(output: Composition) -> Composition:
    """Of two classes, only the positive one is calibrated."""
    return output.select([1]) if output.n_outputs == 2 else output


def _readings(pair: Any, single: bool) -> list[_Reading]:
    """List the ways in which a release may lead from a member's output to its calibrators."""
    eps = float(np.finfo(np.float32 if single else np.float64).eps)
    feeds = [links.logit(eps), links.shifted_log(len(pair.classes) == 2), links.log(eps)]
    calibrators = _calibrators(pair)
    return [
        _Reading(method, feed, calibrator)
        for method in _methods(pair)
        for feed in [links.IDENTITY, *(feeds if method == "predict_proba" else ())]
        for calibrator in calibrators
    ]


def _methods(pair: Any) -> tuple[str, ...]:
    return tuple(m for m in ("decision_function", "predict_proba") if hasattr(pair.estimator, m))


def _true_reading(pairs: list[Any]) -> int:
    """Find which of the `_readings` reproduces the prediction of these members' calibrators.

    One member settles it, unless its calibrators are so flat that several readings agree.
    """
    errors: Any = 0.0
    for pair in pairs:
        errors = np.maximum(errors, _errors(pair))
        if (errors <= 100 * errors.min(initial=1) + 1e-14).sum() < 2:
            break
    if not (errors < _TOLERANCE).any():
        raise UnreadableError(
            "a kind of calibration that shapframe does not know",
            "The model inside it, without its calibration, would be fast.",
        )
    return int(errors.argmin())


def _errors(pair: Any) -> Floats:
    """Return how far each reading is from the pair's own prediction, given made-up outputs."""
    classes, random = pair.estimator.classes_, np.random.default_rng(0)
    # The two methods return unrelated numbers, of every size, so that no two readings agree.
    spread = np.geomspace(0.01, 60, _PROBES)[:, None]
    decisions, log_odds = spread * random.normal(size=(2, _PROBES, len(classes)))
    outputs = {
        "decision_function": decisions[:, 1] if len(classes) == 2 else decisions,
        "predict_proba": special.softmax(log_odds, axis=1),
    }
    probe = copy(pair)
    probe.estimator = _stand_in(classes, {method: outputs[method] for method in _methods(pair)})
    calibrated = slice(-1 if len(classes) == 2 else 0, None)
    expected = probe.predict_proba(np.zeros((_PROBES, 1)))[:, calibrated]
    ours = (
        calibrator(feed(outputs[method].reshape(_PROBES, -1)[:, calibrated]))
        for method, feed, calibrator in _readings(pair, single=False)
    )
    return np.array([np.abs(probabilities - expected).max() for probabilities in ours])


def _stand_in(classes: Any, outputs: dict[str, Floats]) -> Any:
    """A classifier whose methods return these arrays, whatever the rows."""
    from sklearn.base import BaseEstimator, ClassifierMixin

    def decision_function(self: object, rows: object) -> Floats:
        return outputs["decision_function"].copy()

    def predict_proba(self: object, rows: object) -> Floats:
        return outputs["predict_proba"].copy()

    methods = {f.__name__: f for f in (decision_function, predict_proba) if f.__name__ in outputs}
    return type("StandIn", (ClassifierMixin, BaseEstimator), {"classes_": classes, **methods})()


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
    return steps if len(steps) == 1 else [links.one_vs_rest(steps)]
