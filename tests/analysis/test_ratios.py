import catboost
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xarray as xr
import xgboost
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.svm import LinearSVC

import shapframe as sf
from shapframe.errors import EfficiencyError

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 3)), columns=list("abc"))
YEARS = RNG.uniform(0.5, 3, 200)
COUNTS = RNG.poisson(YEARS * np.exp(0.5 * X.a - 0.3 * X.b))
POISSON = PoissonRegressor(alpha=0).fit(X, COUNTS)
PHI = sf.explain(X, POISSON, background=X, scale="link")
FLAGS, CLASSES = COUNTS > 1, np.array(["none", "one", "more"])[np.minimum(COUNTS, 2)]


def product(factors):
    assert_allclose(factors.base * factors.prod("feature"), factors.prediction, rtol=1e-9)
    return factors.prediction.isel(method=0).values


def test_a_glms_ratios_are_its_rate_ratios_and_the_exposure_is_one_more():
    df = X.assign(y=COUNTS, log_years=np.log(YEARS))
    glm = smf.glm("y ~ a + b", df, family=sm.families.Poisson(), exposure=YEARS).fit()
    origin = df[:1] * 0
    factors = sf.ratios(sf.explain(df, glm, background=origin, offset="log_years", scale="link"))
    assert_allclose(product(factors), glm.fittedvalues)
    assert_allclose(factors.base, np.exp(glm.params["Intercept"]))
    table = sf.to_frame(factors)
    assert_allclose(table[["a", "b"]], np.exp(glm.params[["a", "b"]]) ** df[["a", "b"]])
    assert_allclose(table.log_years, YEARS)
    assert (factors.scale.item(), factors.unit.item()) == ("ratio", "ratio")


