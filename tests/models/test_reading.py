"""How a model is found and read: bound methods, failing readers, tasks and the order of columns."""

import subprocess
import sys

import brute
import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.ensemble import IsolationForest, RandomForestClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import shapframe as sf
from shapframe.models import describe
from shapframe.models.adapters.sklearn import replicas

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "c d"])
Y = X.a * X.b + X["c d"]
COUNTS, GRADES = rng.poisson(np.exp(X.a)), 1 + np.digitize(Y, [-0.5, 0.5])
ROWS, BACKGROUND = X[:2], X[10:20]


def xgb(kind="Regressor", **options):
    return getattr(xgboost, f"XGB{kind}")(n_estimators=3, n_jobs=1, **options)


def lgb(kind="Regressor", **options):
    return getattr(lightgbm, f"LGBM{kind}")(n_estimators=3, n_jobs=1, verbose=-1, **options)


def cat(kind="Regressor", **options):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return getattr(catboost, f"CatBoost{kind}")(iterations=3, depth=3, **quiet, **options)


def forest():
    return RandomForestClassifier(3, max_depth=3, random_state=0)


METHODS = {
    "text classes": (lambda: forest().fit(X, np.where(Y > 0, "yes", "no")).predict_proba, "tree"),
    "classes from 1": (lambda: forest().fit(X, GRADES).predict_proba, "tree"),
    "margin": (lambda: LogisticRegression().fit(X, Y > 0).decision_function, "linear"),
    "after a link": (lambda: xgb("Classifier").fit(X, Y > 0).predict_proba, "exact"),
    "regressor": (lambda: lgb().fit(X, Y).predict, "tree"),
    "booster": (lambda: lgb("Classifier").fit(X, Y > 0).booster_.predict, "exact"),
    "counts": (lambda: cat(loss_function="Poisson").fit(X, COUNTS).predict, "exact"),
    "labels": (lambda: DecisionTreeClassifier().fit(X, 1.0 * (Y > 0)).predict, "exact"),
    "outliers": (lambda: IsolationForest(n_estimators=3).fit(X).predict, "exact"),
    "black box": (lambda: SVC(kernel="poly").fit(X, Y > 0).decision_function, "exact"),
    "our own": (lambda: X.assign(y=Y > 0).xai.fit("y", n_trees=3).logit, "tree"),
}


@pytest.mark.parametrize("name", METHODS)
def test_a_bound_method_is_explained_as_what_it_returns_from_its_models_columns(name):
    method, algorithm = METHODS[name][0](), METHODS[name][1]
    untidy = X.assign(note="unread").iloc[:, ::-1]
    phi = sf.explain(untidy[:2], method, background=untidy[10:20])
    expected = brute.interventional(lambda f: np.asarray(method(f), float), ROWS, BACKGROUND)
    assert_allclose(phi.squeeze("method"), expected, atol=1e-6)
    assert phi.algorithm.item() == algorithm
    assert expected.ndim == 2 or phi.output.values.tolist() == list(range(expected.shape[2]))


def test_a_bound_method_takes_the_paths_of_its_trees_and_is_scored_as_a_function_is():
    model = forest().fit(X, Y > 0)
    phi = sf.explain(ROWS, model.predict_proba, output=1)
    assert_allclose(phi, sf.explain(ROWS, model), atol=1e-12)
    scores = [sf.evaluate(X, entry, Y > 0) for entry in (model.predict_proba, model)]
    pd.testing.assert_series_equal(*scores)


def test_the_predict_of_xgboosts_booster_needs_no_dmatrix():
    booster = xgb("Classifier").fit(X, Y > 0).get_booster()
    expected = booster.predict(xgboost.DMatrix(ROWS))
    assert_allclose(sf.predict(ROWS, booster.predict), expected, atol=1e-6)


def test_a_bound_method_that_matches_by_position_still_takes_other_names():
    booster, renamed = lgb().fit(X, Y).booster_, X.set_axis(list("xyz"), axis=1)
    phi = sf.explain(renamed[:2], booster.predict, background=renamed[10:20])
    assert_allclose(phi[..., 0], brute.interventional(booster.predict, ROWS, BACKGROUND))


