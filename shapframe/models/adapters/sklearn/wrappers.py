"""Wrappers that combine or transform their members' outputs, each as a short formula."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.core.links import Link
from shapframe.models import composition, tracing
from shapframe.models.adapters import inverse_links
from shapframe.models.adapters.sklearn import calibration
from shapframe.models.adapters.sklearn.members import InnerEstimator, UnreadableError, with_score
from shapframe.models.adapters.sklearn.replicas import Encoder, is_linear
from shapframe.models.calls import Call
from shapframe.models.composition import Composition, mean, side_by_side
from shapframe.models.estimators import (
    active_steps,
    count,
    is_a,
    is_builtin,
    passes_arrays,
    predicts_as,
    unwrap,
)
from shapframe.models.expressions import Ensemble, Linear
from shapframe.models.inputs import input_names
from shapframe.models.model import Describe, Model, Opaque, Replica, UnfittedError

_HARD_VOTES_REMEDY = "Soft votes, or single trees under AdaBoost, would be fast."
_AVERAGING = ("VotingRegressor", "BaggingRegressor", "_MultiOutputEstimator")
"""These predict what their members do."""


def read(model: Any, black_box: Model, describe: Describe) -> Model | None:
    """Describe a wrapper through its members. It returns None for any other estimator."""
    reader = next((r for name, r in READERS.items() if predicts_as(model, name)), None)
    if reader is None:
        return None
    members: list[Model] = []

    def describe_member(member: object) -> Model:
        members.append(describe(member))
        return members[-1]

    try:
        described = reader(model, black_box, describe_member)
    except UnreadableError as error:
        described = replace(black_box, structure=Opaque(*error.args))
    except (ImportError, UnfittedError):  # A member is too old to read, or records no fitting.
        described = black_box
    if any(member.refine for member in members) and not passes_arrays(model):
        described = replace(described, refine=partial(_on_rows, model, black_box, describe))
    # A stack learns its target anew. A mean of survival or ranking models is one itself.
    tasks = {member.task for member in members}
    inherits = tasks in ({"survival"}, {"ranking"}) and not is_a(model, "_BaseStacking")
    powers, signs = {m.power for m in members}, {m.lifetime_sign for m in members}
    if len(powers) == len(signs) == 1 and is_a(model, *_AVERAGING):
        described = replace(described, power=powers.pop(), lifetime_sign=signs.pop())
    return replace(described, task=tasks.pop()) if inherits else described


def _on_rows(model: Any, black_box: Model, describe: Describe, rows: pd.DataFrame) -> Model:
    """Describe it anew, with the columns that a member does not record."""
    names = input_names(black_box, rows)

    def describe_member(member: object) -> Model:
        described = describe(member)
        return described.refine(rows.reindex(columns=names)) if described.refine else described

    named = black_box.with_signature(columns=black_box.columns or tuple(names))
    return read(model, named, describe_member) or black_box


def _voting(model: Any, wrapper: Model, describe: Describe) -> Model:
    members = _members(model, wrapper, describe)
    if getattr(model, "voting", "soft") == "hard":
        raise _no_formula(members, "hard votes", _HARD_VOTES_REMEDY)
    terms = _terms([member.output(_raw_call(wrapper).method) for member in members], wrapper)
    return _attached(mean(terms, model._weights_not_none), wrapper)


def _bagging(model: Any, wrapper: Model, describe: Describe) -> Model:
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    members = [InnerEstimator(e, describe(e), tuple(features.tolist())) for e, features in pairs]
    method = _raw_call(wrapper).method
    if not all(hasattr(member.estimator, method) for member in members):
        raise UnreadableError
    # A member has probabilities only for the classes that its sample held.
    placements = [
        np.eye(wrapper.n_outputs)[np.array(member.model.classes, dtype=np.int64)]
        if method == "predict_proba"
        else np.eye((wrapper if wrapper.classes else member.model).n_outputs)
        for member in members
    ]
    trees = [trees for member in members if (trees := member.plain_trees)]
    is_raw = method == "decision_function" or members[0].model.calls.response is None
    if is_raw and len(trees) == len(members):
        return _pooled(wrapper, members, trees, [matrix / len(members) for matrix in placements])
    outputs = [member.on_array().output(method) for member in members]
    placed = [output.affine(matrix) for output, matrix in zip(outputs, placements, strict=True)]
    return _attached(mean(_terms(placed, wrapper)), wrapper)


def _adaboost(model: Any, wrapper: Model, describe: Describe) -> Model:
    """A tree's vote depends on its leaf alone, so the margin is a sum of trees."""
    every = tuple(range(model.n_features_in_))
    members = [InnerEstimator(member, describe(member), every) for member in model.estimators_]
    if wrapper.classes is None:
        remedy = "Gradient boosting or bagging of the same trees would be fast."
        raise _no_formula(members, "a weighted median of its members", remedy)
    trees = [trees for member in members if (trees := member.plain_trees)]
    single = all(len(t.roots) == 1 for t in trees) and members[0].model.calls.response is None
    if len(trees) < len(members) or not single:
        reason = "hard votes of members that are not single trees"
        raise _no_formula(members, reason, _HARD_VOTES_REMEDY)
    n_classes = len(wrapper.classes)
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
    voters = [t.with_values(vote) for t, vote in zip(trees, votes, strict=True)]
    link = links.LOGISTIC if n_classes == 2 else links.scaled(links.SOFTMAX, 1 / (n_classes - 1))
    wrapper = replace(wrapper, link=link)
    return _pooled(wrapper, members, voters, [share * contrast for share in shares])


