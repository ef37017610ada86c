import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from libraries import (
    BLANKS,
    TOWNS,
    around,
    assert_direct,
    assert_explained,
    blank,
    table,
    three_classes,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import shapframe as sf
from shapframe.core import links
from shapframe.models import describe
from shapframe.models.expressions import Linear
from shapframe.testing import assert_efficiency

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*(booster=|XGBRF).* is deprecated")

ATOL = 1e-4
VERSION = tuple(map(int, xgboost.__version__.split(".")[:2]))
needs_labels = pytest.mark.skipif(VERSION < (3, 1), reason="XGBoost stores labels from 3.1 on.")
needs_vectors = pytest.mark.skipif(
    VERSION < (3, 2), reason="It stores whole vector leaves from 3.2."
)


def estimator(kind="XGBRegressor", **params):
    defaults = {"n_estimators": 6, "max_depth": 3, "n_jobs": 1, "enable_categorical": True}
    return getattr(xgboost, kind)(**defaults | params)


def dmatrix(frame, **options):
    return xgboost.DMatrix(frame, enable_categorical=True, **options)


def margin(model):
    if isinstance(model, xgboost.Booster):
        return lambda frame: model.predict(dmatrix(frame), output_margin=True)
    return lambda frame: model.predict(frame, output_margin=True)


def copied(model, frame):
    """The margins of our copy of the model."""
    replica = describe(model).replica
    return replica.expression.predict(replica.encode(frame)).squeeze()


def assert_contributions(model, X, rounds=0):
    booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
    native = booster.predict(
        dmatrix(X), pred_contribs=True, iteration_range=(0, rounds), strict_shape=True
    )
    phi = sf.explain(X, model).isel(method=0)
    assert_allclose(np.atleast_3d(phi), native[:, :, :-1].swapaxes(1, 2), atol=ATOL)
    assert_allclose(phi.base.values.reshape(len(X), -1), native[:, :, -1], atol=ATOL)


@pytest.fixture(scope="module")
def towns():
    X, y = table(town=True, gaps=True)
    X.loc[::11, "town"] = np.nan
    return estimator().fit(X, y), X


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_cat_to_onehot": 16},
        {"tree_method": "approx"},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 12},
        {"booster": "dart", "rate_drop": 0.4, "one_drop": 1},
        {"num_parallel_tree": 3, "subsample": 0.6},
        {"kind": "XGBRFRegressor"},
        {"base_score": 40.0},
    ],
    ids=str,
)
def test_regressors(params):
    X, y = table(town=True, gaps=True)
    model = estimator(**params).fit(X, y, sample_weight=1 + np.arange(len(X)) % 3)
    assert_explained(model, X, margin(model), ATOL)
    assert_contributions(model, X)


@pytest.mark.parametrize(
    "params",
    [{}, {"num_parallel_tree": 2, "subsample": 0.6}, {"booster": "dart", "rate_drop": 0.5}],
    ids=str,
)
def test_each_class_has_its_trees_and_its_intercept(params):
    X, y = table(gaps=True)
    model = estimator("XGBClassifier", **params).fit(X, three_classes(y))
    phi = assert_explained(model, X, margin(model), ATOL)
    assert phi.output.values.tolist() == [0, 1, 2]
    assert_contributions(model, X)


@pytest.mark.parametrize(
    "strategy", ["one_output_per_tree", pytest.param("multi_output_tree", marks=needs_vectors)]
)
@pytest.mark.parametrize("task", ["targets", "classes", "labels"])
def test_several_outputs(strategy, task):
    X, y = table(gaps=True)
    targets = np.column_stack([y, 5 + X.b - X.d])
    target = {"targets": targets, "classes": three_classes(y), "labels": targets > [0, 5]}[task]
    kind = "XGBRegressor" if task == "targets" else "XGBClassifier"
    model = estimator(kind, multi_strategy=strategy).fit(X, target)
    assert_explained(model, X, margin(model), ATOL)
    assert_efficiency(sf.explain(X, model), margin(model)(X), atol=ATOL)
    assert describe(model).multilabel == (task == "labels")
    assert_direct(model, X, margin(model)(X), None if task == "targets" else model.predict_proba(X))
    assert describe(model).classes == ((0, 1, 2) if task == "classes" else None)


