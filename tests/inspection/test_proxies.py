import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import shapframe as sf


def planted(n_rows, seed=0):
    """Features that tell the group in different ways, and the best score that each allows."""
    rng = np.random.default_rng(seed)
    member, noise = rng.random(n_rows) < 0.3, rng.normal(size=(4, n_rows))
    leaning = rng.permutation(60)
    codes = np.where(member, rng.integers(0, 40, n_rows), rng.integers(20, 60, n_rows))
    is_missing = rng.random(n_rows) < np.where(member, 0.6, 0.1)
    rows = pd.DataFrame(
        {
            "trend": noise[0] + member,
            "spread": noise[1] * np.where(member, 3, 1),
            "town": [f"town {k}" for k in leaning[codes]],
            "tract": leaning[codes],
            "gaps": np.where(is_missing, np.nan, noise[2]),
            "noise": noise[3],
            "many": [f"level {k}" for k in rng.integers(0, n_rows // 4, n_rows)],
            "name": [f"person {k}" for k in range(n_rows)],
            "same": 1,
        }
    )
    best = {"trend": rows.trend, "spread": rows.spread.abs(), "gaps": is_missing}
    best |= dict.fromkeys(["town", "tract"], -(codes // 20))
    model = sf.fit(rows, pd.Series(noise[0] + member), n_trees=3)
    return rows.assign(member=member), model, best


def test_the_auc_is_near_the_best_that_a_feature_allows_and_a_half_for_noise():
    rows, model, best = planted(4000)
    table = sf.proxies(rows.sort_values("many"), model, "member")
    expected = {name: roc_auc_score(rows.member, scores) for name, scores in best.items()}
    assert_allclose(table.auc[list(expected)], list(expected.values()), atol=0.015)
    assert_allclose(table.auc[["noise", "many"]], 0.5, atol=0.03)
    assert_allclose(table.auc[["name", "same"]], 0.5)
    assert table.auc.is_monotonic_decreasing


@pytest.mark.parametrize("cutoff", [None, 0.5])
def test_the_gap_is_that_of_gaps_against_the_largest_group(cutoff):
    df = sf.make_credit(150, seed=0).assign(region=["east", "west", "west", "north", None] * 30)
    model = LogisticRegression().fit(df[["history", "debt_ratio"]], df.repaid)
    table = sf.proxies(df, model, "region", cutoff=cutoff)
    gap = sf.gaps(df, model, "region", "west", cutoff=cutoff).isel(method=0)
    assert (table.group.unique().tolist(), set(table.baseline)) == (["east", "north"], {"west"})
    for group, lines in table.groupby("group"):
        expected = gap.sel(sample=group, feature=lines.index.tolist())
        assert_allclose(lines[["gap", "stderr"]].T, [expected, expected.stderr])


def test_weights_and_probabilities_give_the_weighted_auc():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    df = pd.DataFrame({"x": x, "p": 1 / (1 + np.exp(1 - 2 * x)), "w": np.where(x > 0, 1, 4)})
    model = sf.fit(df[["x"]], df.p, n_trees=2)
    table = sf.proxies(df.assign(q=1 - df.p), model, ["p", "q"], weights="w")
    sides = np.concatenate([df.w * df.p, df.w * (1 - df.p)])
    expected = roc_auc_score(np.repeat([1, 0], 3000), np.tile(x, 2), sample_weight=sides)
    assert table.auc["x"] == pytest.approx(expected, abs=0.005)


def test_a_group_of_one_row_has_no_auc_and_one_group_is_refused():
    df = pd.DataFrame({"x": np.arange(9.0), "g": ["a"] * 8 + ["b"]})
    assert sf.proxies(df, lambda rows: rows.x, "g").auc.isna().all()
    with pytest.raises(ValueError, match="no two groups"):
        sf.proxies(df[:8], lambda rows: rows.x, "g")


@pytest.mark.slow
def test_noise_has_no_bias_in_small_tables():
    tables = [sf.proxies(*planted(200, seed)[:2], "member") for seed in range(40)]
    means = pd.concat(tables).auc.groupby("feature").mean()
    assert_allclose(means[["noise", "many"]], 0.5, atol=0.025)
