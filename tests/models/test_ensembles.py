"""Wrappers of several members, against brute force on their own predictions."""

import pickle

import brute
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble as en
from sklearn import model_selection
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import shapframe as sf
from shapframe.models import describe
from shapframe.models.composition import Composition

lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 3)), columns=["net income", "b", "c"])
Y = X["net income"] * X.b + X.c + RNG.normal(size=120) / 3
TARGETS = {
    "number": Y,
    "positive": np.exp(Y / 3),
    "numbers": np.c_[Y, X.b],
    "two": np.where(Y > 0, "yes", "no"),
    "three": np.digitize(Y, [-0.5, 0.5]) * 10,
    "rare": np.r_[0, 1 + (Y[1:] > 0)],
    "labels": np.c_[Y > 0, X.b > 0].astype(int),
}
LABELLED = X.assign(town=RNG.choice(list("pqr"), 120), town_1=RNG.choice(list("uv"), 120))
SMALL = {"n_estimators": 3, "max_depth": 3, "random_state": 0}
forest, forests = en.RandomForestRegressor(**SMALL), en.RandomForestClassifier(**SMALL)
boost, boosts = en.GradientBoostingRegressor(**SMALL), en.GradientBoostingClassifier(**SMALL)
light = lightgbm.LGBMRegressor(**SMALL, n_jobs=1, verbose=-1)
lights = lightgbm.LGBMClassifier(**SMALL, n_jobs=1, verbose=-1)
xgb = xgboost.XGBClassifier(**SMALL, n_jobs=1)
logit, near, nears = LogisticRegression(), KNeighborsRegressor(), KNeighborsClassifier()
scaled_logit = make_pipeline(StandardScaler(), logit)
BAG = {"n_estimators": 3, "max_features": 3, "bootstrap_features": True, "random_state": 0}


def named(*members):
    return [(f"m{i}", member) for i, member in enumerate(members)]


def soft(*members, **options):
    return en.VotingClassifier(named(*members), voting="soft", **options)


def stack(*members, **options):
    return en.StackingClassifier(named(*members), cv=2, **options)


def stacked_regressor(*members, **options):
    return en.StackingRegressor(named(*members), cv=2, **options)


def raw_of(model):
    methods = ("decision_function", "predict_proba", "predict")
    return next(getattr(model, name) for name in methods if hasattr(model, name))


def check(model, function=None, frame=X, **options):
    """The result, once it has matched brute force."""
    function, rows, background = function or raw_of(model), frame[:2], frame[2:8]

    def outputs(hybrids):
        values = function(hybrids)
        return np.hstack(values) if isinstance(values, list) else values

    phi = rows.xai.explain(model, background=background, **options).squeeze("method")
    expected = brute.interventional(outputs, rows, background)
    expected = expected[..., -1] if expected.ndim > phi.ndim else expected
    slack = 5 * np.nan_to_num(phi.stderr.values) if "stderr" in phi.coords else 0
    assert (np.abs(phi.values - expected) <= 1e-5 + slack).all()
    return phi


