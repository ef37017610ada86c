"""Votes, bags, stacks and the other wrappers that combine or relabel their members' outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from shapframe._types import Floats
from shapframe.core import links
from shapframe.core.links import Link
from shapframe.models.adapters.sklearn import calibration, linear
from shapframe.models.adapters.sklearn.calls import Call
from shapframe.models.adapters.sklearn.classes import active_steps, is_stock, predicts_as, unwrap
from shapframe.models.adapters.sklearn.inputs import Encoder
from shapframe.models.adapters.sklearn.members import Fitted, UnreadableError, pooled
from shapframe.models.adapters.sklearn.provenance import count
from shapframe.models.composition import Formula, margin, mean, n_outputs, side_by_side
from shapframe.models.model import Describe, Linear, Model, Replica

Reader = Callable[[Any, Model, Describe], Model]


def _voting(model: Any, whole: Model, describe: Describe) -> Model:
    members = _members(model, whole, describe)
    if getattr(model, "voting", "soft") == "hard":
        raise _without_formula("hard votes", members)
    terms = _terms([member.output(_method(whole)) for member in members], whole)
    return _described(mean(terms, model._weights_not_none), whole)


def _bagging(model: Any, whole: Model, describe: Describe) -> Model:
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    members = [Fitted(e, describe(e), tuple(features.tolist())) for e, features in pairs]
    method = _method(whole)
    if not all(hasattr(member.estimator, method) for member in members):
        raise UnreadableError
    # A member has probabilities only for the classes that its sample held.
    placements = [
        np.eye(n_outputs(whole))[np.array(member.model.classes, dtype=np.int64)]
        if method == "predict_proba"
        else np.eye(n_outputs(whole if whole.classes else member.model))
        for member in members
    ]
    trees = [trees for member in members if (trees := member.plain_trees)]
    is_raw = method == "decision_function" or members[0].model.response is None
    if is_raw and len(trees) == len(members):
        return pooled(whole, members, trees, [matrix / len(members) for matrix in placements])
    outputs = [member.on_array().output(method) for member in members]
    placed = [output.affine(matrix) for output, matrix in zip(outputs, placements, strict=True)]
    return _described(mean(_terms(placed, whole)), whole)


def _adaboost(model: Any, whole: Model, describe: Describe) -> Model:
    """A tree's vote depends on its leaf alone, so the margin is a sum of trees."""
    every = tuple(range(model.n_features_in_))
    members = [Fitted(estimator, describe(estimator), every) for estimator in model.estimators_]
    if whole.classes is None:
        raise _without_formula("a weighted median of its members", members)
    trees = [trees for member in members if (trees := member.plain_trees)]
    single = all(len(t.roots) == 1 for t in trees) and members[0].model.response is None
    if len(trees) < len(members) or not single:
        raise _without_formula("hard votes of members that are not single trees", members)
    n_classes = len(whole.classes)
    if n_classes < 2:
        raise UnreadableError
    # Each class's vote, less the mean of the others'.
    contrast = (n_classes * np.eye(n_classes) - 1) / (n_classes - 1)
    if getattr(model, "algorithm", None) == "SAMME.R":  # An option until scikit-learn 1.6.
        votes = [np.log(np.maximum(t.value, np.finfo(np.float64).eps)) for t in trees]
        contrast *= (n_classes - 1) ** 2 / n_classes
    else:
        votes = [np.eye(n_classes)[t.value.argmax(axis=1)] for t in trees]
    if n_classes == 2:
        contrast = contrast @ [[-1], [1]]
    shares = model.estimator_weights_[: len(trees)] / model.estimator_weights_.sum()
    voters = [replace(t, value=vote) for t, vote in zip(trees, votes, strict=True)]
    whole = replace(whole, link=links.LOGISTIC if n_classes == 2 else _softmax(1 / (n_classes - 1)))
    return pooled(whole, members, voters, [share * contrast for share in shares])


def _stacking(model: Any, whole: Model, describe: Describe) -> Model:
    if isinstance(getattr(model, "_label_encoder", None), list):  # Several labels.
        raise UnreadableError
    members, binary = _members(model, whole, describe), len(whole.classes or ()) == 2
    methods = [method for method in model.stack_method_ if method != "drop"]
    outputs = [
        member.output(method).select([1])
        if binary and method == "predict_proba"
        else member.output(method)
        for member, method in zip(members, methods, strict=True)
    ]
    final = describe(model.final_estimator_)
    if whole.response is not None:
        whole = replace(whole, link=final.link)
    if (weights := _linear_step(model.final_estimator_, describe)) is None:
        if model.passthrough:
            raise _without_formula("passthrough to a final step that is not linear", members)
        assert isinstance(whole.raw, Call)
        step = Link("final step", partial(_final_step, model.final_estimator_, whole.raw))
        return _described(
            replace(side_by_side(outputs).then(step), n_outputs=n_outputs(whole)), whole
        )
    coefficients, width = weights.coefficients, sum(output.n_outputs for output in outputs)
    if model.passthrough:
        outputs.append(_passed_through(model, coefficients[width:]))
        coefficients = np.vstack([coefficients[:width], np.eye(weights.n_outputs)])
    formula = side_by_side(_terms(outputs, whole)).affine(coefficients, weights.intercept)
    return _described(formula if whole.classes else formula.then(final.link), whole)


def _linear_step(final: Any, describe: Describe) -> Linear | None:
    """The final step's margin, if it is a linear model after nothing but standard scalers."""
    final = unwrap(final)
    *scalers, last = active_steps(final.steps) if predicts_as(final, "Pipeline") else [final]
    standard = all(is_stock(type(s)) and predicts_as(s, "StandardScaler") for s in scalers)
    replica = describe(last).replica if standard and linear.supports(last) else None
    if replica is None or not isinstance(terms := replica.expression, Linear):
        return None
    for scaler in reversed(scalers):
        slopes = terms.coefficients / (scaler.scale_[:, None] if scaler.with_std else 1)
        terms = Linear(slopes, terms.intercept - (scaler.mean_ @ slopes if scaler.with_mean else 0))
    return terms


