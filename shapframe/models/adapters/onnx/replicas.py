"""Turn a sum into a composition of leaves, whose features onnxruntime computes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.algorithms.dense import Layer
from shapframe.core import links
from shapframe.core.leaves import Leaf
from shapframe.models import composition
from shapframe.models.adapters.onnx.functions import Function
from shapframe.models.adapters.onnx.graph import MOVES, Unreadable, attribute
from shapframe.models.adapters.onnx.inputs import KIND
from shapframe.models.adapters.onnx.sessions import Session
from shapframe.models.adapters.onnx.sums import Reader, Scores, Sum
from shapframe.models.adapters.onnx.tracing import ELEMENTWISE
from shapframe.models.adapters.onnx.trees import CodedFeature
from shapframe.models.composition import Composition
from shapframe.models.expressions import Linear, network
from shapframe.models.model import Calls, Model, Replica, columns_of
from shapframe.models.preprocessing import OpenEndedStep

_COPIABLE = {
    *MOVES,
    *(ELEMENTWISE - {"Mod", "Sin", "Cos"}),
    *("OneHotEncoder", "ArgMax", "ReduceSum", "ReduceProd", "Constant", "ConstantOfShape", "Shape"),
}
"""What these operators do to a column shows at the values that they store, and on a grid."""
_MOST_STORED = 1024
"""A longer constant holds no values of a column, but weights."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns a frame into the (features, rows) matrix that a leaf's node is given."""

    session: Session
    n_features: int
    coded: Sequence[CodedFeature]
    stored: list[Any]
    """What saving needs to know of the nodes: the values that they hold, and any open-ended one."""

    def __call__(self, frame: pd.DataFrame) -> Floats:
        if not len(frame):
            return np.empty((self.n_features, 0))
        matrix = self.session(frame).T
        return np.vstack([matrix, *(extra(matrix) for extra in self.coded)])


class Composer:
    """Makes the compositions of one graph. Leaves that read the same tensors share a session."""

    def __init__(self, read: Reader) -> None:
        self.read, self.trace = read, read.trace
        self._encoders: dict[tuple[str, ...], tuple[Session, list[Any]]] = {}

    def __call__(self, total: Sum) -> Composition:
        terms = {term: weights for term, weights in total.terms.items() if weights.any()}
        parts = []
        for term, weights in (terms or total.terms).items():
            if isinstance(term, Scores):
                parts.append(self._member(term.leaf, [term.tensor], term.coded).affine(weights))
            elif isinstance(term, str):
                parts.append(self._member(Linear(weights, np.zeros(len(total))), [term]))
            else:
                parts.append(self._function(term, weights))
        if not parts:
            raise Unreadable("")
        return composition.total(parts, 1.0, total.intercept)

    def _function(self, function: Function, weights: Floats) -> Composition:
        if function.link is None or function in self.read.hidden:
            try:
                layers, tensors = self._layers(function)
                last = Layer(weights, np.zeros(weights.shape[1]))
                return self._member(network([*layers, last]), tensors)
            except Unreadable:
                if function.link is None:
                    raise
        if function.link == links.UNKNOWN:
            raise Unreadable("a transform of scores that is neither logistic nor softmax")
        return self(self.read(function.argument)).then(function.link).affine(weights)

    def _layers(self, function: Function) -> tuple[list[Layer], list[str]]:
        """Return the layers of a network up to this activation, and the tensors that it reads."""
        sums = self.read(function.argument)
        tensors = [term for term in sums.terms if isinstance(term, str)]
        first, *others = sums.terms
        if function.activation and len(tensors) == len(sums.terms):
            earlier: list[Layer] = []
        elif function.activation and isinstance(first, Function) and not others:
            earlier, tensors = self._layers(first)
        else:
            raise Unreadable("an activation that is not in a chain of dense layers")
        weights = np.vstack(list(sums.terms.values()))
        layer = Layer(weights, sums.intercept, function.activation, function.alpha)
        return [*earlier, layer], tensors

    def _member(
        self, leaf: Leaf, tensors: list[str], coded: Sequence[CodedFeature] = ()
    ) -> Composition:
        sources = [source for name in tensors for source in self.trace.sources[name]]
        sources += [sources[extra.feature] for extra in coded]
        counts = {len(columns_of(source)) for source in sources}
        if leaf.is_additive and 1 not in counts:  # Then the features would do all the work.
            raise Unreadable("a part that is neither trees nor additive")
        if (key := tuple(tensors)) not in self._encoders:
            self._encoders[key] = self.trace.graph.part(key, self.trace.inputs), self._stored(key)
        session, stored = self._encoders[key]
        tested = [value for extra in coded for value in extra.values.tolist()]
        replica = Replica(
            leaf,
            Encoder(session, len(sources), coded, stored + tested),
            tuple(sources),
            self.read.precision,
        )
        member = Model(KIND, Calls(replica.predict), structure=replica)
        return composition.margin(member.with_outputs(leaf.n_outputs), self.trace.n_columns)

    def _stored(self, tensors: Sequence[str]) -> list[Any]:
        trace, stored = self.trace, list[Any]()
        for node in trace.graph.nodes_behind(tensors):
            if node.op_type not in _COPIABLE:
                stored.append(OpenEndedStep(node.op_type))
                continue
            constants = (
                trace.values[name] for name in node.input if name and name not in trace.sources
            )
            arrays = [array for array in constants if array.size <= _MOST_STORED]
            arrays += [attribute(node, entry.name) for entry in node.attribute]
            stored += [value for array in arrays for value in np.ravel(array).tolist()]
        return list(dict.fromkeys(stored))