@needs_vectors
def test_vector_leaves_after_scalar_ones():
    X, y = table()
    data = dmatrix(X, label=np.column_stack([y, X.b]))
    scalar = xgboost.train({"max_depth": 2}, data, 2)
    both = xgboost.train({"multi_strategy": "multi_output_tree"}, data, 2, xgb_model=scalar)
    assert_explained(both, X, margin(both), ATOL)


@pytest.mark.skipif(VERSION >= (3, 2), reason="The tree engine reads these vector leaves.")
def test_older_vector_leaves_are_a_black_box():
    X, y = table()
    model = estimator(multi_strategy="multi_output_tree").fit(X, np.column_stack([y, X.b]))
    with pytest.warns(sf.ShapframeWarning, match="vector leaves"):
        assert_explained(model, X[:40], model.predict, ATOL, algorithm="exact")


def test_pruned_nodes_are_ignored():
    X, y = table()
    model = estimator(tree_method="exact", gamma=8, max_depth=5, enable_categorical=False).fit(X, y)
    saved = json.loads(model.get_booster().save_raw("json"))
    trees = saved["learner"]["gradient_booster"]["model"]["trees"]
    assert any(tree["tree_param"]["num_deleted"] != "0" for tree in trees)
    assert_explained(model, X, margin(model), ATOL)
    assert_contributions(model, X)


def test_an_estimator_stops_at_its_best_round_and_a_booster_does_not():
    X, y = table()
    model = estimator(n_estimators=60, learning_rate=1, early_stopping_rounds=4)
    model.set_params(num_parallel_tree=2)
    model.fit(X[:100], y[:100], eval_set=[(X[100:], y[100:])], verbose=False)
    booster = model.get_booster()
    assert np.abs(margin(model)(X) - margin(booster)(X)).max() > 0.01
    for variant, rounds in [(model, model.best_iteration + 1), (booster, 0)]:
        assert_explained(variant, X, margin(variant), ATOL)
        assert_contributions(variant, X, rounds)


