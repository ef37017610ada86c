"""Which columns each entry of a tensor reads, and which labels the graph knows in them.

One row is run through the whole graph, which shows each tensor's shape and each constant's value.
A tensor is then a flat list of entries. An operator that is not listed here makes each of its
entries of all the entries that it is given, so it does no harm where it reads a single column.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shapframe._types import Floats, Ints
from shapframe.models.adapters.onnx.graph import (
    LAYERS,
    MODELS,
    MOVES,
    RESHAPES,
    Graph,
    Node,
    attribute,
    data_inputs,
    labels_in,
)
from shapframe.models.adapters.onnx.inputs import Input
from shapframe.models.model import Source, joined_source
from shapframe.models.tracing import Levels, merged_levels

ELEMENTWISE = {
    *("Scaler", "Imputer", "Binarizer", "LabelEncoder", "CategoryMapper", "BatchNormalization"),
    *("Cast", "CastLike", "Where", "IsNaN", "IsInf", "Clip", "Min", "Max", "Sum", "Mean"),
    *("Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Sign", "Reciprocal", "Sqrt", "Exp", "Log"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Not", "And", "Or", "Xor"),
    *("Floor", "Ceil", "Round", "Mod", "Sin", "Cos", "Erf", "Relu", "Sigmoid", "Tanh", "Softplus"),
}
"""Each entry of the output reads the entries in its own place, after broadcasting."""
_KEEP_LABELS = ("Cast", "Imputer", "Where")
_LOOKUPS = {"OneHotEncoder": "cats_", "LabelEncoder": "keys_"}


class Trace:
    """A graph's tensors for one row."""

    def __init__(
        self, graph: Graph, inputs: Sequence[Input], outputs: list[str], row: pd.DataFrame
    ) -> None:
        self.graph, self.inputs, self.n_columns = graph, inputs, row.shape[1]
        names = graph.behind(outputs)
        names = graph.behind([*names, *(graph.margins[n] for n in names if n in graph.margins)])
        computed = [name for name in names if name in graph.producers]
        session = graph.part(computed, inputs, lenient=True)
        given = {entry.name: entry(row).reshape(entry.shape) for entry in session.inputs}
        self.values: dict[str, Any] = given | dict(zip(computed, session.run(given), strict=True))
        for name in graph.initializers.keys() & names:
            self.values[name] = graph.constant(name)

        self.sources: dict[str, list[Source]] = {e.name: list(e.positions) for e in inputs}
        """What each entry reads, for each tensor that depends on the row."""
        self._unchanged = {e.name: np.array(e.positions) for e in inputs}
        """For each entry, the position of the column whose label it holds, or -1."""
        self.modelled: set[str] = set()
        """The tensors that come from a model or a layer, or after one."""
        self._moves: dict[str, Ints] = {}
        for name in computed:
            node = graph.producers[name]
            varying = [read for read in graph.reads[name] if read in self.sources]
            if varying and node.op_type not in ("Shape", "Size", "ConstantOfShape"):
                self.sources[name], self._unchanged[name] = self._traced(node, name, varying)
                if node.op_type in MODELS | LAYERS or not self.modelled.isdisjoint(varying):
                    self.modelled.add(name)

    def size(self, name: str) -> int:
        """A sequence counts as one entry."""
        return self.values[name].size if isinstance(self.values[name], np.ndarray) else 1

    def numbered(self, name: str, first: int = 0) -> NDArray[Any]:
        """Return a tensor of this one's shape, which holds the numbers of its entries."""
        return first + np.arange(self.size(name)).reshape(np.shape(self.values[name]))

    def spread(self, operand: str, name: str) -> Ints:
        """For each entry of a tensor, return the entry of an operand that is broadcast to it."""
        if self.size(operand) == self.size(name):
            return np.arange(self.size(name))
        return np.broadcast_to(self.numbered(operand), self.values[name].shape).ravel()

    def moves(self, name: str) -> Ints | None:
        """If a node only arranges entries, find each among those of its `data_inputs`."""
        node = self.graph.producers[name]
        data = data_inputs(node)
        if node.op_type not in MOVES or any(n in self.sources for n in {*node.input} - {*data}):
            return None
        if node.op_type in RESHAPES:
            return np.arange(self.size(name))
        if name not in self._moves:
            firsts = np.cumsum([0, *map(self.size, data)])
            numbers = {n: self.numbered(n, first) for n, first in zip(data, firsts, strict=False)}
            shapes = {n: self.values[n] for n in node.input if n and n not in data}
            tensors = shapes | numbers
            self._moves[name] = self.graph.between(tensors, name).run(tensors)[0].ravel()
        return self._moves[name]

    def response(self, earlier: str, name: str, points: Floats) -> Floats:
        """Compute a tensor from an earlier one, whose entries are each row of `points` in turn."""
        example = self.values[earlier]
        session = self.graph.between({earlier: example}, name)
        tensors = points.astype(example.dtype).reshape(len(points), *example.shape)
        return np.array([session.run({earlier: x})[0].ravel() for x in tensors], dtype=np.float64)

    def levels(self) -> Levels:
        """Return the labels of the encoders, for columns that reach them unchanged or imputed."""
        texts = {i for entry in self.inputs if entry.dtype.kind == "O" for i in entry.positions}
        pairs = []
        for node in self.graph.nodes_behind(self.sources):
            if node.op_type in _LOOKUPS and node.input[0] in self.sources:
                labels = labels_in(node, _LOOKUPS[node.op_type])
                for position in self._unchanged[node.input[0]].tolist():
                    # An imputer of text looks up the one label that stands for a missing value.
                    is_encoder = len(labels) > 1 or node.op_type == "OneHotEncoder"
                    if (
                        position >= 0
                        and is_encoder
                        and isinstance(labels[0], str) == (position in texts)
                    ):
                        pairs.append((position, labels))
        return merged_levels(pairs)

    def _traced(self, node: Node, name: str, varying: list[str]) -> tuple[list[Source], Ints]:
        size, operator = self.size(name), node.op_type
        changed = np.full(size, -1)
        if (moves := self.moves(name)) is not None:
            data = [(n, self.size(n)) for n in data_inputs(node)]
            sources = [s for n, count in data for s in self.sources.get(n, [frozenset()] * count)]
            unchanged = [self._unchanged.get(n, np.full(count, -1)) for n, count in data]
            return [sources[i] for i in moves], np.concatenate(unchanged)[moves]
        if operator in ELEMENTWISE:
            places = {n: self.spread(n, name) for n in varying}
            operands = zip(*([self.sources[n][i] for i in places[n]] for n in places), strict=True)
            if operator in _KEEP_LABELS:
                changed = np.max([self._unchanged[n][places[n]] for n in places], axis=0)
            return list(map(joined_source, operands)), changed
        is_embedding = operator == "Gather" and node.input[0] not in varying
        if operator == "OneHotEncoder" or (is_embedding and not attribute(node, "axis")):
            looked_up = self.sources[varying[0]]
            return [s for s in looked_up for _ in range(size // len(looked_up))], changed
        return [joined_source(s for n in varying for s in self.sources[n])] * size, changed
