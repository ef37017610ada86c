"""Read a tensor as a weighted sum of terms: features, trees, kernels and functions of other sums.

A feature is an entry of a tensor that no model has touched, which onnxruntime computes for us.
"""

from dataclasses import dataclass

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.algorithms.radial import RadialBasis
from shapframe.core.leaves import Leaf
from shapframe.models.adapters.onnx import trees
from shapframe.models.adapters.onnx.functions import Function, function_behind, transform_of
from shapframe.models.adapters.onnx.graph import (
    LAYERS,
    MODELS,
    TREES,
    Node,
    Unreadable,
    attribute,
    data_inputs,
)
from shapframe.models.adapters.onnx.tracing import Trace
from shapframe.models.model import FLOAT32


@dataclass(frozen=True, eq=False)
class Scores:
    """The outputs of a leaf, whose features are the entries of a tensor and then the coded ones."""

    leaf: Leaf
    tensor: str
    coded: tuple[trees.CodedFeature, ...] = ()


Term = str | Scores | Function
"""A name stands for the entries of that tensor, as features."""


@dataclass(frozen=True, eq=False)
class Sum:
    """An intercept for each entry, and for each term its weights, (the term's width, entries)."""

    terms: dict[Term, Floats]
    intercept: Floats

    @classmethod
    def of(cls, term: Term, width: int) -> "Sum":
        return cls({term: np.eye(width)}, np.zeros(width))

    @classmethod
    def side_by_side(cls, sums: list["Sum"]) -> "Sum":
        heights = {term: len(weights) for part in sums for term, weights in part.terms.items()}
        terms = {
            term: np.hstack([part.terms.get(term, np.zeros((n, len(part)))) for part in sums])
            for term, n in heights.items()
        }
        return cls(terms, np.concatenate([part.intercept for part in sums]))

    def __len__(self) -> int:
        return len(self.intercept)

    def __getitem__(self, entries: Ints | list[int]) -> "Sum":
        return Sum({t: w[:, entries] for t, w in self.terms.items()}, self.intercept[entries])

    def __add__(self, other: "Sum") -> "Sum":
        terms = {term: self.terms.get(term, 0) + w for term, w in other.terms.items()}
        return Sum(self.terms | terms, self.intercept + other.intercept)

    def scaled(self, factors: Floats | float, shift: Floats | float = 0.0) -> "Sum":
        terms = {term: weights * factors for term, weights in self.terms.items()}
        return Sum(terms, self.intercept * factors + shift)

    def mixed(self, matrix: Floats, shift: Floats | float = 0.0) -> "Sum":
        terms = {term: weights @ matrix for term, weights in self.terms.items()}
        return Sum(terms, self.intercept @ matrix + shift)

    def for_both_classes(self, total: float) -> "Sum":
        """Put the other class's score before its own, so that the two add up to a total."""
        return self.mixed(np.array([[-1.0, 1.0]]), np.array([total, 0.0]))


