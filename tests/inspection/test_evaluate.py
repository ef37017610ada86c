"""The scores that suit each kind of model, in all rows and by group."""

import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xgboost
from catboost import CatBoostRegressor
from interpret.glassbox import ExplainableBoostingRegressor
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax
from sklearn import ensemble, linear_model, metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shapframe as sf

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(240, 2)), columns=["a", "b"])
DF = X.assign(
    good=RNG.random(240) < expit(2 * X.a),
    amount=RNG.gamma(2, np.exp(X.a / 2)),
    ended=RNG.random(240) < 0.7,
    area=RNG.choice(["east", "west", None], 240),
    w=RNG.gamma(2, size=240),
)
CLASSIFIER = linear_model.LogisticRegression().fit(X, DF.good)
CHANCE = CLASSIFIER.predict_proba(X)[:, 1]
SMALL = {"n_estimators": 4, "n_jobs": 1}


def expected_scores(weights):
    area = metrics.roc_auc_score(DF.good, CHANCE, sample_weight=weights)
    false, true, _ = metrics.roc_curve(DF.good, CHANCE, sample_weight=weights)
    brier = metrics.brier_score_loss(DF.good, CHANCE, sample_weight=weights)
    return {"auc": area, "gini": 2 * area - 1, "ks": np.abs(true - false).max(), "brier": brier}


def test_a_classifier_keeps_its_first_scores_and_gains_those_of_a_scorecard():
    scores, expected = sf.evaluate(DF, CLASSIFIER, "good", weights="w"), expected_scores(DF.w)
    assert list(scores.index[:3]) == ["accuracy", "auc", "log_loss"]
    assert scores[list(expected)].to_dict() == pytest.approx(expected)


def test_each_group_is_scored_as_its_rows_alone_would_be():
    table = DF.xai.evaluate(CLASSIFIER, "good", by="area", weights="w")
    assert (table.index.name, list(table.index)) == ("area", ["east", "west", "missing"])
    for area, rows in DF.groupby(DF.area.fillna("missing")):
        alone = sf.evaluate(rows, CLASSIFIER, "good", weights="w")
        assert_allclose(table.loc[area], [len(rows), *alone])
    lazy = dd.from_pandas(DF, npartitions=3)
    assert_allclose(lazy.xai.evaluate(CLASSIFIER, "good", by="area", weights="w"), table)