def _passed_through(model: Any, coefficients: Floats) -> Formula:
    """The final step's terms in the columns themselves."""
    terms = Linear(coefficients, np.zeros(coefficients.shape[1]))
    replica = Replica(terms, Encoder(model), tuple(range(len(coefficients))))
    outputs = tuple(range(terms.n_outputs))
    member = Model("passthrough", partial(_copied, replica), outputs=outputs, replica=replica)
    return margin(member, len(coefficients))


def _copied(replica: Replica, frame: Any) -> Floats:
    return replica.expression.predict(replica.encode(frame))


def _final_step(final: Any, call: Call, scores: Floats) -> Floats:
    outputs = getattr(final, call.method)(scores.reshape(-1, scores.shape[-1]))
    outputs = call.arrange(outputs) if call.arrange else outputs
    return np.asarray(outputs, dtype=np.float64).reshape(*scores.shape[:-1], -1)


def _multi_output(model: Any, whole: Model, describe: Describe) -> Model:
    outputs = [member.output(_method(whole)) for member in _members(model, whole, describe)]
    return _described(side_by_side(_terms(outputs, whole)), whole)


def _one_against_the_rest(model: Any, whole: Model, describe: Describe) -> Model:
    members, method = _members(model, whole, describe), _method(whole)
    outputs = [member.output(method) for member in members]
    rivals = len(members) > 1 and not whole.multilabel
    if method == "decision_function":
        link, *others = {member.model.link for member in members}
        if hasattr(model, "predict_proba") and link.elementwise and not others:
            whole = replace(whole, link=_normalized(link) if rivals else link)
    elif len(members) > 1:
        outputs = [output.select([1]) for output in outputs]
    if rivals and method == "predict_proba":
        return _described(side_by_side(outputs).then(_normalized(links.IDENTITY)), whole)
    return _described(side_by_side(_terms(outputs, whole)), whole)


def _threshold(model: Any, whole: Model, describe: Describe) -> Model:
    """The threshold moves only the decision. Margins and probabilities are the member's."""
    member = Fitted.on_frame(getattr(model, "estimator_", model.estimator), whole, describe)
    inner = member.model
    if hasattr(model, "predict_proba"):
        if whole.response is not None:
            whole = replace(whole, link=inner.link)
        if inner.score or (inner.response and whole.response is None):
            whole = replace(whole, score=inner.on_scale("link"))
    return _described(member.output(_method(whole)), whole)


def _members(model: Any, whole: Model, describe: Describe) -> list[Fitted]:
    return [Fitted.on_frame(estimator, whole, describe) for estimator in model.estimators_]


def _method(whole: Model) -> str:
    """The wrapper's method that gives its raw output. It calls the same one of its members."""
    assert isinstance(whole.raw, Call)
    return whole.raw.method


def _terms(formulas: Sequence[Formula], whole: Model) -> Sequence[Formula]:
    """The terms of a sum. Beside a black box, each is kept apart with its link."""
    if all(member.model.replica for formula in formulas for member in formula.members):
        return formulas
    return [formula.sealed(count(whole.columns) or 0) for formula in formulas]


def _described(formula: Formula, whole: Model) -> Model:
    described = formula.describes(whole)
    if not (described.replica or described.sum):
        return described
    if whole.outputs and len(whole.outputs) != formula.n_outputs:
        raise UnreadableError
    return replace(described, outputs=whole.outputs or tuple(range(formula.n_outputs)))


def _without_formula(reason: str, members: Sequence[Fitted]) -> UnreadableError:
    """The reason is worth a warning only if the members themselves are fast."""
    return UnreadableError(reason if all(member.model.replica for member in members) else "")


def _softmax(slope: float) -> Link:
    function = partial(_scaled_softmax, slope)
    return Link(f"softmax({slope:.10g})", function, gives_probability=True, elementwise=False)


def _scaled_softmax(slope: float, margins: Floats) -> Floats:
    return special.softmax(slope * margins, axis=-1)


def _normalized(link: Link) -> Link:
    """Each class's response, divided by their sum."""
    return Link(
        f"normalized {link.name}",
        partial(_shares, link.function),
        gives_probability=True,
        elementwise=False,
        fast=link.fast and partial(_shares, link.fast),
    )


def _shares(function: Callable[[Floats], Floats], margins: Floats) -> Floats:
    responses = function(margins)
    total = responses.sum(axis=-1, keepdims=True)
    return responses / np.where(total == 0, 1, total)


def _or_black_box(read: Reader, model: Any, whole: Model, describe: Describe) -> Model:
    try:
        return read(model, whole, describe)
    except UnreadableError as error:
        return replace(whole, unsupported_reason=str(error))
    except (ValueError, TypeError, ImportError):  # A member that no adapter accepts.
        return whole


READERS: dict[str, Reader] = {
    name: partial(_or_black_box, read)
    for name, read in {
        "CalibratedClassifierCV": calibration.read,
        "_BaseVoting": _voting,
        "BaggingClassifier": _bagging,
        "BaggingRegressor": _bagging,
        "BaseWeightBoosting": _adaboost,
        "_BaseStacking": _stacking,
        "_MultiOutputEstimator": _multi_output,
        "OneVsRestClassifier": _one_against_the_rest,
        "FixedThresholdClassifier": _threshold,
        "TunedThresholdClassifierCV": _threshold,
    }.items()
}
"""By class. Each is given the estimator, its description as a black box, and `describe`."""
