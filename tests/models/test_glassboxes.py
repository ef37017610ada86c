"""Explainable boosting machines and scorecards, against brute force on their own predictions."""

import warnings

import brute
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import shapframe as sf

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=400), "b": rng.normal(size=400)})
X["state"] = rng.choice(["NY", "CA", "TX"], 400)
SCORE = X.a * X.b + X.a + X.b + (X.state == "NY") + rng.normal(0, 0.5, 400)
X.loc[::7, "a"] = np.nan
ROWS = X.iloc[:4].assign(state=["NY", "unseen", None, "TX"])
BACKGROUND = X.iloc[10:30]


def assert_true_values(model, predict, algorithm, rows=ROWS, background=BACKGROUND, **options):
    phi = sf.explain(rows, model, background=background, **options)
    expected = brute.interventional(predict, rows, background)
    np.testing.assert_allclose(phi.squeeze("method").values, expected, atol=1e-9)
    assert algorithm in (None, phi.algorithm.item())


def ebm(kind, target, data=X, **options):
    glassbox = pytest.importorskip("interpret.glassbox", exc_type=ImportError)
    options = {"interactions": [(0, 1), (0, 2)], "max_interaction_bins": 8} | options
    model = getattr(glassbox, f"ExplainableBoosting{kind}")(
        outer_bags=1, max_rounds=20, smoothing_rounds=5, n_jobs=1, **options
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(data, target)


def test_an_ebm_is_exact_with_pairs_and_missing_and_unseen_values():
    model = ebm("Classifier", SCORE > 0)
    assert_true_values(model, model.decision_function, "tree")
    assert_true_values(model, lambda f: model.predict_proba(f)[:, 1], None, scale="probability")


def test_an_ebm_of_three_classes_is_exact():
    model = ebm("Classifier", np.digitize(SCORE, [-0.5, 1]))
    assert_true_values(model, model.decision_function, "tree")


def test_an_ebm_with_a_triple_is_exact():
    model = ebm("Regressor", SCORE, interactions=[(0, 1, 2)])
    assert_true_values(model, model.predict, "tree")


def test_an_ebm_with_a_log_link_keeps_its_unit_and_has_a_link_scale():
    model = ebm("Regressor", np.exp(SCORE / 3), objective="poisson_deviance")
    assert_true_values(model, model.predict, None)
    assert_true_values(model, lambda f: np.log(model.predict(f)), "tree", scale="link")


def test_an_ebm_fitted_on_an_array_matches_by_position():
    model = ebm("Regressor", SCORE, X[["a", "b"]].to_numpy(), interactions=1)
    rows, background = ROWS[["a", "b"]], BACKGROUND[["a", "b"]]
    assert_true_values(model, lambda f: model.predict(f.to_numpy()), "tree", rows, background)


def test_without_pairs_the_path_dependent_values_of_an_ebm_are_its_terms():
    model = ebm("Regressor", SCORE, interactions=0)
    phi = sf.explain(ROWS, model, method="path_dependent")
    np.testing.assert_allclose(phi.squeeze("method"), model.eval_terms(ROWS), atol=1e-8)


def scorecard(estimator, target, **options):
    optbinning = pytest.importorskip("optbinning", exc_type=ImportError)
    process = optbinning.BinningProcess(list(X), max_n_prebins=5, **options)
    with warnings.catch_warnings(action="ignore"):
        return optbinning.Scorecard(process, estimator).fit(X, target, metric_missing="empirical")


def test_a_scorecard_is_linear_in_its_bins():
    model = scorecard(LogisticRegression(), (SCORE > 0).astype(int))
    assert_true_values(model, model.decision_function, "linear")
    assert_true_values(model, lambda f: model.predict_proba(f)[:, 1], None, scale="probability")


def test_a_scorecard_of_a_continuous_target_explains_its_prediction():
    model = scorecard(LinearRegression(), SCORE)
    assert_true_values(model, model.predict, "linear")


def test_columns_that_a_scorecard_did_not_select_may_be_absent():
    criteria = {"iv": {"strategy": "highest", "top": 2}}
    model = scorecard(LogisticRegression(), (SCORE > 0).astype(int), selection_criteria=criteria)
    kept = list(model.binning_process_.get_support(names=True))
    assert len(kept) == 2
    assert_true_values(model, model.decision_function, "linear")
    phi = sf.explain(ROWS[kept], model, background=BACKGROUND[kept])
    whole = sf.explain(ROWS, model, background=BACKGROUND)
    np.testing.assert_allclose(phi, whole.sel(feature=kept))
