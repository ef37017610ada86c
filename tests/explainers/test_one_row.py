"""A prepared explainer's lone row is spared work, and no check that can fail on it."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import xarray as xr
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import shapframe as sf
from shapframe.errors import ModelMismatchError

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")


@pytest.fixture(scope="module")
def table():
    df = sf.make_credit(400, seed=0)
    homes = np.random.default_rng(0).choice(np.array(["own", "rent", None]), len(df))
    return df[list(sf.LEGIT)].assign(home=homes).astype({"home": "category"}), df["repaid"]


def pipeline():
    encoder = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    return make_pipeline(encoder, xgboost.XGBClassifier(n_estimators=5, n_jobs=1))


@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1),
        xgboost.XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True),
        pipeline(),
    ],
    ids=["lightgbm", "xgboost", "pipeline"],
)
def test_lone_rows_on_many_threads_are_as_in_a_batch(table, model):
    df, repaid = table
    explainer = sf.Explainer(model.fit(df, repaid), background=df[:50])
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(explainer, [df.iloc[[row]] for row in range(12)]))
    batch = explainer(df[:12])
    for row, phi in enumerate(alone):
        xr.testing.assert_allclose(phi, batch[[row]], atol=1e-12)


def test_a_pipeline_transforms_a_lone_row_for_itself_and_for_our_copy_only(table, monkeypatch):
    df, repaid = table
    model = pipeline().fit(df, repaid)
    explainer = sf.Explainer(model, background=df[:50])
    spy = Mock(wraps=model[0].transform)
    monkeypatch.setattr(model[0], "transform", spy)
    explainer(df.iloc[[3]])
    assert spy.call_count == 2


def test_a_lone_row_is_still_held_against_the_model(table):
    df, repaid = table
    model = lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1).fit(df, repaid)
    explainer = sf.Explainer(model, background=df[:50])
    with pytest.warns(UserWarning, match="'Own' where the known label is 'own'"):
        explainer(df[:1].assign(home="Own"))
    model.fit(df, 1 - repaid)
    with pytest.raises(ModelMismatchError):
        explainer(df[:1])


def test_editing_a_result_leaves_the_next_one_alone(table):
    df, repaid = table
    explainer = sf.Explainer(pipeline().fit(df, repaid), background=df[:50])
    phi = explainer(df[:1])
    expected = phi.copy(deep=True)
    phi.feature.attrs["edited"] = True
    phi.output.values[...] = phi.values[...] = 0
    xr.testing.assert_identical(explainer(df[:1]), expected)