class Reader:
    """Reads each tensor once, from the outputs backwards."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.graph = trace, trace.graph
        self.hidden: set[Term] = set()
        """The terms that a matrix product reads, as it does the hidden layer of a network."""
        self.precision = FLOAT32
        self._sums: dict[str, Sum] = {}

    def __call__(self, name: str) -> Sum:
        if name not in self._sums:
            if name not in self.trace.sources:
                self._sums[name] = Sum({}, self._constant(name).ravel())
            elif name not in self.trace.modelled:
                self._sums[name] = Sum.of(name, self.trace.size(name))
            else:
                self._sums[name] = self._read(self.graph.producers[name], name)
        return self._sums[name]

    def _read(self, node: Node, name: str) -> Sum:
        trace = self.trace
        if name in self.graph.margins and (function := transform_of(trace, name)):
            scores = Sum.of(function, trace.size(function.argument))
            return scores if len(scores) == trace.size(name) else scores.for_both_classes(1)
        if node.op_type in MODELS and name == node.output[-1]:
            return self._model(node, trace.values[name].ravel())
        if node.op_type == "SequenceConstruct":
            return Sum.side_by_side(list(map(self, node.input)))
        if (moves := trace.moves(name)) is not None:
            return Sum.side_by_side(list(map(self, data_inputs(node))))[moves]
        if (affine := self._affine(node, name)) is not None:
            return affine
        function, factor, shift = function_behind(trace, name)
        return Sum.of(function, trace.size(name)).scaled(factor, shift)

    def _constant(self, name: str) -> Floats:
        return np.asarray(self.trace.values[name], dtype=np.float64)

    def _affine(self, node: Node, name: str) -> Sum | None:
        """Return None unless the node's output is a weighted sum of its inputs' entries."""
        trace, operator, inputs = self.trace, node.op_type, [n for n in node.input if n]
        varies = [n in trace.sources for n in inputs]

        def operand(k: int) -> Sum:
            return self(inputs[k])[trace.spread(inputs[k], name)]

        if trace.values[name].dtype not in (np.float32, np.float64):
            return None
        if operator in ("Add", "Sum", "Mean"):
            total = sum(map(operand, range(1, len(inputs))), operand(0))
            return total.scaled(1 / len(inputs) if operator == "Mean" else 1)
        if operator == "Sub":
            return operand(0) + operand(1).scaled(-1)
        if operator == "Mul" and not varies[0]:
            return operand(1).scaled(operand(0).intercept)
        if operator in LAYERS and not varies[1] and not attribute(node, "transA"):
            matrix = self._constant(inputs[1]) * attribute(node, "alpha", 1.0)
            matrix = matrix.T if attribute(node, "transB") else matrix
            if matrix.size != trace.size(inputs[0]) * trace.size(name):
                return None
            product = self._product(inputs[0], matrix.reshape(-1, trace.size(name)))
            self.hidden.update(product.terms)
            beta = attribute(node, "beta", 1.0)
            return product + operand(2).scaled(beta) if inputs[2:] else product
        if any(varies[1:]):
            return None
        match operator:
            case "Cast" | "Neg":
                return operand(0).scaled(-1 if operator == "Neg" else 1)
            case "Mul" | "Div":
                return operand(0).scaled(operand(1).intercept ** (1 if operator == "Mul" else -1))
            case "Scaler":
                offset, scale = attribute(node, "offset"), attribute(node, "scale")
                return operand(0).scaled(scale, -offset * scale)
            case "BatchNormalization" if trace.values[name].ndim == 2:
                scale, bias, mean, variance = map(self._constant, inputs[1:])
                spread = np.sqrt(variance + attribute(node, "epsilon", 1e-5))
                return operand(0).scaled(1, -mean).scaled(scale / spread, bias)
            case "ReduceSum" | "ReduceMean":
                each_entry = np.eye(trace.size(inputs[0]))
                return self(inputs[0]).mixed(trace.response(inputs[0], name, each_entry))
        return None

    def _product(self, name: str, weights: Floats) -> Sum:
        """Multiply a tensor by a matrix. One that we cannot read may still serve as features."""
        features = Sum({name: weights}, np.zeros(weights.shape[1]))
        try:
            return self(name).mixed(weights) if name in self.trace.modelled else features
        except Unreadable:
            return features

    def _model(self, node: Node, example: Floats) -> Sum:
        """Read the scores of a node that does not transform them. `example` has those of a row."""
        tensor, n_features = node.input[0], self.trace.size(node.input[0])
        if node.op_type in TREES:
            is_double = self.trace.values[tensor].dtype == np.float64
            ensemble, coded, weights, intercept = trees.scores(node, n_features, is_double, example)
            return Sum({Scores(ensemble, tensor, tuple(coded)): weights}, intercept)
        coefficients = attribute(node, "coefficients")
        if node.op_type.startswith("SVM"):
            return self._support_vectors(node, coefficients, len(example))
        weights = coefficients.reshape(-1, n_features).T
        margins = self._product(tensor, weights).scaled(1, attribute(node, "intercepts", 0.0))
        is_whole = len(margins) == len(example)
        return margins if is_whole else margins.for_both_classes(np.round(example.sum()))

    def _support_vectors(self, node: Node, coefficients: Floats, n_scores: int) -> Sum:
        tensor, kernel = node.input[0], attribute(node, "kernel_type", "LINEAR")
        n_features, rho = self.trace.size(tensor), attribute(node, "rho")
        vectors = attribute(node, "support_vectors", np.empty(0)).reshape(-1, n_features)
        is_plain = len(vectors) == len(coefficients) and not attribute(node, "one_class")
        if kernel not in ("LINEAR", "RBF") or not is_plain:
            raise Unreadable("")
        if kernel == "LINEAR":
            weights = vectors.T @ coefficients[:, None]
            decision = self._product(tensor, weights).scaled(1, rho)
            # onnxruntime sums over the support vectors, whose large terms mostly cancel.
            sizes = (np.abs(coefficients) @ np.abs(vectors)).sum()
            self.precision = max(self.precision, FLOAT32 * sizes / (np.abs(weights).sum() or sizes))
        else:
            gammas = np.full(n_features, attribute(node, "kernel_params")[0])
            leaf = RadialBasis(vectors, gammas, coefficients[:, None], rho)
            decision = Sum.of(Scores(leaf, tensor), 1)
        return decision.for_both_classes(0) if n_scores == 2 else decision