def _stacking(model: Any, wrapper: Model, describe: Describe) -> Model:
    if isinstance(getattr(model, "_label_encoder", None), list):  # Several labels.
        raise UnreadableError
    members, binary = _members(model, wrapper, describe), len(wrapper.classes or ()) == 2
    methods = [method for method in model.stack_method_ if method != "drop"]
    outputs = [
        member.output(method).select([1])
        if binary and method == "predict_proba"
        else member.output(method)
        for member, method in zip(members, methods, strict=True)
    ]
    final = describe(model.final_estimator_)
    if wrapper.calls.response is not None:
        wrapper = replace(wrapper, link=final.link)
    if (weights := _linear_step(model.final_estimator_, describe)) is None:
        if model.passthrough:
            remedy = "A linear final step, or passthrough=False, would make it fast."
            raise _no_formula(members, "passthrough to a final step that is not linear", remedy)
        call = _raw_call(wrapper)
        step = partial(_of_scores, model.final_estimator_, call.method, call.arrange)
        output = side_by_side(outputs).then(Link("final step", step))
        return _attached(replace(output, n_outputs=wrapper.n_outputs), wrapper)
    coefficients, width = weights.coefficients, sum(output.n_outputs for output in outputs)
    if model.passthrough:
        passed = composition.linear("passthrough", coefficients[width:], Encoder(model))
        outputs.append(composition.margin(passed, len(coefficients) - width))
        coefficients = np.vstack([coefficients[:width], np.eye(weights.n_outputs)])
    margin = side_by_side(_terms(outputs, wrapper)).affine(coefficients, weights.intercept)
    return _attached(margin if wrapper.classes else margin.then(final.link), wrapper)


def _linear_step(final: Any, describe: Describe) -> Linear | None:
    """The final step's margin, if it is a linear model after nothing but standard scalers."""
    final = unwrap(final)
    *scalers, last = active_steps(final.steps) if predicts_as(final, "Pipeline") else [final]
    standard = all(is_builtin(type(s)) and is_a(s, "StandardScaler") for s in scalers)
    replica = describe(last).replica if standard and is_linear(last) else None
    if replica is None or not isinstance(terms := replica.expression, Linear):
        return None
    for scaler in reversed(scalers):
        slopes = terms.coefficients / (scaler.scale_[:, None] if scaler.with_std else 1)
        terms = Linear(slopes, terms.intercept - (scaler.mean_ @ slopes if scaler.with_mean else 0))
    return terms


def _of_scores(estimator: Any, method: str, arrange: Any, scores: Floats) -> Floats:
    """Call a method that takes rows on scores of any shape, which run along the last axis."""
    outputs = getattr(estimator, method)(np.array(scores.reshape(-1, scores.shape[-1])))
    outputs = arrange(outputs) if arrange else outputs
    return np.asarray(outputs, dtype=np.float64).reshape(*scores.shape[:-1], -1)


def _multi_output(model: Any, wrapper: Model, describe: Describe) -> Model:
    members, method = _members(model, wrapper, describe), _raw_call(wrapper).method
    outputs = [member.output(method) for member in members]
    return _attached(side_by_side(_terms(outputs, wrapper)), wrapper)


def _one_vs_rest(model: Any, wrapper: Model, describe: Describe) -> Model:
    members, method = _members(model, wrapper, describe), _raw_call(wrapper).method
    outputs = [member.output(method) for member in members]
    rivals = len(members) > 1 and not wrapper.multilabel
    if method == "decision_function":
        link, *others = {member.model.link for member in members}
        if hasattr(model, "predict_proba") and link.elementwise and not others:
            wrapper = replace(wrapper, link=links.one_vs_rest([link], False) if rivals else link)
    elif len(members) > 1:
        outputs = [output.select([1]) for output in outputs]
    if rivals and method == "predict_proba":
        shares = links.one_vs_rest([links.IDENTITY], even=False)
        return _attached(side_by_side(outputs).then(shares), wrapper)
    return _attached(side_by_side(_terms(outputs, wrapper)), wrapper)


def _threshold(model: Any, wrapper: Model, describe: Describe) -> Model:
    """The threshold moves only the decision. Margins and probabilities are the member's."""
    member = InnerEstimator.of(getattr(model, "estimator_", model.estimator), wrapper, describe)
    inner = member.model
    if hasattr(model, "predict_proba"):
        if wrapper.calls.response is not None:
            wrapper = replace(wrapper, link=inner.link)
        if inner.score or (inner.calls.response and wrapper.calls.response is None):
            wrapper = replace(wrapper, score=inner.on_scale("link"))
    return _attached(member.output(_raw_call(wrapper).method), wrapper)


