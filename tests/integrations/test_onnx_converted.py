"""A model converted to ONNX gives its original's values."""

import pickle
import re
import warnings
from pathlib import Path

import brute
import numpy as np
import pandas as pd
import pytest
from libraries import TOWNS, table, three_classes
from numpy.testing import assert_allclose
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import shapframe as sf
from shapframe.algorithms.dense import Dense
from shapframe.cli import main
from shapframe.models import describe

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx")

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]

X, y = table()
X = X.astype(np.float32).astype(np.float64)
TARGETS = {
    "number": y,
    "count": np.exp(y / 3),
    "two numbers": np.column_stack([y, y * y]),
    "binary": np.where(y > 0, "yes", "no"),
    "two labels": (X[["a", "b"]] > 0).to_numpy(int),
    "three labels": (X[["a", "b", "c"]] > 0).to_numpy(int),
    "three": 10 + three_classes(y),
}
FEW = {"n_estimators": 5, "max_depth": 3, "random_state": 0}
NET = {"hidden_layer_sizes": (6, 5), "max_iter": 30, "random_state": 0}


def converted(model, dtype=np.float32, **options):
    return skl2onnx.to_onnx(model, X[:1].to_numpy(dtype), options=options or None)


def assert_same_values(proto, model, rows=X, scales=("raw", "response"), algorithm=None):
    for scale in scales:
        ours, theirs = (
            sf.explain(rows[:25], each, background=rows[30:60], scale=scale)
            for each in (proto, model)
        )
        assert (ours.dims, list(ours.feature)) == (theirs.dims, list(theirs.feature))
        assert_allclose(ours, theirs, atol=2e-5)
        assert_allclose(ours.base, theirs.base, atol=2e-5)
        assert ours.unit.item() == theirs.unit.item()
        assert theirs.link.item() in (ours.link.item(), "unknown")
        if "output" in theirs.coords:
            assert ours.output.values.tolist() == theirs.output.values.tolist()
        if scale == "raw":
            assert ours.algorithm.item() == (algorithm or theirs.algorithm.item())


CLASSIFIERS = [
    DecisionTreeClassifier(max_depth=4),
    ensemble.RandomForestClassifier(**FEW),
    ensemble.GradientBoostingClassifier(**FEW),
    ensemble.HistGradientBoostingClassifier(max_iter=5),
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss", alpha=0.1, random_state=0),
    linear_model.RidgeClassifier(),
    svm.LinearSVC(),
    MLPClassifier(**NET),
    GaussianNB(),
    BernoulliNB(),
    ensemble.VotingClassifier(
        [("a", linear_model.LogisticRegression()), ("b", ensemble.ExtraTreesClassifier(**FEW))],
        voting="soft",
        flatten_transform=False,
    ),
]
REGRESSORS = [
    ensemble.RandomForestRegressor(**FEW),
    ensemble.GradientBoostingRegressor(**FEW),
    ensemble.BaggingRegressor(n_estimators=3, random_state=0),
    ensemble.VotingRegressor(
        [("a", linear_model.Ridge()), ("b", ensemble.ExtraTreesRegressor(**FEW))]
    ),
    linear_model.Ridge(),
    svm.SVR(),
    svm.SVR(kernel="linear"),
    svm.SVR(kernel="poly"),
    KNeighborsRegressor(),
    MLPRegressor(activation="tanh", **NET),
    MLPRegressor(activation="logistic", **NET),
]


