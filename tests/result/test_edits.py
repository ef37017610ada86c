"""Verbs on results that ordinary xarray edits have changed."""

from datetime import timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dateutil import tz
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit, softmax

import shapframe as sf

pytestmark = pytest.mark.filterwarnings("error::shapframe.ShapframeWarning")

ROWS = pd.DataFrame(
    {
        "amount": np.arange(20.0) - 3.5,
        "region": ["north", "south"] * 10,
        "job": list("abcd") * 5,
        "owner": [True, True, False, False] * 5,
        "wait": pd.to_timedelta(np.arange(3, 23), unit="D"),
    },
    index=np.arange(20) * 10,
)
VALUES = np.random.default_rng(0).normal(size=ROWS.shape)
MARGINS = np.random.default_rng(1).normal(size=(*ROWS.shape, 3))
JOIN = {"coords": "different", "compat": "equals", "join": "outer"}


@pytest.fixture
def phi():
    return sf.from_values(VALUES, ROWS, base=0.5, link="logistic")


@pytest.fixture
def classes():
    return sf.from_values(MARGINS, ROWS, base=[0.0, 1.0, 2.0], link="softmax")


def effects(link, phi):
    score = phi.prediction.values[:, None]
    return link(score) - link(score - phi.values)


@pytest.mark.parametrize(
    ("link", "unit"),
    [
        (lambda z: expit(-z), "probability"),
        (lambda z: np.exp(z) / (1 + np.exp(z)), "probability"),
        (lambda z: np.exp(-(z**2)), "probability"),
        (np.exp, "prediction"),
        (lambda z: 600 - 28.85 * z, "prediction"),
    ],
)
def test_a_given_link_follows_the_formula_in_its_own_unit(phi, link, unit):
    delta = phi.xai.delta_probability(link)
    assert_allclose(delta, effects(link, phi), atol=1e-12)
    assert delta.unit.item() == unit


def test_a_vector_link_gets_each_rows_outputs_whatever_the_layout(classes):
    expected = effects(lambda z: softmax(z, axis=-1), classes)
    for edited in (classes, classes.T, classes.chunk(sample=7, output=1)):
        for link in (None, lambda z: softmax(z, axis=1)):
            assert_allclose(edited.xai.delta_probability(link), expected, atol=1e-12)
    with pytest.raises(ValueError, match="depends on the other rows"):
        classes.xai.delta_probability(softmax)
    with pytest.raises(ValueError, match="every class"):
        classes[..., :2].xai.delta_probability(lambda z: softmax(z, axis=1))
    with pytest.raises(ValueError, match="output 0 more than once"):
        classes[..., [0, 0, 1]].xai.delta_probability()


def test_a_vector_link_bounds_the_error_as_softmax_does(classes):
    sampled = classes.assign_coords(stderr=abs(classes.variable) * 1e-4)
    given = sampled.xai.delta_probability(lambda z: softmax(z, axis=1))
    assert_allclose(given.stderr, sampled.xai.delta_probability().stderr, rtol=1e-4)


@pytest.mark.parametrize("edit", [lambda x: x * 28.85, lambda x: -x, abs])
def test_rescaled_values_are_noticed_where_their_unit_matters(phi, edit):
    for verb in (sf.delta_probability, sf.plot.importance):
        with pytest.warns(sf.ShapframeWarning, match="no longer add up"):
            verb(edit(phi))
    with pytest.warns(sf.ShapframeWarning, match="no longer add up"):
        edit(phi.xai.collapse({"both": ["job", "owner"]})).xai.delta_probability()
    lazy = edit(phi.chunk(sample=7)).xai.delta_probability()
    with pytest.warns(sf.ShapframeWarning, match="no longer add up"):
        lazy.compute()
    assert_allclose(edit(phi).xai.to_frame(), edit(VALUES))


def test_percentages_are_not_multiplied_twice(phi):
    with pytest.warns(sf.ShapframeWarning, match="exceed 1"):
        (phi.xai.delta_probability() * 100).xai.style()


def test_selections_keep_their_effects(phi):
    delta = phi.xai.delta_probability()
    for edit in (
        lambda x: x[3:9, [4, 0]],
        lambda x: x.sortby("feature").sortby("sample", ascending=False),
        lambda x: x.astype("float32"),
    ):
        assert_allclose(edit(phi).xai.delta_probability(), edit(delta), atol=1e-6)


def test_values_follow_a_renamed_feature(phi, tmp_path):
    swapped = phi.sel(feature=["job", "region", "wait"]).assign_coords(
        feature=["region", "job", "w"]
    )
    swapped.xai.save(tmp_path / "phi.nc")
    for result in (swapped, sf.load(tmp_path / "phi.nc"), swapped.chunk(sample=7)):
        assert result.xai.feature_values()["region"].tolist() == ROWS.job.tolist()
        assert result.xai.effect("job").index.tolist() == ["north", "south"]
    grouped = swapped.xai.collapse({"pair": ["job", "w"]}).assign_coords(feature=["x", "y"])
    assert grouped.xai.feature_values().iloc[0].tolist() == ["a", "job=north, w=3 days"]


