"""A few rows are enumerated by kernels of their own, and get what they would get among many."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression

import shapframe as sf
from shapframe.algorithms.enumeration import members, shapley_values

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(600, 4)).round(1)).add_prefix("x")
AMOUNT = X.x0 * X.x1 + X.x2 - X.x3 + RNG.normal(size=len(X))
FLAG, GRADE = AMOUNT > 0, np.digitize(AMOUNT, [-1, 1])
TREES = LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1)
FOREST = RandomForestClassifier(8, max_depth=7, random_state=0)
MODELS = {
    "calibrated": (CalibratedClassifierCV(TREES, cv=3), FLAG),
    "three classes": (CalibratedClassifierCV(TREES, cv=2, method="isotonic"), GRADE),
    "leaves of three classes": (CalibratedClassifierCV(FOREST, cv=2), GRADE),
    "a vote": (VotingClassifier([("a", TREES), ("b", LogisticRegression())], voting="soft"), FLAG),
}


@pytest.mark.parametrize("kind", MODELS)
def test_few_rows_get_the_models_own_values_and_the_bits_of_a_batch(kind):
    model, target = MODELS[kind]
    model.fit(X, target)
    background = X.iloc[[*range(100, 180), *range(100, 120)]]
    weights = np.linspace(1, 3, len(background))
    options = {"background": background, "weights": weights, "scale": "probability"}
    explainer = sf.Explainer(model, output=model.classes_[1], **options)
    many = explainer(X[:12])
    for rows in (slice(0, 1), slice(1, 4)):
        assert_array_equal(explainer(X[rows]), many[rows])
    assert_array_equal(pickle.loads(pickle.dumps(explainer))(X[:1]), many[:1])

    hybrids = (background.assign(**X.iloc[0][present]) for present in members(np.arange(16), 4))
    worth = [np.average(model.predict_proba(rows)[:, 1], weights=weights) for rows in hybrids]
    assert_allclose(many[0].squeeze(), shapley_values(np.array([[worth]])).ravel(), atol=1e-9)
