"""The nodes of a graph and how they connect. Any part of it can be cut out and run."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapframe.errors import FileFormatError
from shapframe.models.adapters.onnx.files import messages_in
from shapframe.models.adapters.onnx.inputs import Declaration, Input
from shapframe.models.adapters.onnx.sessions import Session, Tensors

Node = Any
TREES = {"TreeEnsembleRegressor", "TreeEnsembleClassifier", "TreeEnsemble"}
MODELS = TREES | {"LinearRegressor", "LinearClassifier", "SVMRegressor", "SVMClassifier"}
"""These operators hold a whole model. Their last output has its scores."""
LAYERS = {"MatMul", "Gemm"}
RESHAPES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Dropout"}
MOVES = RESHAPES | {"Concat", "Gather", "ArrayFeatureExtractor", "Slice", "Split", "Transpose"}
"""These operators choose and arrange entries, and change none."""
FLOAT, DOUBLE = 1, 11
_WHOLE_NUMBERS = (6, 7, 9)
"""These are the standard's numbers for int32, int64 and bool."""


class Unreadable(Exception):
    """A part of the graph has no copy. The message is a noun phrase that names the part."""


def attribute(node: Node, name: str, default: Any = None) -> Any:
    """Return text as `str`, and a list or a tensor as a flat array, in which texts are objects."""
    from onnx import TensorProto, helper, numpy_helper

    for entry in node.attribute:
        if entry.name in (name, f"{name}_as_tensor"):
            value = helper.get_attribute_value(entry)
            if isinstance(value, TensorProto):
                return numpy_helper.to_array(value).ravel()
            if entry.type == entry.STRINGS:
                texts = {text: text.decode(errors="replace") for text in set(value)}
                return np.array([texts[text] for text in value], dtype=object)
            if isinstance(value, list):
                return np.array(value, np.int64 if entry.type == entry.INTS else None)
            return value.decode(errors="replace") if isinstance(value, bytes) else value
    return default


def labels_in(node: Node, prefix: str) -> list[Any]:
    """Return the list that has an attribute for each type, such as "keys_strings"."""
    lists = (
        attribute(node, entry.name) for entry in node.attribute if entry.name.startswith(prefix)
    )
    return [label for labels in lists for label in labels.tolist()]


def data_inputs(node: Node) -> list[str]:
    """Return the tensors whose entries one of the `MOVES` arranges."""
    return list(dict.fromkeys(node.input if node.op_type == "Concat" else node.input[:1]))


