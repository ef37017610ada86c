import datetime
import decimal
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.metrics import log_loss, mean_poisson_deviance

import shapframe as sf


def table(seed, n_rows=3000):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    return rows.assign(shop=rng.choice(["mall", "kiosk", "web", "stall"], n_rows)), rng


def mean(rows):
    return rows.a + rows.b


def overlap(df, rule, planted):
    inside = df.index.isin(df.query(rule).index)
    return (inside & planted).sum() / (inside | planted).sum()


def test_planted_segments_are_found_worst_first_with_the_feature_that_is_wrong_there():
    df, rng = table(0, 8000)
    flipped, noisy = (df.c.abs() < 0.5) & df.shop.isin(["web", "stall"]), df.d > 1.5
    df["y"] = mean(df) - 4 * df.b * flipped + rng.normal(size=len(df)) * np.where(noisy, 3, 1)
    spots = df.xai.weak_spots(mean, "y")
    assert overlap(df, spots.rule[0], flipped) > 0.9
    assert overlap(df, spots.rule[1], noisy) > 0.9
    assert spots.drivers[:2].tolist() == ["b", ""]
    assert spots.ratio.is_monotonic_decreasing


def test_the_figures_are_those_of_the_rows_that_the_rule_selects():
    df, rng = table(1)
    df["y"] = mean(df) + rng.normal(size=len(df)) - 2 * (df.c > 1)
    df["w"], before = rng.integers(0, 4, len(df)), df.copy()
    spot = sf.weak_spots(df, mean, "y", weights="w").iloc[0]
    inside, error = df.eval(spot.rule), mean(df) - df.y
    losses = [np.average(error[side] ** 2, weights=df.w[side]) for side in (inside, ~inside)]
    assert spot.rows == inside.sum()
    assert_allclose([spot.loss, spot.ratio], [losses[0], losses[0] / losses[1]])
    assert_allclose(spot.bias, np.average(error[inside], weights=df.w[inside]))
    assert 1 < spot.low < spot.ratio < spot.high
    pd.testing.assert_frame_equal(df.drop(columns="w"), before)


def test_a_classifier_has_its_log_loss_beside_the_one_that_it_expects():
    df, rng = table(2)
    chances = softmax(np.column_stack([3 * df.a, 3 * df.b, 0 * df.a]), axis=1)
    drawn = (chances.cumsum(axis=1) < rng.random((len(df), 1))).sum(axis=1)
    df["y"] = np.where(df.shop == "web", (drawn + 1) % 3, drawn)

    def model(rows):
        return softmax(np.column_stack([3 * rows.a, 3 * rows.b, 0 * rows.a]), axis=1)

    spot = sf.weak_spots(df, model, "y").iloc[0]
    inside = df.query(spot.rule)
    assert "shop == 'web'" in spot.rule
    assert_allclose(spot.loss, log_loss(inside.y, model(inside)))
    assert_allclose(spot.expected_loss, -(model(inside) * np.log(model(inside))).sum(axis=1).mean())
    assert "bias" not in spot


def test_counts_are_judged_by_their_deviance_in_columns_that_the_model_does_not_read():
    df, rng = table(3)
    model = PoissonRegressor(alpha=0).fit(df[["a"]], rng.poisson(np.exp(2 + df.a / 2)))
    df["y"] = rng.poisson(np.exp(2 + df.a / 2 + (df.shop == "mall")))
    assert not sf.weak_spots(df, model, "y").rule.str.contains("shop").any()
    spot = sf.weak_spots(df, model, "y", features=["a", "shop"]).iloc[0]
    inside = df.query(spot.rule)
    assert "shop == 'mall'" in spot.rule
    assert_allclose(spot.loss, mean_poisson_deviance(inside.y, model.predict(inside[["a"]])))
    with pytest.raises(ValueError, match="deviance of power 2 is undefined"):
        sf.weak_spots(df.assign(y=df.y - df.y.min()), model, "y", power=2)


def weak_where_high(values, name="x"):
    """A frame whose outcome is noisy in the last quarter of the rows, and that quarter."""
    is_high = np.arange(len(values)) >= 0.75 * len(values)
    df = pd.DataFrame({"y": np.random.default_rng(0).normal(size=len(values)) * (1 + 9 * is_high)})
    df.insert(0, name, values)
    return df, is_high


def nothing(rows):
    return np.zeros(len(rows))


