"""Graphs that no converter writes: every mode of a tree, odd shapes, and damaged files."""

import pickle
import subprocess
import sys

import brute
import numpy as np
import pandas as pd
import pytest
from libraries import table
from numpy.testing import assert_allclose

import shapframe as sf
from shapframe.models import describe

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
helper, from_array = onnx.helper, onnx.numpy_helper.from_array

X = table(n=40)[0][["a", "b", "c"]]
WEIGHTS = np.array([[1.0], [-2.0], [0.5]], np.float32)
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]


def graph(nodes, shape=(None, 3), dtype=onnx.TensorProto.FLOAT, ml=3, **constants):
    """A model from the input "x" to the last node's outputs."""
    body = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", dtype, shape)],
        [onnx.ValueInfoProto(name=name) for name in nodes[-1].output],
        [from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", ml)]
    return helper.make_model(body, opset_imports=opsets, ir_version=9)


def node(operator, inputs, outputs="y", **attributes):
    domain = "ai.onnx.ml" if operator.startswith(("Tree", "Linear")) else ""
    return helper.make_node(operator, inputs.split(), outputs.split(), domain=domain, **attributes)


def linear(shape=(None, 3)):
    return graph([node("MatMul", "x w")], shape, w=WEIGHTS)


def splits(mode="LEQ", missing=0):
    """Two trees, whose ids are in no order."""
    return {
        "nodes_treeids": [7] * 5 + [3] * 3,
        "nodes_nodeids": [4, 3, 2, 1, 0, 0, 1, 2],
        "nodes_featureids": [0, 0, 1, 0, 0, 2, 0, 0],
        "nodes_modes": [f"BRANCH_{mode}" if k in (0, 2, 5) else "LEAF" for k in range(8)],
        "nodes_values": [0.1, 0, -1.0, 0, 0, 2.0, 0, 0],
        "nodes_truenodeids": [3, 0, 1, 0, 0, 2, 0, 0],
        "nodes_falsenodeids": [2, 0, 0, 0, 0, 1, 0, 0],
        "nodes_missing_value_tracks_true": [missing, 0, 1 - missing, 0, 0, missing, 0, 0],
    }


def leaves(kind, targets, weights=(1.0, -2.0, 0.5, 0.25, -1.0)):
    """Each leaf has a weight for each of the targets."""
    return {
        f"{kind}_treeids": [7, 7, 7, 3, 3] * len(targets),
        f"{kind}_nodeids": [3, 1, 0, 1, 2] * len(targets),
        f"{kind}_ids": np.repeat(targets, 5).tolist(),
        f"{kind}_weights": [w * (1 - 2 * k) for k in range(len(targets)) for w in weights],
    }


def regressor(mode="LEQ", missing=0, dtype=onnx.TensorProto.FLOAT, **changes):
    attributes = splits(mode, missing) | leaves("target", [0]) | {"n_targets": 1} | changes
    return graph([node("TreeEnsembleRegressor", "x", **attributes)], dtype=dtype)


def newer(mode="LEQ", missing=0, dtype=np.float32, **changes):
    attributes = {
        "tree_roots": [0, 2, 3],
        "nodes_featureids": [0, 1, 2, 0],
        "nodes_modes": from_array(np.array([MODES.index(mode)] * 3 + [0], np.uint8)),
        "nodes_splits": from_array(np.array([0.1, -1, 2, 0], dtype)),
        "nodes_truenodeids": [0, 1, 3, 5],
        "nodes_trueleafs": [1, 1, 1, 1],
        "nodes_falsenodeids": [1, 2, 4, 5],
        "nodes_falseleafs": [0, 1, 1, 1],
        "nodes_missing_value_tracks_true": [missing, 1 - missing, missing, 0],
        "leaf_targetids": [0, 0, 1, 1, 1, 0],
        "leaf_weights": from_array(np.array([1, -2, 0.5, 0.25, -1, 3], dtype)),
        "n_targets": 2,
    }
    if mode == "MEMBER":
        sets = [40, 2, np.nan, -1, np.nan, 2, 1, np.nan]
        attributes["membership_values"] = from_array(np.array(sets, dtype))
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return graph([node("TreeEnsemble", "x", **attributes | changes)], dtype=element, ml=5)


def edge_rows():
    """Values at and beside each threshold, in both precisions, and missing ones."""
    marks = np.array([0.1, np.float32(0.1), -1, 2, 40])
    beside = [np.nextafter(m, side) for m in (marks, marks.astype("f4")) for side in (-9, 9)]
    values = np.concatenate([marks, marks, marks, *beside, [np.nan] * 6, [-np.inf, np.inf]])
    return pd.DataFrame(np.random.default_rng(0).choice(values, (200, 3)), columns=list("abc"))


def runtime_call(proto, dtype=np.float32):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return lambda rows: session.run(None, {"x": rows.to_numpy(dtype)})[-1].reshape(len(rows), -1)


def assert_as_runtime(proto, rows, algorithm=None, dtype=np.float32, scale="response"):
    """The last output's values add up to onnxruntime's, and are those of brute force."""
    call, background = runtime_call(proto, dtype), rows[-9:]
    phi = sf.explain(rows, proto, background=background, scale=scale)
    phi = phi.isel(output=-1) if "output" in phi.dims else phi
    assert_allclose((phi.sum("feature") + phi.base)[:, 0], call(rows)[:, -1], atol=1e-5)
    expected = brute.interventional(lambda r: call(r)[:, -1].astype(float), rows[:3], background)
    assert_allclose(phi[:3, :, 0], expected, atol=1e-5)
    if algorithm:
        assert sf.explain(rows, proto, background=background).algorithm.item() == algorithm


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("missing", [0, 1])
@pytest.mark.parametrize("mode", MODES)
def test_every_mode_of_a_branch(mode, missing, dtype):
    rows = edge_rows().round() if mode == "MEMBER" else edge_rows()  # Members are whole numbers.
    assert_as_runtime(newer(mode, missing, dtype), rows, "tree", dtype)
    if mode != "MEMBER":
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        assert_as_runtime(regressor(mode, missing, element), edge_rows(), "tree", dtype)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"])
@pytest.mark.parametrize("targets", [[0], [0, 1]])
def test_every_transform_of_scores(transform, targets):
    weights = leaves("target", targets, (0.1, 0.02, 0.05, 0.025, -0.01))
    base = [0.5, 0.4][: len(targets)]
    proto = regressor(**weights, n_targets=len(base), base_values=base, post_transform=transform)
    assert_as_runtime(proto, edge_rows(), "tree")


@pytest.mark.parametrize("base", [None, [0.1], [0.1, 0.2]])
@pytest.mark.parametrize("targets", [[0], [1], [0, 1]])
@pytest.mark.parametrize("weights", [(1.0, -2.0, 0.5, 0.25, -1.0), (0.1, 0.2, 0.3, 0.4, 0.0)])
@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
def test_every_reading_of_two_classes(base, targets, weights, transform):
    attributes = splits() | leaves("class", targets, weights) | {"classlabels_strings": ["n", "p"]}
    attributes |= {"base_values": base, "post_transform": transform}
    proto = graph([node("TreeEnsembleClassifier", "x", "label y", **attributes)])
    model = describe(proto)
    assert model.classes == ("n", "p")
    assert_as_runtime(proto, X, "tree", scale="raw" if model.link.kind == "step" else "response")


def test_an_average_is_exact_and_a_maximum_is_a_black_box():
    assert_as_runtime(regressor(aggregate_function="AVERAGE", base_values=[3.0]), X, "tree")
    assert_as_runtime(newer(aggregate_function=0), X, "tree")
    with pytest.warns(sf.ShapframeWarning, match="the MAX of trees"):
        assert_as_runtime(regressor(aggregate_function="MAX"), X, "exact")


def test_saved_tests_of_equality_know_values_that_no_row_has(tmp_path):
    explainer = sf.Explainer(newer("MEMBER"), background=X[:4])
    explainer.save(tmp_path / "explainer.json")
    rows = edge_rows().round()
    assert_allclose(sf.load_explainer(tmp_path / "explainer.json")(rows), explainer(rows))


@pytest.mark.parametrize(
    ("proto", "cause"),
    [
        (regressor(nodes_truenodeids=[3, 0, 4, 0, 0, 2, 0, 0]), "cycle"),
        (regressor(nodes_truenodeids=[4, 0, 1, 0, 0, 2, 0, 0]), "cycle"),
        (regressor(nodes_truenodeids=[55, 0, 1, 0, 0, 2, 0, 0]), "a child is out of range"),
        (regressor(nodes_featureids=[-1] * 8), "a feature is out of range"),
        (regressor(nodes_featureids=[3] * 8), "feature"),
        (regressor(nodes_values=[0.5]), "nodes_values has 1 entries"),
        (regressor(nodes_nodeids=[0] * 8), "the same id"),
        (regressor("SIDEWAYS"), "a mode is out of range"),
        (regressor(target_ids=[5] * 5), "target is out of range"),
        (regressor(target_nodeids=[55] * 5), "leaf is out of range"),
        (regressor(target_weights=[np.nan] * 5), "not finite"),
        (newer(tree_roots=[0, 4]), "a root is out of range"),
        (newer(nodes_falsenodeids=[0, 2, 4, 5]), "cycle"),
        (newer(nodes_truenodeids=[0, 1, 3, 6]), "a child is out of range"),
        (graph([node("Relu", "y", "z"), node("Add", "x z")]), "cycle"),
        (graph([node("Frobnicate", "x")]), "cannot load.*Frobnicate"),
        (graph([node("MatMul", "x w")], w=WEIGHTS[:2]), "cannot load.*MatMul"),
        (graph([node("Cast", "x", to=onnx.TensorProto.STRING)]), "only text"),
        (graph([node("Relu", "w")], w=WEIGHTS), "reads no input"),
        (graph([node("Relu", "x")], dtype=onnx.TensorProto.COMPLEX64), "'x' is a tensor.complex"),
        (onnx.ModelProto(), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_unsupported_graph_is_refused(proto, cause):
    with pytest.raises(ValueError, match=cause):
        sf.explain(X, proto, background=X)


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    path, content = tmp_path / "model.onnx", regressor().SerializeToString()
    for size in range(len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(sf.FileFormatError, match="truncated|cannot load"):
            describe(path)
    with pytest.raises(FileNotFoundError, match="other.onnx"):
        describe(str(tmp_path / "other.onnx"))


@pytest.mark.parametrize("shape", [(1, 3), (7, 3), (None, None), None, (3,), (None, 1, 3)])
def test_any_declared_shape(shape):
    phi = sf.explain(X, linear(shape), background=X[:9])
    assert phi.algorithm.item() == "linear"
    assert_allclose(phi[..., 0], (X - X[:9].mean()) * WEIGHTS.T, atol=1e-6)


@pytest.mark.parametrize(("size", "algorithm"), [(1, "linear"), (7, "exact")])
def test_a_batch_size_that_is_written_into_the_graph(size, algorithm):
    nodes = [node("Reshape", "x rows", "z"), node("MatMul", "z w")]
    proto = graph(nodes, (size, 3), w=WEIGHTS, rows=[size, -1])
    phi = sf.explain(X, proto, background=X[:9])
    assert phi.algorithm.item() == algorithm
    assert_allclose(phi[..., 0], (X - X[:9].mean()) * WEIGHTS.T, atol=1e-6)


def test_a_graph_of_one_row_that_would_mix_a_batch_is_given_one_row():
    nodes = [node("ReduceMax", "x", "top"), node("Mul", "x top", "z"), node("MatMul", "z w")]
    phi = sf.explain(X[:3], graph(nodes, (1, 3), w=WEIGHTS), background=X[:9])
    expected = brute.interventional(lambda r: r.max(axis=1) * (r @ WEIGHTS[:, 0]), X[:3], X[:9])
    assert_allclose(phi[..., 0], expected, atol=1e-5)


def test_a_graph_that_refuses_made_up_rows_is_read_on_real_ones():
    nodes = [
        node("Cast", "x", "year", to=onnx.TensorProto.INT64),
        node("Sub", "year first", "code"),
        node("Gather", "table code", "embedded"),
        node("Flatten", "embedded", "features"),
        node("MatMul", "features w"),
    ]
    embeddings = np.arange(8, dtype=np.float32).reshape(4, 2) ** 2
    proto = graph(nodes, first=2020, table=embeddings, w=np.vstack([WEIGHTS, 2 * WEIGHTS]))
    assert_as_runtime(proto, 2020 + (4 * X.abs()).astype(int) % 4, "linear")


def test_the_larger_of_two_logits_wins_by_their_difference():
    weights = np.hstack([WEIGHTS, WEIGHTS[::-1] + 1])
    proto = graph([node("MatMul", "x w", "z"), node("ArgMax", "z", axis=1)], w=weights)

    def margin(rows):
        return rows.to_numpy() @ (weights[:, 1] - weights[:, 0])

    for scale, function in (("raw", margin), ("response", lambda rows: 1.0 * (margin(rows) > 0))):
        phi = sf.explain(X[:3], proto, background=X[9:19], scale=scale)
        assert_allclose(phi[..., 0], brute.interventional(function, X[:3], X[9:19]), atol=1e-6)


def test_a_skip_connection_and_an_unknown_activation():
    square = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)
    for activation, has_copy in (("Relu", True), ("Sin", False)):
        nodes = [
            node("MatMul", "x square", "sums"),
            node(activation, "sums", "units"),
            node("Add", "units x", "both"),
            node("Gemm", "both w bias", alpha=2.0, beta=3.0),
        ]
        proto = graph(nodes, square=square, w=WEIGHTS, bias=np.ones(1, np.float32))
        assert (describe(proto).replica is not None) == has_copy
        assert_as_runtime(proto, X)


def test_a_session_whose_file_has_changed_is_called_as_it_is(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(linear(), path)
    session = onnxruntime.InferenceSession(path)
    for change in (
        lambda: onnx.save(graph([node("MatMul", "x w")], w=-WEIGHTS), path),
        path.unlink,
    ):
        change()
        with pytest.warns(sf.ShapframeWarning, match="cannot be read again"):
            explainer = sf.Explainer(session, background=X[:9])
        assert_allclose(explainer(X)[..., 0], (X - X[:9].mean()) * WEIGHTS.T, atol=1e-6)
    with pytest.raises(TypeError, match="Pass the path"):
        pickle.dumps(explainer)


def test_its_sessions_run_on_one_thread():
    options = describe(linear()).calls.raw.load().get_session_options()
    assert (options.intra_op_num_threads, options.inter_op_num_threads) == (1, 1)


def with_external_data(folder, location, in_a_node=False, **place):
    """Write a model into `folder`/model, and its weights both there and beside that."""
    (inner := folder / "model" / "data").mkdir(parents=True)
    for file in (folder / "weights", inner / "weights"):
        file.write_bytes(b"head" + WEIGHTS.tobytes())
    tensor = onnx.TensorProto(name="w", dims=[3, 1], data_type=1, data_location=1)
    for key, value in ({"location": location, "offset": 4} | place).items():
        tensor.external_data.add(key=key, value=str(value))
    proto = graph([*[node("Constant", "", "w", value=tensor)] * in_a_node, node("MatMul", "x w")])
    proto.graph.initializer.extend([] if in_a_node else [tensor])
    (path := folder / "model" / "model.onnx").write_bytes(proto.SerializeToString())
    return path


@pytest.mark.parametrize("in_a_node", [False, True])
def test_external_data_is_read_from_the_models_folder(tmp_path, in_a_node):
    path = with_external_data(tmp_path, "data/weights", in_a_node)
    assert_allclose(sf.predict(X, path), X @ WEIGHTS[:, 0], atol=1e-6)


@pytest.mark.parametrize("in_a_node", [False, True])
@pytest.mark.parametrize(
    "location", ["../weights", "{}/weights", "{}/model/data/weights", "file", "up/weights"]
)
def test_external_data_is_never_read_from_elsewhere(tmp_path, location, in_a_node):
    path = with_external_data(tmp_path, location.format(tmp_path), in_a_node)
    (path.parent / "file").symlink_to(tmp_path / "weights")
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(sf.FileFormatError, match="must be in the model's own folder"):
        sf.predict(X, path)


def test_a_model_in_memory_has_no_external_data(tmp_path, monkeypatch):
    path = with_external_data(tmp_path, "data/weights")
    monkeypatch.chdir(path.parent)
    with pytest.raises(sf.FileFormatError, match="in memory has no folder"):
        sf.predict(X, onnx.load(path, load_external_data=False))


@pytest.mark.parametrize(
    ("location", "place", "cause"),
    [
        ("absent", {}, "'absent'.*no such file"),
        ("data", {}, "no such file"),
        ("data/weights", {"length": 99}, "truncated"),
        ("data/weights", {"offset": -4}, "truncated"),
        ("data/weights", {"length": 8}, "cannot load"),
    ],
)
def test_external_data_that_is_not_all_there(tmp_path, location, place, cause):
    with pytest.raises(sf.FileFormatError, match=cause):
        sf.predict(X, with_external_data(tmp_path, location, **place))


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"needs onnxruntime.*\[onnx]"):
        sf.predict(X, linear())


def test_a_session_alone_is_a_black_box_without_onnx(monkeypatch):
    session = onnxruntime.InferenceSession(linear().SerializeToString())
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert_allclose(sf.predict(X, session), X @ WEIGHTS[:, 0], atol=1e-6)


def test_neither_library_is_imported_before_a_model_needs_it():
    code = (
        "import sys, shapframe.cli.commands, shapframe.models.adapters.onnx;"
        "assert not {'onnx', 'onnxruntime'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
