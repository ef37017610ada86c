import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.special import expit

import shapframe as sf
from shapframe.core import heads, links
from shapframe.result import schema

MARGINS = np.linspace(-3, 3, 25)[:, None]
STEPS = links.interpolated([-2, -1, 0, 3], [0.1, 0.1, 0.6, 0.9])
PLATT = links.scaled(links.LOGISTIC, 1 / 3, 0.7)
CASES = {
    "logistic": (links.LOGISTIC, expit),
    "logistic(0.3333333333)": (links.logistic(1 / 3), lambda m: expit(m / 3)),
    "scaled logistic": (links.mirrored(PLATT), lambda m: 1 - expit(-m / 3 + 0.7)),
    "interpolated": (STEPS, lambda m: np.interp(m, [-2, -1, 0, 3], [0.1, 0.1, 0.6, 0.9])),
    "composed": (
        links.chain([links.LOGISTIC, links.SNAP, links.logit(1e-15), links.IDENTITY, PLATT]),
        lambda m: expit(m / 3 + 0.7),
    ),
    "averaged": (
        links.mean([links.power(2), links.rounded_log_odds(False)]),
        lambda m: (m**2 + m) / 2,
    ),
    "scaled exp": (
        links.scaled(links.scaled(links.EXP, 2, 1, 3, 4), 0.5, -1, -2, 7),
        lambda m: 7 - 2 * (4 + 3 * np.exp(2 * (m / 2 - 1) + 1)),
    ),
}


def result_with(link, method="m"):
    values = pd.DataFrame({"a": MARGINS[:, 0] - 0.5, "b": 0.25})
    return schema.with_values(sf.from_values(values, base=0.25, method=method), link=[link])


@pytest.mark.parametrize("name", CASES)
def test_a_link_is_restored_from_its_kind_and_parameters(name):
    link, formula = CASES[name]
    restored = links.from_json(json.loads(json.dumps(links.to_json(link))))
    assert (restored, restored.name, restored.is_portable) == (link, name, True)
    assert_allclose(restored(MARGINS), formula(MARGINS), rtol=1e-13)


def test_one_vs_rest_gives_shares_of_the_classes():
    link = links.from_json(links.to_json(links.one_vs_rest([links.SOFTPLUS, links.STEP])))
    expected = np.c_[np.log1p(np.exp(MARGINS)), MARGINS < 0]
    assert_allclose(link(MARGINS * [1, -1]), expected / expected.sum(axis=1, keepdims=True))
    assert links.one_vs_rest([links.STEP])(-np.ones((1, 4))).tolist() == [[0.25] * 4]
    assert not links.one_vs_rest([links.STEP], even=False)(-np.ones((1, 4))).any()


def test_a_function_is_not_portable_but_its_table_is_recorded():
    assert not links.scaled(links.Link("mine", np.tanh), 2).is_portable
    link = replace(links.tabulated(np.tanh, 0, 3), gives_probability=False)
    assert not link.is_portable
    delta = sf.delta_probability(result_with(link)[12:])
    assert_allclose(delta.prediction, np.tanh(MARGINS[12:]), atol=1e-6)
    assert delta.unit == "prediction"


@pytest.mark.parametrize("link", [links.logistic(-2), PLATT, links.mirrored(PLATT)])
def test_log_odds_line(link):
    slope, intercept = links.log_odds_line(link)
    assert_allclose(expit(slope * MARGINS + intercept), link(MARGINS))
    assert links.log_odds_line(links.scaled(link, 1, height=2)) is None


@pytest.mark.parametrize(
    "name", ["logistic(steep)", "logistic(1, 2, 3, 4, 5)", "interpolated", "{"]
)
def test_a_name_that_spells_out_no_link_is_refused(name):
    with pytest.raises(ValueError, match="Unknown link"):
        sf.from_values([[1.0]], base=0.0, link=name)


def test_a_results_parameters_serve_as_the_link_of_other_values():
    link = result_with(PLATT).link_parameters.item()
    unlinked = sf.from_values(MARGINS, base=0.0)
    linked = sf.from_values(MARGINS, base=0.0, link=link)
    assert_allclose(sf.delta_probability(unlinked, link=link).prediction, PLATT(MARGINS))
    assert_allclose(sf.delta_probability(linked).prediction, PLATT(MARGINS))


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_parameters_survive_joining_saving_and_selection(suffix, tmp_path):
    phi = xr.concat([result_with(link, name) for name, (link, _) in CASES.items()], "method")
    sf.save(phi, tmp_path / f"phi{suffix}")
    loaded = sf.load(tmp_path / f"phi{suffix}", lazy=suffix == ".zarr")
    assert loaded.identical(phi)
    for name, (_, formula) in CASES.items():
        one = loaded.sel(explainer=name).isel(sample=slice(3, None))
        assert_allclose(sf.delta_probability(one).prediction, formula(MARGINS[3:]), rtol=1e-13)


def test_an_assigned_name_outranks_the_parameters():
    phi = result_with(STEPS).assign_coords(link=("method", ["logistic"]))
    assert_allclose(sf.delta_probability(phi).prediction, expit(MARGINS))


def test_rows_with_different_parameters_are_not_given_one_link():
    phi = xr.concat(
        [result_with(PLATT), result_with(links.mirrored(PLATT))],
        "sample",
        coords="different",
        compat="equals",
    )
    assert schema.ShapValues.of(phi).link == links.UNKNOWN
    with pytest.raises(ValueError, match="differs along 'sample'"):
        sf.delta_probability(phi)


def test_a_released_file_keeps_its_calibration():
    """Its coordinate `probability` is what the two calibrated classifiers predicted."""
    phi = sf.load(Path(__file__).parents[1] / "data" / "result-1-calibrated.nc")
    assert [link.name for link in schema.links_of(phi)] == ["interpolated", "scaled logistic"]
    assert_allclose(sf.delta_probability(phi).prediction, phi.probability, atol=1e-12)


def test_a_fast_head_keeps_the_blocks_of_its_scores():
    scores = np.moveaxis(np.random.default_rng(0).normal(size=(3, 4, 5)), 0, -1)
    affine = heads.Affine(np.arange(6.0).reshape(3, 2) / 6, np.ones(2))
    outputs = heads.chain(affine, heads.Linked(links.scaled(links.EXP, 0.5, 1)))(scores, fast=True)
    assert outputs[..., 0].flags.c_contiguous
    assert_allclose(outputs, np.exp(0.5 * (scores @ affine.weights + 1) + 1), rtol=1e-10)
