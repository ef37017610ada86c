"""statsmodels' results, against brute force on their own predictions."""

import pickle
import warnings
from functools import partial

import brute
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logit

import shapframe as sf
from shapframe.models import describe

sm = pytest.importorskip("statsmodels.api")
smf = pytest.importorskip("statsmodels.formula.api")
L = sm.families.links
BetaModel = pytest.importorskip("statsmodels.othermod.betareg").BetaModel
OrderedModel = pytest.importorskip("statsmodels.miscmodels.ordinal_model").OrderedModel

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
        lambda: sm.Poisson(DF["count"], EXOG).fit(disp=0),
        lambda: sm.GeneralizedPoisson(DF["count"], EXOG).fit(disp=0),
        lambda: sm.ZeroInflatedPoisson(DF["count"], EXOG).fit(disp=0),
        lambda: BetaModel(DF.y / 10, EXOG).fit(disp=0),
        lambda: sm.MNLogit(DF.grade, EXOG).fit_regularized(alpha=1, disp=0),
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
        ("y", "Gaussian", "Identity"),
        ("y", "Tweedie", "Log"),
    ],
)
def test_the_link_scale_of_a_glm_is_its_linear_predictor(target, family, link):
    with warnings.catch_warnings(action="ignore"):
        family = getattr(sm.families, family)(getattr(L, link)())
        results = smf.glm(f"{target} ~ a + g", DF, family=family).fit()
    assert_true_values(results, results.predict)
    linear = partial(results.predict, which="linear")
    assert_true_values(results, linear, "linear", scale="link")
    expected = results.predict(ROWS)
    results.remove_data()
    effects = sf.delta_probability(sf.explain(ROWS, results, background=BACKGROUND, scale="link"))
    np.testing.assert_allclose(effects.prediction.squeeze(), expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["offset", "exposure"])
@pytest.mark.parametrize(
    "kind",
    [sm.NegativeBinomialP, sm.ZeroInflatedPoisson, partial(sm.GLM, family=sm.families.Poisson())],
)
def test_an_offset_of_training_is_asked_for(kind, name):
    given = {name: DF.a if name == "exposure" else np.log(DF.a)}
    with warnings.catch_warnings(action="ignore"):
        results = kind(DF["count"], EXOG[["const", "b"]], **given).fit(disp=0)
    rows = DF.assign(log_a=np.log(DF.a))
    np.testing.assert_allclose(sf.predict(rows, results, offset="log_a"), results.predict())
    with pytest.warns(sf.ShapframeWarning, match=name):
        np.testing.assert_allclose(sf.predict(rows, results) * DF.a, results.predict())


@pytest.mark.parametrize(
    ("target", "first", "second"),
    [("C(flag)", False, True), ("word", "no", "yes"), ("C(event)", 0, 1), ("C(digit)", "0", "1")],
)
def test_a_binomial_formula_predicts_the_first_level_of_its_target(engine, target, first, second):
    flag = DF.event == 1
    df = DF.assign(flag=flag, word=np.where(flag, "yes", "no"), digit=DF.event.astype(str))
    results = smf.glm(f"{target} ~ a + b", df, family=sm.families.Binomial()).fit()
    of_event = smf.logit("event ~ a + b", df).fit(disp=0).predict(df)
    np.testing.assert_allclose(sf.predict(df, results), results.predict(df))
    np.testing.assert_allclose(sf.predict(df, results, output=second), of_event, atol=1e-7)
    np.testing.assert_allclose(sf.predict(df, results, output=first), 1 - of_event, atol=1e-7)
    margins = sf.explain(ROWS, results, background=BACKGROUND, scale="link", output=second)
    np.testing.assert_allclose(margins.prediction.squeeze(), logit(of_event[:3]), atol=1e-6)


