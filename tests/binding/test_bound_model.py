"""A model is described, linked and probed once, and every verb has its checks."""

import pickle
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

import shapframe as sf
from shapframe.binding import bind
from shapframe.core import links
from shapframe.games.options import Options
from shapframe.models import describe
from shapframe.models.model import Calls
from shapframe.models.output import ModelOutput

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(90, 2)), columns=["a", "b"])
Y = pd.Series(X.a - X.b + RNG.normal(size=90) > 0, name="y").astype(int)
HOMES = X.assign(home=["other", "own", "rent", "own", "other"] * 17 + ["other"] * 5)


class Counting(LogisticRegression):
    """A black box that counts its calls."""

    calls = 0

    def decision_function(self, rows):
        self.calls += 1
        return super().decision_function(rows)


def dummies(rows):
    encoded = pd.get_dummies(rows.home, drop_first=True).reindex(columns=["own"], fill_value=False)
    return 5.0 * encoded.own + 0.1 * rows.a


def test_binding_a_bound_model_calls_nothing():
    model = Counting().fit(X, Y)
    bound = bind(model, X, Options())
    before = model.calls
    again = bind(bound, X[["b", "a"]], Options(scale="response", groups={"both": ["a", "b"]}))
    assert again.output.labels == [1]
    assert again.players.names == ["both"]
    assert model.calls == before
    assert_allclose(again.predict(X)[:, 0], model.predict_proba(X)[:, 1])


def test_a_verb_keeps_the_features_and_the_offset_of_a_bound_model():
    rows = X.assign(shift=np.arange(90.0), unread=0.0)
    bound = bind(lambda d: d.sum(axis=1), rows, Options(features=["a", "b"], offset="shift"))
    phi = sf.explain(rows[:3], bound, background=rows)
    parts = rows[["a", "b", "shift"]]
    assert_allclose(phi[..., 0], (parts - parts.mean())[:3], atol=1e-12)


def test_a_function_is_not_given_the_weights_or_the_target():
    rows = X.assign(w=2.0, y=Y)
    options = Options(weights="w")
    assert bind(lambda d: d.a, rows, options, [Y]).inputs == ["a", "b"]
    assert bind(lambda d: d.a, rows, options, [Y.rename("b")]).inputs == ["a", "b", "y"]


def test_a_named_column_weighs_every_table_that_has_it():
    past = X.assign(w=np.arange(90.0))
    bound = bind(lambda d: d.a, None, Options(background=past, weights="w"))
    assert bound.background.equals(past[1:])
    assert bound.weights.tolist() == list(range(1, 90))
    assert bound.weights_of(X[:2].assign(w=[3, 4])).tolist() == [3, 4]
    assert bound.weights_of(X[:2]).tolist() == [1, 1]


def three_classes(rows):
    return softmax(np.column_stack([rows.a, rows.b, 0 * rows.a]), axis=1)


@pytest.mark.parametrize(
    ("model", "target", "classes"),
    [
        (LogisticRegression().fit(X, Y.map({0: "no", 1: "yes"})), None, ("no", "yes")),
        (LinearRegression().fit(X / 99, 0.5 + Y / 99), Y, None),
        (lambda d: expit(d.a), ["yes", "no"], ("no", "yes")),
        (lambda d: expit(d.a), [1, 1], (0, 1)),
        (lambda d: expit(d.a), [0.1, 0.5, 0.7], None),
        (lambda d: d.a, Y, None),
        (three_classes, ["c", "a", "b"], ("a", "b", "c")),
        (lambda d: pd.DataFrame(three_classes(d), columns=list("zxy")), list("xy"), tuple("zxy")),
        (lambda d: expit(d[["a", "b"]]), Y, None),
    ],
)
def test_one_rule_says_what_is_a_classifier(model, target, classes):
    target = None if target is None else pd.Series(target)
    assert bind(model, X, Options()).classes(target) == classes