# The last word says what the model becomes: one kind of leaf, a sum, or leaves behind links.
CASES = {
    "vote of trees": (
        en.VotingRegressor(named(forest, "drop", light, boost), weights=[1, 5, 2, 3]),
        "number",
        "tree",
    ),
    "vote with a line": (en.VotingRegressor(named(forest, Ridge())), "number", "sum"),
    "vote with neighbours": (en.VotingRegressor(named(forest, near)), "number", "sum"),
    "vote of pipelines": (
        en.VotingRegressor(named(make_pipeline(StandardScaler(), forest), light)),
        "number",
        "tree",
    ),
    "pipeline of a vote": (
        make_pipeline(StandardScaler(), en.VotingRegressor(named(light, Ridge(), near))),
        "number",
        "sum",
    ),
    "soft forests": (soft(forests, DecisionTreeClassifier(max_depth=2)), "three", "tree"),
    "soft binary": (soft(xgb, lights, scaled_logit, weights=[1, 2, 3]), "two", "links"),
    "soft three": (soft(forests, lights, logit), "three", "links"),
    "soft with neighbours": (soft(lights, nears), "two", "sum"),
    "bag": (en.BaggingRegressor(**BAG), "number", "tree"),
    "bag of two targets": (en.BaggingRegressor(**BAG), "numbers", "tree"),
    "bag of boosters": (en.BaggingRegressor(light, **BAG), "number", "tree"),
    "bag of classes": (en.BaggingClassifier(**BAG), "two", "tree"),
    "bag that misses a class": (
        en.BaggingClassifier(make_pipeline(StandardScaler(), forests), max_samples=20, **BAG),
        "rare",
        "tree",
    ),
    "bag of margins": (en.BaggingClassifier(logit, **BAG), "three", "linear"),
    "bag of xgboost": (en.BaggingClassifier(xgb, **BAG), "two", "links"),
    "adaboost binary": (en.AdaBoostClassifier(n_estimators=5), "two", "tree"),
    "adaboost three": (en.AdaBoostClassifier(n_estimators=5), "three", "tree"),
    "stack of trees": (stacked_regressor(forest, "drop", light), "number", "tree"),
    "stack with passthrough": (stacked_regressor(forest, near, passthrough=True), "number", "sum"),
    "stack under a glm": (
        stacked_regressor(forest, final_estimator=PoissonRegressor()),
        "positive",
        "links",
    ),
    "stack under trees": (stacked_regressor(light, final_estimator=forest), "number", "links"),
    "stacked forests": (stack(forests, final_estimator=scaled_logit), "three", "tree"),
    "stacked binary": (stack(lights, LinearSVC(), passthrough=True), "two", "links"),
    "stacked under a forest": (stack(boosts, logit, final_estimator=forests), "three", "links"),
    "several numbers": (MultiOutputRegressor(light), "numbers", "tree"),
    "several targets": (MultiOutputClassifier(forests), "labels", "tree"),
    "several boosted targets": (MultiOutputClassifier(xgb), "labels", "links"),
    "rest, margins": (OneVsRestClassifier(boosts), "three", "tree"),
    "rest, binary": (OneVsRestClassifier(logit), "two", "linear"),
    "rest, forests": (OneVsRestClassifier(forests), "three", "links"),
    "rest, binary forest": (OneVsRestClassifier(forests), "two", "tree"),
    "rest, labels": (OneVsRestClassifier(forests), "labels", "tree"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_wrapper_equals_brute_force_on_its_own_prediction(name):
    model, target, form = CASES[name]
    model = clone(model).fit(X, TARGETS[target])
    phi, described = check(model), pickle.loads(pickle.dumps(describe(model)))
    if form == "sum":
        assert isinstance(described.structure, Composition)
    elif form == "links":
        assert described.replica
        check(model, algorithm="permutation", tol=0, budget=4096)
    else:
        assert phi.algorithm == form


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name][2] in ("tree", "linear")])
def test_a_wrapper_of_one_kind_of_leaf_is_saved(name, tmp_path):
    model = clone(CASES[name][0]).fit(X, TARGETS[CASES[name][1]])
    sf.Explainer(model, background=X[2:8]).save(tmp_path / "explainer.json")
    loaded = sf.load_explainer(tmp_path / "explainer.json")
    assert_allclose(loaded(X[:2]).squeeze("method"), check(model), atol=1e-9)


@pytest.mark.parametrize("target", ["two", "three"])
def test_adaboosts_path_dependent_base_is_its_mean_vote(target):
    """One tree is fitted to rows of equal weight, so its covers count them."""
    tree = DecisionTreeClassifier(max_depth=3)
    model = en.AdaBoostClassifier(tree, n_estimators=1, random_state=0).fit(X, TARGETS[target])
    phi = X[:2].xai.explain(model, method="path_dependent").squeeze("method")
    margins = model.decision_function(X)
    assert_allclose(phi.base[0], margins.mean(axis=0), atol=1e-9)
    assert_allclose(phi.base + phi.sum("feature"), margins[:2], atol=1e-9)


@pytest.mark.parametrize("name", ["adaboost binary", "adaboost three", "rest, margins"])
def test_probabilities_go_through_a_known_link(name):
    model = CASES[name][0].fit(X, TARGETS[CASES[name][1]])
    assert check(model).link != "unknown"
    check(model, model.predict_proba, scale="probability", algorithm="permutation")


@pytest.mark.parametrize("name", ["FixedThresholdClassifier", "TunedThresholdClassifierCV"])
def test_a_threshold_keeps_its_unit_and_has_its_members_margin_as_a_score(name):
    wrap = getattr(model_selection, name, None) or pytest.skip("From scikit-learn 1.5.")
    good = (Y > 0).astype(int)
    assert check(wrap(boosts).fit(X, good)).algorithm == "tree"
    model = make_pipeline(StandardScaler(), wrap(xgb)).fit(X, good)
    assert check(model).unit == "probability"

    def log_odds(frame):
        return model[-1].estimator_.predict(model[0].transform(frame), output_margin=True)

    assert check(model, log_odds, scale="link").algorithm == "tree"


