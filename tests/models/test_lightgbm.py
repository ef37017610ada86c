import pickle
import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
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

import shapframe as sf
from shapframe.core import links
from shapframe.models import describe
from shapframe.models.adapters import installed_version
from shapframe.testing import assert_efficiency

ATOL = 1e-9
PARAMS = {
    "num_leaves": 8,
    "learning_rate": 0.3,
    "min_child_samples": 5,
    "min_data_per_group": 5,
    "cat_smooth": 1,
    "n_jobs": 1,
    "verbose": -1,
}
FOREST = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}


def estimator(kind="LGBMRegressor", **params):
    return getattr(lightgbm, kind)(**PARAMS | {"n_estimators": 6} | params)


def margin(model):
    return lambda frame: model.predict(frame, raw_score=True)


def copied(model, frame):
    """The margins of our copy of the model."""
    replica = describe(model).replica
    return replica.expression.predict(replica.encode(frame)).squeeze()


def assert_contributions(model, X, divisor=1):
    native = model.predict(X, pred_contrib=True).reshape(len(X), -1, X.shape[1] + 1) / divisor
    phi = sf.explain(X, model).isel(method=0)
    assert_allclose(np.atleast_3d(phi), native[:, :, :-1].swapaxes(1, 2), rtol=0, atol=ATOL)
    assert_allclose(phi.base.values.reshape(len(X), -1), native[:, :, -1], rtol=0, atol=ATOL)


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
        {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0},
        {"data_sample_strategy": "goss"},
        {"zero_as_missing": True},
        {"use_missing": False},
    ],
    ids=str,
)
def test_regressors(params):
    X, y = table(town=True, gaps=True)
    X["b"] = X.b.mask(X.b > 0.8, 0.0)
    model = estimator(**params).fit(X, y + 40, sample_weight=1 + np.arange(len(X)) % 3)
    assert_explained(model, X, model.predict, ATOL)
    assert_contributions(model, X)


def test_trees_take_turns_among_the_classes():
    X, y = table(gaps=True)
    model = estimator("LGBMClassifier", n_estimators=11)
    model.fit(X, np.array(["low", "mid", "high"])[three_classes(y)])
    phi = assert_explained(model, X, margin(model), ATOL)
    assert phi.output.values.tolist() == ["high", "low", "mid"]
    assert_contributions(model, X)


@pytest.mark.parametrize("task", ["constant", "one class"])
def test_trees_of_one_leaf(task):
    X, y = table()
    if task == "constant":
        model = estimator(min_split_gain=1e9).fit(X, y)
    else:
        model = estimator("LGBMClassifier", min_split_gain=40).fit(X, three_classes(y))
    assert "num_leaves=1\n" in model.booster_.model_to_string()
    assert_explained(model, X, margin(model), ATOL)
    assert_contributions(model, X)


def test_a_random_forest_is_the_mean_of_its_trees():
    X, y = table()
    model = estimator(**FOREST).fit(X, y)
    assert_explained(model, X, model.predict, ATOL)
    assert_contributions(model, X, divisor=6)