def test_predicted_labels_are_no_probabilities():
    model = LogisticRegression().fit(X, Y)
    models = [model, lambda d: expit(d.a), lambda d: model.predict(d), LinearSVC().fit(X, Y)]
    gives = [bind(entry, X, Options()).gives_probabilities for entry in models]
    assert gives == [True, True, False, False]


@pytest.mark.parametrize(
    "function",
    [dummies, lambda d: d.a - d.a.mean(), lambda d: d.a.rank(), lambda d: d.a.cumsum()],
    ids=["dummies", "mean", "rank", "running total"],
)
def test_batch_dependence_warns_a_verb_that_predicts_and_stops_the_others(function):
    bound = bind(function, HOMES, Options())
    with pytest.warns(sf.ShapframeWarning, match="its batch|order of the rows"):
        assert_allclose(bound.predict(HOMES)[:, 0], function(HOMES))
    with pytest.raises(sf.ModelMismatchError, match="its batch|order of the rows"):
        bound.check(HOMES)
    with pytest.raises(sf.ModelMismatchError, match="its batch|order of the rows"):
        sf.explain(HOMES[:1], function, background=HOMES)


def test_a_function_may_look_its_rows_up_by_index_if_it_only_predicts():
    rows = X[::-3]
    assert_allclose(bind(lambda d: X.b[d.index], rows, Options()).predict(rows)[:, 0], rows.b)


def test_a_pipeline_of_lags_is_told_its_way_out():
    lags = FunctionTransformer(lambda d: d.assign(a=d.a.shift(1)).fillna(0))
    model = make_pipeline(lags, LinearRegression()).fit(X, Y)
    with pytest.raises(sf.ModelMismatchError, match="last step on the transformed columns"):
        sf.explain(X[:5], model, background=X)
    with pytest.warns(sf.ShapframeWarning, match="last step on the transformed columns"):
        bind(model, X, Options()).predict(X)


@pytest.mark.parametrize("error", [KeyError, ValueError, ZeroDivisionError])
@pytest.mark.parametrize("index", [range(90), range(5, 95)])
def test_a_bug_on_one_row_comes_out_after_a_call_or_two(error, index):
    failures = []

    def function(rows):
        if isinstance(rows, pd.DataFrame) and (rows.a > 99).any():
            failures.append(1)
            raise error("my own bug")
        return rows.a

    explainer = sf.Explainer(function, background=X.set_axis(index))
    with pytest.raises(error, match="my own bug"):
        explainer(X.set_axis(index)[:3].assign(a=100.0))
    assert len(failures) <= 2


def test_a_need_for_a_plain_index_is_learned_once():
    fees, indexes = pd.DataFrame({"home": ["own", "rent", "other"], "fee": [1, 2, 3]}), Counter()

    def function(rows):
        indexes["plain" if rows.index.equals(pd.RangeIndex(len(rows))) else "own"] += 1
        return rows.merge(fees, how="left").fee * rows.a

    explainer = sf.Explainer(function, background=HOMES[40:])
    before = indexes["own"]
    for start in (3, 9, 20):
        rows = HOMES[start : start + 2]
        assert_allclose(explainer(rows).prediction[:, 0], function(rows.reset_index(drop=True)))
    assert indexes["own"] == before


def test_the_guard_says_when_the_models_own_method_refuses_some_rows():
    def picky(rows):
        if (rows.a > 99).any():
            raise OverflowError
        return rows.a

    explainer = sf.Explainer(describe(lambda d: d.a).with_calls(direct=Calls(picky)), background=X)
    with pytest.warns(sf.ShapframeWarning, match="raises OverflowError for these rows"):
        explainer(X[:2].assign(a=100.0))


def test_the_link_of_a_score_is_held_against_the_models_prediction():
    model = CalibratedClassifierCV(LinearSVC(), cv=2, ensemble=False).fit(X, Y)
    true = describe(model)
    score = bind(true, X, Options()).model.score
    assert_allclose(score.link(score.calls.raw(X)).ravel(), model.predict_proba(X)[:, 1])
    wrong = replace(true, score=replace(true.score, link=links.EXP))
    assert bind(wrong, X, Options()).model.score.link == links.UNKNOWN


