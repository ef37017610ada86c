import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import fbeta_score, get_scorer, make_scorer
from sklearn.svm import SVC
from xgboost import XGBRegressor

import shapframe as sf


def test_predict_is_on_the_frames_index(credit_model, applicants):
    rows = applicants[::-7]
    assert rows.xai.predict(credit_model).index.equals(rows.index)
    assert_allclose(rows.xai.predict(credit_model), credit_model.proba(rows))
    assert_allclose(rows.xai.predict(credit_model, scale="raw"), credit_model.logit(rows))


@pytest.mark.parametrize("target", ["Status", "Job"])
def test_classifier_scores_are_scikit_learns(real_credit, target):
    frame = real_credit.dropna(subset=target)
    model = frame.xai.fit(target, n_trees=10)
    truth, proba = frame[target].to_numpy(object), model.proba(frame).to_numpy()
    expected = [
        metrics.accuracy_score(truth, model.predict(frame).to_numpy(object)),
        metrics.roc_auc_score(truth, proba, multi_class="ovr"),
        metrics.log_loss(truth, proba),
    ]
    assert_allclose(frame.xai.evaluate(model, target)[["accuracy", "auc", "log_loss"]], expected)


def test_regressor_scores_are_scikit_learns(real_credit):
    model = real_credit.xai.fit("Price", n_trees=10)
    pair = real_credit.Price, model.predict(real_credit)
    expected = [np.sqrt(metrics.mean_squared_error(*pair)), metrics.r2_score(*pair)]
    assert_allclose(real_credit.xai.evaluate(model, "Price")[["rmse", "r2"]], expected)


def test_foreign_or_missing_target_is_refused(credit_model, applicants):
    with pytest.raises(ValueError, match="holds 'yes'.*classes are 0, 1"):
        applicants.assign(repaid="yes").xai.evaluate(credit_model, "repaid")
    with pytest.raises(ValueError, match="missing in 3000"):
        applicants.assign(repaid=np.nan).xai.evaluate(credit_model, "repaid")


def test_permutation_importance_has_its_closed_form(applicants):
    frame = applicants[["debt_ratio", "history"]].assign(y=3 * applicants.debt_ratio)
    loss = frame.xai.permutation_importance(lambda x: 3 * x.debt_ratio, "y", n_repeats=20)
    assert loss.loc["debt_ratio", "mean"] == pytest.approx(2, abs=0.03)  # R² falls from 1 to −1.
    assert loss.loc["history"].tolist() == [0, 0]


def test_true_probability_is_scored_as_a_classifier(applicants):
    score = applicants.xai.evaluate(lambda x: 1 / (1 + np.exp(-sf.true_logit(x))), "repaid")
    assert score.auc == pytest.approx(metrics.roc_auc_score(applicants.repaid, applicants.p_true))


@pytest.fixture(scope="module")
def graded():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"a": rng.normal(size=200), "b": rng.integers(0, 3, 200)})
    df["grade"] = np.array(list("xyz"))[np.digitize(df.a + rng.normal(size=200), [-0.5, 0.5])]
    df["w"] = np.where(np.arange(200) < 50, 0, rng.uniform(0.1, 5, 200))
    return df, LogisticRegression().fit(df[["a", "b"]], df.grade)


@pytest.mark.parametrize("as_function", [False, True])
def test_weighted_scores_of_all_classes_and_of_one(graded, as_function):
    df, fitted = graded
    model = (lambda rows: fitted.predict_proba(rows)) if as_function else fitted
    proba, by_weight = fitted.predict_proba(df[["a", "b"]]), {"sample_weight": df.w}
    expected = [
        metrics.accuracy_score(df.grade, fitted.predict(df[["a", "b"]]), **by_weight),
        metrics.roc_auc_score(df.grade, proba, multi_class="ovr", **by_weight),
        metrics.log_loss(df.grade, proba, **by_weight),
    ]
    scores = sf.evaluate(df, model, "grade", weights="w")
    assert_allclose(scores[:3], expected)
    squares = ((proba - pd.get_dummies(df.grade)) ** 2).sum(axis=1)
    assert scores.brier == pytest.approx(np.average(squares, weights=df.w))
    assert scores.auc_low < scores.auc < scores.auc_high
    one = sf.evaluate(df, model, "grade", weights="w", output=0 if as_function else "x")
    assert one.auc == pytest.approx(
        metrics.roc_auc_score(df.grade == "x", proba[:, 0], **by_weight)
    )
    assert one.log_loss == pytest.approx(
        metrics.log_loss(df.grade == "x", proba[:, 0], **by_weight)
    )