@pytest.mark.parametrize("has_constant", [True, False])
def test_the_predict_of_a_logit_gives_one_probability(has_constant):
    sm = pytest.importorskip("statsmodels.api")
    results = sm.Logit(1 * (Y > 0), sm.add_constant(X)).fit(disp=0)
    frame = sm.add_constant(X) if has_constant else X
    phi = sf.explain(frame[:2], results.predict, background=frame[10:20])
    assert_allclose(phi.prediction[:, 0], results.predict(sm.add_constant(X))[:2])


def changed(*arguments, **options):
    raise KeyError("a field of the next version")


@pytest.mark.parametrize(
    ("make", "owner", "reader"),
    [
        (lambda: xgb("Classifier").fit(X, Y > 0), xgboost.Booster, "save_raw"),
        (lambda: xgb("Classifier").fit(X, Y > 0).get_booster(), xgboost.Booster, "save_raw"),
        (lambda: lgb("Classifier").fit(X, GRADES), lightgbm.Booster, "model_to_string"),
        (lambda: lgb().fit(X, Y).booster_, lightgbm.Booster, "model_to_string"),
        (lambda: cat("Classifier").fit(X, Y > 0), catboost.CatBoost, "save_model"),
        (lambda: forest().fit(X, Y > 0), replicas, "read"),
    ],
)
def test_a_reader_that_fails_gives_the_same_values_from_the_black_box(
    make, owner, reader, monkeypatch
):
    model, turned = make(), X.iloc[:, ::-1]
    expected = sf.explain(ROWS, model, background=BACKGROUND)
    monkeypatch.setattr(owner, reader, changed)
    with pytest.warns(sf.ShapframeWarning, match="KeyError: 'a field of the next.*black box"):
        phi = sf.explain(turned[:2], model, background=turned[10:20])
    assert phi.algorithm.item() == "exact"
    assert_allclose(phi, expected, atol=1e-6)


def test_a_users_bug_inside_a_wrapper_is_not_taken_for_a_failed_reader():
    class Mistaken(RegressorMixin, BaseEstimator):
        def fit(self, rows, y):
            return self

        def predict(self, rows):
            return rows.a

        def __shapframe__(self):
            return self.misspelt

    vote = VotingRegressor([("own", Mistaken()), ("ridge", Ridge())]).fit(X, Y)
    with pytest.raises(AttributeError, match="misspelt"):
        describe(vote)
    with pytest.raises(ValueError, match="not fitted"):
        describe(make_pipeline(Ridge()))


QUERIES, TIMES = np.arange(len(X)) // 10, np.exp(-X.a)


@pytest.mark.parametrize(
    ("make", "task"),
    [
        (lambda: xgb(objective="survival:cox").fit(X, TIMES), "survival"),
        (lambda: xgb(objective="survival:cox").fit(X, TIMES).get_booster(), "survival"),
        (lambda: cat(loss_function="Cox").fit(X, TIMES), "survival"),
        (lambda: xgb("Ranker").fit(X, GRADES, qid=QUERIES), "ranking"),
        (lambda: lgb("Ranker").fit(X, GRADES, group=[10] * 20), "ranking"),
        (lambda: cat("Ranker").fit(X, GRADES, group_id=QUERIES), "ranking"),
    ],
)
def test_a_survival_or_ranking_model_is_explained_but_not_scored_as_a_regressor(make, task):
    model = make()
    assert sf.explain(ROWS, model).algorithm.item() == "tree"
    with pytest.raises(ValueError, match=f"is a {task} model"):
        sf.permutation_importance(X, model, TIMES)
    with pytest.raises(ValueError, match=f"Formula is a {task} model"):
        sf.evaluate(X, 2 * sf.member(model), TIMES)


class AddRatio(TransformerMixin, BaseEstimator):
    def fit(self, rows, y=None):
        self.fitted_ = True
        return self

    def transform(self, rows):
        return rows.assign(ratio=rows.a / (1 + rows.b**2))


@pytest.mark.parametrize("make", [xgb, lgb, cat])
@pytest.mark.filterwarnings("ignore:.*by position")
def test_a_booster_gets_the_order_of_training_from_a_step_that_keeps_any_order(make):
    model = make_pipeline(AddRatio(), make()).fit(X, Y)
    assert_allclose(sf.predict(X.iloc[:, ::-1], model), model.predict(X), atol=1e-6)


def test_no_library_is_loaded_for_a_model_of_another():
    code = (
        "import sys, shapframe.models as m\n"
        "m.describe(type('Own', (), {'predict': len, '__module__': 'boosters'})())\n"
        "assert not {'xgboost', 'lightgbm', 'catboost', 'sklearn', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
