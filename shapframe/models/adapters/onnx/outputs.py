"""Which of a graph's outputs are its scores, and which classes those belong to."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from shapframe.models.adapters.onnx.graph import DOUBLE, FLOAT, MODELS, Graph, attribute, labels_in

_SCORES = (FLOAT, DOUBLE, 10, 0)
"""The third is float16. A sequence, and a tensor whose type is not declared, have the last."""
_TABLES = ("ArrayFeatureExtractor", "Gather", "GatherND")


class Decision(NamedTuple):
    """How a graph chooses its label."""

    scores: str
    classes: Sequence[Hashable] | None
    """They are None for the positions of the scores."""
    operator: str


def decision_of(graph: Graph) -> Decision | None:
    """Return None if no output is a choice of one class."""
    decisions = (_decision(graph, output.name) for output in graph.proto.graph.output)
    return next(filter(None, decisions), None)


def score_tensors(graph: Graph) -> list[str]:
    """Return the outputs of floats. A graph that gives only a label has its scores inside."""
    names = []
    for output in graph.proto.graph.output:
        node = graph.producers.get(graph.origin(output.name))
        if node and node.op_type == "ZipMap":
            names.append(node.input[0])
        elif output.type.tensor_type.elem_type in _SCORES and not _decision(graph, output.name):
            names.append(output.name)
    if not names:
        decision = decision_of(graph)
        names = [decision.scores] if decision else [out.name for out in graph.proto.graph.output]
    return [_oriented(graph, name) for name in names]


def _oriented(graph: Graph, scores: str) -> str:
    """An SVM without probabilities has its scores the wrong way round, so its margin stands in."""
    node = graph.producers.get(name := graph.origin(scores))
    is_plain = node and node.op_type == "SVMClassifier" and attribute(node, "prob_a") is None
    return graph.margins.get(name, scores) if is_plain else scores


def classes_of(graph: Graph, n_scores: int) -> tuple[Hashable, ...] | None:
    """Return a class for each score, or two for a single one, if the graph names them."""
    for output in graph.proto.graph.output[::-1]:
        node = graph.producers.get(graph.origin(output.name))
        if node and node.op_type == "ZipMap":
            classes: Sequence[Hashable] = labels_in(node, "classlabels_")
        elif decision := _decision(graph, output.name):
            classes = decision.classes or range(n_scores)
        else:
            continue
        if len(classes) == max(n_scores, 2):
            return tuple(classes)
    return None


def _decision(graph: Graph, label: str) -> Decision | None:
    """Follow a label back, through any table of names, to the node that chooses it."""
    if (node := graph.producers.get(name := graph.origin(label))) is None:
        return None
    if node.op_type in MODELS and name != node.output[-1]:
        return Decision(node.output[-1], labels_in(node, "classlabels_"), node.op_type)
    if node.op_type == "ArgMax":
        return Decision(node.input[0], None, node.op_type)
    if node.op_type == "LabelEncoder":
        names: Any = dict(zip(labels_in(node, "keys_"), labels_in(node, "values_"), strict=False))
    elif node.op_type in _TABLES and (table := graph.constant(node.input[0])) is not None:
        names = dict(enumerate(table.ravel().tolist()))
    else:
        return None
    if (inner := _decision(graph, node.input[-1])) is None:
        return None
    return inner._replace(classes=[names.get(key) for key in inner.classes or range(len(names))])