def test_a_probability_of_membership_is_a_weight():
    shares = pd.DataFrame({"p": expit(X.b), "q": expit(-X.b)})
    table = sf.evaluate(DF, CLASSIFIER, "good", by=shares, weights="w")
    expected = expected_scores(DF.w * shares.q) | {"rows": shares.q.sum()}
    assert table.loc["q", list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_a_group_of_one_outcome_is_kept_with_what_can_be_scored():
    table = sf.evaluate(DF, CLASSIFIER, "good", by=DF.good)
    assert table[["auc", "auc_low", "auc_high", "gini", "ks"]].isna().all(axis=None)
    assert table.brier[True] == pytest.approx(((1 - CHANCE[DF.good]) ** 2).mean())
    assert "undefined" in sf.plot.evaluate(table).texts[0].get_text()


def test_the_plot_has_each_groups_score_and_interval():
    table = sf.evaluate(DF, CLASSIFIER, "good", by="area")
    lines, points = sf.plot.evaluate(table).collections
    assert_allclose(points.get_offsets()[:, 0], table.auc)
    assert_allclose(np.array(lines.get_segments())[..., 0], table[["auc_low", "auc_high"]])
    assert_allclose(sf.plot.evaluate(table, "ks").collections[1].get_offsets()[:, 0], table.ks)


@pytest.mark.slow
def test_the_interval_of_several_classes_covers():
    rng = np.random.default_rng(0)

    def draw(n_rows):
        rows = pd.DataFrame(softmax(rng.normal(size=(n_rows, 3)), axis=1))
        return rows.assign(y=(rng.random((n_rows, 1)) > rows.cumsum(axis=1)).sum(axis=1))

    def score(rows):
        return sf.evaluate(rows, lambda X: X, "y", by=np.arange(len(rows)) // 300)

    many = draw(150_000)
    truth, table = metrics.roc_auc_score(many.y, many[[0, 1, 2]], multi_class="ovr"), score(many)
    assert 0.925 <= ((table.auc_low <= truth) & (truth <= table.auc_high)).mean() <= 0.975


def glm(family):
    return sm.GLM.from_formula("amount ~ a + b", DF, family=family(sm.families.links.Log())).fit()


def lgb(**options):
    return lightgbm.LGBMRegressor(verbose=-1, **SMALL, **options)


def cat(loss):
    return CatBoostRegressor(4, loss_function=loss, verbose=False, allow_writing_files=False)


def ebm(objective):
    quick = {"outer_bags": 1, "max_rounds": 5, "interactions": 0, "n_jobs": 1}
    return ExplainableBoostingRegressor(objective=objective, **quick)


@pytest.mark.parametrize(
    ("model", "power"),
    [
        (linear_model.PoissonRegressor(), 1),
        (make_pipeline(StandardScaler(), linear_model.GammaRegressor()), 2),
        (ensemble.BaggingRegressor(linear_model.TweedieRegressor(power=1.2), 2), 1.2),
        (ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=4), 1),
        (xgboost.XGBRegressor(objective="count:poisson", **SMALL), 1),
        (xgboost.XGBRegressor(objective="reg:gamma", **SMALL), 2),
        (xgboost.XGBRegressor(objective="reg:tweedie", tweedie_variance_power=1.3, **SMALL), 1.3),
        (lgb(objective="poisson"), 1),
        (lgb(objective="tweedie", tweedie_variance_power=1.7), 1.7),
        (cat("Poisson"), 1),
        (cat("Tweedie:variance_power=1.4"), 1.4),
        (ebm("tweedie_deviance:variance_power=1.6"), 1.6),
        (glm(sm.families.Gamma), 2),
        (glm(sm.families.Poisson), 1),
    ],
    ids=lambda entry: type(entry).__name__,
)
def test_the_deviance_is_the_one_that_the_model_was_trained_on(model, power):
    model = model.fit(X, DF.amount) if hasattr(model, "fit") else model
    pair = DF.amount, model.predict(X)
    expected = metrics.mean_tweedie_deviance(*pair, sample_weight=DF.w, power=power)
    assert sf.evaluate(DF, model, "amount", weights="w").deviance == pytest.approx(expected, 1e-5)


def test_a_lightgbm_file_remembers_its_power():
    fitted = lgb(objective="tweedie", tweedie_variance_power=1.2).fit(X, DF.amount)
    loaded = lightgbm.Booster(model_str=fitted.booster_.model_to_string())
    assert_allclose(sf.evaluate(DF, loaded, "amount"), sf.evaluate(DF, fitted, "amount", power=1.2))


def test_a_function_has_a_deviance_if_it_is_given_a_power():
    rate, claims = (lambda rows: expit(rows.a)), (1 * DF.good).rename("claims")
    assert list(sf.evaluate(DF, rate, "amount").index) == ["rmse", "r2"]
    scores = sf.evaluate(DF, rate, claims, power=1)
    assert scores.deviance == pytest.approx(metrics.mean_poisson_deviance(claims, rate(DF)))
    with pytest.raises(ValueError, match="power must be 1 or more"):
        sf.evaluate(DF, rate, "amount", power=0.5)
    with pytest.raises(ValueError, match="for a regressor"):
        sf.evaluate(DF, CLASSIFIER, "good", power=1)


def harrell(risk):
    pairs = (DF.amount.values[:, None] < DF.amount.values) & DF.ended.values[:, None]
    return ((1 + np.sign(risk[:, None] - risk)) / 2)[pairs].mean()


def test_concordance_follows_each_librarys_direction():
    signed = DF.amount.where(DF.ended, -DF.amount)
    for model in (xgboost.XGBRegressor(objective="survival:cox", **SMALL), cat("Cox")):
        expected = [harrell(model.fit(X, signed).predict(X)), 1 - DF.ended.mean()]
        assert_allclose(sf.evaluate(X, model, signed), expected)
        assert_allclose(sf.evaluate(DF, model, "amount", event="ended"), expected)
    bounds = {
        "label_lower_bound": DF.amount,
        "label_upper_bound": DF.amount.where(DF.ended, np.inf),
    }
    aft = xgboost.train({"objective": "survival:aft"}, xgboost.DMatrix(X, **bounds), 4)
    cox = sm.PHReg(DF.amount, X, DF.ended).fit()
    for model, risk in ((aft, -aft.predict(xgboost.DMatrix(X))), (cox, X.values @ cox.params)):
        scores = sf.evaluate(DF, model, "amount", event="ended")
        assert scores.concordance == pytest.approx(harrell(risk))
        assert scores.concordance > 0.6


def test_an_event_makes_a_survival_model_of_any_function():
    times = sf.evaluate(DF, lambda rows: rows.a, "amount", event=DF.amount > 0)
    assert times.concordance == pytest.approx((1 + stats.kendalltau(DF.amount, X.a).statistic) / 2)
    risks = sf.evaluate(DF, lambda rows: -rows.a, "amount", event="ended", higher_is_worse=True)
    assert risks.concordance == pytest.approx(harrell(-X.a.values))
    with pytest.raises(ValueError, match="event must be 1 or True.*'w' holds"):
        sf.evaluate(DF, lambda rows: rows.a, "amount", event="w")


def test_with_an_event_a_negative_time_is_only_an_early_one():
    df = pd.DataFrame({"log_time": [-2.0, -1, 0, 1, 2], "ended": [1, 1, 0, 1, 1], "x": range(5)})
    assert sf.evaluate(df, lambda rows: rows.x, "log_time", event="ended")["concordance"] == 1
    signed = df.assign(time=[1, 2, -3, 4, 5])
    assert sf.evaluate(signed, lambda rows: rows.x, "time", event="ended")["concordance"] == 1


def test_what_cannot_be_scored_is_named():
    df = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [0, 1, 0, 1]})
    lazy = dd.from_pandas(df, npartitions=2)
    for options in ({"target": lazy.y}, {"target": "y", "weights": lazy.x}):
        with pytest.raises(TypeError, match="cannot be Dask Series"):
            sf.evaluate(lazy, lambda rows: rows.x, **options)
    with pytest.raises(ValueError, match="'y' must be finite"):
        sf.evaluate(df.assign(y=[0, 1, 2, np.inf]), lambda rows: rows.x, "y")
    with pytest.warns(sf.ShapframeWarning, match="those of its 0/1 decisions"):
        sf.evaluate(df, linear_model.RidgeClassifier().fit(df[["x"]], df.y), "y")
