import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

import shapframe as sf

SMALL = {"n_estimators": 30, "learning_rate": 0.2, "num_leaves": 8, "verbose": -1, "n_jobs": 1}


def table(seed, n_rows=600, names="abcdef"):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n_rows, len(names))), columns=list(names)), rng


def kept(*arguments, **options):
    selection = sf.select_features(*arguments, progress=False, **options)
    return set(selection.index[selection.keep])


def shops(seed):
    df, rng = table(seed, names="abc")
    df["shop"] = pd.Categorical(rng.choice(["mall", "kiosk", "web"], len(df)))
    df["clerk"] = pd.Categorical(rng.choice(list("klmnopqrstuvwxyz"), len(df)))
    return df.assign(y=df.a + 1.5 * (df.shop == "web") + rng.normal(size=len(df)))


ENCODER = make_column_transformer(
    (StandardScaler(), ["a", "b", "c"]), (OneHotEncoder(), ["shop", "clerk"])
)
ESTIMATORS = {
    "lightgbm": LGBMRegressor(**SMALL),
    "pipeline": make_pipeline(ENCODER, Ridge()),
    "catboost": CatBoostRegressor(
        20, 0.3, 3, cat_features=["shop", "clerk"], one_hot_max_size=20, thread_count=1,
        silent=True, allow_writing_files=False,
    ),
    "fit": partial(sf.fit, n_trees=20, learning_rate=0.3, min_leaf=20),
}  # fmt: skip


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_signal_is_kept_and_noise_dropped_and_nothing_is_touched(estimator):
    df, before = shops(0), pickle.dumps(estimator)
    assert kept(df, estimator, "y", cv=3) == {"a", "shop"}
    assert pickle.dumps(estimator) == before
    pd.testing.assert_frame_equal(df, shops(0))


def test_the_evidence_has_its_closed_form():
    df, rng = table(1, names="ab")
    df["y"], df["w"] = df.a + df.b + rng.normal(size=len(df)), rng.integers(1, 4, len(df))
    X, parts, errors = df[["a", "b"]].to_numpy(), np.empty((600, 2)), np.empty(600)
    for train, test in KFold(3).split(df):
        model = LinearRegression().fit(X[train], df.y[train], df.w[train])
        parts[test] = model.coef_ * (X[test] - np.average(X[train], 0, df.w[train]))
        errors[test] = df.y[test] - model.predict(X[test])
    unexplained = errors[:, None] + parts
    unexplained, w = unexplained - np.average(unexplained, 0, df.w), df[["w"]].to_numpy()
    terms = w * parts * unexplained
    shuffled = (w * parts**2).sum(axis=0) * (w * unexplained**2).mean(axis=0)
    variances = np.maximum((terms**2).sum(axis=0), shuffled)
    selection = df.xai.select_features(LinearRegression(), "y", KFold(3), weights="w").sort_index()
    assert_allclose(selection.importance, np.average(abs(parts), 0, df.w))
    assert_allclose(selection.z, terms.sum(axis=0) / np.sqrt(variances))


def test_features_that_only_act_together_are_both_kept():
    df, rng = table(2)
    df["y"] = np.sign(df.a) * np.sign(df.b) + rng.normal(size=len(df)) / 4
    assert kept(df, LGBMRegressor(**SMALL | {"n_estimators": 60}), "y", cv=3) == {"a", "b"}


def test_two_columns_of_which_only_the_difference_matters_are_both_kept():
    df, rng = table(4)
    df["y"], df["b"] = df.b + rng.normal(size=len(df)), df.a + df.b / 20
    assert kept(df, Ridge(1e-6), "y", cv=3) == {"a", "b"}


def test_a_rare_flag_that_misses_every_rare_event_is_no_evidence():
    df, _ = table(5, 1000, "ab")
    df["y"], df["flag"] = df.a > 1.8, np.arange(1000) < 40
    df["y"] &= ~df.flag
    assert kept(df[["b", "flag", "y"]], LogisticRegression(), "y", cv=3) == set()


def test_copies_of_a_weak_feature_are_not_all_dropped_and_copies_of_noise_are():
    df, rng = table(3, names="abcdefgh")
    df["y"] = 0.3 * df.a + rng.normal(size=len(df))
    df = df.assign(b=df.a, c=df.a, d=df.a, e=df.a, g=df.f + df.g / 100, h=df.f + df.h / 100)
    assert set() < kept(df, Ridge(1e-6), "y") <= set("abcde")