STEPS = pd.Series(np.arange(600))
DAYS = pd.Timestamp("2021-03-01") + pd.to_timedelta(STEPS, "D")
COLUMNS = {
    "float32": (STEPS / 10).astype("float32"),
    "years": STEPS // 4 + 1853,
    "tiny": STEPS * 1e-12,
    "negative": STEPS * 1e7 - 1e10,
    "nullable": STEPS.astype("Int64").mask(STEPS % 50 == 0),
    "missing": (STEPS % 7).where(STEPS < 450),
    "all missing or one": (STEPS * 0).where(STEPS < 450),
    "infinite": (STEPS % 7).where(STEPS < 450, np.inf),
    "special code": (STEPS * 7 % 300).where(STEPS < 450, 9999),
    "flag": STEPS >= 450,
    "nullable flag": (STEPS >= 450).astype("boolean").mask(STEPS < 20),
    "decimal": STEPS.map(decimal.Decimal),
    "time": DAYS.mask(STEPS < 9),
    "zone": DAYS.dt.tz_localize("Asia/Kolkata"),
    "date": DAYS.map(datetime.datetime.date),
    "duration": pd.to_timedelta(STEPS, "h"),
    "quotes": (STEPS // 150).map(dict(enumerate(["a", "b", "c", 'it\'s "x" & @y {0}']))),
    "missing label": (STEPS // 75).map(dict(enumerate("abcdefg"))),
    "codes": (STEPS // 75).astype("category"),
    "intervals": pd.cut(STEPS, 4),
    "periods": pd.Series(pd.period_range("2020", periods=4, freq="Y").repeat(150)),
}


@pytest.mark.parametrize("values", COLUMNS.values(), ids=COLUMNS)
def test_a_query_takes_the_rule_whatever_the_column_holds(values):
    df, planted = weak_where_high(values)
    spot = sf.weak_spots(df, nothing, "y").iloc[0]
    assert len(df.query(spot.rule)) == spot.rows
    assert overlap(df, spot.rule, planted) > 0.9


NAMES = ["net income", "class", "2020", "a`b", "# of cars", "it's", "收入", "x", "index", "a.b", 7]


@pytest.mark.parametrize("name", [*NAMES, "dust (µg)", "two\nlines", "inf"])
def test_a_query_takes_the_rule_whatever_the_column_is_called(name):
    df, planted = weak_where_high(STEPS, name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        spot = sf.weak_spots(df, nothing, "y").iloc[0]
    assert overlap(df, spot.rule, planted) > 0.9
    assert ("@df" in spot.rule) == any("cannot name" in str(w.message) for w in caught)


@pytest.mark.parametrize("towns", [["a"], ["b", "f"]])
def test_one_hot_columns_are_searched_as_their_labels(towns):
    df, rng = table(6, 1000)
    town = pd.Series(rng.choice(list("abcdefg"), len(df)))
    df = df[["a"]].join(pd.get_dummies(town, prefix="my town", drop_first=True))
    df["y"] = rng.normal(size=len(df)) * np.where(town.isin(towns), 4, 1)
    assert overlap(df, sf.weak_spots(df, nothing, "y").rule[0], town.isin(towns)) == 1


def test_the_order_of_the_rows_changes_nothing():
    df, rng = table(4)
    df["y"] = (rng.normal(size=len(df)) * (1 + (df.c > 0.7))).round()
    model = LinearRegression().fit(df[list("abc")], 0 * df.y)  # Many rows tie in all but features.
    shuffled = df.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(*(sf.weak_spots(rows, model, "y") for rows in (df, shuffled)))


def test_no_error_elsewhere_is_an_infinite_ratio_and_none_at_all_an_empty_table():
    df, _ = table(5, 400)
    spots = sf.weak_spots(df.assign(y=mean(df) + (df.shop == "web")), mean, "y")
    assert spots[["rule", "ratio"]].values.tolist() == [["shop == 'web'", np.inf]]
    assert sf.plot.weak_spots(spots).texts[0].get_text().startswith("∞")
    for rows in (df, df[:1]):
        empty = sf.weak_spots(rows.assign(y=mean(rows)), mean, "y")
        assert empty.empty
        assert empty.dtypes.equals(spots.dtypes)
    assert sf.plot.weak_spots(empty).get_title() == "No weak spot is confirmed"


EVEN = {
    "normal": lambda df, rng: (mean, mean(df) + rng.normal(size=len(df))),
    "heavy": lambda df, rng: (mean, mean(df) + rng.standard_t(3, len(df))),
    "rare": lambda df, rng: (lambda rows: 0 * rows.a + 0.05, 1 * (rng.random(len(df)) < 0.05)),
    "labels": lambda df, rng: (
        lambda rows: expit(1.4 * np.sign(rows.a)),
        1 * (rng.random(len(df)) < expit(1.4 * np.sign(df.a))),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("world", EVEN.values(), ids=EVEN)
def test_an_even_model_has_no_weak_spot_19_times_in_20(world):
    alarms = 0
    for seed in range(120):
        df, rng = table(seed, 1000)
        model, outcome = world(df, rng)
        alarms += len(sf.weak_spots(df.assign(y=outcome), model, "y", progress=False)) > 0
    assert alarms <= 6


@pytest.mark.slow
def test_a_planted_segment_is_found_and_its_interval_covers_the_true_ratio():
    overlaps, covers = [], []
    for seed in range(100):
        df, rng = table(seed, 2000)
        planted = (df.c > 0) & (df.shop == "web")
        variances = np.where(planted, 3, 1)
        df["y"] = mean(df) + rng.normal(size=len(df)) * np.sqrt(variances)
        for spot in sf.weak_spots(df, mean, "y", progress=False)[:1].itertuples():
            inside = df.eval(spot.rule)
            overlaps.append(overlap(df, spot.rule, planted))
            covers.append(
                spot.low <= variances[inside].mean() / variances[~inside].mean() <= spot.high
            )
    assert len(overlaps) >= 95
    assert np.median(overlaps) > 0.9
    assert np.mean(covers) >= 0.92