def test_a_missing_prediction_is_reported_without_the_row():
    rows = X.assign(name="Secret", b=X.b.mask(X.index == 1))
    with pytest.raises(ValueError, match="1 of 90 rows, in which 'b' may be missing") as caught:
        bind(lambda d: d.b, rows, Options()).predict(rows)
    assert "Secret" not in str(caught.value)


def test_a_detached_explainer_holds_nothing_of_the_models_library():
    model = LogisticRegression().fit(X, Y)
    pickled = pickle.dumps(sf.Explainer(model, background=X).detach())
    assert b"sklearn" not in pickled
    assert_allclose(pickle.loads(pickled)(X)[..., 0], (X - X.mean()) * model.coef_, atol=1e-12)


@pytest.mark.parametrize("error", [KeyError, ValueError, NameError])
@pytest.mark.parametrize("verb", [sf.predict, partial(sf.explain, background=X[5:])])
def test_a_bug_in_a_step_comes_out_after_a_run_or_two(error, verb):
    runs = []

    def step(rows):
        runs.append(1)
        raise error("incme")

    model = make_pipeline(FunctionTransformer(), KNeighborsClassifier()).fit(X, Y)
    model[0].func = step
    with pytest.raises(error, match="incme"):
        verb(X[5:], model)
    assert len(runs) <= 2


def test_a_step_and_a_function_may_need_a_plain_index():
    def with_twice(rows):
        return rows.assign(twice=[2 * rows.a[i] for i in range(len(rows))])

    model = make_pipeline(FunctionTransformer(with_twice), KNeighborsClassifier()).fit(X, Y)
    assert_allclose(sf.predict(X[5:], model), model.predict_proba(X)[5:, 1])
    assert_allclose(sf.predict(X[5:], lambda d: with_twice(d).twice), 2 * X.a[5:])


def test_only_a_model_that_may_run_user_code_is_probed_for_its_batch(credit_model, applicants):
    line = LinearRegression().fit(X, Y)
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    models = [line, clone(pipeline).fit(X, Y), BaggingRegressor(pipeline, 2).fit(X, Y)]
    trusted = [bind(model, X, Options()).convention.is_row_wise for model in models]
    assert trusted == [True, False, False]
    assert bind(credit_model, applicants, Options()).convention.is_row_wise


@pytest.fixture
def direct_calls(monkeypatch):
    """The number of rows in each call of the user's model that checks something."""
    sizes, direct = [], ModelOutput.direct

    def counting(self, frame, linked):
        sizes.append(len(frame))
        return direct(self, frame, linked)

    monkeypatch.setattr(ModelOutput, "direct", counting)
    return sizes


@pytest.mark.parametrize("method", ["interventional", ["interventional", "joint_marginal"]])
def test_the_background_and_the_rows_are_predicted_once_on_each_scale(direct_calls, method):
    model = LogisticRegression().fit(X, Y)
    sf.explain(X[:1], model, background=X, scale="probability", method=method)
    assert direct_calls == [90, 90, 1, 1]


def test_only_the_first_check_uses_the_predictions_that_verified_the_link():
    model = LogisticRegression().fit(X, Y)
    explainer = sf.Explainer(model, background=X[:20], scale="probability")
    model.intercept_ = model.intercept_ + 1
    with pytest.raises(sf.ModelMismatchError):
        explainer(X[:20])


def test_a_verb_that_needs_no_link_does_not_verify_it(direct_calls):
    model = LogisticRegression().fit(X, Y)
    bound = bind(model, X, Options(scale="response"), needs_link=False)
    assert_allclose(bound.predict(X)[:, 0], model.predict_proba(X)[:, 1])
    assert direct_calls == []