@pytest.mark.parametrize("output", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        xgboost.XGBClassifier(n_estimators=5),
        CalibratedClassifierCV(LinearSVC(), ensemble=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_under_a_logit_the_product_is_the_odds(model, output):
    p = model.fit(X, FLAGS).predict_proba(X)[:, int(output)]
    factors = sf.ratios(sf.explain(X, model, background=X[:20], scale="link", output=output))
    assert_allclose(product(factors), p / (1 - p), rtol=1e-4)
    assert factors.unit.item() == "odds ratio"
    assert_allclose(sf.delta_probability(factors).prediction[:, 0], p, rtol=1e-4)


def test_a_target_in_logarithms_of_any_base():
    model = TransformedTargetRegressor(
        LinearRegression(), func=np.log10, inverse_func=lambda s: 10**s
    )
    model.fit(X, COUNTS + 1.0)
    factors = sf.ratios(sf.explain(X, model, background=X, scale="link"))
    assert_allclose(product(factors), model.predict(X))


def test_a_function_needs_its_link_named():
    phi = sf.explain(X, lambda rows: rows.a * rows.b, background=X[:5])
    with pytest.raises(ValueError, match="pass link='exp'"):
        sf.ratios(phi)
    assert_allclose(product(sf.ratios(phi, "exp")), np.exp(X.a * X.b))


def test_softmax_gives_odds_against_one_class():
    model = LogisticRegression().fit(X, CLASSES)
    phi, p = sf.explain(X, model, background=X), model.predict_proba(X)
    factors = sf.ratios(phi, against="none")
    assert factors.output.values.tolist() == ["more", "one"]
    assert_allclose(product(factors), p[:, [0, 2]] / p[:, [1]])
    assert_allclose(sf.ratios(phi, against="none", output="one"), factors.sel(output="one"))
    with pytest.raises(ValueError, match="against=, from 'more'"):
        sf.ratios(phi)
    with pytest.raises(ValueError, match="two classes"):
        sf.ratios(phi.sel(output="one"), against="none")
    with pytest.raises(ValueError, match="against= is for"):
        sf.ratios(PHI, against="none")


def test_other_links_and_scales_are_refused():
    refused = {
        "scale='link'": sf.explain(X[:2], POISSON, background=X[:3], scale="response"),
        "before delta_probability": sf.delta_probability(PHI),
        "under any link": PHI.assign_coords(link=("method", ["probit"])),
        "too extreme": sf.from_values([[900.0]], ["a"], base=0, link="exp"),
        "'partner'": sf.interactions(X[:2], POISSON, background=X[:3], scale="link"),
    }
    for remedy, phi in refused.items():
        with pytest.raises(ValueError, match=remedy):
            sf.ratios(phi)


def test_points_of_a_bad_outcome_give_the_same_ratios():
    model = LogisticRegression().fit(X, FLAGS)
    phi = sf.explain(X, model, background=X, higher_is_worse=True)
    xr.testing.assert_allclose(sf.ratios(sf.points(phi)), sf.ratios(phi))
    assert_allclose(sf.points(sf.ratios(phi)), sf.points(phi))


def test_standard_errors_are_those_of_the_ratios():
    wide = pd.DataFrame(RNG.normal(size=(6, 14))).add_prefix("x")
    options = {"background": wide[1:], "algorithm": "permutation", "tol": 0.05}
    phi = sf.explain(wide[:2], lambda rows: np.sin(rows.sum(axis=1)), **options)
    factors = sf.ratios(phi, "exp")
    assert phi.stderr.any()
    assert_allclose(factors.stderr, np.exp(phi) * phi.stderr)
    pair = {"pair": ["x0", "x1"]}
    xr.testing.assert_allclose(sf.collapse(factors, pair), sf.ratios(sf.collapse(phi, pair), "exp"))


def test_verbs_multiply_where_they_would_add():
    factors, logs = sf.ratios(PHI), sf.to_frame(PHI)
    xr.testing.assert_allclose(sf.ratios(factors), factors)
    assert sf.check(factors).item() < 1e-12
    with pytest.raises(EfficiencyError):
        sf.check(factors * 2)
    both = sf.to_frame(sf.collapse(factors, {"both": ["a", "b"]})).both
    assert_allclose(both, np.exp(logs.a) * np.exp(logs.b))
    assert_allclose(sf.importance(factors), np.exp(sf.importance(PHI)))
    ends = ["importance", "low", "high"]
    assert_allclose(sf.importance(factors, by="a")[ends], np.exp(sf.importance(PHI, by="a")[ends]))
    assert_allclose(sf.effect(factors, "a")["mean"], np.exp(sf.effect(PHI, "a")["mean"]))
    assert sf.reasons(factors).feature.equals(sf.reasons(PHI).feature)
    assert_allclose(sf.to_shap(factors).values, logs, atol=1e-12)
    assert_allclose(sf.to_frame(factors, long=True).contribution, np.exp(logs).stack())
    assert f"×{np.exp(logs.a[0]):.2f}" in sf.style(factors).to_html()


def test_edited_and_mixed_ratios_are_refused():
    with pytest.raises(ValueError, match="negative values"):
        sf.importance(sf.ratios(PHI) - 1)
    mixed = xr.concat([PHI, sf.ratios(PHI).assign_coords(method=["ratios"])], "method")
    with pytest.raises(ValueError, match="joins ratios"):
        sf.importance(mixed)
    assert_allclose(sf.importance(mixed, method="ratios"), np.exp(sf.importance(PHI)))


@pytest.mark.parametrize("name", ["ratios.nc", "ratios.zarr"])
def test_saved_ratios_stay_ratios(tmp_path, name):
    sf.save(sf.ratios(PHI), tmp_path / name)
    assert sf.load(tmp_path / name).identical(sf.ratios(PHI))


def test_lazy_values_stay_lazy():
    phi = sf.explain(dd.from_pandas(X, npartitions=3), POISSON, background=X, scale="link")
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It was computed.")):
        factors = sf.ratios(phi)
    assert_allclose(factors, np.exp(PHI))
    assert_allclose(sf.importance(factors), np.exp(sf.importance(PHI)))


def test_cox_models_give_hazard_ratios(tmp_path):
    times = RNG.exponential(np.exp(-X.a))
    booster = xgboost.XGBRegressor(objective="survival:cox", n_estimators=8).fit(X, times)
    sf.Explainer(booster, background=X[:30]).save(tmp_path / "cox.json")
    for phi in (sf.explain(X, booster), sf.load_explainer(tmp_path / "cox.json")(X)):
        assert sf.ratios(phi).unit.item() == "hazard ratio"
        assert_allclose(product(sf.ratios(phi)), booster.predict(X), rtol=1e-5)
    cox = catboost.CatBoostRegressor(5, loss_function="Cox", silent=True, allow_writing_files=False)
    factors = sf.ratios(sf.explain(X, cox.fit(X, times), background=X))
    assert factors.unit.item() == "hazard ratio"
    assert_allclose(product(factors), cox.predict(X, prediction_type="Exponent"))
    cox = sm.PHReg(times, X).fit()
    factors = sf.ratios(sf.explain(X, cox, background=X))
    assert factors.unit.item() == "hazard ratio"
    assert_allclose(product(factors), cox.predict(pred_type="hr").predicted_values)