@pytest.mark.parametrize(
    ("model", "target"),
    [
        *((model, target) for model in CLASSIFIERS for target in ("binary", "three")),
        *((model, "number") for model in REGRESSORS),
        (svm.SVC(), "binary"),
        (svm.SVC(probability=True, random_state=0), "binary"),
        (CalibratedClassifierCV(ensemble.RandomForestClassifier(**FEW), cv=2), "binary"),
        (linear_model.PoissonRegressor(), "count"),
        (ensemble.RandomForestRegressor(**FEW), "two numbers"),
        (MultiOutputRegressor(ensemble.GradientBoostingRegressor(**FEW)), "two numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_scikit_learn(model, target):
    model.fit(X, TARGETS[target])
    proto = converted(model)
    assert_same_values(proto, model)
    assert describe(proto).replica or not describe(model).replica


@pytest.mark.parametrize("target", ["binary", "three"])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (np.float64, {}),
        (np.float32, {"zipmap": False}),
        (np.float32, {"zipmap": "columns"}),
        (np.float32, {"zipmap": False, "output_class_labels": True}),
    ],
)
def test_each_way_to_write_a_classifier(target, dtype, options):
    model = linear_model.LogisticRegression().fit(X, TARGETS[target])
    assert_same_values(converted(model, dtype, **options), model, scales=("raw", "probability"))


def test_a_graph_that_returns_only_its_label_is_explained_by_its_scores():
    model = ensemble.GradientBoostingClassifier(**FEW).fit(X, TARGETS["binary"])
    proto = converted(model)
    del proto.graph.output[1:]
    assert_same_values(proto, model)


def test_a_perceptrons_link_scale_is_its_originals():
    model = MLPClassifier(**NET).fit(X, TARGETS["binary"])
    assert_same_values(converted(model), model, scales=["link"])


def test_derived_columns_may_fill_its_inputs():
    model, proto = pipeline(FINAL_STEPS[0])
    ours, theirs = (sf.derive(each, b="e * f") for each in (proto, model))
    rows = MIXED.assign(e=MIXED.b, f=1 + MIXED.visits).drop(columns="b")
    assert_same_values(ours, theirs, rows)


@pytest.mark.parametrize("target", ["three", "two labels", "three labels"])
def test_one_against_the_rest_has_its_originals_probabilities(target):
    model = OneVsRestClassifier(linear_model.LogisticRegression()).fit(X, TARGETS[target])
    assert_same_values(converted(model), model, scales=["probability"])


def test_a_classifier_of_several_targets_has_an_output_for_each_class_of_each():
    model = MultiOutputClassifier(linear_model.LogisticRegression()).fit(X, TARGETS["two labels"])
    proto = converted(model)
    ours, theirs = (sf.explain(X[:9], each, background=X[30:60]) for each in (proto, model))
    assert_allclose(ours, theirs, atol=1e-6)
    assert describe(proto).replica is not None


def test_linear_steps_that_mix_columns_stay_exact():
    model = make_pipeline(PCA(2), linear_model.LogisticRegression()).fit(X, TARGETS["binary"])
    assert_same_values(converted(model), model, algorithm="linear")


def test_trees_behind_a_step_that_mixes_columns():
    model = make_pipeline(PCA(2), ensemble.GradientBoostingClassifier(**FEW))
    proto = converted(model.fit(X, TARGETS["binary"]))
    phi = sf.explain(X[:3], proto, background=X[30:40])
    assert_allclose(
        phi[..., 0], brute.interventional(model.decision_function, X[:3], X[30:40]), atol=1e-5
    )


def test_values_next_to_a_threshold_are_rounded_to_float32():
    model = ensemble.RandomForestRegressor(**FEW).fit(X, y)
    tree = model.estimators_[0].tree_
    middle = np.float32(tree.threshold[0])
    near = [middle + np.spacing(middle).astype(float) * k / 4 for k in range(-12, 13)]
    rows = X.assign(**{X.columns[tree.feature[0]]: np.resize(near, len(X))})
    assert_same_values(converted(model), model, rows)


GAPS = table(gaps=True)[0].astype(np.float32).astype(np.float64)


@pytest.mark.parametrize("target", ["number", "count", "binary", "three"])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosters_with_missing_values(library, target):
    tools, module = pytest.importorskip("onnxmltools"), pytest.importorskip(library)
    from onnxmltools.convert.common.data_types import FloatTensorType

    options, labels = {"n_estimators": 6, "n_jobs": 1}, TARGETS[target]
    if is_classifier := target in ("binary", "three"):
        labels = np.unique(labels, return_inverse=True)[1]
    if target == "count":
        options["objective"] = "poisson" if library == "lightgbm" else "count:poisson"
    name = {"lightgbm": "LGBM", "xgboost": "XGB"}[library]
    model = getattr(module, name + ("Classifier" if is_classifier else "Regressor"))(**options)
    model.fit(GAPS.to_numpy(), labels)
    proto = getattr(tools, f"convert_{library}")(model, None, [("x", FloatTensorType([None, 4]))])
    assert_same_values(proto, model, GAPS)


@pytest.mark.parametrize("split", [None, 2])
def test_lightgbms_sets_of_categories(split):
    tools, lightgbm = pytest.importorskip("onnxmltools"), pytest.importorskip("lightgbm")
    from onnxmltools.convert.common.data_types import FloatTensorType

    rows, target = table(town=True, n=600)
    rows = rows.assign(town=rows.town.cat.codes).astype(np.float32).astype(np.float64)
    model = lightgbm.LGBMRegressor(n_estimators=6, min_data_per_group=5, n_jobs=1, verbose=-1)
    model.fit(rows.to_numpy(), target, categorical_feature=[2])
    types = [("x", FloatTensorType([None, 5]))]
    proto = tools.convert_lightgbm(model, initial_types=types, split=split)
    rows.loc[:3, "town"] = [np.nan, -1, 99, 7]
    assert_same_values(proto, model, rows)


@pytest.mark.parametrize("labels", [[10, 20, 30], [2, 1, 0], ["a", "b", "c"]])
def test_a_boosters_categorical_column_must_be_given_as_its_codes(labels):
    tools, lightgbm = pytest.importorskip("onnxmltools"), pytest.importorskip("lightgbm")
    from onnxmltools.convert.common.data_types import FloatTensorType

    rows = X.assign(a=pd.Categorical.from_codes(three_classes(y), labels))
    model = lightgbm.LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1).fit(rows, y)
    proto = tools.convert_lightgbm(model, initial_types=[("x", FloatTensorType([None, 4]))])
    with pytest.raises(ValueError, match="'a' is categorical.*cat.codes"):
        sf.explain(rows[:9], proto, background=rows)
    coded = rows.assign(a=rows.a.cat.codes.astype("category"))
    expected = sf.explain(rows[:9], model, background=rows)
    assert_allclose(sf.explain(coded[:9], proto, background=coded), expected, atol=1e-5)


