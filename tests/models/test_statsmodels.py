"""statsmodels' results, against brute force on their own predictions."""

import pickle
import warnings

import brute
import numpy as np
import pandas as pd
import pytest

import shapframe as sf
from shapframe.models import describe

sm = pytest.importorskip("statsmodels.api")
smf = pytest.importorskip("statsmodels.formula.api")
L = sm.families.links

rng = np.random.default_rng(0)
DF = pd.DataFrame({"a": rng.uniform(1, 3, 300), "b": rng.normal(size=300)})
DF["home state"] = rng.choice(["NY", "CA", "TX"], 300)
DF["g"] = pd.Categorical(rng.choice(["u", "v"], 300))
DF["y"] = np.exp(1 + 0.2 * DF.a + 0.1 * DF.b + rng.normal(0, 0.1, 300))
DF["event"] = (DF.a - 2 + DF.b + rng.logistic(size=300) > 0).astype(int)
DF["count"] = rng.poisson(DF.y * rng.gamma(3, 1 / 3, 300))
DF["grade"] = rng.integers(0, 3, 300)
DF.index = DF.index[::-1] * 2
ROWS, BACKGROUND = DF.iloc[:3], DF.iloc[10:22]
EXOG = sm.add_constant(DF[["a", "b"]])


def assert_true_values(results, predict, algorithm=None, **options):
    phi = sf.explain(ROWS, results, background=BACKGROUND, **options)
    names = list(phi.feature.values)
    expected = brute.interventional(predict, ROWS[names], BACKGROUND[names])
    np.testing.assert_allclose(phi.squeeze("method").values, expected, atol=1e-9)
    assert algorithm in (None, phi.algorithm.item())
    return phi


def with_constant(frame):
    return sm.add_constant(frame, has_constant="add")


@pytest.fixture(params=["patsy", "formulaic"])
def engine(request, monkeypatch):
    pytest.importorskip(request.param)
    from statsmodels.formula import options

    monkeypatch.setattr(options, "formula_engine", request.param)


@pytest.mark.parametrize(
    ("terms", "features", "algorithm"),
    [
        (
            "np.log(a) + I(a**2) + C(Q('home state')) + center(b)",
            {"a", "b", "home state"},
            "linear",
        ),
        ("0 + g + bs(a, df=4)", {"a", "g"}, "linear"),
        ("a * g + I(a * b)", {"a", "b", "g"}, "exact"),
        ("a:b:g", {"a", "b", "g"}, "exact"),
    ],
)
def test_a_formula_is_explained_in_its_original_columns(engine, terms, features, algorithm):
    results = smf.ols(f"y ~ {terms}", DF).fit()
    phi = assert_true_values(results, results.predict, algorithm)
    assert set(phi.feature.values) == features


@pytest.mark.parametrize(
    "fit",
    [
        lambda: sm.WLS(DF.y, EXOG, weights=DF.a).fit(),
        lambda: sm.GLS(DF.y, EXOG).fit(),
        lambda: sm.RLM(DF.y, EXOG).fit(),
        lambda: sm.QuantReg(DF.y, EXOG).fit(),
        lambda: sm.MixedLM(DF.y, EXOG, DF.grade).fit(),
        lambda: sm.OLS(DF.y, EXOG).fit_regularized(alpha=0.01),
        lambda: sm.Logit(DF.event, EXOG).fit_regularized(alpha=1, disp=0),
        lambda: sm.Probit(DF.event, EXOG).fit(disp=0),
        lambda: sm.Poisson(DF["count"], EXOG, exposure=DF.a).fit(disp=0),
        lambda: sm.NegativeBinomial(DF["count"], EXOG).fit(disp=0),
        lambda: sm.GLM(DF["count"], EXOG, sm.families.Poisson()).fit_regularized(alpha=0.01),
        lambda: sm.GEE(DF["count"], EXOG, DF.grade, family=sm.families.Poisson()).fit(),
        lambda: sm.MNLogit(DF.grade, EXOG).fit(disp=0),
    ],
)
def test_the_default_is_what_predict_returns_and_the_constant_is_no_feature(fit):
    with warnings.catch_warnings(action="ignore"):
        results = fit()
    phi = assert_true_values(results, lambda frame: results.predict(with_constant(frame)))
    assert list(phi.feature.values) == ["a", "b"]
    assert sf.explain(ROWS, results, background=DF, scale="link").algorithm == "linear"


@pytest.mark.parametrize(
    ("target", "family", "link"),
    [
        *(("event", "Binomial", k) for k in ("Logit", "Probit", "CLogLog", "LogLog", "Cauchy")),
        *(("y", "Gamma", k) for k in ("Log", "InversePower")),
        ("count", "Poisson", "Sqrt"),
        ("y", "InverseGaussian", "InverseSquared"),
        ("count", "NegativeBinomial", "NegativeBinomial"),
    ],
)
def test_the_link_scale_of_a_glm_is_its_linear_predictor(target, family, link):
    with warnings.catch_warnings(action="ignore"):
        family = getattr(sm.families, family)(getattr(L, link)())
        results = smf.glm(f"{target} ~ a + g", DF, family=family).fit()
    assert_true_values(results, results.predict)
    assert_true_values(
        results, lambda f: results.predict(f, which="linear"), "linear", scale="link"
    )


def test_the_offset_of_training_is_left_out():
    results = sm.NegativeBinomialP(DF["count"], EXOG, offset=DF.b / 9).fit(disp=0)
    assert_true_values(results, lambda frame: np.exp(with_constant(frame) @ results.params[:3]))


def test_either_class_has_its_probability():
    results = smf.logit("event ~ a + b", DF).fit(disp=0)
    assert_true_values(results, results.predict, scale="probability")
    phi = assert_true_values(results, lambda f: 1 - results.predict(f), output=0)
    np.testing.assert_allclose(phi.prediction.squeeze(), 1 - results.predict(ROWS))


def test_joint_terms_behind_a_link_are_true_and_say_what_is_fast():
    results = smf.logit("event ~ a * b + g", DF).fit(disp=0)
    assert "scale='link'" in describe(results).unsupported_reason
    with warnings.catch_warnings(action="ignore"):
        assert_true_values(results, results.predict)
    assert_true_values(results, lambda f: results.predict(f, which="linear"), scale="link")


def test_a_saved_model_needs_no_training_data():
    results = sm.NegativeBinomial(DF["count"], EXOG).fit(disp=0)
    results.remove_data()
    assert_true_values(results, lambda frame: results.predict(with_constant(frame)))


def test_a_described_formula_reaches_workers():
    results = smf.poisson("count ~ a + C(g)", DF).fit(disp=0)
    model = pickle.loads(pickle.dumps(describe(results)))
    matrix = model.replica.encode(ROWS[list(model.columns)])
    np.testing.assert_allclose(
        model.replica.expression.predict(matrix)[:, 0], results.predict(ROWS)
    )


def test_nullable_columns_give_the_same_values_and_missing_ones_are_refused(engine):
    results = smf.ols("y ~ a + C(grade) + Q('home state')", DF).fit()
    plain = sf.explain(ROWS, results, background=BACKGROUND)
    nullable = sf.explain(ROWS.convert_dtypes(), results, background=BACKGROUND.convert_dtypes())
    np.testing.assert_allclose(nullable, plain)
    with pytest.raises(ValueError, match="NaN"):
        sf.explain(ROWS.assign(a=[1, np.nan, 2]), results, background=BACKGROUND)


def test_an_unfitted_model_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        sf.explain(ROWS, sm.OLS(DF.y, EXOG), background=BACKGROUND)