def test_a_ranker():
    X, y = table()
    model = estimator("XGBRanker").fit(X, three_classes(y), qid=np.arange(len(X)) // 30)
    assert_explained(model, X, model.predict, ATOL)


@pytest.mark.parametrize("classes", [False, True])
def test_a_linear_booster(classes):
    X, y = table(gaps=True)
    kind, y = ("XGBClassifier", three_classes(y)) if classes else ("XGBRegressor", y)
    model = estimator(kind, booster="gblinear", max_depth=None).fit(X, y)
    assert isinstance(describe(model).replica.expression, Linear)
    assert_allclose(copied(model, X), margin(model)(X), atol=ATOL)
    assert_efficiency(sf.explain(X[:9], model, background=X[9:20]), margin(model)(X[:9]), atol=ATOL)


def trained(objective, **params):
    X, y = table()
    if objective.startswith("multi:"):
        label, params = three_classes(y), {"num_class": 3}
    elif objective.startswith(("binary:", "rank:", "reg:logistic")):
        label = y > 0.5
    else:
        label = np.exp(y / 3)
    data = dmatrix(X, label=label, label_lower_bound=label, label_upper_bound=label)
    return xgboost.train({"objective": objective, "max_depth": 3, **params}, data, 5), X


@pytest.mark.parametrize(
    ("objective", "link", "params"),
    [
        ("binary:logistic", "logistic", {}),
        ("binary:logistic", "logistic", {"base_score": 0.99999}),
        ("reg:logistic", "logistic", {}),
        ("count:poisson", "exp", {}),
        ("reg:gamma", "exp", {}),
        ("reg:tweedie", "exp", {}),
        ("survival:cox", "exp", {}),
        ("survival:aft", "exp", {}),
        ("multi:softprob", "softmax", {}),
        ("binary:hinge", "step", {}),
        ("binary:logitraw", "identity", {}),
        ("rank:pairwise", "identity", {}),
        ("rank:ndcg", "identity", {}),
        ("rank:map", "identity", {}),
        ("reg:squarederror", "identity", {}),
        ("reg:squaredlogerror", "identity", {}),
        ("reg:pseudohubererror", "identity", {}),
        ("reg:absoluteerror", "identity", {}),
        ("reg:quantileerror", "identity", {"quantile_alpha": 0.3}),
    ],
)
def test_intercepts_and_links(objective, link, params):
    booster, X = trained(objective, **params)
    model, native = describe(booster), booster.predict(dmatrix(X))
    assert model.link.name == link
    assert_efficiency(sf.explain(X, booster), margin(booster)(X), atol=ATOL)
    assert_allclose(links.named(link)(copied(booster, X)), native, rtol=ATOL, atol=1e-5)
    assert_array_equal((model.calls.response or model.calls.raw)(X), native)
    assert_direct(booster, X, margin(booster)(X), None if link == "identity" else native)


@pytest.mark.parametrize("kind", ["quantile", "expectile"])
def test_outputs_that_are_kept_in_order_have_no_known_link(kind):
    if kind == "expectile" and VERSION < (3, 4):
        pytest.skip("This XGBoost has no expectiles.")
    booster, X = trained(f"reg:{kind}error", **{f"{kind}_alpha": np.array([0.4, 0.5])})
    assert describe(booster).link == links.UNKNOWN
    assert_explained(booster, X, margin(booster), ATOL)
    phi = sf.explain(X[:5], booster, background=X[5:9], scale="response")
    assert_efficiency(phi, booster.predict(dmatrix(X[:5])), atol=ATOL)


@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob", "multi:softmax"])
def test_probabilities(objective):
    X, y = table()
    target = y > 0 if objective == "binary:logistic" else three_classes(y)
    model = estimator("XGBClassifier", objective=objective).fit(X, target)
    probabilities = model.predict_proba(X)[:, 1 if objective == "binary:logistic" else slice(None)]
    assert_direct(model, X, margin(model)(X), probabilities)
    for variant in (model, model.get_booster()):
        phi = sf.explain(X[:5], variant, background=X[5:9], scale="probability", output=0)
        assert_efficiency(phi, model.predict_proba(X[:5])[:, 0], atol=ATOL)


def test_an_offset_is_not_part_of_the_prediction():
    X, y = table()
    model = estimator().fit(X, y, base_margin=X.d.to_numpy() + 3)
    assert_explained(model, X, margin(model), ATOL)


@pytest.mark.parametrize("sentinel", [-999.1, 0.0])
def test_the_missing_sentinel_and_nan_are_both_missing(sentinel):
    X, y = table(town=True, gaps=True)
    X["a"] = X.a.fillna(sentinel)
    model = estimator(missing=sentinel).fit(X, y)
    phi = assert_explained(model, X, margin(model), ATOL)
    blank = X.assign(a=X.a.mask(X.a == sentinel))
    assert_array_equal(sf.explain(blank, model, background=X[::23]), phi)


@pytest.fixture(scope="module", params=["hist", "exact"])
def thresholds(request):
    X, y = table(gaps=True)
    model = estimator(tree_method=request.param, enable_categorical=False)
    model.fit(X, y + 3 * X.a.isna())
    splits = model.get_booster().trees_to_dataframe().groupby("Feature").Split
    return model, {name: [*around(splits.get_group(name)), -np.inf, np.inf] for name in X}


@given(data=st.data())
def test_rows_near_thresholds_go_where_the_library_sends_them(thresholds, data):
    model, marks = thresholds
    row = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in marks.items()})
    rows = pd.DataFrame(data.draw(st.lists(row, min_size=10, max_size=20)), columns=list(marks))
    assert_allclose(copied(model, rows), margin(model)(rows), atol=1e-5)


def test_no_number_is_below_a_threshold_of_minus_infinity():
    X, y = table(gaps=True)
    saved = json.loads(estimator().fit(X, y).get_booster().save_raw("json"))
    saved["learner"]["gradient_booster"]["model"]["trees"][0]["split_conditions"][0] = -np.inf
    booster = xgboost.Booster(model_file=bytearray(json.dumps(saved).encode()))
    rows = pd.DataFrame({name: [-np.inf, -1e300, 0, np.inf, np.nan] for name in X})
    assert_allclose(copied(booster, rows), booster.inplace_predict(rows), atol=1e-5)