@pytest.mark.parametrize(
    "fit",
    [
        lambda df, family: smf.glm("flag ~ a + b", df, family=family),
        lambda df, family: smf.glm("event + I(1 - event) ~ a + b", df, family=family),
        lambda df, family: sm.GLM(df.flag, EXOG, family),
        lambda df, family: sm.GLM(pd.get_dummies(df.flag, dtype=int), EXOG, family),
    ],
)
def test_true_is_the_event_however_a_binomial_target_is_given(engine, fit):
    df = DF.assign(flag=DF.event == 1)
    results, plain = fit(df, sm.families.Binomial()).fit(), sm.Logit(DF.event, EXOG).fit(disp=0)
    np.testing.assert_allclose(sf.predict(df, results, output=True), plain.predict(), atol=1e-7)
    np.testing.assert_allclose(
        sf.evaluate(df, results, "flag"), sf.evaluate(df, plain, "flag"), 1e-5
    )


GRADES = {
    "from 1": DF.grade + 1,
    "text": DF.grade.map({0: "a", 1: "b", 2: "c"}),
    "digits": (DF.grade + 1).astype(str),
    "ordered": pd.Series(pd.Categorical.from_codes(DF.grade, list("LMH"), True), DF.index),
}


@pytest.mark.parametrize(
    ("grades", "fit"),
    [
        *((grades, lambda y: sm.MNLogit(y, EXOG)) for grades in GRADES),
        ("from 1", lambda y: smf.mnlogit("y ~ a + b", DF.assign(y=y))),
        ("from 1", lambda y: OrderedModel(y, DF[["a", "b"]], distr="logit")),
        ("ordered", lambda y: OrderedModel(y, DF[["a", "b"]], distr=stats.gumbel_l)),
        ("ordered", lambda y: OrderedModel.from_formula("y ~ a + g", DF.assign(y=y))),
    ],
)
def test_several_classes_keep_their_labels_in_any_order_of_columns(grades, fit):
    results = fit(GRADES[grades]).fit(disp=0, method="bfgs")
    expected = results.predict()
    phi = sf.explain(DF.iloc[:3, ::-1], results, background=BACKGROUND.iloc[:, ::-1])
    assert list(phi.output.values) == list(GRADES[grades].sort_values().unique())
    np.testing.assert_allclose(phi.prediction.squeeze(), expected[:3])
    second = GRADES[grades][DF.grade == 1].iloc[0]
    np.testing.assert_allclose(sf.predict(DF, results, output=second), expected[:, 1])


def test_the_link_scale_of_an_ordinal_model_is_its_latent_score():
    results = OrderedModel(DF.grade, DF[["a", "b"]]).fit(disp=0, method="bfgs")
    assert_true_values(results, results.predict)
    assert_true_values(results, partial(results.predict, which="linpred"), "linear", scale="link")


@pytest.mark.parametrize("inflation", ["logit", "probit"])
@pytest.mark.parametrize("names", [["b"], ["y", "a"]])
def test_the_columns_of_the_zeros_are_features_too(inflation, names):
    counts = DF["count"] * DF.event
    with warnings.catch_warnings(action="ignore"):
        model = sm.ZeroInflatedPoisson(counts, EXOG, with_constant(DF[names]), inflation=inflation)
        results = model.fit(disp=0)

    def mean(frame):
        return results.predict(
            with_constant(frame[["a", "b"]]), exog_infl=with_constant(frame[names])
        )

    assert set(assert_true_values(results, mean).feature.values) == {"a", "b", *names}
    assert_true_values(results, lambda frame: np.log(mean(frame)), scale="link", algorithm=None)


@pytest.mark.parametrize("kind", [sm.TruncatedLFPoisson, sm.TruncatedLFNegativeBinomialP])
def test_an_offset_passes_through_the_mean_of_a_truncated_model(kind):
    rows = DF.assign(shift=DF.b / 9)
    with warnings.catch_warnings(action="ignore"):
        results = kind(DF["count"] + 1, EXOG, offset=rows["shift"]).fit(disp=0)
    phi = sf.explain(rows[:3], results, background=rows[:9], offset="shift")
    np.testing.assert_allclose(phi.prediction.squeeze(), results.predict()[:3])


def test_a_hurdle_model_is_a_black_box_that_knows_its_columns():
    with warnings.catch_warnings(action="ignore"):
        results = sm.HurdleCountModel(DF["count"], EXOG).fit(disp=0)
    np.testing.assert_allclose(sf.predict(DF.iloc[:, ::-1], results), results.predict())