@pytest.mark.parametrize("target", ["number", "binary", "three"])
def test_catboost(target, tmp_path):
    catboost = pytest.importorskip("catboost")
    kind = catboost.CatBoostRegressor if target == "number" else catboost.CatBoostClassifier
    model = kind(iterations=6, depth=3, verbose=0, thread_count=1, allow_writing_files=False)
    model.fit(GAPS, TARGETS[target]).save_model(str(tmp_path / "m.onnx"), format="onnx")
    assert_same_values(tmp_path / "m.onnx", model, GAPS)


@pytest.mark.parametrize(
    ("activation", "options"),
    [
        *((name, {}) for name in ("ReLU", "Tanh", "Sigmoid", "SiLU", "ELU", "Softplus")),
        ("LeakyReLU", {}),
        ("GELU", {"opset_version": 17}),
        ("GELU", {"dynamo": True}),
    ],
)
def test_torch_networks_are_dense_layers_whatever_their_batch(activation, options, tmp_path):
    torch = pytest.importorskip("torch")
    if options.get("dynamo"):
        pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    nn, between = torch.nn, getattr(torch.nn, activation)
    layers = [nn.Linear(4, 6), nn.BatchNorm1d(6), between(), nn.Dropout(), nn.Linear(6, 5, False)]
    net = nn.Sequential(*layers, between(), nn.Linear(5, 1), nn.Sigmoid())
    net(torch.tensor(3 * X.to_numpy(np.float32) + 1))  # This moves the normalization's statistics.
    with warnings.catch_warnings(action="ignore"):
        path = str(tmp_path / "net.onnx")
        torch.onnx.export(net.eval(), (torch.zeros(2, 4),), path, **{"dynamo": False} | options)
    ((leaf, _),) = describe(path).replica.expression.parts
    assert isinstance(leaf, Dense)

    for scale, module in (("raw", net), ("link", net[:-1])):
        phi = sf.explain(X[:3], path, background=X[30:37], scale=scale)
        expected = brute.interventional(
            lambda rows, module=module: (
                module(torch.tensor(rows.to_numpy(np.float32))).detach().numpy()[:, 0]
            ),
            X[:3],
            X[30:37],
        )
        assert_allclose(phi[..., 0], expected, atol=1e-6)