def test_codes_outside_a_split_go_left():
    X, y = table(town=True)
    X["town"] = X.town.cat.codes.astype(float)
    model = estimator(feature_types=list("qqcqq")).fit(X.to_numpy(), y)
    X["town"] = np.resize([*around(np.arange(9)), -1, -0.5, 2.5, 40, 1e9], len(X))
    assert_explained(model, X, lambda frame: model.predict(frame.to_numpy()), ATOL)
    with pytest.raises(ValueError, match="stores no labels for column 'town'"):
        sf.explain(table(town=True)[0], model)


@needs_labels
@pytest.mark.parametrize(
    "dtype",
    [object, "string", "string[pyarrow]", pd.CategoricalDtype(["truro", *TOWNS[::-1]])],
    ids=["object", "string", "arrow", "recoded"],
)
def test_labels_match_whatever_their_dtype(towns, dtype):
    model, X = towns
    other = X.assign(town=X.town.astype(object).astype(dtype))[X.columns[::-1]]
    assert_array_equal(sf.explain(other, model), sf.explain(X, model))
    assert_array_equal(sf.explain(other[:1], model), sf.explain(X[:1], model))


@needs_labels
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_integer_labels(dtype):
    X, y = table(town=True)
    X["town"] = X.town.cat.rename_categories(pd.Index([70, 3, 41, 5, 0, 9, 120, 8], dtype=dtype))
    model = estimator().fit(X, y)
    phi = sf.explain(X, model)
    assert_efficiency(phi, margin(model)(X), atol=ATOL)
    for plain in ("int64", "float64", "Int32"):
        assert_array_equal(sf.explain(X.astype({"town": plain}), model), phi)
    with (
        pytest.warns(sf.ShapframeWarning, match="unknown labels"),
        pytest.raises(ValueError, match="type that it had in training"),
    ):
        sf.explain(X.astype({"town": str}), model)


@needs_labels
def test_labels_outside_ascii():
    X, y = table(town=True)
    X["town"] = X.town.cat.rename_categories({"york": "köln", "ely": "東京"})
    model = estimator().fit(X, y)
    assert_explained(model, X, margin(model), ATOL)
    if VERSION >= (3, 4):
        assert_array_equal(sf.explain(X.astype({"town": object}), model), sf.explain(X, model))
    else:
        with pytest.raises(ValueError, match="labels outside ASCII"):
            sf.explain(X.astype({"town": object}), model)


def test_nullable_and_arrow_numbers():
    X, y = table(gaps=True)
    X = X.assign(a=(X.a * 10).round(), b=X.b > 0)
    model = estimator().fit(X, y)
    other = X.astype({"a": "Int64", "b": "boolean", "c": "float64[pyarrow]", "d": object})
    assert_array_equal(sf.explain(other, model), sf.explain(X, model))


@pytest.mark.parametrize(
    "names", [[3, 1, 2, 0], pd.MultiIndex.from_product([["x", "y"], [1, 2]])], ids=["int", "tuple"]
)
def test_names_that_are_not_text(names):
    X, y = table()
    X.columns = names
    model = estimator().fit(X, y)
    assert_efficiency(sf.explain(X.iloc[:, ::-1], model), model.predict(X), atol=ATOL)