def test_path_dependent_values_and_interactions_add_over_members():
    members = named(make_pipeline(StandardScaler(), forest), light)
    model = make_pipeline(
        StandardScaler().set_output(transform="pandas"), en.VotingRegressor(members)
    )
    rows = model.fit(X, Y)[0].transform(X[:3])
    for verb in ("explain", "interactions"):
        parts = [getattr(rows.xai, verb)(member).values for member in model[-1].estimators_]
        assert_allclose(getattr(X[:3].xai, verb)(model), np.mean(parts, axis=0), atol=1e-9)


def test_a_sum_does_without_a_column_that_its_pipeline_drops():
    keep = make_column_transformer((StandardScaler(), list(X)))
    model = make_pipeline(keep, en.VotingRegressor(named(forest, Ridge())))
    assert check(model.fit(X.assign(id=1)[["id", *X]], Y)).algorithm in ("tree", "linear")


def test_a_wrapper_points_out_what_its_member_would():
    frame = LABELLED.astype({"town": "category", "town_1": "category"})
    model = en.VotingRegressor(named(light, light)).fit(frame, Y)
    assert describe(model).signature.levels[3] == list("pqr")
    assert "holds numbers" in describe(model).signature.warning(frame.assign(town=1))


ONE_HOT = make_column_transformer((OneHotEncoder(), ["town", "town_1"]), sparse_threshold=1)


@pytest.mark.parametrize(
    ("model", "frame", "message"),
    [
        (en.AdaBoostRegressor(DecisionTreeRegressor(), n_estimators=2), X, "median.*bagging"),
        (en.AdaBoostClassifier(logit, n_estimators=2), X, "hard votes.*single trees"),
        (stack(logit, final_estimator=forests, passthrough=True), X, "passthrough=False"),
        (make_pipeline(ONE_HOT, soft(xgb, logit)), LABELLED, "sparse.*dense"),
    ],
)
def test_a_fallback_is_right_and_says_what_would_make_it_fast(model, frame, message):
    with pytest.warns(sf.ShapframeWarning, match=message):
        check(model.fit(frame, (Y > 0).astype(int)), frame=frame)


def test_a_vote_behind_a_step_that_mixes_columns_is_right():
    check(make_pipeline(PCA(), soft(lights, logit)).fit(X, (Y > 0).astype(int)))


def test_a_bag_of_black_boxes_is_one_silent_black_box():
    assert check(en.BaggingRegressor(near, **BAG).fit(X, Y)).algorithm == "exact"


def test_xgboost_inside_a_wrapper_reads_a_sparse_gap_as_missing():
    model = make_pipeline(ONE_HOT, OneVsRestClassifier(xgb)).fit(LABELLED, TARGETS["three"])
    check(model, frame=LABELLED)


def test_a_pipeline_with_a_sampler_explains_its_margin():
    pipeline = pytest.importorskip("imblearn.pipeline", exc_type=ImportError)
    from imblearn.ensemble import BalancedBaggingClassifier, EasyEnsembleClassifier
    from imblearn.over_sampling import SMOTE

    good = (Y > 0.8).astype(int)
    model = pipeline.make_pipeline(SMOTE(), StandardScaler(), SMOTE(), xgb).fit(X, good)
    phi = check(model, lambda frame: model.predict(frame, output_margin=True))
    assert (phi.algorithm, phi.unit) == ("tree", "log-odds")
    for bag in (BalancedBaggingClassifier, EasyEnsembleClassifier):
        assert check(bag(n_estimators=2).fit(X, good)).algorithm == "tree"


@pytest.mark.parametrize(
    "name",
    ["OneHot", "Binary", "Helmert", "RankHot", "Ordinal", "Count", "Target", "WOE", "CatBoost"],
)
def test_category_encoders_are_traced(name):
    encoder = getattr(
        pytest.importorskip("category_encoders", exc_type=ImportError), f"{name}Encoder"
    )
    frame = LABELLED[["town", "b", "town_1"]].rename(columns={"town_1": "town_size"})
    model = make_pipeline(encoder(), forests).fit(frame, (Y > 0).astype(int))
    assert check(model, frame=frame).algorithm == "tree"


def test_a_binning_process_is_traced_by_name():
    binning = pytest.importorskip("optbinning", exc_type=ImportError).BinningProcess
    best = {"iv": {"strategy": "highest", "top": 2}}
    step = binning(list(X)[::-1], max_n_prebins=4, selection_criteria=best)
    phi = check(make_pipeline(step, logit).fit(X, Y > 0), frame=X[list(X)[::-1]])
    assert phi.algorithm == "linear"
    check(make_pipeline(make_column_transformer((step, list(X))), logit).fit(X, Y > 0))