def mixed_table():
    rows, target = table(town=True, gaps=True)
    rows = rows.astype({"town": object}).round(3).rename(columns={"d": "2nd d"})
    rows["visits"] = (3 * rows.b.abs()).astype(np.int64)
    rows["age"] = 40 + (9 * rows["2nd d"]).astype(np.int64)
    rows["note"] = "unread"
    return rows, target + rows.visits + rows.age / 20 - 3


MIXED, MIXED_Y = mixed_table()


def pipeline(final, handle_unknown="error"):
    """Return a fitted Pipeline, and its graph with an input for each column."""
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), preprocessing.StandardScaler()), ["a", "c"]),
        (preprocessing.OneHotEncoder(handle_unknown=handle_unknown), ["town", "visits"]),
        (preprocessing.KBinsDiscretizer(3, encode="onehot-dense"), ["b"]),
        (preprocessing.MinMaxScaler(), ["2nd d"]),
        (preprocessing.StandardScaler(), ["age"]),
        sparse_threshold=0,
    )
    target = MIXED_Y > 0 if hasattr(final, "predict_proba") else MIXED_Y
    model = make_pipeline(steps, final).fit(MIXED, target.astype(int))
    floats = dict.fromkeys(["a", "b", "c", "2nd d"], np.float32)
    return model, skl2onnx.to_onnx(model, MIXED[:1].astype(floats))


FINAL_STEPS = [
    ensemble.GradientBoostingClassifier(n_estimators=15, random_state=0),
    linear_model.Ridge(),
    MLPRegressor(**NET),
]


@pytest.mark.parametrize("final", FINAL_STEPS, ids=lambda final: type(final).__name__)
def test_a_pipeline_is_explained_in_its_columns(final):
    model, proto = pipeline(final)
    assert_same_values(proto, model, MIXED)
    assert describe(proto).replica is not None


def test_label_encoders_and_selection():
    steps = make_column_transformer(
        (preprocessing.OrdinalEncoder(), ["town"]),
        (preprocessing.TargetEncoder(random_state=0), ["town"]),
        (preprocessing.PowerTransformer(), ["b"]),
        (preprocessing.Binarizer(), ["2nd d"]),
    )
    rows = MIXED[["town", "b", "2nd d"]].astype({"b": np.float32, "2nd d": np.float32})
    model = make_pipeline(steps, SelectKBest(f_regression, k=3), linear_model.Ridge())
    assert_same_values(skl2onnx.to_onnx(model.fit(rows, MIXED_Y), rows[:1]), model, rows)


def test_a_missing_label_that_only_one_encoder_knows():
    rows = MIXED[["note", "town"]].assign(town=MIXED.town.mask(MIXED.town == "york"))
    steps = make_column_transformer((preprocessing.OneHotEncoder(), ["note", "town"]))
    model = make_pipeline(steps, linear_model.Ridge()).fit(rows, MIXED_Y)
    proto = skl2onnx.to_onnx(model, rows.dropna()[:1])
    assert_same_values(proto, model, rows)
    expected = sf.predict(rows, model)
    assert_allclose(sf.predict(rows.astype({"town": "string"}), proto), expected, atol=1e-5)
    explainer = sf.Explainer(proto, background=rows.dropna()[:3])
    assert_allclose(explainer.detach()(rows), explainer(rows), atol=1e-6)


