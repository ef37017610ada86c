"""Values from elsewhere, against the libraries that computed them, and shap's plots of ours."""

import catboost
import lightgbm
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit, logit, ndtr, softmax

import shapframe as sf


@pytest.fixture(scope="module")
def loans(real_credit):
    rows = real_credit.sample(300, random_state=0)
    return rows[["Seniority", "Income", "Amount", "Records", "Home"]], rows["Status"]


@pytest.fixture(scope="module")
def phi(real_credit):
    model = real_credit.xai.fit("Status", n_trees=30)
    rows = pd.concat([real_credit[:60], real_credit[real_credit.Home.isna()]])
    return rows.xai.explain(model)


@pytest.fixture
def made():
    """Values and features on the same, repeating, row labels."""
    rng, index = np.random.default_rng(0), pd.Index(np.arange(200) // 2, name="id")
    values = pd.DataFrame(rng.normal(size=(200, 3)), index, ["a", "b", "c"])
    features = pd.DataFrame({"c": rng.choice(["x", "y"], 200), "b": 1.0, "a": range(200)}, index)
    return values, features.assign(extra=0)


def fit_catboost(X, y):
    X = X.fillna({"Home": "unknown"})
    pool = catboost.Pool(X, y, cat_features=["Records", "Home"])
    model = catboost.CatBoostClassifier(20, depth=3, verbose=0, allow_writing_files=False).fit(pool)
    return X, model, model.get_feature_importance(pool, type="ShapValues")


def effects(phi, **options):
    return phi.xai.delta_probability(**options).xai.to_frame()


def test_a_frame_of_values_picks_its_features_by_name(made):
    values, features = made
    phi = sf.from_values(values, features, base=0.5, method="theirs")
    assert phi.dims == ("sample", "feature", "method")
    assert phi.explainer == "theirs"
    assert_frame_equal(phi.xai.to_frame(), values, check_column_type=False)
    assert phi.xai.feature_values()["c"].tolist() == features["c"].tolist()
    assert_allclose(phi.prediction[:, 0], 0.5 + values.sum(axis=1))
    with pytest.raises(ValueError, match="link of these values is unknown"):
        phi.xai.delta_probability()


def test_the_result_shares_no_memory_with_its_input():
    values, features = np.ones((2, 2)), np.ones((2, 2))
    phi = sf.from_values(values, features, base=0)
    values[:] = features[:] = 7
    assert (phi == 1).all()
    assert (phi.value == 1).all()


@pytest.mark.parametrize(("features", "names"), [(None, [0, 1, 2]), (list("xyz"), list("xyz"))])
def test_features_are_optional(made, features, names):
    phi = sf.from_values(made[0].to_numpy(), features, base=np.arange(200))
    assert phi.xai.to_frame().columns.tolist() == names
    assert phi.xai.feature_values().isna().all().all()
    assert_allclose(phi.base[:, 0], np.arange(200))


def test_catboost_array_with_its_base_column(loans):
    X, model, array = fit_catboost(*loans)
    score = model.predict(X, prediction_type="RawFormulaVal")[:, None]
    expected = expit(score) - expit(score - array[:, :-1])
    framed = pd.DataFrame(array, X.index, [*X, "expected value"])
    for phi in [
        sf.from_values(array, X, link="logistic"),
        sf.from_values(framed, X, link="logistic"),
        sf.from_values(array, X, probabilities=model.predict_proba(X)),
        sf.from_values(array[:, :-1], X, probabilities=model.predict_proba(X)[:, 1]),
    ]:
        assert (phi.link, phi.unit) == ("logistic", "log-odds")
        assert_allclose(phi.prediction, score, atol=1e-9)
        assert_allclose(effects(phi), expected, atol=1e-9)
        assert phi.xai.to_frame().index.equals(X.index)
    with pytest.warns(sf.ShapframeWarning, match="taken for a feature"):
        sf.from_values(array, probabilities=model.predict_proba(X))


@pytest.mark.parametrize("n_classes", [3, 5, 6], ids=["few", "as features", "one more"])
def test_catboost_classes_in_every_layout(loans, n_classes):
    X, model, array = fit_catboost(loans[0], pd.qcut(loans[0].Amount, n_classes, labels=False))
    values, p = array[:, :, :-1].swapaxes(1, 2), model.predict_proba(X)
    score = model.predict(X, prediction_type="RawFormulaVal")
    expected = p[:, None] - softmax(score[:, None] - values, axis=-1)
    for phi in [
        sf.from_values(array, X, link="softmax"),
        sf.from_values(array, X, probabilities=p),
        sf.from_values(values, X, probabilities=p),
        sf.from_values(list(values.transpose(2, 0, 1)), X, base=array[0, :, -1], link="softmax"),
    ]:
        assert_allclose(phi.xai.delta_probability()[:, :, 0], expected, atol=1e-9)
    named = sf.from_values(array, X, probabilities=pd.DataFrame(p, X.index).add_prefix("k"))
    with pytest.raises(ValueError, match="every class"):
        named.sel(output="k1").xai.delta_probability()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_xgboost_and_lightgbm_contributions(loans, n_classes):
    X, y = loans[0].iloc[:, :3], pd.qcut(loans[0].Amount, n_classes, labels=False)
    light = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X, y)
    extreme = xgboost.XGBClassifier(n_estimators=5).fit(X, y)
    for model, array in [
        (light, light.predict(X, pred_contrib=True)),
        (extreme, extreme.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)),
    ]:
        phi = sf.from_values(array, X, probabilities=model.predict_proba(X))
        explained = X.xai.explain(model, method="path_dependent")
        assert_allclose(phi.xai.delta_probability(), explained.xai.delta_probability(), atol=1e-5)


