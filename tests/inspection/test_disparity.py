"""Approval rates and their ratios, beside plain pandas, SciPy and simulations."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from statsmodels.stats.proportion import confint_proportions_2indep

import shapframe as sf
from shapframe.inspection import metrics

RNG = np.random.default_rng(0)
DF = pd.DataFrame({"area": RNG.choice(["east", "north", "west"], 900, p=[0.28, 0.02, 0.7])})
DF["x"] = RNG.normal(DF.area.map({"east": 0, "north": -0.3, "west": 0.6}))
DF["outcome"] = np.where(RNG.random(900) < expit(2 * DF.x), "repaid", "lost")
DF["w"] = RNG.integers(0, 4, 900)
DF["p"] = expit(RNG.normal(-DF.x))
DF["q"] = 1 - DF.p
MODEL = LogisticRegression().fit(DF[["x"]], DF.outcome)
CHANCE = pd.Series(MODEL.predict_proba(DF[["x"]])[:, 1])
APPROVED = CHANCE >= 0.6
RATES = ["approval_rate", "impact_ratio", "smd", "false_positive_rate", "false_negative_rate"]


def given(rows):
    return rows.chance


def figures(weights, baseline):
    """The columns of `RATES` for a group with these weights."""
    rate, reference = (np.average(APPROVED, weights=side) for side in (weights, baseline))
    means = [np.average(CHANCE, weights=side) for side in (weights, baseline)]
    squares = weights @ (CHANCE - means[0]) ** 2 + baseline @ (CHANCE - means[1]) ** 2
    smd = (means[0] - means[1]) / np.sqrt(squares / (weights.sum() + baseline.sum()))
    errors = confusion_matrix(
        DF.outcome == "repaid", APPROVED, sample_weight=weights, normalize="true"
    )
    return [rate, rate / reference, smd, errors[0, 1], errors[1, 0]]


@pytest.mark.parametrize("weights", [None, "w"])
def test_each_figure_is_a_plain_mean_and_the_largest_group_is_the_baseline(weights):
    table = DF.xai.disparity(MODEL, "area", 0.6, target="outcome", weights=weights)
    counted = DF.w if weights else pd.Series(1, DF.index)
    assert table.rows.to_dict() == DF.area[counted > 0].value_counts().to_dict()
    for area, line in table.iterrows():
        expected = figures(counted * (DF.area == area), counted * (DF.area == "west"))
        assert_allclose(line[RATES], expected, atol=1e-12)


def test_probabilities_of_membership_weigh_each_row_in_each_group():
    table = sf.disparity(DF, MODEL, ["p", "q"], 0.6, "q", target="outcome", weights="w")
    assert_allclose(table.loc["p", RATES], figures(DF.w * DF.p, DF.w * DF.q))
    assert_allclose(table.rows, DF[DF.w > 0][["p", "q"]].sum())
    certain = sf.disparity(DF, MODEL, pd.get_dummies(DF.area), 0.6)
    assert_allclose(certain, sf.disparity(DF, MODEL, "area", 0.6))


def test_the_intervals_are_clopper_pearsons_and_are_combined_by_mover():
    table = sf.disparity(DF, MODEL, "area", 0.6)
    exact = {
        area: stats.binomtest(hits.sum(), len(hits)).proportion_ci()
        for area, hits in APPROVED.groupby(DF.area)
    }
    assert_allclose(table[["approval_low", "approval_high"]], list(exact.values()))
    north, west = table.approval_rate[["north", "west"]]

    def end(ratio, side):
        distances = exact["north"][side] - north, ratio * (exact["west"][1 - side] - west)
        return north - ratio * west + (2 * side - 1) * np.hypot(*distances)

    ends = [optimize.brentq(end, 0, 9, (side,)) for side in (0, 1)]
    assert_allclose(table.loc["north", ["low", "high"]], ends)
    counts = APPROVED.groupby(DF.area).agg(["sum", "size"]).loc[["east", "west"]].values.ravel()
    score = confint_proportions_2indep(*counts, method="score", compare="ratio")
    assert_allclose(table.loc["east", ["low", "high"]], score, rtol=0.015)


def test_a_model_of_the_bad_outcome_gives_the_same_table():
    bad = {"output": "lost", "higher_is_worse": True}
    mirrored = sf.disparity(DF, MODEL, "area", 0.4, target="outcome", **bad)
    assert_allclose(mirrored, sf.disparity(DF, MODEL, "area", 0.6, target="outcome"), atol=1e-12)


def test_error_rates_leave_out_unknown_outcomes():
    seen = DF.index % 3 > 0
    table = sf.disparity(DF, MODEL, "area", 0.6, target=DF.outcome.where(seen))
    known = sf.disparity(DF[seen], MODEL, "area", 0.6, target="outcome")
    assert_allclose(table.filter(like="false"), known.filter(like="false"))
    assert_allclose(table.approval_rate, APPROVED.groupby(DF.area).mean())


@pytest.mark.parametrize(
    "by",
    [
        "area",
        ["p", "q"],
        "level",
        pd.Grouper(key="day", freq="10D"),
        lambda df: (df.x > 0).rename("rich"),
    ],
)
def test_partitions_merge_to_the_same_table(by):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(DF.index // 20, unit="D")
    df = DF.assign(day=days, area=DF.area.mask(DF.index % 50 == 0), w=DF.w * (DF.index > 230))
    df = df.set_axis(pd.Index(DF.index // 300, name="level"))
    lazy = dd.from_pandas(df, npartitions=4, sort=False)
    tables = [
        sf.disparity(
            rows, MODEL, by(rows) if callable(by) else by, 0.6, target="outcome", weights="w"
        )
        for rows in (df[df.x < 9], lazy[lazy.x < 9])
    ]
    pd.testing.assert_frame_equal(*tables, check_index_type=False)


@pytest.mark.filterwarnings("error")
def test_groups_with_nobody_or_everybody_approved_still_have_intervals():
    df = pd.DataFrame({"g": list("aaaabbc"), "chance": [0.5, 0.5, 0.5, 0.5, 0.2, 0.2, 0.9]})
    table = sf.disparity(df, given, "g", 0.5)
    assert table.impact_ratio.tolist() == [1, 0, 1]
    assert table.low["b"] == 0 < table.high["b"] < table.high["c"]
    against_none = sf.disparity(df, given, "g", 0.5, baseline="b")
    assert 0 < against_none.low["a"] < against_none.impact_ratio["a"] == np.inf
    for lines in (table, against_none):
        assert np.isfinite(sf.plot.disparity(lines).get_xlim()).all()


def test_the_plot_shows_the_table():
    table = sf.disparity(DF, MODEL, "area", 0.6)
    ax = sf.plot.disparity(table)
    lines, points = ax.collections
    assert_allclose(points.get_offsets()[:, 0], table.impact_ratio)
    assert_allclose(np.array(lines.get_segments())[..., 0], table[["low", "high"]])
    assert ax.get_xlabel() == "Ratio to west"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"baseline": "south"}, "names no single group"),
        ({"cutoff": 60}, "between 0 and 1"),
        ({"by": None}, "which group"),
        ({"by": [None] * 900}, "missing in every row"),
        ({"by": ["x", "p"]}, "not between 0 and 1"),
        ({"target": "area"}, "classes are 'lost', 'repaid'"),
        ({"model": lambda rows: 9 * rows.x}, "applies to a probability"),
        ({"model": lambda rows: rows.p, "target": "x"}, "two outcomes"),
        ({"df": DF[:0]}, "empty"),
    ],
)
def test_what_makes_no_sense_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        sf.disparity(**{"df": DF, "model": MODEL, "by": "area", "cutoff": 0.6} | changes)


@pytest.mark.parametrize(("n_group", "n_baseline"), [(1, 40), (5, 8), (12, 60), (40, 60)])
def test_the_ratios_interval_covers_in_small_groups(n_group, n_baseline):
    """The coverage is summed over every pair of counts, so it has no error of simulation."""
    rates = [
        [metrics.rate_interval(np.arange(n) < hits, np.ones(n)) for hits in range(n + 1)]
        for n in (n_group, n_baseline)
    ]
    ends = np.array([[metrics.ratio_interval(a, b)[1:] for b in rates[1]] for a in rates[0]])
    for group in (0.03, 0.2, 0.5, 0.8, 0.97):
        for baseline in (0.1, 0.5, 0.9, 0.99):
            covers = (ends[..., 0] <= group / baseline) & (group / baseline <= ends[..., 1])
            first = stats.binom.pmf(range(n_group + 1), n_group, group)
            second = stats.binom.pmf(range(n_baseline + 1), n_baseline, baseline)
            assert first @ covers @ second >= 0.95


def undersampled(rng, n_rows):
    """One approved row in five is kept, and weighs five."""
    is_small = rng.random(n_rows) < 0.2
    approved = rng.random(n_rows) < np.where(is_small, 0.6, 0.8)
    df = pd.DataFrame({"chance": 0.2 + 0.6 * approved, "g": is_small, "w": 1 + 4 * approved})
    return df[rng.random(n_rows) < 1 / df.w], "g", 0.75


def uneven(rng, n_rows):
    is_small = rng.random(n_rows) < 0.1
    chance = rng.random(n_rows) * np.where(is_small, 0.8, 1)
    return (
        pd.DataFrame({"chance": chance, "g": is_small, "w": rng.gamma(1, size=n_rows)}),
        "g",
        0.75,
    )


def inferred(rng, n_rows):
    """The chance of approval is 0.9 − 0.6 p. The two groups' mean p are 2/3 and 1/3."""
    p = rng.random(n_rows)
    chance = 0.2 + 0.6 * (rng.random(n_rows) < 0.9 - 0.6 * p)
    return pd.DataFrame({"chance": chance, True: p, False: 1 - p, "w": 1}), [False, True], 5 / 7


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "most"), [(200, 1), (3000, 0.98)])
@pytest.mark.parametrize("world", [undersampled, uneven, inferred])
def test_the_interval_covers_under_weights_and_probabilities(world, n_rows, most):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        df, by, truth = world(rng, n_rows)
        line = sf.disparity(df, given, by, 0.5, False, weights="w", features=["chance"]).iloc[1]
        covered.append(line.low <= truth <= line.high)
    assert 0.925 <= np.mean(covered) <= most