def test_one_target_of_several_in_the_named_order_of_columns(graded):
    df = graded[0].assign(u=lambda df: df.a**3, v=lambda df: df.b + df.a**2)
    model = LinearRegression().fit(df[["b", "a"]].to_numpy(), df[["v", "u"]])
    direct, named = model.predict(df[["b", "a"]].to_numpy()), {"features": ["b", "a"]}
    assert_allclose(sf.predict(df, model, **named), direct)
    scores = sf.evaluate(df, model, "v", output=0, weights=df.w, **named)
    assert scores.r2 == pytest.approx(metrics.r2_score(df.v, direct[:, 0], sample_weight=df.w))
    assert sf.permutation_importance(df, model, "u", output=1, **named).index[0] == "a"
    with pytest.raises(ValueError, match="Choose the target's with output="):
        sf.evaluate(df, model, "v", **named)


def test_a_dask_frame_is_predicted_lazily_and_scored_alike(graded):
    dd = pytest.importorskip("dask.dataframe")
    df, model = graded
    lazy = dd.from_pandas(df, npartitions=4)  # The first partition has no weight.
    assert_allclose(sf.predict(lazy, model).compute(), model.predict_proba(df[["a", "b"]]))
    expected = sf.evaluate(df, model, "grade", weights="w")
    assert_allclose(sf.evaluate(lazy, model, "grade", weights="w"), expected)
    shuffled = (sf.permutation_importance(rows, model, "grade") for rows in (lazy, df))
    pd.testing.assert_frame_equal(*shuffled)


def test_shuffling_draws_values_in_proportion_to_their_weights():
    df = pd.DataFrame({"x": [2.0, 3.0] * 1000, "w": [9, 1] * 1000}).assign(y=lambda df: df.x)
    table = sf.permutation_importance(df, lambda d: d.x, "y", weights="w", score="rmse")
    assert table["mean"].to_dict() == {"x": pytest.approx(np.sqrt(2 * 0.9 * 0.1), abs=0.01)}


def test_shuffling_leaves_each_row_one_level():
    df = pd.get_dummies(pd.DataFrame({"home": ["own", "rent", "other"] * 600}))

    def model(rows):
        assert (rows.sum(axis=1) == 1).all()
        return 1.0 * rows.home_own + 2

    with pytest.warns(sf.ShapframeWarning, match="'home' look one-hot"):
        table = sf.permutation_importance(df, model, model(df).rename("y"))
    assert_allclose(table["mean"][["home_own", "home_rent"]], [2, 1], atol=0.1)


def test_a_hazard_is_not_scored_as_the_time_that_it_shortens(graded):
    df = graded[0][["a", "b"]]
    model = XGBRegressor(objective="survival:cox", n_estimators=2).fit(df, np.exp(-df.a))
    with pytest.raises(ValueError, match="survival"):
        sf.permutation_importance(df, model, np.exp(-df.a).rename("time"))


ROWS = pd.DataFrame({"region": ["north", "south", "east"] * 20, "x": np.arange(60.0)})
TARGET = ROWS.x + 50 * ROWS.region.eq("north")
FEES = pd.DataFrame({"region": ["east", "south", "north"], "fee": [1.0, 2.0, 4.0]})
VERBS = [sf.predict, lambda rows, model: sf.evaluate(rows, model, TARGET)]


@pytest.mark.parametrize("verb", VERBS)
def test_scoring_names_a_respelled_label(verb):
    model = ROWS.xai.fit(TARGET, n_trees=2, min_leaf=5)
    with pytest.warns(sf.ShapframeWarning, match="'NORTH' where the known label is 'north'"):
        verb(ROWS.replace("north", "NORTH"), model)


@pytest.mark.parametrize("verb", VERBS)
def test_scoring_points_out_a_function_that_reorders_rows(verb):
    with pytest.warns(sf.ShapframeWarning, match="order of the rows"):
        verb(ROWS, lambda d: FEES.merge(d).fee)


