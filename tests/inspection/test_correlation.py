import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import shapframe as sf

rng = np.random.default_rng(0)
SIZE, TOWN = rng.normal(size=500), rng.integers(0, 12, 500)
DF = pd.DataFrame(
    {
        "size": SIZE,
        "town": [f"town {number}" for number in TOWN],
        "price": -np.exp(3 * SIZE + rng.normal(size=500)),
        "county": pd.Categorical(TOWN // 4),
        "band": pd.qcut(SIZE, 4).astype(str),
        "noise": rng.normal(size=500),
        "colour": rng.choice(list("rgb"), 500),
        "built": pd.to_datetime(SIZE * 1e8, unit="s"),
        "id": [f"home {number}" for number in range(500)],
        "street": rng.integers(0, 200, 500).astype(str),
        "constant": 1,
        "empty": np.nan,
    }
)
GROUPS = {
    "size + price + 2 more": ["size", "price", "band", "built"],
    "town + county": ["town", "county"],
}


def test_numbers_times_and_labels_are_grouped_and_identifiers_are_not():
    assert DF.xai.correlated_groups() == GROUPS
    assert sf.correlated_groups(DF.mask(rng.random(DF.shape) < 0.2)) == GROUPS
    assert sf.correlated_groups(pl.from_pandas(DF.astype({"county": str}))) == GROUPS


def test_explain_takes_the_groups():
    rows = DF[["size", "price", "noise"]][:50]
    phi = sf.explain(rows, lambda X: X.noise, background=rows, groups=sf.correlated_groups(rows))
    assert phi.feature.values.tolist() == ["size + price", "noise"]


def test_the_threshold_is_that_of_the_textbook_measures():
    n, weak = 20_000, np.random.default_rng(1)
    x = weak.normal(size=n)
    y = (x + weak.normal(size=n)).round(1)
    first, second = pd.qcut(x, 3), pd.qcut(y, 4)
    ranks, some = pd.Series(y).rank(), np.where(x > -1, y, np.nan)
    measures = [
        (x, -y, stats.spearmanr(x, y).statistic),
        (x, some, stats.spearmanr(x, some, nan_policy="omit").statistic),
        (first, y, ranks.groupby(first, observed=True).transform("mean").corr(ranks)),
        (first, second, stats.contingency.association(pd.crosstab(first, second))),
    ]
    for a, b, expected in measures:
        pair = pd.DataFrame({"a": a, "b": b})
        assert sf.correlated_groups(pair, expected - 0.001) == {"a + b": ["a", "b"]}
        assert sf.correlated_groups(pair, expected + 0.001) == {}


def test_a_chain_is_one_group_only_under_single_linkage():
    chain = pd.DataFrame({"a": SIZE, "b": 1.2 * SIZE + DF.noise, "c": DF.noise})
    assert sf.correlated_groups(chain, 0.5) == {"a + b": ["a", "b"]}
    assert sf.correlated_groups(chain, 0.5, linkage="single") == {"a + b + c": ["a", "b", "c"]}


def test_one_hot_columns_are_their_column_of_labels():
    df = pd.get_dummies(DF[["county", "town", "colour"]], columns=["county", "colour"])
    assert sf.correlated_groups(df) == {
        "town + county": ["town", "county_0", "county_1", "county_2"],
        "colour": ["colour_b", "colour_g", "colour_r"],
    }


def test_a_group_is_not_named_like_a_column():
    df = pd.DataFrame({0: SIZE, 1: SIZE, "0 + 1": DF.noise})
    assert sf.correlated_groups(df, 1) == {"0 + 1 (group)": [0, 1]}
    assert sf.correlated_groups(df, features=[0]) == sf.correlated_groups(df[:1]) == {}


def test_the_plot_outlines_each_group():
    ax = sf.plot.correlated_groups(DF)
    names = [label.get_text() for label in ax.get_xticklabels()]
    outlined = [names[round(box.get_x() + 0.5) :][: box.get_width()] for box in ax.patches]
    assert list(map(set, outlined)) == list(map(set, GROUPS.values()))


@pytest.mark.parametrize("threshold", [0, 70, "high", np.nan])
def test_a_wrong_threshold_is_named(threshold):
    with pytest.raises(ValueError, match="threshold must be"):
        sf.correlated_groups(DF, threshold)
