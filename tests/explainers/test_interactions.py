"""Pairwise interaction values, against their definition."""

import brute
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from libraries import table, three_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from shapframe.testing import assert_efficiency, ensembles, frames


@pytest.mark.parametrize("algorithm", ["tree", "exact"])
@given(ensembles(), frames(max_rows=1), frames())
def test_interventional_interactions_equal_the_definition(algorithm, model, row, background):
    pairs = row.xai.interactions(model, background=background, algorithm=algorithm)
    worth = brute.interventional_worth(model.logit, row, background)
    assert_allclose(pairs[0, ..., 0], brute.shapley_interactions(worth, list(row)), atol=1e-10)


@given(ensembles(), frames(max_rows=1))
def test_path_dependent_interactions_equal_the_definition(model, row):
    expected = brute.shapley_interactions(brute.path_worth(model, row.iloc[0]), list(row))
    assert_allclose(row.xai.interactions(model)[0, ..., 0], expected, atol=1e-10)


def test_interactions_are_symmetric_and_sum_to_the_values(applicants, credit_model):
    options = {"method": ["interventional", "path_dependent"], "output": [0, 1]}
    options["groups"] = {"money": ["income", "savings"]}
    pairs = applicants.xai.interactions(credit_model, **options)
    assert pairs.dims == ("sample", "feature", "partner", "method", "output")
    assert_array_equal(pairs.values, pairs.values.swapaxes(1, 2))
    assert_allclose(pairs[..., 0], -pairs[..., 1], atol=1e-12)
    assert_allclose(
        pairs.sum("partner"), applicants.xai.explain(credit_model, **options), atol=1e-12
    )
    assert pairs.xai.check().max() < 1e-12


def test_interactions_equal_xgboosts_own():
    X, y = table(gaps=True)
    model = xgboost.XGBClassifier(n_estimators=8, max_depth=4).fit(X, three_classes(y))
    own = model.get_booster().predict(xgboost.DMatrix(X), pred_interactions=True)
    found = X.xai.interactions(model)[:, :, :, 0].transpose("sample", "output", ...)
    assert_allclose(found, own[..., :-1, :-1], atol=1e-5)


@pytest.mark.parametrize("scale", ["raw", "probability"])
def test_only_keeps_some_features_with_all_their_partners(applicants, credit_model, scale):
    options, some = {"background": applicants[:10], "scale": scale}, ["late_payments", "income"]
    few = applicants[-5:].xai.interactions(credit_model, only=some, **options)
    every = applicants[-5:].xai.interactions(credit_model, **options)
    assert_allclose(few, every.sel(feature=some), atol=1e-12)
    assert_array_equal(few.value, applicants[some][-5:])
    with pytest.raises(ValueError, match="Unknown feature 'wage'"):
        applicants.xai.interactions(credit_model, only="wage")


@pytest.mark.parametrize("names", [["a"], ["a", "b", "c"]])
def test_a_linear_model_has_main_effects_only(names):
    X, y = table()
    model = LinearRegression().fit(X[names], y)
    pairs = X.xai.interactions(model, background=X)
    assert_efficiency(pairs, model.predict(X[names]))
    assert_allclose(pairs[3, ..., 0], np.diag(model.coef_ * (X.iloc[3] - X.mean())[names]))


def test_a_result_too_large_is_refused_with_its_size():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 4000)))
    model = X[:200].xai.fit(0, n_trees=1, keep_background=0)
    with pytest.raises(MemoryError, match=r"2,000 × 3,999 × 3,999 values.* GB.*only="):
        X.xai.interactions(model)


def test_interactions_are_never_sampled():
    X = pd.DataFrame(np.eye(25))
    with pytest.raises(ValueError, match="Interactions are exact"):
        X.xai.interactions(lambda X: X.max(axis=1), background=X)
