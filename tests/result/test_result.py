import inspect

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, logit, softmax

import shapframe as sf


@pytest.fixture(scope="module")
def phi(real_credit):
    model = real_credit.xai.fit("Status", n_trees=20)
    return real_credit[:200].xai.explain(model, method=["interventional", "path_dependent"])


@pytest.mark.parametrize("accessor", [pd.DataFrame.xai, xr.DataArray.xai])
def test_accessor_methods_are_the_functions(accessor):
    verbs = [name for name in vars(accessor) if not name.startswith("_") and name != "plot"]
    assert verbs
    for name in verbs:
        method, function = getattr(accessor, name), getattr(sf, name)
        assert inspect.signature(method) == inspect.signature(function)
        assert method.__doc__ == function.__doc__ is not None


def test_wide_and_long_frames_hold_the_values(phi, real_credit):
    wide, long = phi.xai.to_frame(method="path_dependent"), phi.xai.to_frame(long=True)
    assert_allclose(wide, phi[..., 1])
    cell = long.query("sample == 7 and feature == 'Job' and method == 'path_dependent'").squeeze()
    assert (cell.value, cell.contribution) == (real_credit.Job[7], wide.Job[7])
    assert len(long) == phi.size
    with pytest.raises(ValueError, match="one method.*'interventional', 'path_dependent'"):
        phi.xai.to_frame()


def test_feature_values_are_a_copy_however_the_result_is_laid_out(phi, real_credit):
    expected = real_credit.drop(columns="Status")[:200]
    turned = phi.assign_coords(value=phi["value"].variable.T)
    for result in (phi, phi.T, turned, xr.concat([phi[..., [0]], phi[..., [1]]], "method")):
        values = result.xai.feature_values()
        pd.testing.assert_frame_equal(values, expected, check_dtype=False)
        assert not np.shares_memory(values["Age"].to_numpy(), result["value"].values)


def test_labels_survive_concatenation(phi, real_credit):
    both = xr.concat([phi[150:], phi[:3]], "sample")
    expected = real_credit.drop(columns="Status").iloc[[*range(150, 200), 0, 1, 2]]
    pd.testing.assert_frame_equal(both.xai.feature_values(), expected, check_dtype=False)


@pytest.mark.parametrize(
    "selection",
    [{"sample": 4}, {"feature": 1}, {"method": 0}, {"sample": 4, "feature": 1, "method": 0}],
)
def test_verbs_work_on_any_selection(phi, selection):
    scalar, kept = phi.isel(selection), phi.isel({dim: [i] for dim, i in selection.items()})
    for verb in (sf.importance, sf.feature_values, lambda x: sf.to_frame(x, long=True)):
        assert verb(scalar).equals(verb(kept))
    assert_allclose(scalar.xai.delta_probability(), kept.xai.delta_probability())


def test_check_catches_what_does_not_add_up(phi):
    assert phi.xai.check().max() < 1e-12
    for broken in (phi * 1.01, phi[:, :5], phi.where(phi.feature != "Age")):
        with pytest.raises(sf.EfficiencyError, match="misses the prediction"):
            broken.xai.check()
    with pytest.raises(sf.EfficiencyError, match="scale='probability'"):
        phi.xai.delta_probability().xai.check()


def test_importance_is_the_mean_absolute_value(phi):
    expected = phi.xai.to_frame(method="interventional").abs().mean().sort_values(ascending=False)
    assert_allclose(phi.xai.importance(method="interventional"), expected)
    assert_allclose(phi.xai.importance().loc[expected.index, "interventional"], expected)


def test_two_log_odds_from_36_percent():
    frame = pd.DataFrame({"a": [0.0, 2.0]})
    phi = frame[1:].xai.explain(lambda x: logit(0.36) + x.a, background=frame[:1])
    assert phi.xai.delta_probability("logistic").item() == pytest.approx(0.4461, abs=5e-5)
    assert phi.xai.delta_probability().item() == pytest.approx(2)


def test_delta_follows_its_formula(phi):
    delta = phi.xai.delta_probability()
    score = phi.prediction.values[:, None]
    assert_allclose(delta, expit(score) - expit(score - phi.values), atol=1e-15)
    assert_allclose(delta.prediction, expit(phi.prediction))
    assert (list(delta.scale.values), list(phi.scale.values)) == (["delta"] * 2, ["raw"] * 2)
    with pytest.raises(ValueError, match="already"):
        delta.xai.delta_probability()


def test_softmax_delta_removes_a_feature_from_every_class(real_credit):
    phi = real_credit[:9].xai.explain(real_credit.dropna().xai.fit("Job", n_trees=5))
    score = phi.prediction.values[:, None]
    expected = softmax(score, axis=-1) - softmax(score - phi.values, axis=-1)
    assert_allclose(phi.xai.delta_probability(), expected, atol=1e-14)
    assert_allclose(phi.xai.delta_probability(output="fixed"), expected[..., 0], atol=1e-14)
    with pytest.raises(ValueError, match="every class"):
        phi.sel(output="fixed").xai.delta_probability()


@pytest.mark.parametrize("kind", ["linear", "nearest", "pchip"])
def test_fitted_link_holds_beyond_a_small_batch(kind):
    scores = np.random.default_rng(0).uniform(0, 1, 20)
    link, queries = sf.fit_link(scores, expit(scores), kind), np.linspace(-6, 6, 99)
    assert_allclose(link(queries), expit(queries), atol=0.025 if kind == "nearest" else 1e-3)


def test_pchip_is_scipys_between_inner_points():
    x, y = np.array([0, 1, 1.5, 4, 5, 9.0]), np.array([0.1, 0.2, 0.6, 0.6, 0.7, 0.99])
    inner = np.linspace(1, 5, 50)
    assert_allclose(sf.fit_link(x, y, "pchip")(inner), PchipInterpolator(x, y)(inner))


def test_fit_link_refuses_and_warns():
    with pytest.raises(ValueError, match="two distinct scores"):
        sf.fit_link([1, 1], [0.2, 0.3])
    with pytest.raises(ValueError, match="between 0 and 1"):
        sf.fit_link([1, 2], [20, 30])
    with pytest.warns(sf.ShapframeWarning, match="not an increasing function"):
        sf.fit_link([1, 1, 2], [0.2, 0.6, 0.7])