def _transformed_target(model: Any, wrapper: Model, describe: Describe) -> Model:
    """Its prediction is the inverse transform of its regressor's, which is the score."""
    member, transformer = InnerEstimator.of(model.regressor_, wrapper, describe), model.transformer_
    width = len(member.model.outputs or tracing.names_out(transformer))
    width = width or (1 if model._training_dim == 1 else getattr(transformer, "n_features_in_", 0))
    if not width or member.model.classes:
        raise UnreadableError
    regressor = replace(member.model, outputs=tuple(range(width)))
    score = composition.response(regressor, member.positions)
    inverse = partial(_of_scores, transformer, "inverse_transform", None)
    link = inverse_links.recognized_link(inverse, width)
    may_be_affine = link is None or link.unscaled == links.IDENTITY
    if may_be_affine and (line := inverse_links.recognized_affine(inverse, width)):
        output = score.affine(line.weights, line.intercept)
    else:
        n_targets = getattr(transformer, "n_features_in_", width)
        step = link or replace(links.UNKNOWN, kind="inverse transform", function=inverse)
        output = replace(score.then(step), n_outputs=n_targets)
    if link is None:
        bounds = _score_bounds(regressor, transformer) if width == output.n_outputs == 1 else None
        link = replace(inverse_links.tabulated_link(inverse, bounds), gives_probability=False)
    return with_score(wrapper, output, score, link)


def _score_bounds(regressor: Model, transformer: Any) -> tuple[float, float] | None:
    """Bound a row's score, with or without a feature's contribution, if that can be done."""
    trees = regressor.replica and regressor.replica.expression
    if isinstance(trees, Ensemble) and regressor.calls.response is None and len(trees.roots):
        extremes = (np.minimum, np.maximum)
        low, high = (extreme.reduceat(trees.value[:, 0], trees.roots).sum() for extreme in extremes)
        padding = (high - low) / 4 + 1e-9
        return trees.intercept[0] + low - padding, trees.intercept[0] + high + padding
    last = active_steps(transformer.steps)[-1] if is_a(transformer, "Pipeline") else transformer
    is_standard = is_a(last, "QuantileTransformer") or any(
        getattr(last, option, False) for option in ("standardize", "with_std")
    )
    return (-8.0, 8.0) if is_standard else None


def _members(model: Any, wrapper: Model, describe: Describe) -> list[InnerEstimator]:
    return [InnerEstimator.of(estimator, wrapper, describe) for estimator in model.estimators_]


def _raw_call(wrapper: Model) -> Call:
    """The call that gives the wrapper's raw output. It calls the same method of its members."""
    assert isinstance(wrapper.calls.raw, Call)
    return wrapper.calls.raw


def _terms(terms: Sequence[Composition], wrapper: Model) -> Sequence[Composition]:
    """Beside a black box, each term of a sum is kept apart, to take its own algorithm."""
    if all(member.model.replica for term in terms for member in term.members):
        return terms
    return [term.as_member(count(wrapper.columns) or 0) for term in terms]


def _attached(output: Composition, wrapper: Model) -> Model:
    described = output.attached_to(wrapper)
    if isinstance(described.structure, Opaque):  # Only a call can count a black box's outputs.
        return replace(described, outputs=wrapper.outputs)
    if described.n_outputs != output.n_outputs:
        raise UnreadableError
    return described


def _pooled(
    wrapper: Model,
    members: Sequence[InnerEstimator],
    trees: Sequence[Ensemble],
    weights: Sequence[Floats],
) -> Model:
    """Describe a weighted sum of plain trees. However many there are, they share one matrix."""
    ensemble = Ensemble.weighted_sum(trees, weights, [np.array(m.positions) for m in members])
    first = members[0].model.replica
    assert first is not None
    replica = Replica(ensemble, first.encode, tuple(range(count(wrapper.columns) or 0)))
    return replace(wrapper, structure=replica).with_outputs(ensemble.n_outputs)


def _no_formula(members: Sequence[InnerEstimator], reason: str, remedy: str) -> UnreadableError:
    """The reason is worth a warning only if the members themselves are fast."""
    are_fast = all(member.model.replica for member in members)
    return UnreadableError(reason, remedy) if are_fast else UnreadableError()


READERS: dict[str, Callable[[Any, Model, Describe], Model]] = {
    "CalibratedClassifierCV": calibration.read,
    "TransformedTargetRegressor": _transformed_target,
    "_BaseVoting": _voting,
    "BaggingClassifier": _bagging,
    "BaggingRegressor": _bagging,
    "BaseWeightBoosting": _adaboost,
    "_BaseStacking": _stacking,
    "_MultiOutputEstimator": _multi_output,
    "OneVsRestClassifier": _one_vs_rest,
    "FixedThresholdClassifier": _threshold,
    "TunedThresholdClassifierCV": _threshold,
}
"""Each is given the estimator, its description as a black box, and `describe`."""