class Graph:
    """A model's graph, in which each node that transforms its scores has a twin that does not."""

    def __init__(self, proto: Any) -> None:
        self.proto, nodes = proto, list(proto.graph.node)
        self.margins: dict[str, str] = {}
        """For each tensor of transformed scores, the tensor of the scores as they were."""
        for node in proto.graph.node:
            if node.op_type in MODELS and (twins := _untransformed(node)):
                nodes += twins
                self.margins[node.output[-1]] = twins[-1].output[-1]
        self.producers: dict[str, Node] = {name: n for n in nodes for name in n.output if name}
        self.reads = {name: _reads(node) for name, node in self.producers.items()}
        try:
            order = TopologicalSorter(self.reads).static_order()
            self.ranks = {name: rank for rank, name in enumerate(order)}
        except CycleError:
            raise FileFormatError("This ONNX model is damaged: its graph has a cycle.") from None
        self.initializers = {tensor.name: tensor for tensor in proto.graph.initializer}
        inputs = (entry for entry in proto.graph.input if entry.name not in self.initializers)
        self.inputs = {entry.name: entry.type for entry in inputs}
        for target in (FLOAT, DOUBLE):
            for name in self._only_cast_to(target):
                self.inputs[name].tensor_type.elem_type = target

    def declarations(self) -> list[Declaration]:
        coded = {
            self.origin(node.input[0])
            for node in self.proto.graph.node
            if node.op_type in TREES and any(b"BRANCH_EQ" in e.strings for e in node.attribute)
        }
        return [_declaration(name, kind, name in coded) for name, kind in self.inputs.items()]

    def constant(self, name: str) -> NDArray[Any] | None:
        """Return a tensor that the graph holds as it is."""
        from onnx import numpy_helper

        if name in self.initializers:
            return numpy_helper.to_array(self.initializers[name])
        node = self.producers.get(name)
        return attribute(node, "value") if node and node.op_type == "Constant" else None

    def behind(self, names: Iterable[str], ends: Collection[str] = ()) -> list[str]:
        """Return these tensors and all that they are computed from, each after what it reads."""
        seen, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                pending += () if name in ends else self.reads.get(name, ())
        return sorted(seen, key=lambda name: self.ranks.get(name, -1))

    def nodes_behind(self, names: Iterable[str], ends: Collection[str] = ()) -> list[Node]:
        computed = (name for name in self.behind(names, ends) if name not in ends)
        nodes = (self.producers[name] for name in computed if name in self.producers)
        return list({id(node): node for node in nodes}.values())

    def origin(self, name: str) -> str:
        """Follow a tensor back through the nodes that only give it another shape or type."""
        while name in self.producers and self.producers[name].op_type in (*RESHAPES, "Cast"):
            name = self.producers[name].input[0]
        return name

    def part(
        self, outputs: Sequence[str], inputs: Sequence[Input], lenient: bool = False
    ) -> Session:
        """Cut out what computes some tensors. If `lenient`, its encoders take any label."""
        needed = set(self.behind(outputs))
        inputs = [entry for entry in inputs if entry.name in needed]
        nodes = self.nodes_behind(outputs)
        if lenient:
            nodes = [without(n, ["zeros"]) if n.op_type == "OneHotEncoder" else n for n in nodes]
        shapes = {e.name: (e.dtype, [None if n < 0 else n for n in e.shape]) for e in inputs}
        return Session(self._content(nodes, shapes, outputs), outputs, inputs)

    def between(self, tensors: Tensors, output: str) -> Session:
        """Cut out what computes a tensor from others, which are shaped like these."""
        shapes = {name: (tensor.dtype, tensor.shape) for name, tensor in tensors.items()}
        nodes = self.nodes_behind([output], tensors)
        return Session(self._content(nodes, shapes, [output]), [output])

    def _content(
        self, nodes: list[Node], inputs: Mapping[str, Any], outputs: Sequence[str]
    ) -> bytes:
        from onnx import ValueInfoProto, helper

        read = {*outputs, *(name for node in nodes for name in _reads(node))}.difference(inputs)
        graph = helper.make_graph(
            nodes,
            "part",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
                for name, (dtype, shape) in inputs.items()
            ],
            [ValueInfoProto(name=name) for name in dict.fromkeys(outputs)],
            [self.initializers[name] for name in sorted(read & self.initializers.keys())],
            sparse_initializer=self.proto.graph.sparse_initializer,
        )
        return helper.make_model(
            graph,
            opset_imports=self.proto.opset_import,
            functions=self.proto.functions,
            ir_version=max(self.proto.ir_version, 4),  # Before, initializers had to be inputs too.
        ).SerializeToString()

    def _only_cast_to(self, target: int) -> set[str]:
        """Find the inputs of integers that all become floats before anything is done with them.

        A converter declares the dtypes of its example row. Taken as floats, these inputs give the
        same results, and take fractions and missing values as the original model did.
        """
        names = {
            n for n, kind in self.inputs.items() if kind.tensor_type.elem_type in _WHOLE_NUMBERS
        }
        nodes = self.nodes_behind(self.producers)
        while True:
            origins, refused = {name: {name} for name in names}, set[str]()
            for node in nodes:
                reached = [name for name in _reads(node) if name in origins]
                sources = set[str]().union(*(origins[name] for name in reached))
                takes_floats = node.op_type in MODELS | {"Scaler"} and target == FLOAT
                if node.op_type in MOVES and set(reached) == set(data_inputs(node)):
                    origins |= dict.fromkeys(node.output, sources)
                elif not (
                    takes_floats or (node.op_type == "Cast" and attribute(node, "to") == target)
                ):
                    refused |= sources
            if not refused:
                return names
            names -= refused


def without(node: Node, attributes: Collection[str]) -> Node:
    """Copy a node, with the defaults in place of some attributes."""
    kept = [entry for entry in node.attribute if entry.name not in attributes]
    fields = {
        name: getattr(node, name) for name in ("op_type", "domain", "name", "input", "output")
    }
    return type(node)(attribute=kept, **fields)


def _untransformed(node: Node) -> list[Node]:
    """Return the nodes that compute a model's margins, unless those are its scores.

    Of two classes, an SVM's first score is the one that rises with the chance of the second.
    """
    from onnx import helper

    is_pair = node.op_type == "SVMClassifier" and len(labels_in(node, "classlabels_")) == 2
    if not is_pair and attribute(node, "post_transform", 0) in (0, "NONE"):
        return []
    twin = without(node, ["post_transform", *(["prob_a", "prob_b"] if is_pair else [])])
    twin.name, twin.output[:] = "", [f"{name} untransformed" for name in node.output]
    if not is_pair:
        return [twin]
    names = twin.output[-1:], [f"{node.output[-1]} decision"]
    first = helper.make_node("LinearRegressor", *names, domain=node.domain, coefficients=[1.0, 0.0])
    return [twin, first]


def _reads(node: Node) -> list[str]:
    """A subgraph may read any tensor around it."""
    has_subgraph = any(entry.type in (entry.GRAPH, entry.GRAPHS) for entry in node.attribute)
    nodes = messages_in(node, type(node)) if has_subgraph else [node]
    return [name for inner in nodes for name in inner.input if name]


def _declaration(name: str, kind: Any, takes_codes: bool) -> Declaration:
    from onnx import TensorProto

    if (form := kind.WhichOneof("value")) != "tensor_type":
        return Declaration(name, str(form).removesuffix("_type"), [])
    element = TensorProto.DataType.Name(kind.tensor_type.elem_type).lower()
    shape = [axis.dim_value for axis in kind.tensor_type.shape.dim]
    return Declaration(name, f"tensor({element})", shape, takes_codes)
