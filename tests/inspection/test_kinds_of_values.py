"""Curves along flags, codes, one-hot sets and rare amounts, which are no smooth numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingRegressor

import shapframe as sf

rng = np.random.default_rng(0)
N = 1000
TABLE = pd.DataFrame(
    {
        "flag": rng.random(N) < 0.1,
        "term": rng.choice([12.0, 36.0, 60.0], N, p=[0.1, 0.7, 0.2]),
        "days": np.where(rng.random(N) < 0.3, 999, rng.integers(0, 60, N)),
        "age": np.where(rng.random(N) < 0.1, -1, rng.uniform(18, 80, N)),
        "lost": np.where(np.arange(N) < 40, rng.lognormal(7, 1, N), 0),
    }
)
HOMES = pd.get_dummies(pd.Series(["own"] * 10 + ["rent"] * 25 + ["other"] * 5), prefix="home")
STEPS = {
    "flag": lambda x: 1.0 * x,
    "term": lambda x: (x == 36) - x / 100,
    "days": lambda x: 5.0 * (x == 999),
    "age": lambda x: 2.0 * (x == -1),
    "lost": lambda x: -3.0 * (x > 0),
}


@pytest.mark.parametrize("name", STEPS)
def test_accumulated_effects_are_the_centred_function(name):
    curve = sf.partial_dependence(TABLE, lambda d: STEPS[name](d[name]), name, kind="accumulated")
    expected = STEPS[name](curve[name].values) - STEPS[name](TABLE[name]).mean()
    # The one row at the least amount may count halfway down the step from 0.
    assert_allclose(curve, expected, atol=5e-3 if name == "lost" else 1e-9)


def test_a_grid_spends_its_points_on_the_rare_amounts_and_names_its_codes():
    curve = sf.partial_dependence(TABLE, lambda d: d.lost, "lost", 10)
    assert curve.lost[0] == 0
    assert len(curve) == 10
    curve = sf.partial_dependence(TABLE, lambda d: d.days, "days", 10)
    assert curve.days.attrs["special"] == [999]
    assert (curve.days < 60).sum() == 9


@pytest.mark.parametrize("as_function", [False, True])
def test_monotonicity_leaves_codes_out_of_the_order(as_function):
    df = TABLE[["days", "age"]]

    def truth(rows):
        assert not rows.days.between(60, 998).any()
        assert not rows.age.between(-0.9, 17).any()
        return np.where(rows.days == 999, -50, rows.days) + np.where(rows.age == -1, 200, rows.age)

    model = GradientBoostingRegressor(n_estimators=40, max_depth=1).fit(df, truth(df))
    for name, code in {"days": 999, "age": -1}.items():
        with pytest.warns(sf.ShapframeWarning, match=f"{code} as a special code"):
            table = sf.monotonicity(df, truth if as_function else model, {name: 1})
        assert table.violations.item() == 0


def test_monotonicity_tries_only_values_that_can_occur():
    df = TABLE[["term", "lost", "age"]].assign(lost=lambda df: 5000.0 * (df.lost > 0) + df.lost)
    model = GradientBoostingRegressor(n_estimators=20).fit(df, rng.normal(size=N) * df.term)
    line = sf.monotonicity(df, model, {"term": 1}).loc["term"]
    falls = -np.diff([model.predict(df.assign(term=term)) for term in (12.0, 36.0, 60.0)], axis=0)
    assert line.worst_step == pytest.approx(falls.max())
    assert {line.from_value, line.to_value} <= {12, 36, 60}
    line = sf.monotonicity(df, lambda d: 1.0 * (d.lost == 0), {"lost": 1}).loc["lost"]
    assert (line.violations, line.from_value) == (1, 0)


def value_of_home(rows):
    assert (rows.sum(axis=1) <= 1).all()
    assert rows.shape[1] == 2 or rows.any(axis=1).all()
    return 3.0 * rows.home_own + 1.0 * rows.home_rent


@pytest.mark.parametrize("kind", ["average", "accumulated"])
@pytest.mark.parametrize("dropped", [False, True])
def test_a_one_hot_set_is_varied_as_one_category(kind, dropped):
    df = HOMES.iloc[:, 1:] if dropped else HOMES
    centre = value_of_home(df).mean() * (kind == "accumulated")
    curve = sf.partial_dependence(df, value_of_home, "home", kind=kind) + centre
    expected = {"home_own": 3, "home_rent": 1, "none" if dropped else "home_other": 0}
    assert curve.to_series().to_dict() == pytest.approx(expected)
    with pytest.warns(sf.ShapframeWarning, match="'none'" if dropped else "level 'home_rent'"):
        curve = sf.partial_dependence(df, value_of_home, "home_own", kind=kind)
    assert curve.diff("home_own").item() == pytest.approx(3 if dropped else 2)


def test_monotonicity_of_a_one_hot_column_compares_two_levels():
    with pytest.warns(sf.ShapframeWarning, match="one-hot"):
        line = sf.monotonicity(HOMES, value_of_home, {"home_rent": 1}).loc["home_rent"]
    assert (line.worst_step, line.exact) == (2, True)


def test_one_row_is_varied_over_the_background_or_told_to_pass_a_grid(applicants, credit_model):
    row = applicants[:1]
    curve = sf.partial_dependence(row, credit_model, "income", kind="individual")
    direct = credit_model.logit(row.iloc[[0] * curve.size].assign(income=curve.income.values))
    assert curve.size > 50
    assert_allclose(curve[0], direct)
    with pytest.warns(sf.ShapframeWarning, match="single point.*grid="):
        sf.partial_dependence(row, lambda d: d.income, "income")
    with pytest.warns(sf.ShapframeWarning, match="not tested"):
        sf.monotonicity(row, lambda d: d.income, {"income": -1})