@pytest.mark.parametrize(
    ("link", "name", "unit"),
    [
        (lambda s: expit(s - 1), "logistic", "log-odds"),
        (lambda s: expit(s - 14), "logistic", "log-odds"),
        (lambda s: expit(0.7 * s + 0.4), "logistic(0.7)", "margin"),
        (lambda s: 0.5 + s, "identity", "probability"),
    ],
    ids=["logistic", "rare", "platt", "identity"],
)
def test_probabilities_establish_the_link(made, link, name, unit):
    values = made[0] / (20 if name == "identity" else 1)
    sums = values.sum(axis=1)
    phi = sf.from_values(values, probabilities=link(sums))
    assert (phi.link, phi.unit) == (name, unit)
    expected = link(sums.to_numpy()[:, None]) - link(sums.to_numpy()[:, None] - values)
    assert_allclose(effects(phi), expected, atol=1e-9)
    assert_allclose(effects(phi[:3]), expected[:3], atol=1e-9)


def test_rounded_and_saturated_probabilities_still_fit(made):
    values = made[0] * 8
    p = expit(values.sum(axis=1) + 0.3).round(4)
    assert {0, 1} < set(p)
    phi = sf.from_values(values, probabilities=p)
    assert phi.link == "logistic"
    assert_allclose(phi.base, 0.3, atol=1e-3)


def test_another_link_is_not_guessed_and_the_advice_works(made):
    values = made[0] / 2
    sums = values.sum(axis=1).to_numpy()[:, None]
    with pytest.warns(sf.ShapframeWarning, match=r"fit_link\(phi.prediction, probabilities\)"):
        phi = sf.from_values(values, probabilities=ndtr(sums))
    assert phi.link == "unknown"
    delta = effects(phi, link=sf.fit_link(phi.prediction, ndtr(sums)))
    assert_allclose(delta, ndtr(sums) - ndtr(sums - values), atol=0.005)
    assert phi.equals(sf.from_values(values, probabilities=ndtr(sums), link="unknown"))


def test_one_probability_needs_the_link_named():
    with pytest.warns(sf.ShapframeWarning, match="establish no link"):
        sf.from_values([[2.0]], probabilities=[0.8])
    phi = sf.from_values([[2.0]], probabilities=[expit(logit(0.36) + 2)], link="logistic")
    assert effects(phi).iloc[0, 0] == pytest.approx(0.4461, abs=5e-5)


def test_every_verb_gives_what_it_gives_on_our_own_result(phi):
    imported = sf.from_values(
        phi.xai.to_frame(),
        phi.xai.feature_values(),
        probabilities=expit(phi.prediction.values),
        method="interventional",
    )
    for verb in [
        lambda result: result.xai.importance().to_frame(),
        lambda result: result.xai.to_frame(long=True),
        lambda result: result.xai.delta_probability().xai.effect("Income", bins=3, by="Home"),
        lambda result: result.xai.collapse({"money": ["Income", "Assets"]}).xai.to_frame(),
        lambda result: result.xai.reasons(protected="Age"),
        lambda result: result.xai.style().data,
    ]:
        assert_frame_equal(verb(imported), verb(phi))
    assert imported.xai.check().item() < 1e-12


