"""A row's values are the same to the last bit in a batch of any size."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVR

import shapframe as sf
from shapframe.binding.tasks import Task
from shapframe.runtime import sums

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(2500, 9))).add_prefix("x")
AMOUNT = np.sin(X.sum(axis=1)) + X.x0 * X.x1 + RNG.normal(size=len(X)) / 3
FLAG, GRADE = AMOUNT > 0, np.digitize(AMOUNT, [-0.5, 0.5])
SAMPLED = {"scale": "probability", "algorithm": "permutation", "tol": 0.1}


def booster():
    return LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(X, FLAG)


def calibrated():
    trees = LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1)
    return CalibratedClassifierCV(trees, cv=2).fit(X.iloc[:, :5], FLAG)


def forest():
    return RandomForestRegressor(2, random_state=0).fit(X[:600], AMOUNT[:600])


def three_classes():
    return LogisticRegression().fit(X, GRADE)


def network():
    return MLPClassifier(hidden_layer_sizes=(40, 20), tol=1, random_state=0).fit(X, GRADE)


def vote():
    members = [("a", Ridge()), ("b", Ridge(900)), ("c", RandomForestRegressor(1, max_depth=3))]
    return VotingRegressor(members, weights=[1, 2, 4]).fit(X, AMOUNT)


def formula():
    return lambda r: np.sin(r.x0 * r.x1) + r.x2 * r.x3 * r.x4 + r.x5**2 + r.x6 * r.x7 * r.x8


CASES = {
    "trees": (booster, 2500, {}),
    "trees by their cover": (booster, 2500, {"background": None}),
    "deep trees": (forest, 2500, {}),
    "deep trees by their cover": (forest, 2500, {"background": None}),
    "linear": (three_classes, 2500, {"groups": {"three": ["x0", "x1", "x2"]}}),
    "a sum": (vote, 300, {}),
    "kernels": (lambda: SVR().fit(X[:50], AMOUNT[:50]), 70, {}),
    "enumerated": (three_classes, 70, {"scale": "probability"}),
    "enumerated trees": (calibrated, 70, {"scale": "probability"}),
    "sampled trees": (booster, 70, SAMPLED),
    "sampled classes": (three_classes, 70, SAMPLED),
    "sampled network": (network, 20, SAMPLED),
    "permutations": (formula, 70, {"algorithm": "permutation", "tol": 0.1}),
    "regression": (formula, 70, {"algorithm": "kernel", "tol": 0.1}),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The budget ran out")
@pytest.mark.parametrize("case", CASES)
def test_a_partition_gets_the_bits_of_the_whole_frame(case):
    make, n_rows, options = CASES[case]
    explainer = sf.Explainer(make(), **{"background": X[-20:]} | options)
    whole = explainer(X[:n_rows])
    for rows in (slice(0, 1), slice(1, 3), slice(3, 10), slice(10, min(n_rows, 700))):
        xr.testing.assert_identical(Task(explainer, None)(X[rows]), whole[rows])


def test_a_boosters_batches_share_a_plan_in_pandas_too():
    explainer = sf.Explainer(booster(), background=X[-20:])
    whole = explainer(X)
    for rows in (slice(0, 1), slice(1, 20), slice(20, 900)):
        assert_array_equal(explainer(X[rows]), whole[rows])


@pytest.mark.parametrize("background", [None, X[-5:]], ids=["by cover", "by background"])
def test_a_large_forests_batches_get_the_bits_of_a_partition(background):
    model = RandomForestRegressor(22, max_features=1, random_state=0).fit(X.iloc[:, :4], AMOUNT)
    assert sum(tree.tree_.node_count for tree in model.estimators_) > 1 << 16
    explainer = sf.Explainer(model, background=background)
    assert_array_equal(explainer(X[:40]), Task(explainer, None)(X[:300])[:40])


@pytest.mark.parametrize("n_rows", [1, 5, 300, 20_000])
def test_ordered_sums_are_products_that_ignore_their_batch(n_rows):
    rng = np.random.default_rng(0)
    weights, terms = rng.normal(size=(30, 2)), rng.normal(size=(30, n_rows))
    for product in (
        lambda terms: sums.weighted_sum(weights, terms),
        lambda terms: sums.contracted("ko,kr->or", weights, terms),
        lambda terms: sums.total(weights[..., None] * terms[:, None]),
        lambda terms: sums.in_blocks(terms.T, weights).T,
    ):
        assert_allclose(product(terms), weights.T @ terms, atol=1e-12)
        assert_array_equal(product(terms[:, -1:]), product(terms)[:, -1:])