def test_a_glm_is_judged_by_its_linear_predictor():
    df, rng = table(7, names="ab")
    df["y"] = rng.poisson(np.exp(df.a - df.b / 2))
    ours, theirs = (
        sf.select_features(df, estimator, "y", cv=3)[["importance", "z"]]
        for estimator in (
            lambda X, y: smf.poisson("y ~ a + b", X.assign(y=y)).fit(disp=0),
            PoissonRegressor(alpha=0, tol=1e-8),
        )
    )
    assert_allclose(ours, theirs, rtol=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_a_model_without_a_number_for_some_rows_keeps_nothing_unjudged():
    df, rng = table(2, 90, "ab")
    df["y"] = rng.poisson(np.exp(df.a + df.b - 1.5))
    estimator = TransformedTargetRegressor(Ridge(), transformer=PowerTransformer())
    with pytest.raises(ValueError, match="no prediction for some rows"):
        kept(df, estimator, "y", cv=2)


def test_a_class_that_a_fold_cannot_learn_is_named():
    df, _ = table(6, 60, "ab")
    df["y"] = ["odd", *np.where(df.a[1:] > 0, "high", "low")]
    with pytest.raises(ValueError, match="no row of 'odd' to train on"):
        kept(df, LogisticRegression(), "y")


def test_a_group_is_one_line():
    df = pd.get_dummies(shops(4))
    selection = sf.select_features(df, Ridge(), "y", groups=sf.correlated_groups(df))
    assert sorted(selection.index) == ["a", "b", "c", "clerk", "shop"]
    assert set(selection.index[selection.keep]) == {"a", "shop"}


@pytest.mark.parametrize(
    ("estimator", "outcome"),
    [
        (LogisticRegression(), lambda df, rng: np.where(df.a - df.b > df.noise, "yes", "no")),
        (LGBMClassifier(**SMALL), lambda df, rng: df[["a", "b", "noise"]].idxmax(axis=1)),
        (PoissonRegressor(alpha=0), lambda df, rng: rng.poisson(np.exp(df.a / 2 - df.b / 2))),
        (
            CalibratedClassifierCV(LogisticRegression(), cv=2, ensemble=False),
            lambda df, rng: df.a - df.b > df.noise,
        ),
    ],
    ids=["labels", "classes", "counts", "calibrated"],
)
def test_any_kind_of_target(estimator, outcome):
    df, rng = table(5, 300, ["a", "b", "c", "d", "noise"])
    df["y"] = outcome(df, rng)
    assert kept(df.drop(columns="noise").sort_values("y"), estimator, "y", cv=3) == {"a", "b"}


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(3),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        [(range(300), range(300, 600))],
    ],
    ids=["times", "repeated", "pairs"],
)
def test_any_splitter(cv):
    df, rng = table(6)
    assert kept(df.assign(y=df.c + rng.normal(size=len(df))), Ridge(), "y", cv) == {"c"}


def test_a_feature_that_only_identifies_the_customer_is_dropped_once_customers_stay_together():
    df, rng = table(7, names="ab")
    df["customer"] = np.arange(len(df)) // 10
    df["shoe"] = rng.normal(size=60)[df.customer]
    df["y"] = df.a + 2 * rng.normal(size=60)[df.customer]
    estimator = LGBMRegressor(**SMALL, min_child_samples=5)
    assert kept(df.drop(columns="customer"), estimator, "y", 3) == {"a", "shoe"}
    for cv in (3, GroupKFold(3)):
        assert kept(df, estimator, "y", cv, cv_groups="customer") == {"a"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": GroupKFold(3)}, "cv_groups="),
        ({"cv": 1}, "cv must be a whole number"),
        ({"cv": "five"}, "cv takes"),
        ({"cv": [(range(9), range(5))]}, "not trained on"),
        ({"alpha": 5}, "alpha must be"),
        ({"estimator": Ridge}, "estimator takes"),
        ({"features": ["a", "y"]}, "also a feature"),
        ({"target": pd.Series(np.nan, range(600))}, "is missing"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        sf.select_features(
            table(8, names="aby")[0], **{"estimator": Ridge(), "target": "y"} | options
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "n_tables"), [(Ridge(), 60), (LGBMRegressor(**SMALL), 20)], ids=["ridge", "trees"]
)
def test_19_tables_in_20_keep_none_of_their_noise(estimator, n_tables):
    selections = []
    for seed in range(n_tables):
        df, rng = table(seed, 400, "abcdefghij")
        df = df.assign(d=1 * (df.d > 1), e=np.exp(df.e), f=df.g + df.f / 10)
        df["y"] = df.a + df.b / 2 + rng.normal(size=len(df))
        selections.append(kept(df, estimator, "y", cv=3))
    assert all(selection >= {"a", "b"} for selection in selections)
    assert np.mean([selection > {"a", "b"} for selection in selections]) <= 0.05


@pytest.mark.slow
def test_19_tables_in_20_keep_no_rare_flag_for_a_rare_event():
    keeps_noise = []
    for seed in range(40):
        df, rng = table(seed, 1000, "abcdefgh")
        df = (df > 1.9).assign(y=rng.random(1000) < 0.05)
        keeps_noise.append(bool(kept(df, LogisticRegression(), "y", cv=3)))
    assert np.mean(keeps_noise) <= 0.05