@pytest.mark.parametrize("labels", [["1", "2", "3"], ["01", "02", "03"], ["1.0", "2.0", "3.0"]])
@pytest.mark.parametrize("dtype", ["float64", "Int64"])
def test_labels_that_were_read_as_numbers(labels, dtype):
    rows = X[["b"]].astype(np.float32).assign(grade=np.take(labels, three_classes(y)))
    rows["grade"] = rows.grade.mask(X.b > 1)
    steps = make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["grade"]), ("passthrough", ["b"])
    )
    model = make_pipeline(steps, linear_model.Ridge()).fit(rows, y)
    proto = skl2onnx.to_onnx(model, rows.dropna()[:1])
    numbers = rows.assign(grade=pd.to_numeric(rows.grade).astype(dtype))
    explainer = sf.Explainer(proto, background=numbers[:40])
    expected = sf.explain(rows, model, background=rows[:40])
    assert_allclose(explainer(numbers), expected, atol=1e-5)
    assert_allclose(explainer.detach()(numbers), expected, atol=1e-5)


def test_named_inputs_take_an_untidy_frame():
    _, proto = pipeline(FINAL_STEPS[0])
    expected = sf.explain(MIXED[:9], proto, background=MIXED[30:60]).drop_sel(feature="note")
    untidy = MIXED.drop(columns="note").iloc[:, ::-1].assign(extra=1).set_axis([7] * len(MIXED))
    untidy = untidy.astype({"town": "category", "a": "Float64", "visits": "Int8", "age": float})
    phi = sf.explain(untidy[:9], proto, background=untidy[30:60])
    assert_allclose(phi, expected)


@pytest.mark.filterwarnings("ignore:Column .town. holds unknown labels")
def test_wrong_columns_and_values_are_named():
    _, proto = pipeline(FINAL_STEPS[0])
    explainer = sf.Explainer(proto, background=MIXED[30:60])
    for rows, message in [
        (MIXED.drop(columns="town"), "lacks the column 'town'"),
        (MIXED.assign(a="many"), "'a' as a number|'a' must be numeric"),
        (MIXED.assign(visits=1.5), "'visits' as int64, which cannot hold 1.5"),
        (MIXED.assign(visits=np.nan), "'visits' as int64, which cannot hold nan"),
        (MIXED.assign(town="paris"), "fails on these rows.*Unknown Category"),
    ]:
        with pytest.raises(ValueError, match=message):
            explainer(rows[:3])
    with pytest.raises(ValueError, match="on 4 columns, but 3 were given"):
        sf.explain(X, converted(linear_model.Ridge().fit(X, y)), background=X[["a", "b", "c"]])


def test_unknown_labels_get_a_warning():
    _, proto = pipeline(linear_model.Ridge(), "ignore")
    assert sorted(describe(proto).signature.levels[2]) == sorted(TOWNS)
    with pytest.warns(sf.ShapframeWarning, match="town"):
        sf.explain(MIXED.assign(town=MIXED.town.str.upper()), proto, background=MIXED[:9])


def test_trees_need_a_background():
    proto = converted(ensemble.RandomForestRegressor(**FEW).fit(X, y))
    mixed = sf.member(proto, list(X)) + sf.member(X.assign(y=y).xai.fit("y", n_trees=3))
    for model, options in [(proto, {}), (mixed, {}), (proto, {"method": "path_dependent"})]:
        with pytest.raises(ValueError, match="needs a background.*how many training rows"):
            sf.explain(X, model, **options)


@pytest.mark.parametrize("final", FINAL_STEPS, ids=lambda final: type(final).__name__)
def test_a_saved_explainer_takes_labels_and_numbers_that_it_was_not_shown(final, tmp_path):
    _, proto = pipeline(final, "ignore")
    explainer = sf.Explainer(proto, background=MIXED[30:33])
    explainer.save(tmp_path / "explainer.json")
    loaded = sf.load_explainer(tmp_path / "explainer.json")
    assert_allclose(loaded(MIXED), explainer(MIXED), atol=2e-5)


