"""A graph's margin, link and response, as the model that it was converted from has them."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms.dense import Dense
from shapframe.core import heads, links
from shapframe.core.heads import Affine, Head
from shapframe.core.links import Link
from shapframe.models import composition
from shapframe.models.adapters import boosters
from shapframe.models.adapters.onnx.functions import ONE_VS_REST, Function
from shapframe.models.adapters.onnx.graph import TREES, Graph, Unreadable
from shapframe.models.adapters.onnx.inputs import KIND
from shapframe.models.adapters.onnx.outputs import decision_of
from shapframe.models.adapters.onnx.replicas import Composer
from shapframe.models.adapters.onnx.sessions import Session
from shapframe.models.adapters.onnx.sums import Reader, Sum
from shapframe.models.adapters.onnx.tracing import Trace
from shapframe.models.model import Calls, Model, Opaque, Predict

_DIFFERENCE = np.array([[-1.0], [1.0]])
_BOTH = Affine(np.array([[-1.0, 1.0]]), np.array([1.0, 0.0]))
"""From the probability of the positive class to those of both."""


class Margin(NamedTuple):
    """The scores before a graph's last link: an affine function of a tensor."""

    tensor: str
    affine: Affine
    link: Link


def described(
    whole: Session, example: Floats, classes: tuple[Hashable, ...] | None, trace: Trace | None
) -> Model:
    """Describe the graph whose scores `whole` gives. `example` has those of a few rows."""
    width, outputs = example.shape[1], list(whole.outputs)
    read, decision = trace and Reader(trace), trace and decision_of(trace.graph)
    labels = classes or tuple(outputs if len(outputs) == width > 1 else range(width))
    model = Model(KIND, Calls(whole), outputs=labels, classes=classes)
    are_independent = width > 1 and not any(_add_up_to(total, example) for total in (0, 1))
    if classes and are_independent and not decision and (abs(example - 0.5) <= 0.5).all():
        model, classes = replace(model, classes=None, task="multilabel"), None
    # Of two classes, the positive one alone has a margin, and its score gives the other's. But if
    # the larger of two independent scores wins, the margin is their difference.
    is_binary = len(classes or ()) == 2
    is_contest = is_binary and are_independent and decision and decision.operator == "ArgMax"
    weights = np.eye(width)[:, [-1] if is_binary else slice(None)]
    chosen = _affine(_DIFFERENCE if is_contest else weights)
    of_chosen = partial(_of_scores, whole, chosen)
    with_margin = replace(model, outputs=labels[is_binary:])

    if read and not is_contest and (margin := _margin(read, outputs, is_binary)):
        scores = read.graph.part([margin.tensor], read.trace.inputs)
        calls = Calls(partial(_of_scores, scores, margin.affine), of_chosen)
        linked = replace(with_margin, calls=calls, link=margin.link)
        linked = _with_structure(linked, read, [margin.tensor], margin.affine)
        if margin.link == links.UNKNOWN or not _hides_margin(linked, read.graph):
            return linked
        if is_binary:
            model = model.with_calls(raw=partial(_of_scores, whole, heads.chain(chosen, _BOTH)))
        output = composition.response(linked, read.trace.n_columns)
        has_score = read.graph.proto.producer_name != "skl2onnx"  # Its perceptrons have none.
        return replace(output.attached_to(model), score=linked if has_score else None)
    if classes and not _are_probabilities(example):
        decide = partial(boosters.through, links.STEP) if is_binary else _decision
        calls = Calls(of_chosen, partial(decide, of_chosen))
        model = replace(with_margin, calls=calls, link=links.STEP if is_binary else links.UNKNOWN)
    return _with_structure(model, read, outputs, chosen) if read else model


def _hides_margin(model: Model, graph: Graph) -> bool:
    """A network and naive Bayes have no method for a margin, so their raw output is the link's."""
    parts = model.replica.expression.parts if model.replica else []
    is_dense = len(parts) == 1 and isinstance(parts[0][0], Dense)
    is_bayes = any(node.op_type == "ReduceLogSumExp" for node in graph.proto.graph.node)
    return is_dense or is_bayes or graph.proto.producer_name == "pytorch"


def _affine(weights: Floats, intercept: float = 0.0) -> Affine:
    return Affine(weights, np.full(weights.shape[1], intercept))


def _of_scores(session: Session, head: Head, frame: pd.DataFrame) -> Floats:
    return head(session(frame))


def _decision(margins: Predict, frame: pd.DataFrame) -> Floats:
    """A classifier without probabilities responds with 1 for its decision."""
    scores = np.asarray(margins(frame))
    return np.eye(scores.shape[1])[scores.argmax(axis=1)]


def _are_probabilities(scores: Floats) -> bool:
    """A lone score is taken to be a margin, since its link would otherwise have been found."""
    return scores.shape[1] > 1 and not (scores < -1e-4).any() and _add_up_to(1, scores)


def _add_up_to(total: float, scores: Floats) -> bool:
    return not (np.abs(scores.sum(axis=1) - total) > 1e-3).any()


def _margin(read: Reader, outputs: list[str], is_binary: bool) -> Margin | None:
    """Find the link that the scores end in, if they end in one."""
    try:
        total = Sum.side_by_side(list(map(read, outputs)))
    except Unreadable:
        return None
    total = total[[-1]] if is_binary else total
    terms = [(term, weights) for term, weights in total.terms.items() if weights.any()]
    if len(terms) != 1 or total.intercept.any():
        return None
    ((function, weights),) = terms
    if not isinstance(function, Function) or (link := function.link) is None:
        return None
    tensor, width = function.argument, len(weights)
    if is_binary and np.array_equal(weights[:, 0], np.eye(width)[-1]) and width <= 2:
        if link == links.SOFTMAX:
            return Margin(tensor, _affine(_DIFFERENCE), links.LOGISTIC)
        # Of two classes, one against the rest is the sigmoid of either.
        return Margin(tensor, _affine(weights), links.LOGISTIC if link == ONE_VS_REST else link)
    factor = weights[0, 0]
    is_kept = factor == 1 or (link == links.EXP and factor > 0)
    if is_kept and not is_binary and np.array_equal(weights, factor * np.eye(width)):
        return Margin(tensor, _affine(np.eye(width), np.log(factor)), link)
    return None


def _with_structure(model: Model, read: Reader, tensors: list[str], affine: Affine) -> Model:
    """Add our copy of the raw output, which is an affine function of some tensors."""
    try:
        total = Sum.side_by_side(list(map(read, tensors))).mixed(affine.weights, affine.intercept)
        return Composer(read)(total).attached_to(model)
    except Unreadable as part:
        has_trees = any(node.op_type in TREES for node in read.graph.nodes_behind(tensors))
        reason = str(part) if has_trees else ""
        return replace(model, structure=Opaque(reason, "Without that, it would be fast."))