def test_a_result_without_the_newer_records_keeps_working(phi):
    older = phi.drop_vars("stored_as").drop_attrs(deep=False)
    assert_frame_equal(older.xai.feature_values(), phi.xai.feature_values())
    joined = xr.concat([older[:5], phi[5:]], "sample", **JOIN)
    assert_frame_equal(joined.xai.feature_values(), phi.xai.feature_values())
    with pytest.warns(sf.ShapframeWarning, match="no feature owns 'label_region'"):
        older[:, :2].drop_vars("label_job").assign_coords(feature=["a", "b"]).xai.feature_values()
    stored = sf.load(Path(__file__).parents[1] / "data" / "result-1.nc")
    assert stored.xai.feature_values().notna().any().all()


def test_repeated_labels_are_refused_where_they_are_ambiguous(phi):
    methods = xr.concat([phi, phi], "method", **JOIN)
    for verb in (sf.compare, sf.to_frame, sf.plot.compare):
        with pytest.raises(ValueError, match="method 'imported' more than once"):
            verb(methods)
    features = phi.assign_coords(feature=["a", "a", "b", "c", "d"])
    for verb in (sf.feature_values, sf.reasons, sf.plot.beeswarm, lambda x: sf.effect(x, "a")):
        with pytest.raises(ValueError, match="feature 'a' more than once"):
            verb(features)


def test_rows_in_different_units_are_not_pooled(phi):
    joined = xr.concat([phi[:9], phi[9:].xai.delta_probability()], "sample", **JOIN)
    for verb in (sf.importance, sf.delta_probability, lambda x: sf.effect(x, "job")):
        with pytest.raises(ValueError, match="differs along 'sample'"):
            verb(joined)


def test_lost_and_unexplained_rows_are_named(phi):
    with pytest.warns(sf.ShapframeWarning, match="lost its feature values"):
        phi.mean("sample").expand_dims(sample=["mean"]).xai.reasons()
    padded = phi.reindex(sample=[0, 10, 5])
    for verb in (sf.reasons, sf.importance):
        with pytest.warns(sf.ShapframeWarning, match="reindex"):
            verb(padded)
    with pytest.warns(sf.ShapframeWarning, match="left out"):
        assert padded.xai.effect("region")["count"].to_dict() == {"north": 1, "south": 1}


@pytest.mark.parametrize(
    "zone", [tz.tzoffset(None, 3600), tz.gettz("Europe/Paris"), timezone(timedelta(hours=1), "CET")]
)
def test_times_keep_their_clock_in_any_zone(zone):
    times = pd.Series(pd.date_range("2024-01-01", periods=3, freq="100D", tz=zone), name="opened")
    back = sf.from_values(np.ones((3, 1)), times.to_frame(), base=0).xai.feature_values().opened
    assert list(map(str, back)) == list(map(str, times))


def test_a_series_splits_and_colours_by_its_index(phi):
    shuffled = ROWS.region.sample(frac=1, random_state=0)
    expected = phi[2:].xai.effect("job", by="region")
    for result in (phi[2:], phi[2:].chunk(sample=7)):
        assert_frame_equal(result.xai.effect("job", by=shuffled), expected)
    for ax in (
        phi.xai.plot.dependence("amount", color=shuffled),
        phi.xai.plot.effect("job", by=shuffled),
    ):
        assert [text.get_text() for text in ax.get_legend().get_texts()] == ["north", "south"]
    with pytest.raises(ValueError, match="lacks 18 of the 20 row labels"):
        phi.xai.effect("job", by=ROWS.region.reset_index(drop=True))


def test_a_series_is_a_target():
    rows, target = ROWS[["amount"]], (2 * ROWS.amount + 1).rename("y")[::-1]
    assert rows.xai.evaluate(lambda x: 2 * x.amount, target).rmse == 1
    importance = sf.permutation_importance(rows, lambda x: 2 * x.amount, target)
    by_name = sf.permutation_importance(rows.assign(y=target), lambda x: 2 * x.amount, "y")
    assert_frame_equal(importance, by_name)


def test_booleans_and_durations_are_worded_as_such():
    phi = sf.from_values(-np.ones(ROWS.shape), ROWS, base=0.0)
    assert {"owner: True", "wait: 3 days"} <= set(phi[:1].xai.reasons(top=None).reason)
    worded = phi[:1, 3:].xai.reasons(wording={"wait": "{value:.0f} s", "owner": str})
    assert worded.reason.tolist() == ["1.0", "259200 s"]
    ticks = {label.get_text() for label in phi.xai.plot.waterfall(0).get_yticklabels()}
    assert {"owner = True", "wait = 3 days"} <= ticks
    assert list(map(str, phi.xai.effect("owner").index)) == ["False", "True"]
    assert phi.xai.effect("wait").index[0].left == pd.Timedelta(days=3)
    assert phi.xai.plot.dependence("wait").get_xlabel() == "wait (days)"


@pytest.mark.parametrize("name", ["יתרה", "الرصيد"])
def test_a_right_to_left_name_is_set_apart_from_its_number(name):
    phi = sf.from_values([[-1.0]], pd.DataFrame({name: [-3.5]}), base=0.0)
    assert phi.xai.reasons().reason.item() == f"\u2068{name}\u2069: \u2068-3.5\u2069"
    label = phi.xai.plot.waterfall().get_yticklabels()[1].get_text()
    assert label == f"\u200e\u202b{name}\u202c\u200e = -3.5"
