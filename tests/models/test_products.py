"""Products and differences of members, against brute force on the libraries' own predictions."""

import brute
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import GammaRegressor, LinearRegression, LogisticRegression

import shapframe as sf

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd"))
ROWS, BACKGROUND = X[:3], X[10:40]
SMALL = {"n_estimators": 6, "num_leaves": 6, "learning_rate": 0.4, "verbose": -1, "n_jobs": 1}
FREQUENCY = LGBMRegressor(objective="poisson", **SMALL).fit(X, rng.poisson(np.exp(X.a * X.b / 2)))
SEVERITY = GammaRegressor(alpha=0.01).fit(X[["c", "a"]], np.exp(X.c - X.a / 2))
TREATED = LGBMClassifier(**SMALL).fit(X, X.a + X.c * X.d > 0)
CONTROL = LogisticRegression().fit(X[["b", "d"]], X.b + X.d + X.a > 0)

COUNT, SIZE = (sf.member(model, scale="response") for model in (FREQUENCY, SEVERITY))
CHANCE, OTHER = (sf.member(model, scale="probability") for model in (TREATED, CONTROL))


def cost(rows):
    return FREQUENCY.predict(rows) * SEVERITY.predict(rows[["c", "a"]])


def uplift(rows):
    return TREATED.predict_proba(rows)[:, 1] - CONTROL.predict_proba(rows[["b", "d"]])[:, 1]


CASES = {
    "log links": (COUNT * SIZE, cost),
    "a loss": (CHANCE * COUNT * SIZE, lambda f: TREATED.predict_proba(f)[:, 1] * cost(f)),
    "margins": (
        (sf.member(FREQUENCY) - 1) * sf.member(TREATED),
        lambda f: (FREQUENCY.predict(f, raw_score=True) - 1) * TREATED.predict(f, raw_score=True),
    ),
    "uplift": (CHANCE - OTHER, uplift),
    "profit": (3 * (CHANCE - OTHER) - COUNT * SIZE + 1, lambda f: 3 * uplift(f) - cost(f) + 1),
}


def assert_true_values(phi, function):
    phi = phi.sel(feature=list(X)).squeeze("method")
    gaps = np.abs(phi - brute.interventional(function, ROWS, BACKGROUND))
    assert (gaps <= 5 * phi.stderr + 1e-8).all()


@pytest.mark.parametrize("algorithm", ["auto", "permutation"])
@pytest.mark.parametrize("case", CASES)
def test_a_product_or_a_difference_is_explained_and_saved(case, algorithm, tmp_path):
    formula, function = CASES[case]
    assert_allclose(sf.predict(ROWS, formula), function(ROWS))
    explainer = sf.Explainer(formula, background=BACKGROUND, algorithm=algorithm)
    assert_true_values(explainer(ROWS), function)
    explainer.save(tmp_path / "explainer.json")
    assert_allclose(
        sf.load_explainer(tmp_path / "explainer.json")(ROWS), explainer(ROWS), atol=1e-6
    )


def test_a_product_of_log_links_has_an_exact_logarithm():
    logged = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    formula = COUNT * (2 * SIZE) * sf.member(logged.fit(X[["d"]], np.exp(X.d)))
    phi = sf.explain(ROWS, formula, background=BACKGROUND, scale="link")
    assert (phi.algorithm.item(), phi.link.item()) == ("tree", "exp")
    assert_true_values(phi, lambda rows: np.log(cost(rows)) + rows.d)
    assert_allclose(phi.prediction[:, 0], np.log(2 * cost(ROWS)) + ROWS.d)


def test_a_function_may_be_a_factor():
    formula = COUNT * sf.member(lambda rows: rows.d**2, ["d"])
    with pytest.warns(sf.ShapframeWarning, match="in a product"):
        phi = sf.explain(ROWS, formula, background=BACKGROUND)
    assert_true_values(phi, lambda rows: FREQUENCY.predict(rows) * rows.d**2)


def test_several_outputs_multiply_one_by_one():
    first, second = (LinearRegression().fit(X, X[names]) for names in (["a", "b"], ["c", "d"]))
    phi = sf.explain(ROWS, sf.member(first) * sf.member(second), background=BACKGROUND)
    assert_true_values(phi.isel(output=1), lambda rows: rows.b * rows.d)
    with pytest.raises(ValueError, match="1, 2 outputs cannot be multiplied"):
        sf.predict(ROWS, sf.member(first) * COUNT)


def test_one_model_gives_the_uplift_of_its_treatment():
    trial = X.assign(treated=rng.integers(0, 2, len(X)))
    model = LGBMClassifier(**SMALL).fit(trial, X.a * trial.treated + X.b / 3 > 0)
    on, off = (sf.member(sf.derive(model, treated=arm), scale="probability") for arm in "10")

    def expected(rows):
        first, second = (model.predict_proba(rows.assign(treated=arm))[:, 1] for arm in (1, 0))
        return first - second

    assert_true_values(sf.explain(trial[:3], on - off, background=trial[10:40]), expected)
