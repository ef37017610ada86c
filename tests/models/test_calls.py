"""An estimator gets the rows in the form and the order that it takes, which is found once."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from libraries import table
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shapframe as sf
from shapframe.testing import assert_efficiency

X, y = table(n=120)


class Network:
    """It records no columns, and takes only arrays."""

    classes_ = np.array([False, True])

    def __init__(self):
        self.inner, self.given = LogisticRegression().fit(X.to_numpy(), y > 0), []

    def predict_proba(self, rows):
        self.given.append(type(rows))
        if not isinstance(rows, np.ndarray):
            raise TypeError("This takes an array.")
        return self.inner.predict_proba(rows)


def test_a_model_that_takes_only_arrays_refuses_one_frame_and_no_more():
    model = Network()
    phi = sf.explain(X[:3], model, background=X[:9])
    assert model.given.count(pd.DataFrame) == 1 < model.given.count(np.ndarray)
    assert_efficiency(phi, model.predict_proba(X[:3].to_numpy())[:, 1])


class Step(TransformerMixin, BaseEstimator):
    """It records no columns, and hands a frame on."""

    def __init__(self, function):
        self.function = function

    def fit(self, rows, target=None):
        return self

    def transform(self, rows):
        return self.function(rows)


@pytest.mark.parametrize(("error", "most_calls"), [(ZeroDivisionError, 1), (KeyError, 3)])
def test_a_bug_in_a_step_comes_out_as_it_is(error, most_calls):
    model, calls = make_pipeline(Step(lambda rows: rows), Ridge()).fit(X, y), []

    def broken(rows):
        calls.append(rows)
        raise error("the step's own" if isinstance(rows, pd.DataFrame) else "another")

    model[0].function = broken
    with pytest.raises(error, match="the step's own"):
        sf.explain(X[:3], model, background=X[:9])
    assert len(calls) <= most_calls


def test_a_later_error_is_not_covered_up_by_another_form():
    class Picky:
        def predict(self, rows):
            if isinstance(rows, pd.DataFrame) and (rows.a > 50).any():
                raise ValueError("a is too large")
            return np.asarray(rows)[:, 0]

    explainer = sf.Explainer(Picky(), background=X[:9])
    explainer(X[:2])
    with pytest.raises(ValueError, match="a is too large"):
        explainer(X[:2].assign(a=99.0))


STEPS = {
    "by name": lambda rows: rows.assign(a=rows.a.clip(upper=1)),
    "by position": lambda rows: rows * [1, 2, 3, 4],
    "adding": lambda rows: rows.assign(ratio=rows.a / (5 + rows.b)),
    "dropping": lambda rows: rows.drop(columns="b"),
    "ordering": lambda rows: rows[list("cadb")],
}
MODELS = {
    "lightgbm": lambda: [LGBMClassifier(n_estimators=3, min_child_samples=5, verbose=-1)],
    "catboost": lambda: [CatBoostClassifier(3, verbose=0, allow_writing_files=False)],
    "scaled": lambda: [StandardScaler(), LogisticRegression()],
}


@pytest.mark.parametrize(
    ("step", "rest"),
    [*((step, "lightgbm") for step in STEPS), ("by name", "catboost"), ("adding", "scaled")],
)
@pytest.mark.parametrize("calibrated", [False, True])
def test_columns_are_put_in_the_order_that_a_later_step_knows(step, rest, calibrated):
    model = make_pipeline(Step(STEPS[step]), *MODELS[rest]())
    model = (CalibratedClassifierCV(model, cv=2) if calibrated else model).fit(X, 1 * (y > 0))
    assert_allclose(sf.predict(X.iloc[:, ::-1], model), model.predict_proba(X)[:, 1])


def test_the_order_is_restored_under_an_index_of_floats():
    model = make_pipeline(Step(STEPS["by name"]), *MODELS["scaled"]()).fit(X, y > 0)
    rows = X.iloc[:, ::-1].set_axis(X.a.to_numpy())
    assert_allclose(sf.predict(rows, model), model.predict_proba(X)[:, 1])