BAD = {
    "199 rows, but features has 200": lambda v, X: sf.from_values(v[1:].values, X, base=0),
    "200 rows, but features has 199": lambda v, X: sf.from_values(v, X[1:], base=0),
    "features have different row labels": lambda v, X: sf.from_values(v, X[::-1], base=0),
    "probabilities have different row": lambda v, X: sf.from_values(v, probabilities=X.b[::-1]),
    "lacks the column 'c'": lambda v, X: sf.from_values(v, X[["a", "b"]]),
    "but there are 2 features": lambda v, X: sf.from_values(v.values, X[["a", "b"]]),
    "but there are 4 features": lambda v, X: sf.from_values(v.values, X, base=0),
    "duplicate column names": lambda v, X: sf.from_values(v[["a", "a"]], base=0),
    "Pass base=": lambda v, X: sf.from_values(v, X),
    r"base has shape \(3,\)": lambda v, X: sf.from_values(v, base=[1, 2, 3]),
    r"values\[None\]": lambda v, X: sf.from_values(v.values[0], base=0),
    "must be finite": lambda v, X: sf.from_values(v.where(v > -2), base=0),
    "array of numbers": lambda v, X: sf.from_values(X, base=0),
    "between 0 and 1": lambda v, X: sf.from_values(v, probabilities=v.a),
    "probabilities has shape": lambda v, X: sf.from_values(v, probabilities=[0.5]),
    "other class": lambda v, X: sf.from_values(v, probabilities=expit(-v.sum(axis=1))),
    "miss the prob": lambda v, X: sf.from_values(v, probabilities=expit(v.a), link="logistic"),
    "Unknown link 'logit'": lambda v, X: sf.from_values(v, base=0, link="logit"),
    "must be a name": lambda v, X: sf.from_values(v, base=0, link=expit),
    "applied already": lambda v, X: sf.from_values(v, base=0, link="exp", scale="response"),
    "needs 1 distinct": lambda v, X: sf.from_values(v, base=0, outputs=["no", "yes"]),
    "use from_values": lambda v, X: sf.from_shap(v),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named(made, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BAD[message](*made)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shaps_explanation_equals_ours(loans, n_classes):
    X, y = loans[0].iloc[:, :3], pd.qcut(loans[0].Amount, n_classes, labels=False)
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X, y)
    explanation, explained = shap.TreeExplainer(model)(X), X.xai.explain(model)
    imported = sf.from_shap(explanation, probabilities=model.predict_proba(X))
    assert_allclose(imported.xai.delta_probability(), explained.xai.delta_probability(), atol=1e-9)
    assert_allclose(imported.xai.feature_values(), X)
    row = sf.from_shap(explanation[4])
    assert_allclose(row, explained[4:5], atol=1e-9)
    assert_allclose(row.prediction, explained.prediction[4:5])
    labelled = sf.from_shap(explanation, loans[0].iloc[:, ::-1]).xai.feature_values()
    assert_frame_equal(labelled, explained.xai.feature_values())
    back = explained.xai.to_shap()
    assert_allclose(back.values, explanation.values, atol=1e-9)
    assert_allclose(back.base_values, explanation.base_values)


def test_a_round_trip_keeps_values_labels_and_gaps(phi):
    back = sf.from_shap(phi.xai.to_shap(), link="logistic")
    assert_allclose(back.xai.delta_probability(), phi.xai.delta_probability())
    assert_frame_equal(back.xai.feature_values(), phi.xai.feature_values().reset_index(drop=True))


def drawn_text():
    figure = plt.gcf()
    figure.canvas.draw()
    texts = {text.get_text().strip() for text in figure.findobj(plt.Text)}
    plt.close("all")
    return texts


def test_shaps_plots_take_ours_and_show_categories_by_name(phi):
    explanation, rows = phi.xai.to_shap(), phi.xai.feature_values()
    shap.plots.waterfall(explanation[0], max_display=20, show=False)
    assert f"{rows.Home.iloc[0]} = Home" in drawn_text()
    shap.plots.waterfall(explanation[-1], max_display=20, show=False)
    assert "missing = Home" in drawn_text()
    for plot in (shap.plots.beeswarm, shap.plots.bar):
        plot(explanation, max_display=20, show=False)
        assert drawn_text() >= set(rows.columns)
    shap.plots.scatter(explanation[:, "Home"], color=explanation, show=False)
    assert drawn_text() >= set(rows.Home.dropna())
    shap.plots.scatter(explanation[:, "Income"], color=explanation[:, "Home"], show=False)
    assert drawn_text() >= {"Income", *rows.Home.dropna()}


def test_to_shap_takes_one_method_of_additive_values(applicants, credit_model):
    phi = applicants[:5].xai.explain(credit_model, method=["interventional", "path_dependent"])
    with pytest.raises(ValueError, match="needs one method"):
        phi.xai.to_shap()
    with pytest.raises(ValueError, match="scale='probability'"):
        phi.xai.delta_probability().xai.to_shap(method="interventional")
    explanation = phi.xai.to_shap(method="path_dependent")
    assert_allclose(explanation.values, phi[:, :, 1])
    assert not np.shares_memory(explanation.values, phi.values)


def test_to_shap_keeps_standard_errors(applicants):
    rows = applicants[sf.LEGIT]
    phi = rows[:3].xai.explain(sf.true_logit, background=rows, algorithm="permutation")
    assert phi.stderr.any()
    assert_allclose(phi.xai.to_shap().error_std, phi.stderr[:, :, 0])