@pytest.mark.parametrize("fit", ["fit", "fit_regularized"])
def test_a_cox_model_explains_its_log_hazard_and_is_not_scored(fit):
    results = getattr(sm.PHReg.from_formula("y ~ a + g", DF, status="event"), fit)()

    def log_hazard(frame):
        return results.predict(exog=frame).predicted_values

    assert_true_values(results, log_hazard, "linear")
    with pytest.raises(ValueError, match="survival"):
        sf.permutation_importance(DF, results, "y")


def test_a_time_series_model_is_refused():
    results = sm.tsa.AutoReg(DF.y.to_numpy(), 1).fit()
    with pytest.raises(TypeError, match="AutoReg do not predict from a frame's rows"):
        sf.explain(ROWS, results, background=BACKGROUND)


def test_a_formula_may_be_fitted_on_polars():
    table = pytest.importorskip("polars").from_pandas(DF[["a", "b", "y"]])
    results = smf.ols("y ~ a + b", table).fit()
    assert_true_values(results, results.predict, "linear")


def test_either_class_has_its_probability():
    results = smf.logit("event ~ a + b", DF).fit(disp=0)
    assert_true_values(results, results.predict, scale="probability")
    phi = assert_true_values(results, lambda f: 1 - results.predict(f), output=0)
    np.testing.assert_allclose(phi.prediction.squeeze(), 1 - results.predict(ROWS))


def test_joint_terms_behind_a_link_are_true_and_say_what_is_fast():
    results = smf.logit("event ~ a * b + g", DF).fit(disp=0)
    assert "scale='link'" in describe(results).structure.opaque.remedy
    with warnings.catch_warnings(action="ignore"):
        assert_true_values(results, results.predict)
    assert_true_values(results, lambda f: results.predict(f, which="linear"), scale="link")


def test_a_saved_model_needs_no_training_data():
    results = sm.NegativeBinomial(DF["count"], EXOG).fit(disp=0)
    results.remove_data()
    assert_true_values(results, lambda frame: results.predict(with_constant(frame)))


def test_a_model_that_lost_its_names_with_its_data_matches_by_position():
    results = sm.OLS(DF.y, EXOG).fit()
    results.remove_data()
    np.testing.assert_allclose(sf.predict(DF[["a", "b"]], results), results.predict(EXOG))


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
    with pytest.raises(ValueError, match="'a'.*NaN|NaN.*'a'"):
        sf.explain(ROWS.assign(a=[1, np.nan, 2]), results, background=BACKGROUND)


def fitted_gam():
    splines = sm.gam.BSplines(DF[["a"]], df=[4], degree=[3])
    return sm.GLMGam(DF.y, DF[["b"]], smoother=splines).fit()


def fitted_gee(kind):
    rows = DF[:60].reset_index(drop=True)
    return kind(rows.grade, rows[["a", "b"]], rows.index.to_numpy() // 6).fit()


def test_a_model_that_normalizes_over_neighbouring_rows_is_refused():
    with warnings.catch_warnings(action="ignore"):
        results = fitted_gee(sm.NominalGEE)
    with pytest.raises(TypeError, match="NominalGEE do not predict from a frame's rows"):
        describe(results)


@pytest.mark.parametrize("fit", [fitted_gam, partial(fitted_gee, sm.OrdinalGEE)])
def test_a_model_that_adds_columns_is_explained_on_all_of_them(fit):
    with warnings.catch_warnings(action="ignore"):
        results = fit()
    exog = pd.DataFrame(np.asarray(results.model.exog)).add_prefix("column ")
    phi = sf.explain(exog[:2], results, background=exog[2:8])
    expected = brute.interventional(results.predict, exog[:2], exog[2:8])
    np.testing.assert_allclose(phi.squeeze("method").values, expected, atol=1e-9)
    with pytest.raises(TypeError, match="columns of their model.exog"):
        sf.explain(ROWS[["a", "b"]], results, background=BACKGROUND[["a", "b"]])


def test_an_unfitted_model_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        sf.explain(ROWS, sm.OLS(DF.y, EXOG), background=BACKGROUND)
