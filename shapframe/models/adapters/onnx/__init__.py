"""ONNX models: a `ModelProto`, an `InferenceSession`, or the path of a file.

onnxruntime gives every prediction, and computes the features too. We copy only the nodes that come
after those. Neither it nor onnx is imported before a model needs them.
"""

from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import links
from shapframe.errors import FileFormatError, import_extra
from shapframe.models.adapters.onnx import files, scales
from shapframe.models.adapters.onnx.graph import TREES, Graph
from shapframe.models.adapters.onnx.inputs import KIND, Declaration, Layout
from shapframe.models.adapters.onnx.outputs import classes_of, score_tensors
from shapframe.models.adapters.onnx.sessions import RefusedRowsError, Session
from shapframe.models.adapters.onnx.tracing import Trace
from shapframe.models.adapters.onnx.trees import DamagedTreesError, Forest
from shapframe.models.estimators import is_a
from shapframe.models.model import Calls, Describe, Model, Opaque

DescribeOn = Callable[[Layout, pd.DataFrame | None], Model]
"""Describes a model with a few rows of the columns that it reads, or else with made-up ones."""


def read(model: Any, describe: Describe) -> Model:
    if not _is_session(model):
        return _of_graph(_proto(model), None)
    try:
        return _of_graph(_proto(model), model)
    except DamagedTreesError:
        raise
    except (FileFormatError, OSError, ImportError) as error:  # The session itself still runs.
        return _from_outside(model, Opaque("a graph that cannot be read again", str(error)))


def black_box(model: Any) -> Model:
    if _is_session(model):
        return _from_outside(model, Opaque())
    content = _proto(model).SerializeToString()
    return _from_outside(Session(content, []).load(), Opaque(), content)


def _is_session(model: object) -> bool:
    return is_a(model, "InferenceSession", library="onnxruntime")


def _proto(model: Any) -> Any:
    """Return a copy of the model that holds all its data, and whose trees are sound."""
    import_extra("onnxruntime", "onnx")
    onnx = import_extra("onnx", "onnx")
    if _is_session(model):
        model = getattr(model, "_model_path", None) or getattr(model, "_model_bytes", None) or b""
    elif isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    if isinstance(model, bytes):
        proto = files.parsed(model, "This ONNX model", None)
    else:
        path = Path(model).expanduser()
        proto = files.parsed(path.read_bytes(), str(path), path.parent)
    for node in files.messages_in(proto, onnx.NodeProto):
        if node.op_type in TREES:
            Forest.of(node)
    return proto


def _of_graph(proto: Any, session: Any) -> Model:
    graph = Graph(proto)
    outputs = score_tensors(graph)
    describe = partial(_from_inside, graph, outputs, session)
    return _on_any_rows(describe, graph.declarations(), graph.behind(outputs))


def _on_any_rows(
    describe: DescribeOn,
    declared: list[Declaration],
    read: Collection[str],
    rows: pd.DataFrame | None = None,
) -> Model:
    """Describe a model on made-up rows. If it refuses those or has no width, await real ones."""
    layout = Layout.of(declared, read, rows)
    if rows is not None and len(rows):
        return layout.with_unread(describe(layout, layout.first_rows(rows)))
    if layout.signature.columns is not None:
        with suppress(RefusedRowsError):
            return layout.with_unread(describe(layout, None))
    refine = partial(_on_any_rows, describe, declared, read)
    return Model(KIND, Calls(partial(_refined_call, refine)), layout.signature, refine=refine)


def _refined_call(refine: Callable[[pd.DataFrame], Model], frame: pd.DataFrame) -> Any:
    return refine(frame).calls.raw(frame)


def _from_inside(
    graph: Graph, outputs: list[str], session: Any, layout: Layout, rows: pd.DataFrame | None
) -> Model:
    """`session` is the user's, if there is one. Its file may have changed since it was loaded."""
    example = layout.made_up() if rows is None else rows
    if layout.batch and _takes_any_batch(graph, outputs, layout, example):
        layout = layout.with_free_batch()
    trace = None
    if (layout.batch or 1) == 1:
        with suppress(RefusedRowsError, FileFormatError):  # Then it may still run as a whole.
            trace = Trace(graph, layout.inputs, outputs, example.iloc[:1])
    if trace:
        trace.inputs = (layout := layout.with_labels(trace.levels())).inputs
    example = layout.made_up() if rows is None else rows
    scores = (whole := graph.part(outputs, layout.inputs))(example)
    if session is not None:
        declared = layout.for_declared(Declaration.of_session(session))
        example = declared.made_up() if rows is None else rows
        ours, theirs = (np.sort(call(example)) for call in (whole, _session_of(session, declared)))
        if ours.shape == theirs.shape and not _same(ours, theirs):
            raise FileFormatError("The session does not predict what its file does.")
    classes = classes_of(graph, scores.shape[1])
    model = scales.described(whole, scores, classes, trace)
    # As with a function, an output that has no classes may be the probability of a target's labels.
    is_regressor = any(node.op_type.endswith("Regressor") for node in graph.proto.graph.node)
    model = replace(model, is_function=not (classes or is_regressor))
    return model.with_signature(levels=layout.levels)


def _takes_any_batch(graph: Graph, outputs: list[str], layout: Layout, rows: pd.DataFrame) -> bool:
    """Whether a fixed batch size is only declared, as an exporter does from its example."""
    fixed, free = (
        graph.part(outputs, each.inputs, True) for each in (layout, layout.with_free_batch())
    )
    with suppress(RefusedRowsError):
        return all(_same(fixed(part), free(part)) for part in (rows, rows.iloc[:1]))
    return False


def _same(first: Floats, second: Floats) -> bool:
    slack = 1e-5 * np.abs(first[np.isfinite(first)]).max(initial=0)
    return first.shape == second.shape and np.allclose(first, second, 0, slack, equal_nan=True)


def _from_outside(session: Any, structure: Opaque, content: bytes | None = None) -> Model:
    declared = Declaration.of_session(session)
    describe = partial(_by_calls, session, structure, content)
    return _on_any_rows(describe, declared, [entry.name for entry in declared])


def _by_calls(
    session: Any,
    structure: Opaque,
    content: bytes | None,
    layout: Layout,
    rows: pd.DataFrame | None,
) -> Model:
    example = layout.made_up() if rows is None else rows
    whole = replace(_session_of(session, layout), content=content)
    first = next(whole.batches(example))[0]
    classes: tuple[Hashable, ...] | None = None
    if isinstance(first, list) and isinstance(first[0], dict):
        classes = tuple(first[0])
    model = scales.described(whole, whole(example), classes, None)
    if model.link == links.STEP:  # An SVM has them the other way round.
        raise FileFormatError(
            "The graph of this ONNX model cannot be read, so it is not clear which class its "
            "scores favour. Pass the path of its file, or a function that calls it."
        )
    return replace(model, structure=structure)


def _session_of(session: Any, layout: Layout) -> Session:
    """Call an `InferenceSession` for its outputs of floats, or else for all."""
    kinds = {output.name: output.type for output in session.get_outputs()}
    scores = [name for name, kind in kinds.items() if "float" in kind or "double" in kind]
    return Session(None, scores or list(kinds), layout.inputs, session)
