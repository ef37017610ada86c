import pickle

import brute
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shapframe as sf

NAMES = ["a", "b"]
PLAYERS = [*NAMES, "o"]


@pytest.fixture(scope="module")
def df():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["o", *NAMES])


def target(df):
    return (df.a * df.b + df.o > -0.5).astype(int)


def xgboost_margin(df):
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, base_score=0.8, n_jobs=1)
    model.fit(df[NAMES], target(df), base_margin=df.o)
    return model, lambda x: model.predict(x[NAMES], output_margin=True, base_margin=x.o)


def pipeline_margin(df):
    booster = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, base_score=0.8, n_jobs=1)
    model = make_pipeline(StandardScaler().set_output(transform="pandas"), booster)
    model.fit(df[NAMES], target(df))
    return model, lambda x: model.predict(x[NAMES], output_margin=True, base_margin=x.o)


def lightgbm_margin(df):
    model = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    model.fit(df[NAMES], target(df), init_score=df.o)
    return model, lambda x: model.predict(x[NAMES], raw_score=True) + x.o


def catboost_margin(df):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostClassifier(5, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(catboost.Pool(df[NAMES], target(df), baseline=df.o.to_numpy()))
    return model, lambda x: model.predict(
        catboost.Pool(x[NAMES], baseline=x.o.to_numpy()), prediction_type="RawFormulaVal"
    )


def positional_margin(df):
    model = LogisticRegression().fit(df[NAMES].values, target(df))
    return model, lambda x: model.decision_function(x[NAMES].values) + x.o


@pytest.mark.parametrize(
    "fit",
    [
        xgboost_margin,
        pipeline_margin,
        lightgbm_margin,
        catboost_margin,
        positional_margin,
    ],
)
def test_an_offset_is_a_player_in_the_librarys_own_prediction(df, fit):
    (model, margin), rows, past = fit(df), df[:2], df[PLAYERS][:30]
    explainer = pickle.loads(pickle.dumps(sf.Explainer(model, background=past, offset="o")))
    phi = explainer(rows)
    assert phi.algorithm.item() in ("tree", "linear")
    np.testing.assert_allclose(phi[..., 0], brute.interventional(margin, rows, past), atol=1e-5)
    np.testing.assert_allclose(phi.prediction[:, 0], margin(rows), atol=1e-5)
    np.testing.assert_allclose(sf.predict(df, model, offset="o"), expit(margin(df)), atol=1e-6)

    options = {"scale": "probability", "algorithm": "permutation", "offset": "o"}
    sampled = sf.explain(rows, model, background=past, **options)[..., 0]
    expected = brute.interventional(lambda x: expit(margin(x)), rows, past)
    assert (abs(sampled - expected) <= 5 * sampled.stderr + 1e-5).all()


def test_every_verb_takes_an_offset(df):
    model, margin = xgboost_margin(df)
    options = {"background": df, "offset": "o"}
    phi = sf.explain(df[:3], model, **options)
    np.testing.assert_allclose(sf.interactions(df[:3], model, **options).sum("partner"), phi)
    np.testing.assert_allclose(sf.contrast(df[:3], model, **options).mean("reference"), phi)
    paths = sf.explain(df[:3], model, method="path_dependent", **options)
    np.testing.assert_allclose(paths[:, -1, 0], df.o[:3] - df.o.mean())
    np.testing.assert_allclose(paths[:, :-1], sf.explain(df[:3], model))
    table = sf.denial_reasons(df, model, 0.5, reference="all", **options)
    assert set(table.row) == set(np.flatnonzero(margin(df) < 0))
    assert "o" in set(table.feature)
    accuracy = sf.evaluate(df, model, target(df), offset="o")["accuracy"]
    assert accuracy == np.mean((margin(df) > 0) == target(df))


def test_several_margins_take_a_column_each(df):
    xgboost, frame = pytest.importorskip("xgboost"), df.assign(p=-df.o, q=0.5)
    data = xgboost.DMatrix(df[NAMES], np.arange(80) % 3, base_margin=frame[["o", "p", "q"]].values)
    model = xgboost.train({"objective": "multi:softprob", "num_class": 3, "nthread": 1}, data, 3)
    phi = sf.explain(frame, model, background=frame, offset=["o", "p", "q"])
    expected = model.predict(data, output_margin=True)
    np.testing.assert_allclose(phi.prediction[:, 0], expected, atol=1e-5)
    with pytest.raises(ValueError, match="a column for each"):
        sf.predict(frame, model, offset="o")


def test_an_offset_that_cannot_apply_is_refused(df):
    model, _ = lightgbm_margin(df)
    with pytest.raises(ValueError, match="Pass background="):
        sf.explain(df, model, offset="o")
    with pytest.raises(ValueError, match="missing or infinite"):
        sf.explain(df.assign(o=np.nan), model, background=df, offset="o")
    with pytest.raises(TypeError, match="column's name"):
        sf.predict(df, model, offset=df.o)
    forest = RandomForestClassifier(2).fit(df[NAMES], target(df))
    with pytest.raises(ValueError, match="has none"):
        sf.explain(df, forest, background=df, offset="o")


def test_an_offset_adds_to_the_score_before_a_link(df):
    model = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    model.fit(df[NAMES], np.exp(df.a - df.b))
    rows, past = df[:2], df[PLAYERS][:30]
    phi = sf.explain(rows, model, background=past, offset="o")
    expected = brute.interventional(lambda x: model.predict(x[NAMES]) * np.exp(x.o), rows, past)
    np.testing.assert_allclose(phi[..., 0], expected)
    score = sf.explain(rows, model, background=past, offset="o", scale="link")
    np.testing.assert_allclose(score[..., 0], (rows - past.mean())[PLAYERS] * [1, -1, 1])


@pytest.mark.parametrize("family", ["Poisson", "Binomial", "Gaussian"])
@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a * b"])
@pytest.mark.filterwarnings("ignore:.*terms that join")
def test_a_glms_offset_adds_to_its_linear_predictor(df, family, formula):
    sm = pytest.importorskip("statsmodels.api")
    data, family = df.assign(y=target(df)), getattr(sm.families, family)()
    model = sm.GLM.from_formula(formula, data, family=family, offset=df.o).fit()
    rows, past = df[:2], df[PLAYERS][:30]
    for scale, which in (("raw", "mean"), ("link", "linear")):
        phi = sf.explain(rows, model, background=past, offset="o", scale=scale)
        expected = brute.interventional(
            lambda x, which=which: model.predict(x, offset=x.o, which=which), rows, past
        )
        np.testing.assert_allclose(phi[..., 0].sel(feature=PLAYERS), expected, atol=1e-10)
    np.testing.assert_allclose(sf.predict(df, model, offset="o"), model.fittedvalues)
