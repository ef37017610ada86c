"""Classes that describe themselves, against brute force on their own predictions."""

import re
from pathlib import Path

import brute
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import shapframe as sf
from shapframe.errors import NotFoundError

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "c d"])
Y = X.a * X.b + X["c d"] > 0
ROWS, BACKGROUND = X.iloc[:3], X.iloc[10:25]
TREES = GradientBoostingClassifier(n_estimators=5, random_state=0).fit(X[["b", "a"]], Y)
FOREST = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, Y)
LINE = LinearRegression().fit(X[["c d"]].to_numpy(), Y)


class Own:
    def __init__(self, predict, formula):
        self.function, self.formula = predict, formula

    def predict(self, frame):
        return self.function(frame)

    def __shapframe__(self):
        return self.formula


def margin(frame):
    trend = LINE.predict(frame[["c d"]].to_numpy())
    return 1 - TREES.decision_function(frame[["b", "a"]]) / 2 + 3 * trend


MARGIN = 1 - sf.member(TREES) / 2 + np.float64(3) * sf.member(LINE, ["c d"])


def assert_true_values(model, predict, algorithm=None, **options):
    phi = sf.explain(ROWS, model, background=BACKGROUND, **options)
    expected = brute.interventional(predict, ROWS, BACKGROUND)
    np.testing.assert_allclose(phi.sel(feature=list(X)).squeeze("method"), expected, atol=1e-9)
    assert algorithm in (None, phi.algorithm.item())


def test_a_sum_of_known_models_runs_on_their_algorithms():
    assert_true_values(Own(margin, MARGIN), margin, "tree")


def test_a_last_link_gives_a_link_scale():
    model = Own(lambda f: expit(margin(f)), MARGIN.then("logistic"))
    assert_true_values(model, model.predict)
    assert_true_values(model, margin, "tree", scale="link")


def test_a_function_is_a_member_over_its_own_columns():
    def rule(frame):
        return frame.a * frame["c d"]

    model = Own(lambda f: margin(f) - rule(f), MARGIN - sf.member(rule, ["a", "c d"]))
    assert_true_values(model, model.predict, "exact")


def test_a_classifier_is_described_by_its_positive_class():
    class Vote:
        classes_ = np.array(["no", "yes"])

        def predict_proba(self, frame):
            return (
                TREES.predict_proba(frame[["b", "a"]]) + FOREST.predict_proba(frame[list(X)])
            ) / 2

        def __shapframe__(self):
            return sum(sf.member(m, scale="probability") for m in (TREES, FOREST)) / 2

    assert_true_values(Vote(), lambda f: Vote().predict_proba(f)[:, 1], scale="probability")
    assert_true_values(Vote(), lambda f: Vote().predict_proba(f)[:, 0], output="no")


def test_a_member_gives_the_class_that_is_chosen():
    grades = LogisticRegression().fit(X, np.array(["x", "y", "z"])[np.digitize(X.a, [-1, 1])])
    formula = sf.member(grades, output="y") + sf.member(TREES, scale="response", output=False)

    def predict(frame):
        no = TREES.predict_proba(frame[["b", "a"]])[:, 0]
        return grades.decision_function(frame[list(X)])[:, 1] + no

    assert_true_values(Own(predict, formula), predict)


def test_names_that_lightgbm_changed_are_matched():
    lightgbm = pytest.importorskip("lightgbm")
    booster = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1).fit(X, Y)
    alone = Own(booster.predict, sf.member(booster))
    both = Own(lambda f: booster.predict(f[list(X)]) + margin(f), sf.member(booster) + MARGIN)
    assert_true_values(alone, alone.predict, "tree")
    assert_true_values(both, both.predict, "tree")


@pytest.mark.parametrize(
    ("formula", "scale"),
    [
        (MARGIN * 1.01, "raw"),
        (MARGIN + sf.member(lambda f: f.a, ["a"]), "raw"),
        (MARGIN.then("exp"), "raw"),
        (MARGIN.then("exp"), "link"),
        ((MARGIN + sf.member(lambda f: f.a, ["a"])).then("exp"), "link"),
    ],
)
def test_a_wrong_formula_is_refused(formula, scale):
    with pytest.raises(sf.ModelMismatchError):
        sf.explain(ROWS, Own(margin, formula), background=BACKGROUND, scale=scale)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no column names"):
        sf.explain(ROWS, Own(margin, sf.member(LINE)), background=BACKGROUND)
    with pytest.raises(TypeError, match="must return a formula"):
        sf.explain(ROWS, Own(margin, TREES), background=BACKGROUND)
    with pytest.raises(TypeError, match="quotient"):
        MARGIN / MARGIN
    with pytest.raises(ValueError, match="link must be"):
        MARGIN.then("sigmoid")


def test_a_formula_is_a_model():
    assert_true_values(MARGIN, margin, "tree")
    probability = MARGIN.then("logistic")
    assert_true_values(probability, lambda f: expit(margin(f)), scale="probability")
    assert_true_values(probability, margin, "tree", scale="link")
    assert_true_values(MARGIN.then("exp"), lambda f: np.exp(margin(f)))
    assert_true_values(2 * sf.member(MARGIN), lambda f: 2 * margin(f), "tree")
    assert sf.evaluate(X, probability, Y)["auc"] == pytest.approx(roc_auc_score(Y, margin(X)))


def test_a_formula_gives_a_function_its_link():
    def product(frame):
        return frame.a * frame.b * frame["c d"]

    formula = sf.member(product, list(X)).then("logistic")
    assert_true_values(formula, product, scale="link")
    phi = sf.explain(ROWS, formula, background=BACKGROUND, scale="link")
    np.testing.assert_allclose(sf.delta_probability(phi).prediction[:, 0], expit(product(ROWS)))


def test_a_function_of_several_outputs_takes_a_softmax():
    def logits(frame):
        return np.column_stack([frame.a, frame.b * frame["c d"], -frame.a])

    formula = sf.member(logits, list(X)).then("softmax")
    assert_true_values(formula, lambda f: softmax(logits(f), axis=1), scale="probability")
    assert_true_values(formula, logits, scale="link")


def test_the_manual_lists_the_links_that_the_error_lists():
    with pytest.raises(ValueError, match="link must be") as error:
        MARGIN.then("sigmoid")
    page = (Path(__file__).parents[2] / "docs" / "own-models.md").read_text("utf-8")
    (line,) = (line for line in page.splitlines() if line.startswith("| `a.then("))
    assert set(re.findall(r'"(\w+)"', line)) == set(re.findall(r"'(\w+)'", str(error.value))[:-1])


def two_scores(rows):
    return pd.DataFrame({"low": rows.a, "high": rows.a * rows.b})


def test_one_output_of_a_function_or_a_bound_method_is_a_member():
    high = sf.member(two_scores, ["a", "b"], output="high")
    formula = high + sf.member(FOREST.predict_proba, list(X), output=1)
    expected = ROWS.a * ROWS.b + FOREST.predict_proba(ROWS)[:, 1]
    np.testing.assert_allclose(sf.predict(ROWS, formula), expected)
    with pytest.raises(NotFoundError, match="'low', 'high'"):
        sf.predict(ROWS, sf.member(two_scores, ["a", "b"], output="middle"))


def test_a_formula_says_what_its_arithmetic_takes():
    with pytest.raises(TypeError, match="makes a model a term"):
        sf.member(TREES) - FOREST
    with pytest.raises(ValueError, match="only finite numbers"):
        sf.member(TREES) * np.nan
