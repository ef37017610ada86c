"""Flags, codes, rare amounts, periods and repeated rows are grouped as what they are."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold, ShuffleSplit, cross_validate

import shapframe as sf

N = 600
RNG = np.random.default_rng(0)
EVERY = np.arange(N)
DAYS = pd.date_range("2023-01-01", periods=N, name="day")
FRAME = pd.DataFrame(
    {
        "category": pd.Categorical(np.where(EVERY % 50, EVERY % 30, np.nan)),
        "code": EVERY % 17,
        "nearly_always": (EVERY > 2) * 1,
        "never": np.where(EVERY % 25, RNG.integers(0, 40, N), 999),
        "unknown": np.where(EVERY % 20, RNG.uniform(18, 80, N), -1),
        "rare": np.where(EVERY % 10, 0, RNG.lognormal(7, 1, N)),
        "signed": np.where(EVERY % 4, 0, RNG.normal(size=N)),
        "opened": DAYS[::-1],
    },
    DAYS,
)
VALUES = pd.DataFrame(RNG.normal(size=FRAME.shape), DAYS, FRAME.columns)
PHI = sf.from_values(VALUES, FRAME, base=0.0)


@pytest.mark.parametrize(
    ("name", "bins"), [("category", None), ("code", None), ("nearly_always", 3)]
)
def test_categories_codes_and_flags_are_levels(name, bins):
    expected = VALUES[name].groupby(FRAME[name], observed=True, dropna=False).mean()
    assert_allclose(sf.effect(PHI, name, bins=bins)["mean"], expected)
    for by in (name, FRAME[name]):
        assert len(sf.importance(PHI, by=by, by_bins=bins)) == len(expected) * FRAME.shape[1]


@pytest.mark.parametrize(
    ("name", "single"), [("never", 999), ("unknown", -1), ("rare", 0), ("signed", 0)]
)
def test_a_special_code_or_the_common_value_is_a_row_of_its_own(name, single):
    table = sf.effect(PHI, name, bins=4)
    assert table["count"].sum() == N
    assert len(table) >= 5
    assert table["count"].drop(single).max() <= (FRAME[name] != single).sum() / 3
    middles = [getattr(label, "mid", label) for label in table.index]
    assert middles == sorted(middles)
    for label, mean in table["mean"].items():
        inside = [x in label if label != single else x == single for x in FRAME[name]]
        assert mean == pytest.approx(VALUES[name][inside].mean())


@pytest.mark.parametrize("name", FRAME)
def test_a_lazy_result_has_the_same_groups(name):
    options = {"by": pd.Grouper(freq="YS")} if name == "code" else {}
    lazy = sf.effect(PHI.chunk(sample=250), name, **options)
    pd.testing.assert_frame_equal(lazy, sf.effect(PHI, name, **options))


@pytest.mark.parametrize(
    "options", [{}, {"level": "day"}, {"key": "day"}, {"key": "opened"}], ids=str
)
def test_a_grouper_gives_a_cohort_for_each_period(options):
    by = pd.Grouper(freq="MS", **options)
    months = (FRAME.opened if "opened" in options.values() else DAYS.to_series()).dt.to_period("M")
    expected = VALUES.code.abs().groupby(months).mean().to_timestamp()
    found = sf.importance(PHI, by=by).importance.xs("code", level="feature")
    assert found.to_dict() == pytest.approx(expected.to_dict())
    assert sf.effect(PHI, "nearly_always", by=by).index.levshape[1] == 20


def test_by_takes_a_level_of_the_index():
    index = pd.MultiIndex.from_arrays([DAYS, np.where(EVERY % 3, "a", "b")], names=["day", "shop"])
    phi = sf.from_values(VALUES.set_axis(index), base=0.0)
    for by in ("shop", pd.Grouper(level="shop")):
        assert sf.importance(phi, by=by)["count"].unique().tolist() == [400, 200]


@pytest.mark.parametrize(
    "folds",
    [
        RepeatedKFold(n_splits=2, n_repeats=3, random_state=0),
        ShuffleSplit(4, test_size=0.5, random_state=0),
    ],
)
def test_a_row_that_several_folds_explain_counts_once(folds):
    df = FRAME[["never", "signed"]][:40].assign(flag=EVERY[:40] % 2)
    keep = {"return_estimator": True, "return_indices": True}
    cv = cross_validate(LinearRegression(), df, VALUES.code[:40], cv=folds, **keep)
    phi = sf.explain_folds(df, cv)
    values = sf.to_frame(phi).never
    expected = values.abs().groupby(level=0).mean().groupby(df.flag).agg(["count", "mean", "sem"])
    table = sf.importance(phi, by="flag").xs("never", level="feature")
    assert_allclose(table[["count", "importance", "stderr"]], expected)
    assert sf.importance(phi)["never"] == pytest.approx(values.abs().groupby(level=0).mean().mean())
    assert sf.effect(phi, "flag")["count"].tolist() == expected["count"].tolist()
    assert set(sf.importance(phi, by="fold")["count"]) == {20}


def test_the_folds_of_two_tables_are_not_taken_for_repeats():
    df, keep = FRAME[["never", "signed"]][:40], {"return_estimator": True, "return_indices": True}
    phi = sf.explain_folds(df, cross_validate(LinearRegression(), df, VALUES.code[:40], **keep))
    joined = xr.concat([phi, phi], "sample", coords="minimal", compat="override")
    assert sf.effect(joined, "signed")["count"].sum() == 80


def test_categories_of_numbers_take_the_bins_that_are_asked_for():
    frame = pd.DataFrame({"region": pd.Categorical(np.arange(60) % 30)})
    phi = sf.from_values(np.ones((60, 1)), frame, base=0.0)
    assert sf.effect(phi, "region", bins=3)["count"].tolist() == [20, 20, 20]


def test_rows_that_only_share_a_label_count_apart():
    phi = sf.from_values(VALUES.set_axis(EVERY % 5), FRAME.set_axis(EVERY % 5), base=0.0)
    assert sf.effect(phi.assign_coords(fold=("sample", EVERY % 2)), "code")["count"].sum() == N
