"""A model that our copy does not predict like never yields values."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from libraries import assert_explained, table
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

import shapframe as sf


class Capped(sf.BoostedTrees):
    """A business rule on top of the trees, which they know nothing of."""

    def logit(self, df):
        return super().logit(df).mask(df.income > 500, -9.0)


@pytest.fixture
def capped(credit_model):
    return Capped(**{name: getattr(credit_model, name) for name in Capped.__dataclass_fields__})


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "path_dependent"}, {"scale": "probability"}, {"algorithm": "kernel"}],
)
def test_a_mismatch_on_one_explained_row_raises(capped, applicants, options):
    rows = applicants[:50].copy()
    rows.loc[7, "income"] = 900.0
    with pytest.raises(sf.ModelMismatchError, match="1 of 50 checked explained rows.*row 7 "):
        rows.xai.explain(capped, **options)


def test_a_mismatch_in_the_background_raises(capped, applicants):
    with pytest.raises(sf.ModelMismatchError, match="background"):
        sf.Explainer(capped, background=applicants.assign(income=900.0))


def test_the_sample_of_a_long_frame_reaches_its_end(capped):
    rows = sf.make_credit(30_000, seed=1)
    rows.loc[29_950:, "income"] = 900.0
    with pytest.raises(sf.ModelMismatchError, match="of 1000 checked"):
        rows.xai.explain(capped)


def test_the_way_out_that_the_error_names_works(capped, applicants):
    rows = applicants[:2].assign(income=900.0)
    phi = rows.xai.explain(lambda d: capped.logit(d), background=applicants[sf.FORM][:5])
    np.testing.assert_allclose(phi.base + phi.sum("feature"), -9.0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X: np.sqrt(X.a - X.b), "NaN or infinity"),
        (lambda X: np.zeros(2), "returned shape"),
        (lambda X: X.a.sum(), "returned shape"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_samplers_refuse_bad_outputs_on_hybrids(function, message):
    frame = pd.DataFrame({"a": [1.0, 5.0, 9.0], "b": [0.0, 4.0, 8.0]})
    with pytest.raises(ValueError, match=message):
        frame.xai.explain(function, background=frame, algorithm="permutation")


@pytest.mark.parametrize(
    ("library", "options"),
    [
        (XGBRegressor, {}),
        (LGBMRegressor, {"verbose": -1}),
        (CatBoostRegressor, {"verbose": 0, "allow_writing_files": False}),
    ],
)
def test_a_subclass_that_predicts_in_its_own_way_is_a_black_box(library, options):
    class Floored(library):
        def predict(self, X):
            return np.maximum(super().predict(X), 0)

    X, y = table()
    model = Floored(n_estimators=5, **options).fit(X, y)
    assert_explained(model, X, model.predict, 1e-9, algorithm="exact")