def test_a_step_that_no_table_can_copy_is_named(tmp_path):
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.feature_extraction.text import CountVectorizer

    rows = pd.DataFrame({"text": MIXED.town + " road"})
    model = make_pipeline(CountVectorizer(), linear_model.Ridge()).fit(rows.text, MIXED_Y)
    types, options = [("text", StringTensorType([None, 1]))], {CountVectorizer: {"locale": "C"}}
    proto = skl2onnx.convert_sklearn(model, initial_types=types, options=options)
    explainer = sf.Explainer(proto, background=rows[:9])
    with pytest.raises(ValueError, match="cannot be saved: it has the step .*TfIdfVectorizer"):
        explainer.save(tmp_path / "explainer.json")


def test_every_form_gives_the_same_values_and_pickles(tmp_path):
    _, proto = pipeline(FINAL_STEPS[0])
    path, content = tmp_path / "model.onnx", proto.SerializeToString()
    path.write_bytes(content)
    expected = sf.explain(MIXED[:9], proto, background=MIXED[30:60])
    sessions = map(onnxruntime.InferenceSession, (content, path))
    explainers = [sf.Explainer(m, background=MIXED[30:60]) for m in (path, str(path), *sessions)]
    path.unlink()
    for explainer in explainers:
        assert_allclose(pickle.loads(pickle.dumps(explainer))(MIXED[:9]), expected)
    assert proto.SerializeToString() == content


@pytest.mark.filterwarnings("ignore:.*a graph that cannot be read again")
def test_a_session_without_its_file_refuses_what_only_the_graph_would_tell(tmp_path):
    def orphan(proto):
        onnx.save(proto, path := tmp_path / "model.onnx")
        session = onnxruntime.InferenceSession(path)
        path.unlink()
        return session

    with pytest.raises(sf.FileFormatError, match="which class its scores favour"):
        sf.predict(X, orphan(converted(svm.SVC().fit(X, TARGETS["binary"]))))
    model, proto = pipeline(FINAL_STEPS[0], "ignore")
    session = orphan(proto)
    expected = sf.explain(MIXED[:3], model, background=MIXED[30:40], scale="probability")
    assert_allclose(sf.explain(MIXED[:3], session, background=MIXED[30:40]), expected, atol=1e-5)
    with pytest.raises(ValueError, match="'town' has missing values"):
        sf.predict(MIXED.assign(town=MIXED.town.mask(MIXED.b > 0)), session)


def test_other_verbs_and_frames():
    polars = pytest.importorskip("polars")
    model, proto = pipeline(FINAL_STEPS[0])
    rows = MIXED.assign(good=(MIXED_Y > 0).astype(int))
    assert_allclose(sf.evaluate(rows, proto, "good"), sf.evaluate(rows, model, "good"), rtol=1e-5)
    for verb, frame, options in [
        (sf.explain, polars.from_pandas(MIXED[:9]), {"groups": {"ac": ["a", "c"]}}),
        (sf.interactions, MIXED[:9], {}),
    ]:
        ours, theirs = (verb(frame, m, background=MIXED[30:60], **options) for m in (proto, model))
        assert_allclose(ours, theirs, atol=1e-5)


def test_the_docs_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], namespace := {})
    assert namespace["phi"].unit == "log-odds"


def test_the_command(tmp_path, capsys):
    model, proto = pipeline(FINAL_STEPS[0])
    paths = {name: str(tmp_path / name) for name in ("rows.csv", "model.bin", "phi.csv")}
    MIXED.to_csv(paths["rows.csv"], index=False)
    onnx.save(proto, paths["model.bin"], format="protobuf")
    words = ["explain", paths["rows.csv"], "--model", paths["model.bin"], "--out", paths["phi.csv"]]
    assert main(words) == 1
    assert "--background" in capsys.readouterr().err
    assert main([*words, "--background", paths["rows.csv"]]) == 0
    expected = sf.explain(MIXED, model, background=MIXED)
    assert_allclose(pd.read_csv(paths["phi.csv"])[list(MIXED)], expected[..., 0], atol=1e-5)
