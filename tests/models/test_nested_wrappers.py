"""Names that reach a wrapper through a Pipeline or a user's class, or do not reach it at all."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.multioutput import RegressorChain
from sklearn.pipeline import make_pipeline

import shapframe as sf

lightgbm = pytest.importorskip("lightgbm")
catboost = pytest.importorskip("catboost")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["net income", "b", "c"])
Y = X["net income"] + 2 * X.b
BACKWARDS = X[X.columns[::-1]]


def light():
    return lightgbm.LGBMRegressor(n_estimators=3, min_child_samples=5, n_jobs=1, verbose=-1)


def cat():
    return catboost.CatBoostRegressor(3, thread_count=1, verbose=0, allow_writing_files=False)


def predicted(frame, model, **options):
    return frame[:4].xai.explain(model, background=frame[:8], **options).prediction.values.ravel()


@pytest.mark.parametrize("booster", [light, cat])
def test_a_pipeline_inside_a_wrapper_is_matched_by_name(booster):
    model = TransformedTargetRegressor(make_pipeline("passthrough", booster())).fit(X, Y)
    assert_allclose(predicted(BACKWARDS.assign(y=Y), model), model.predict(X[:4]))


def test_names_invented_inside_a_chain_do_not_reorder_numbered_columns():
    frame = X.set_axis([2, 0, 1], axis=1)
    model = RegressorChain(cat()).fit(frame, np.c_[Y, X.c])
    assert_allclose(predicted(frame, model), model.predict(frame[:4]).ravel())


class Doubled:
    def __init__(self, columns=slice(None)):
        self.booster, self.columns = light().fit(X, Y), columns

    def predict(self, frame):
        return 2 * self.booster.predict(frame.loc[:, self.columns])


def test_a_class_that_hands_its_booster_another_order_is_pointed_out():
    model = Doubled()
    with pytest.warns(sf.ShapframeWarning, match="fitted on 'net income', 'b', 'c'"):
        predicted(BACKWARDS, model)
    assert_allclose(predicted(BACKWARDS, model, features=list(X)), model.predict(X[:4]))


@pytest.mark.filterwarnings("error")
def test_a_class_that_orders_the_columns_itself_is_left_alone():
    model = Doubled(list(X))
    assert_allclose(predicted(BACKWARDS, model), model.predict(X[:4]))
