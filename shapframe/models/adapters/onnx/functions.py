"""Recognize an activation or a link by what it returns, however a converter has spelled it out."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

import numpy as np

from shapframe._types import Floats
from shapframe.algorithms.dense import ACTIVATIONS, Activation
from shapframe.core import links
from shapframe.core.links import Link
from shapframe.models.adapters.onnx.graph import LAYERS, MODELS, Unreadable, attribute
from shapframe.models.adapters.onnx.tracing import Trace
from shapframe.models.output import misses

ONE_VS_REST = links.one_vs_rest([links.LOGISTIC])
_OTHER_LINKS = (links.EXP, links.SOFTMAX, ONE_VS_REST)
"""The links that are no activations."""
_TRANSFORMS = {
    **dict.fromkeys(("LOGISTIC", 2), links.LOGISTIC),
    **dict.fromkeys(("SOFTMAX", "SOFTMAX_ZERO", 1, 3), links.SOFTMAX),
}
_PROBES = 48
_MOST_NODES = 24
"""No function that we know takes more to write."""


@dataclass(frozen=True)
class Function:
    """A function of a tensor, which is a link, an activation, or both."""

    argument: str
    link: Link | None
    activation: Activation | None = None
    alpha: float = 1.0


def transform_of(trace: Trace, name: str) -> Function | None:
    """Return what a node does to its scores. onnxruntime leaves some as they are, unasked."""
    margin = trace.graph.margins[name]
    margins, scores = (np.asarray(trace.values[n], float).reshape(1, -1) for n in (margin, name))
    node = trace.graph.producers[name]
    if len(slopes := attribute(node, "prob_a", ())) == 1:
        return Function(margin, links.coupled(slopes, -attribute(node, "prob_b")))
    link = _TRANSFORMS.get(attribute(node, "post_transform"), links.UNKNOWN)
    if margins.shape != scores.shape:
        return None
    if link != links.UNKNOWN and not misses(link, margins, scores)[0, -1]:
        return Function(margin, link)
    return None if np.array_equal(margins, scores) else Function(margin, links.UNKNOWN)


def function_behind(trace: Trace, name: str) -> tuple[Function, float, float]:
    """Find the function of an earlier tensor that gives this one, after a factor and a shift."""
    size = trace.size(name)
    points = np.random.default_rng(0).normal(size=(_PROBES, size))
    points = (points * np.geomspace(0.05, 6, _PROBES)[:, None]).astype(np.float32).astype(float)
    points[0] = -1  # This shows the alpha of an activation.
    for earlier in _bottlenecks(trace, name):
        if trace.size(earlier) != size or trace.values[earlier].dtype.kind != "f":
            continue
        inner = transform_of(trace, earlier) if earlier in trace.graph.margins else None
        # The link may be unknown, and the nodes may fail on such numbers or overflow.
        with suppress(ValueError), np.errstate(all="ignore"):
            given = inner.link(points) if inner and inner.link else points
            returned = trace.response(earlier, name, given)
            argument = inner.argument if inner else earlier
            for function, expected in _candidates(argument, points, returned[0, 0]):
                centred = expected - expected.mean()
                factor = np.round(np.vdot(returned, centred) / np.vdot(centred, centred), 4)
                shift = np.round(np.median(returned - factor * expected), 4)
                if factor and np.allclose(returned, factor * expected + shift, 1e-5, 1e-6):
                    return function, factor, shift
    raise Unreadable(f"the operator {trace.graph.producers[name].op_type!r}")


def _bottlenecks(trace: Trace, name: str) -> Iterator[str]:
    """Yield the tensors from which alone this one is computed, from the nearest to the model."""
    graph, frontier = trace.graph, {name}
    for _ in range(_MOST_NODES):
        last = max(frontier, key=graph.ranks.__getitem__)
        if last not in trace.modelled or graph.producers[last].op_type in MODELS | LAYERS:
            return
        frontier = (frontier - {last}) | (trace.sources.keys() & graph.reads[last])
        if len(frontier) == 1:
            yield from frontier


def _candidates(
    argument: str, points: Floats, at_minus_one: float
) -> Iterator[tuple[Function, Floats]]:
    alphas = {"leaky_relu": -at_minus_one, "elu": at_minus_one / np.expm1(-1)}
    for activation in get_args(Activation):
        alpha = float(f"{alphas.get(activation, 1.0):.7g}")
        link = None if (named := links.named(activation)) == links.UNKNOWN else named
        expected = ACTIVATIONS[activation](points.copy(), alpha)
        yield Function(argument, link, activation, alpha), expected
    for link in _OTHER_LINKS:
        yield Function(argument, link), link(points)