def test_prediction_stops_at_the_best_iteration():
    X, y = table()
    booster = lightgbm.train(
        PARAMS | {"learning_rate": 1},
        lightgbm.Dataset(X[:100], y[:100]),
        valid_sets=[lightgbm.Dataset(X[100:], y[100:])],
        callbacks=[lightgbm.early_stopping(4, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.current_iteration()
    assert_explained(booster, X, booster.predict, ATOL)
    assert_contributions(booster, X)


def test_a_ranker():
    X, y = table()
    model = estimator("LGBMRanker").fit(X, three_classes(y), group=[30] * 10)
    assert_explained(model, X, model.predict, ATOL)


def test_an_offset_is_not_part_of_the_prediction():
    X, y = table()
    model = estimator().fit(X, y, init_score=X.d.to_numpy() + 3)
    assert_explained(model, X, model.predict, ATOL)


@pytest.mark.parametrize("kind", ["LGBMRegressor", "LGBMClassifier"])
def test_linear_leaves_are_exact(kind):
    X, y = table(town=True, gaps=True)
    model = estimator(kind, linear_tree=True).fit(X, three_classes(y))
    assert_explained(model, X[:120], margin(model), 1e-9)
    options = {"background": X[:5], "groups": {"pair": ["a", "b"]}}
    pairs = X[:2].xai.interactions(model, **options)
    assert_allclose(pairs.sum("partner"), X[:2].xai.explain(model, **options), atol=1e-9)
    assert pairs.sel(feature="pair", partner="c").any()


def test_a_cross_validated_booster_is_the_mean_of_its_folds():
    X, y = table(town=True)
    params = {"objective": "binary", "verbose": -1}
    folds = lightgbm.cv(params, lightgbm.Dataset(X, y > 0), 4, nfold=3, return_cvbooster=True)
    model = folds["cvbooster"]
    assert_explained(model, X, lambda d: np.mean(model.predict(d, raw_score=True), axis=0), ATOL)
    assert_allclose(sf.predict(X, model), np.mean(model.predict(X), axis=0))


def test_predictions_that_stop_early_are_a_black_box():
    X, y = table()
    early = {"pred_early_stop": True, "pred_early_stop_freq": 2, "pred_early_stop_margin": 1.0}
    model = estimator("LGBMClassifier", **early).fit(X, y > 0)
    assert not np.allclose(margin(model)(X), margin(model.booster_)(X))
    with pytest.warns(sf.ShapframeWarning, match="stop early"):
        assert_explained(model, X[:40], margin(model), ATOL, algorithm="exact")


def test_an_unknown_kind_of_split_is_an_obstacle():
    text = estimator().fit(*table()).booster_.model_to_string()
    text = re.sub(r"tree_sizes=.*\n", "", text).replace("decision_type=2", "decision_type=14", 1)
    model = describe(lightgbm.Booster(model_str=text))
    assert (model.replica, model.structure.reason) == (None, "an unknown kind of split")


@pytest.mark.parametrize(
    ("objective", "link", "params"),
    [
        ("binary", "logistic", {}),
        ("binary", "logistic(0.7)", {"sigmoid": 0.7}),
        ("binary", "logistic", FOREST),
        ("multiclass", "softmax", {}),
        ("multiclass", "softmax", FOREST),
        ("multiclassova", "logistic", {}),
        ("multiclassova", "logistic(2)", {"sigmoid": 2}),
        ("cross_entropy", "logistic", {}),
        ("cross_entropy_lambda", "softplus", {}),
        ("poisson", "exp", {}),
        ("gamma", "exp", {}),
        ("tweedie", "exp", {}),
        ("regression", "signed_square", {"reg_sqrt": True}),
        ("quantile", "signed_square", {"reg_sqrt": True}),
        ("huber", "identity", {"reg_sqrt": True}),
        *[(name, "identity", {}) for name in ("regression", "l1", "fair", "quantile", "mape")],
        ("lambdarank", "identity", {}),
        ("rank_xendcg", "identity", {}),
    ],
)
def test_links(objective, link, params):
    X, y = table()
    if objective.startswith("multi"):
        y, params = three_classes(y), params | {"num_class": 3}
    elif objective.startswith(("binary", "cross")) or "rank" in objective:
        y = y > 0
    elif link == "exp":
        y = np.exp(y / 3)
    data = lightgbm.Dataset(X, y, group=[30] * 10)
    booster = lightgbm.train(PARAMS | params | {"objective": objective}, data, 4)
    model, native = describe(booster), booster.predict(X)
    assert model.link.name == link
    assert_allclose(copied(booster, X), model.calls.raw(X), rtol=0, atol=ATOL)
    assert_allclose(links.named(link)(model.calls.raw(X)), native, rtol=0, atol=ATOL)
    assert_array_equal((model.calls.response or model.calls.raw)(X), native)
    assert_direct(booster, X, model.calls.raw(X), None if link == "identity" else native)


def test_probabilities():
    X, y = table()
    model = estimator("LGBMClassifier").fit(X, np.where(y > 0, "yes", "no"))
    for variant, label in [(model, "no"), (model.booster_, 0)]:
        phi = sf.explain(X[:5], variant, background=X[5:9], scale="probability", output=label)
        assert_efficiency(phi, model.predict_proba(X[:5])[:, 0], atol=ATOL)


def squared_loss(target, prediction):
    return prediction - target, np.ones(len(target))


def test_a_custom_objective_has_no_known_link():
    X, y = table()
    model = estimator("LGBMClassifier", objective=squared_loss).fit(X, y > 0)
    assert describe(model).link == links.UNKNOWN
    assert_explained(model, X, margin(model), ATOL)
    with pytest.raises(ValueError, match="no probabilities for a custom objective"):
        sf.explain(X[:5], model, background=X[5:9], scale="probability")


@pytest.fixture(scope="module", params=["nan", "zero", "none", "mixed"])
def thresholds(request):
    """Models with each rule for missing values, and with splits at zero and at infinity."""
    X, y = table(gaps=True)
    X["b"] = X.b.round()
    y = y + 3 * X.a.isna() + 3 * (X.b == 0)
    start = estimator(zero_as_missing=True).fit(X, y) if request.param == "mixed" else None
    model = estimator(zero_as_missing=request.param == "zero", use_missing=request.param != "none")
    model.fit(X, y, init_model=start)
    splits = model.booster_.trees_to_dataframe().query("threshold < 1e300").groupby("split_feature")
    zeros = [0, 1e-35, -1e-35]
    extremes = [-np.inf, 1e301, np.inf]
    return model, {k: [*around([*splits.threshold.get_group(k), *zeros]), *extremes] for k in X}


@given(data=st.data())
def test_rows_near_thresholds_go_where_the_library_sends_them(thresholds, data):
    model, marks = thresholds
    row = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in marks.items()})
    rows = pd.DataFrame(data.draw(st.lists(row, min_size=5, max_size=10)), columns=list(marks))
    assert_allclose(copied(model, rows), model.booster_.predict(rows), rtol=0, atol=ATOL)


def test_every_mark_of_each_column_goes_where_the_library_sends_it(thresholds):
    model, marks = thresholds
    X = table()[0][:8]
    for name, values in marks.items():
        rows = X.loc[X.index.repeat(len(values))].assign(**{name: values * len(X)})
        assert_allclose(copied(model, rows), model.predict(rows), rtol=0, atol=ATOL)


def test_infinity_passes_a_split_between_numbers_and_nan():
    X, y = table(gaps=True)
    model = estimator().fit(X, y + 20 * X.a.isna())
    assert np.isposinf(describe(model).replica.expression.threshold).any()
    assert_explained(model, X.assign(a=X.a.mask(X.a > 0, np.inf)), model.predict, ATOL)


def test_large_integers_keep_their_precision():
    X, y = table()
    X = (X * 10).round().astype("int64") + 2**40
    model = estimator().fit(X, y)
    assert np.ptp(model.predict(X)) > 1
    assert_explained(model, X, model.predict, ATOL)


def test_codes_are_truncated_and_the_rest_go_right():
    X, y = table(town=True)
    X["town"] = X.town.cat.codes * 11.0
    model = estimator().fit(X, y, categorical_feature=["town"])
    X["town"] = np.resize([*around(np.arange(9) * 11), -1, -0.5, 22.5, 400, 1e12], len(X))
    assert_explained(model, X, model.predict, ATOL)


@pytest.mark.parametrize(
    "dtype",
    [object, "string", "string[pyarrow]", pd.CategoricalDtype(["truro", *TOWNS[::-1]])],
    ids=["object", "string", "arrow", "recoded"],
)
def test_labels_match_whatever_their_dtype_and_new_ones_are_missing(towns, dtype):
    model, X = towns
    labels = X.town.astype(object)
    labels[11] = "truro"
    other = X.assign(town=labels.astype(dtype))[X.columns[::-1]]
    assert_array_equal(sf.explain(other, model), sf.explain(X, model))
    assert_array_equal(sf.explain(other[:1], model), sf.explain(X[:1], model))


def test_ordered_categories_split_on_their_codes():
    X, y = table(town=True)
    X["town"] = X.town.cat.as_ordered()
    model = estimator().fit(X, y)
    assert not describe(model).replica.expression.category_sets
    assert_explained(model, X, model.predict, ATOL)
    assert_array_equal(sf.explain(X.astype({"town": str}), model), sf.explain(X, model))


@pytest.mark.parametrize("labels", [[70, 3, 41, 5, 0, 9, 120, 8], np.arange(8)[::-1] / 2], ids=str)
def test_numeric_labels_are_not_taken_for_codes(labels):
    X, y = table(town=True)
    X["town"] = X.town.cat.rename_categories(labels)
    booster = lightgbm.Booster(model_str=estimator().fit(X, y).booster_.model_to_string())
    phi = sf.explain(X.astype({"town": float}), booster)
    assert_efficiency(phi, booster.predict(X), atol=ATOL)


def test_the_frame_says_which_columns_are_categorical_where_the_model_cannot():
    X, y = table(town=True)
    X = X.assign(a=pd.Categorical(X.a > 0), b=(X.b > 0).astype(int), d=(X.d > 0).astype(int))
    model = estimator().fit(X, y, categorical_feature=["a", "b", "town"])
    assert_explained(model, X, model.predict, ATOL)
    assert_array_equal(sf.explain(X.astype({"town": str}), model), sf.explain(X, model))
    assert_array_equal(
        sf.explain(X[:1].assign(town=None), model), sf.explain(X[:1].assign(town="truro"), model)
    )
    with pytest.raises(ValueError, match="does not record which"):
        sf.explain(X.astype({"a": bool}), model)


def test_nullable_and_arrow_numbers():
    X, y = table(gaps=True)
    X = X.assign(a=(X.a * 10).round(), b=X.b > 0)
    model = estimator().fit(X, y)
    other = X.astype({"a": "Int64", "b": "boolean", "c": "float64[pyarrow]", "d": object})
    assert_array_equal(sf.explain(other, model), sf.explain(X, model))


@pytest.mark.parametrize(
    "names", [[3, 1, 2, 0], ["net pay", "größe", "a=b", "x_y z"], [f"Column_{k}" for k in range(4)]]
)
def test_columns_match_by_their_original_names(names):
    X, y = table()
    if names[0] == "Column_0" and installed_version("lightgbm") < (4, 7):
        pytest.skip("This LightGBM may not tell these names from those that it makes up.")
    X.columns = names
    model = estimator().fit(X, y)
    phi = sf.explain(X.iloc[:, ::-1], model)
    assert phi.feature.values.tolist() == names
    assert_efficiency(phi, model.predict(X), atol=ATOL)


def test_a_bare_array_matches_by_position():
    X, y = table()
    model = estimator().fit(X.to_numpy(), y)
    assert_explained(model, X, model.booster_.predict, ATOL)
    with pytest.raises(ValueError, match="on 4 columns"):
        sf.explain(X.assign(e=1), model)


def test_text_in_a_numeric_column(towns):
    model, X = towns
    with pytest.raises(ValueError, match="'a' must be numeric"):
        sf.explain(X.assign(a="high"), model)


def test_an_unfitted_model():
    X, y = table()
    for model in (lightgbm.LGBMClassifier(), lightgbm.Booster(PARAMS, lightgbm.Dataset(X, y))):
        with pytest.raises(ValueError, match="is not fitted"):
            sf.explain(X, model)


def test_an_empty_frame(towns):
    model, X = towns
    assert sf.explain(X[:0], model).shape == (0, 5, 1)


def test_the_model_is_left_alone_and_its_description_pickles(towns):
    model, X = towns
    before = pickle.dumps(model)
    described = pickle.loads(pickle.dumps(describe(model)))
    sf.explain(X, model)
    assert pickle.dumps(model) == before
    assert_array_equal(described.calls.raw(X), model.predict(X))
    assert_array_equal(described.replica.encode(X), describe(model).replica.encode(X))


@pytest.mark.parametrize("classes", [2, 3])
def test_direct_calls_read_categories_and_print_nothing(classes, capfd):
    X, y = table(town=True, gaps=True)
    model = estimator("LGBMClassifier", verbose=0, feature_fraction=0.9, min_data_in_leaf=9)
    model.fit(X, three_classes(y) % classes)
    outputs = margin(model)(X), model.predict_proba(X)[:, 1 if classes == 2 else slice(None)]
    capfd.readouterr()
    assert_direct(model, X, *outputs)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kept", [False, True])
def test_the_sigmoid_has_the_digits_that_the_booster_uses(kept):
    X, y = table()
    params = PARAMS | {"objective": "binary", "sigmoid": 1 / 3}
    booster = lightgbm.train(params, lightgbm.Dataset(X, y > 0), 4, keep_training_booster=kept)
    link = links.named(describe(booster).link.name)
    assert_allclose(link(margin(booster)(X)), booster.predict(X), rtol=0, atol=1e-10)
    explainer = sf.Explainer(booster, background=X[:5], scale="probability")
    assert_efficiency(
        pickle.loads(pickle.dumps(explainer))(X[:3]), booster.predict(X[:3]), atol=ATOL
    )


def test_a_dask_classifier_is_a_classifier():
    pytest.importorskip("distributed")
    X, y = table()
    local, model = estimator("LGBMClassifier").fit(X, y > 0), lightgbm.DaskLGBMClassifier()
    vars(model).update(vars(local))  # What its fit does with the model of one worker.
    assert describe(model).calls.direct is None
    phi = sf.explain(X[:5], model, background=X[5:9], scale="probability")
    assert_efficiency(phi, local.predict_proba(X[:5])[:, 1], atol=ATOL)


@pytest.fixture(scope="module")
def records():
    """A model that cannot say which of its columns are the two categoricals."""
    X, y = table(town=True)
    side = pd.Categorical(np.where(X.d > 0, "east", "west"))
    X = X.assign(a=(X.a > 0) * 1.0, b=np.nan, c=(X.c > 0.2) * 1.0, d=side, e=(X.b > 0) * 1.0)
    return estimator().fit(X, y), X


def test_levels_are_known_by_column(records, towns):
    assert describe(towns[0]).signature.levels == {2: tuple(TOWNS)}
    assert describe(records[0]).signature.levels == {2: tuple(TOWNS), 4: ("east", "west")}


@given(
    blanks=st.dictionaries(st.sampled_from([*"abcde", "town"]), st.sampled_from(BLANKS)),
    dtype=st.sampled_from([object, "string", "category"]),
)
@settings(deadline=None, derandomize=True, max_examples=40)
def test_columns_with_no_values_are_missing_whatever_their_dtype(records, blanks, dtype):
    model, X = records
    request, missing = X[:3].astype({"town": dtype, "d": dtype}), X[:3].copy()
    for name, blank_dtype in blanks.items():
        request = blank(request, name, blank_dtype)
        missing.loc[:, name] = np.nan
    missing = missing.astype(X.dtypes)
    assert_efficiency(sf.explain(request, model), model.predict(missing), atol=ATOL)


def test_codes_in_place_of_labels_are_pointed_out(towns):
    model, X = towns
    with pytest.warns(sf.ShapframeWarning, match="'town' holds numbers.*'york'"):
        sf.explain(X.assign(town=X.town.cat.codes)[1:2], model)