def test_a_bare_array_matches_by_position():
    X, y = table()
    model = estimator().fit(X.to_numpy(), y)
    assert_explained(model, X, lambda frame: model.predict(frame.to_numpy()), ATOL)
    with pytest.raises(ValueError, match="on 4 columns"):
        sf.explain(X.assign(e=1), model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        pytest.param({"town": "truro"}, "'town' holds 'truro'.*did not see", marks=needs_labels),
        ({"a": "high"}, "'a' must be numeric"),
        ({"a": pd.Timestamp("2020-01-01")}, "'a' as a number"),
        ({"a": pd.Timedelta(days=1)}, "'a' as a number"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*unknown labels")
def test_bad_columns(towns, change, message):
    model, X = towns
    with pytest.raises(ValueError, match=message):
        sf.explain(X.assign(**change), model)


@pytest.mark.parametrize("kind", ["XGBRegressor", "XGBClassifier", "Booster"])
def test_an_unfitted_model(kind):
    with pytest.raises(ValueError, match=f"{kind} is not fitted"):
        sf.explain(table()[0], getattr(xgboost, kind)())


def test_an_empty_frame(towns):
    model, X = towns
    assert sf.explain(X[:0], model).shape == (0, 5, 1)


def test_the_model_is_left_alone_and_its_description_pickles(towns):
    model, X = towns
    before = pickle.dumps(model)
    described = pickle.loads(pickle.dumps(describe(model)))
    sf.explain(X, model)
    assert pickle.dumps(model) == before
    assert_array_equal(described.calls.raw(X), margin(model)(X))
    assert_array_equal(described.replica.encode(X), describe(model).replica.encode(X))


def test_direct_calls_read_categories(towns):
    model, X = towns
    for variant in (model, model.get_booster()):
        assert_direct(variant, X, margin(model)(X))
    assert describe(model).signature.levels == ({2: TOWNS} if VERSION >= (3, 1) else {})


def test_a_model_without_labels_takes_the_codes_of_its_training_dtype(towns):
    model, X = towns
    saved = json.loads(model.get_booster().save_raw("json"))
    saved["learner"]["gradient_booster"]["model"].pop("cats", None)
    booster = xgboost.Booster(model_file=bytearray(json.dumps(saved).encode()))
    assert_explained(booster, X, margin(model), ATOL)
    for dtype in (object, "category"):
        with pytest.raises(ValueError, match="categorical dtype of training"):
            sf.explain(X[1:3].astype({"town": object}).astype({"town": dtype}), booster)


@pytest.mark.parametrize("dtype", BLANKS, ids=str)
@pytest.mark.parametrize("name", ["a", "town"])
def test_a_column_with_no_values_is_missing_whatever_its_dtype(towns, name, dtype):
    model, X = towns
    missing = X[:5].assign(**{name: X[name][:5].mask(X.index[:5] >= 0)})
    assert_efficiency(
        sf.explain(blank(X[:5], name, dtype), model), model.predict(missing), atol=ATOL
    )


def test_zeros_of_sparse_columns_are_noticed_where_training_may_have_missed_them():
    X, y = table()
    X = X.clip(lower=0)
    matrix, frame = sparse.csr_matrix(X.to_numpy()), X.astype(pd.SparseDtype(float, 0))
    model = estimator().fit(matrix, y)
    with pytest.warns(sf.ShapframeWarning, match="sparse matrix as missing"):
        sf.explain(frame, model)
    advised = frame.sparse.to_dense().replace(0, np.nan)
    assert_efficiency(sf.explain(advised, model), model.predict(matrix), atol=ATOL)
    for unambiguous in (estimator(missing=0).fit(matrix, y), estimator().fit(X, y)):
        assert not describe(unambiguous).signature.warning(frame)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_dask_classifier_is_a_classifier(classes, tmp_path):
    pytest.importorskip("distributed")
    from xgboost.dask import DaskXGBClassifier

    X, y = table()
    local = estimator("XGBClassifier").fit(X, three_classes(y) % classes)
    local.save_model(tmp_path / "model.json")
    model = DaskXGBClassifier()
    model.load_model(tmp_path / "model.json")
    assert describe(model).calls.direct is None
    phi = sf.explain(X[:5], model, background=X[5:9], scale="probability", output=0)
    assert_efficiency(phi, local.predict_proba(X[:5])[:, 0], atol=ATOL)


def test_a_regressor_with_a_custom_objective_has_no_known_link():
    X, y = table()
    model = estimator(objective=lambda y, margin: (np.exp(margin) - y, np.exp(margin)))
    model.fit(X, np.abs(y))
    assert describe(model).link == links.UNKNOWN
    assert_explained(model, X, model.predict, ATOL, scale="response")