@pytest.mark.filterwarnings("error")
def test_a_left_merge_is_predicted_in_silence():
    predicted = ROWS.xai.predict(lambda d: d.merge(FEES, how="left").fee)
    assert predicted.tolist() == [4, 2, 1] * 20


@pytest.mark.parametrize("index", [range(60), [7, 3] * 30])
def test_shuffling_keeps_a_column_of_objects(index):
    rows = ROWS.assign(region=pd.Series(["north", None] * 30, dtype=object), y=[0.0, 3.0] * 30)

    def model(frame):
        return np.array([3.0 * (label is None) for label in frame.region])

    loss = rows.set_axis(index).xai.permutation_importance(model, "y", score="rmse", n_repeats=1)
    moved = rows.y.to_numpy()[np.random.default_rng(0).permutation(60)]
    assert loss["mean"]["region"] == pytest.approx(np.sqrt(np.mean((moved - rows.y) ** 2)))


def test_a_group_is_shuffled_together():
    a, b = np.random.default_rng(0).normal(size=(2, 4000))
    df = pd.DataFrame({"a": a, "copy": a, "b": b, "y": b})

    def model(rows):
        return rows.a - rows["copy"] + rows.b

    losses = sf.permutation_importance(df, model, "y", groups={"pair": ["a", "copy"]})["mean"]
    assert losses.to_dict() == pytest.approx({"b": 2, "pair": 0}, abs=0.1)
    assert sf.permutation_importance(df, model, "y")["mean"].min() > 1.8


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("estimator", "target", "score"),
    [
        (SVC(), "flag", "roc_auc"),
        (LogisticRegression(), "flag", make_scorer(fbeta_score, beta=2)),
        (LogisticRegression(), "grade", "f1_macro"),
        (LogisticRegression(), "grade", "roc_auc_ovr"),
        (LinearRegression(), "y", "neg_mean_absolute_error"),
    ],
)
def test_any_scorer_of_scikit_learn_scores_the_shuffled_rows(estimator, target, score, weights):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=200), "w": rng.integers(1, 4, 200)})
    df["y"] = df.x + rng.normal(size=200)
    df["flag"], df["grade"] = 1 * (df.y > 0), pd.cut(df.y, 3, labels=list("cab")).astype(str)
    model, shares = estimator.fit(df[["x"]], df[target]), df.w / df.w.sum()
    draw = np.random.default_rng(0)
    donors = draw.choice(200, 200, p=shares) if weights else draw.permutation(200)
    before, after = (
        get_scorer(score)(model, rows, df[target], sample_weight=df.w if weights else None)
        for rows in (df[["x"]], df[["x"]].iloc[donors])
    )
    models = [model]
    if hasattr(model, "predict_proba"):
        models.append(lambda X: pd.DataFrame(model.predict_proba(X), columns=model.classes_))
    elif target == "y":
        models.append(lambda X: model.predict(X))
    for each in models:
        options = {"score": score, "weights": weights, "features": ["x"], "n_repeats": 1}
        table = sf.permutation_importance(df, each, target, **options)
        assert table["mean"]["x"] == pytest.approx(before - after)


@pytest.mark.parametrize("score", ["f1", "f1_macro", "average_precision", "neg_brier_score"])
def test_a_named_scorer_takes_the_second_of_two_words_as_positive(score):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200)})
    flags = X.x + rng.normal(size=200) > 1
    numbers, words = (
        sf.permutation_importance(X, LogisticRegression().fit(X, y), y, score=score, n_repeats=1)
        for y in (1 * flags, flags.map({False: "no", True: "yes"}))
    )
    pd.testing.assert_frame_equal(numbers, words)


def test_a_metric_in_place_of_a_scorer_is_named():
    df = pd.DataFrame({"x": [0.2, 0.7], "y": [0, 1]})
    with pytest.raises(ValueError, match="make_scorer"):
        sf.permutation_importance(df, lambda rows: rows.x, "y", score=fbeta_score)


def test_a_scorer_knows_the_positive_class_of_our_own_trees(applicants):
    model = sf.fit(applicants, "repaid", features=sf.LEGIT, positive=0, n_trees=10)
    ours, theirs = (
        sf.permutation_importance(applicants, model, "repaid", score=score, n_repeats=1)
        for score in ("auc", "roc_auc")
    )
    pd.testing.assert_frame_equal(ours, theirs)
