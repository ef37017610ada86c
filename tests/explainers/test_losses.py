"""Values of the loss, against brute force on each row's own loss."""

import brute
import dask.dataframe as dd
import numpy as np
import pytest
from libraries import table, three_classes
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor

import shapframe as sf
from shapframe.testing import assert_efficiency

X, y = table()
ROWS, BACKGROUND = X[:5], X[::20]
WORDS = np.where(y > 0, "good", "bad")
FEW = {"n_estimators": 6, "verbose": -1}
CASES = {
    "binary trees": (lambda: LGBMClassifier(**FEW), WORDS),
    "softmax trees": (lambda: LGBMClassifier(**FEW), three_classes(y)),
    "forest": (lambda: RandomForestClassifier(3, random_state=0), WORDS),
    "additive": (LogisticRegression, y > 0),
    "opaque classifier": (GaussianNB, three_classes(y)),
    "regression trees": (lambda: LGBMRegressor(**FEW), y + 100),
    "log target": (
        lambda: TransformedTargetRegressor(LGBMRegressor(**FEW), func=np.log, inverse_func=np.exp),
        np.exp(y / 4),
    ),
    "opaque regressor": (KNeighborsRegressor, y),
}


def loss_for(model, outcome):
    if not hasattr(model, "classes_"):
        return lambda frame: (model.predict(frame) - outcome) ** 2
    k = model.classes_.tolist().index(outcome)
    return lambda frame: -np.log(np.maximum(model.predict_proba(frame)[:, k], 1e-15))


@pytest.mark.parametrize("algorithm", ["auto", "permutation"])
@pytest.mark.parametrize("case", CASES)
def test_values_are_those_of_each_rows_loss(case, algorithm):
    make, target = CASES[case]
    model = make().fit(X, target)
    options = {"background": BACKGROUND, "algorithm": algorithm, "tol": 0, "budget": 6000}
    phi = ROWS.assign(y=target[:5]).xai.explain(model, scale="loss", target="y", **options)
    assert phi.dims == ("sample", "feature", "method")
    assert phi.unit.item() == ("log loss" if hasattr(model, "classes_") else "squared error")
    for i in range(5):
        loss, row = loss_for(model, target[i]), ROWS.iloc[[i]]
        assert_efficiency(phi[[i]], loss(row), atol=1e-7)
        assert_allclose(phi.base[i], loss(BACKGROUND).mean(), atol=1e-7)
        error = phi[i, :, 0] - brute.interventional(loss, row, BACKGROUND)[0]
        assert (abs(error) <= 5 * phi.stderr[i, :, 0] + 1e-7).all()


def test_the_squared_error_of_an_additive_model_has_no_sampling_error():
    model = LinearRegression().fit(X, y)
    options = {"background": BACKGROUND, "scale": "loss", "algorithm": "permutation"}
    phi = ROWS.assign(y=y[:5]).xai.explain(model, target="y", **options)
    for i in (0, 4):
        expected = brute.interventional(loss_for(model, y[i]), X[i : i + 1], BACKGROUND)
        assert_allclose(phi[i, :, 0], expected[0], atol=1e-10)
    assert phi.stderr.max() < 1e-10


@pytest.mark.parametrize("case", ["regression trees", "softmax trees"])
def test_intervals_cover_the_values_against_a_weighted_background(case):
    make, target = CASES[case]
    model, rows = make().fit(X, target), X[:10].assign(y=target[:10])
    options = {"background": X, "weights": 1 + np.arange(len(X)) % 3, "scale": "loss"}
    exact = rows.xai.explain(model, target="y", algorithm="exact", **options)
    runs = [
        rows.xai.explain(model, target="y", algorithm="permutation", seed=seed, **options)
        for seed in range(10)
    ]
    assert np.mean([abs(phi - exact.values) <= 1.96 * phi.stderr + 1e-9 for phi in runs]) >= 0.9
    assert_allclose(runs[0].base, exact.base)


def test_a_probability_of_0_stays_0_in_a_forest_whose_leaves_all_round_one_way():
    model = RandomForestClassifier(300, max_features=None, random_state=0).fit(
        X[:60], X.iloc[:60, 0] > 0
    )
    rows = X[:4].assign(y=X.iloc[:4, 0] <= 0)
    options = {"background": X[:10], "scale": "loss", "target": "y"}
    exact = rows.xai.explain(model, algorithm="exact", **options)
    sampled = rows.xai.explain(model, algorithm="permutation", **options)
    assert exact.prediction.max() > 34
    assert_allclose(sampled, exact, atol=0.02 * abs(exact).max().item())


def test_a_function_a_series_dask_and_groups_give_the_same(applicants, credit_model):
    rows, groups = applicants[:6], {"money": ["income", "savings"]}
    options = {
        "background": applicants[[*sf.FORM, "repaid"]][:9],
        "scale": "loss",
        "groups": groups,
    }
    phi = rows.xai.explain(credit_model, target="repaid", **options)
    assert_allclose(phi.prediction.mean(), rows.xai.evaluate(credit_model, "repaid").log_loss)
    for function in (credit_model.proba, lambda d: credit_model.proba(d)):
        assert_allclose(rows.xai.explain(function, target="repaid", **options), phi, atol=1e-12)
    outcome = rows.repaid[::-1].rename("outcome")
    assert_allclose(rows[sf.FORM].xai.explain(credit_model, target=outcome, **options), phi)
    lazy = dd.from_pandas(rows, 2).xai.explain(credit_model, target="repaid", **options)
    assert_allclose(lazy.compute(), phi, atol=1e-12)


def test_the_leaked_flag_does_harm_to_defaulters_in_deployment(applicants):
    model = applicants.xai.fit("repaid", features=[*sf.LEGIT, "officer_flag"], n_trees=60)
    means = {
        deployed: sf.make_credit(400, seed=1, deployment=deployed)
        .query("repaid == 0")
        .xai.explain(model, scale="loss", target="repaid")
        .xai.to_frame()
        .mean()
        for deployed in (False, True)
    }
    assert means[False].idxmin() == means[True].idxmax() == "officer_flag"
    assert means[False]["officer_flag"] < 0 < means[True]["officer_flag"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "loss"}, "needs target="),
        ({"target": "repaid"}, "is for scale='loss'"),
        ({"scale": "loss", "target": "accounts"}, "model's classes are 0, 1"),
        ({"scale": "loss", "target": "gap"}, "missing in 5 of 5"),
        ({"scale": "loss", "target": "repaid", "method": "path_dependent"}, "no path-dependent"),
    ],
)
def test_a_loss_that_cannot_be_taken_names_the_cause(applicants, credit_model, options, message):
    with pytest.raises(ValueError, match=message):
        applicants[:5].assign(gap=np.nan).xai.explain(credit_model, **options)
