"""Correct calls that a check could mistake for faults."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression

import shapframe as sf

X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=list("abc"))
JOIN = {"coords": "minimal", "compat": "override", "join": "outer"}


def predicted(rows, model, background):
    return rows.xai.explain(model, background=background).prediction.values.ravel()


def test_a_left_merge_works_on_a_sample_of_its_frame():
    rows, fees = X.assign(k=X.index % 2), pd.DataFrame({"k": [1, 0], "fee": [5.0, 2.0]})

    def model(frame):
        return frame.merge(fees, how="left").fee * frame.a

    assert_allclose(predicted(rows[7:11], model, rows[::9]), model(rows)[7:11])


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_a_function_may_squeeze_its_outputs(names):
    got = predicted(X[:3], lambda d: d[names].to_numpy().squeeze(), X[:5])
    assert_allclose(got, X[names][:3].to_numpy().ravel())


@pytest.mark.filterwarnings("ignore:Singular matrix", "ignore::scipy.linalg.LinAlgWarning")
def test_an_ill_conditioned_model_may_round_coarsely():
    rows = X * [5, 15, 800] + [40, 200, 4000]
    model = KernelRidge(kernel="poly").fit(rows, rows.a * 3 + X.index % 7)
    assert_allclose(predicted(rows[:9], model, rows[::9]), model.predict(rows[:9]), rtol=1e-2)


def test_denial_reasons_point_out_a_background_in_another_order():
    model = LogisticRegression().fit(X.to_numpy(), X.a > 0)
    with pytest.warns(sf.ShapframeWarning, match="matches columns by position"):
        X.xai.denial_reasons(model, 0.5, background=X[["c", "b", "a"]], reference="all")


def test_results_with_and_without_labels_join_along_feature():
    frames = [X[["a"]][:4], X[["b"]][:4].assign(kind=list("uvuv"))]
    parts = [rows.xai.explain(lambda d: d.iloc[:, 0], background=rows) for rows in frames]
    joined = xr.concat(parts, "feature", **JOIN)
    assert joined.xai.feature_values().equals(pd.concat(frames, axis=1).astype({"kind": "str"}))


def test_a_result_of_the_first_format_says_where_its_values_are():
    stored = sf.load(Path(__file__).parents[1] / "data" / "result-1.nc")
    assert stored.stored_as.dims == ("feature",)
    assert stored.xai.feature_values().equals(stored.drop_vars("stored_as").xai.feature_values())
