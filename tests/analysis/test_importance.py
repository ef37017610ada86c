import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold, cross_validate

import shapframe as sf

RNG = np.random.default_rng(0)
DF = pd.DataFrame(RNG.normal(size=(60, 3)), np.arange(60) * 2, list("abc"))
WEIGHTS = pd.Series(RNG.integers(0, 4, 60), DF.index)


def score(X):
    return np.c_[3 * X.a + X.b * X.c, X.b]


PHI = sf.explain(DF, score, background=DF[:5])
ONE = PHI.sel(output=0)


def test_the_interval_is_students():
    table = sf.importance(PHI, interval=True)
    assert table.index.names == ["feature", "output"]
    assert_allclose(table.importance.unstack().loc[list("abc")], abs(PHI).mean("sample")[:, 0])
    for name, sizes in sf.to_frame(ONE).abs().items():
        expected = stats.ttest_1samp(sizes, 0).confidence_interval()
        assert_allclose(table.loc[(name, 0), ["low", "high"]], expected)
    assert sf.importance(ONE, interval=True).importance.equals(sf.importance(ONE))
    assert sf.importance(ONE[:1], interval=True).low.isna().all()


def test_weights_give_the_mean_of_repeated_rows_and_a_surveys_error():
    expected = sf.importance(ONE[np.repeat(np.arange(60), WEIGHTS)])
    named = ONE.assign_coords(size=("sample", WEIGHTS.to_numpy()))
    for weights in (WEIGHTS[::-1], WEIGHTS.tolist(), WEIGHTS * 1e300, "size"):
        pd.testing.assert_series_equal(sf.importance(named, weights=weights), expected)
    kept = WEIGHTS[WEIGHTS > 0]
    fit = sm.WLS(sf.to_frame(ONE).a[kept.index].abs(), np.ones(len(kept)), kept).fit(cov_type="HC0")
    n_effective = kept.sum() ** 2 / (kept**2).sum()
    line = sf.importance(ONE, weights=WEIGHTS, interval=True).loc["a"]
    assert line["count"] == len(kept)
    assert_allclose(line.stderr, fit.bse.item() * (n_effective / (n_effective - 1)) ** 0.5)


def test_each_cohort_is_weighted_and_one_without_weight_is_left_out():
    table = sf.importance(ONE, weights=WEIGHTS, by=WEIGHTS.clip(upper=2))
    assert table.index.unique(0).tolist() == [1, 2]
    alone = sf.importance(ONE[(WEIGHTS > 1).to_numpy()], weights=WEIGHTS, interval=True)
    assert_allclose(table.loc[2].loc[alone.index], alone)


@pytest.mark.parametrize(
    ("weights", "message"),
    [("a", "negative"), ("nothing", "nothing"), ([1, 2], "shape"), (WEIGHTS * 0, "all zero")],
    ids=["negative", "unknown", "short", "zero"],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises((ValueError, KeyError), match=message):
        sf.importance(ONE, weights=weights)


def test_a_row_of_repeated_folds_counts_once():
    folds = RepeatedKFold(n_splits=2, n_repeats=3, random_state=0)
    keep = {"return_estimator": True, "return_indices": True}
    phi = sf.explain_folds(DF, cross_validate(LinearRegression(), DF, DF.a**3, cv=folds, **keep))
    sizes = sf.to_frame(phi).abs().groupby(level=0).mean()
    once = sf.from_values(sizes.to_numpy(), DF, base=0)
    options = {"weights": WEIGHTS, "interval": True}
    assert_allclose(sf.importance(phi, **options), sf.importance(once, **options))


def test_each_partition_is_explained_once():
    calls = []

    def counted(X):
        calls.append(len(X))
        return score(X)

    lazy = sf.explain(dd.from_pandas(DF, npartitions=3), counted, background=DF[:5])
    calls.clear()
    lazy.compute()
    once = sum(calls)
    for options in ({}, {"interval": True, "weights": WEIGHTS}, {"by": "a", "weights": WEIGHTS}):
        calls.clear()
        pd.testing.assert_frame_equal(sf.importance(lazy, **options), sf.importance(PHI, **options))
        assert sum(calls) <= once


def test_the_plot_draws_the_tables_intervals():
    for options in ({"interval": True}, {"by": WEIGHTS > 1}):
        table = sf.importance(ONE, weights=WEIGHTS, **options)
        for ax in (sf.plot.importance(ONE, weights=WEIGHTS, **options), sf.plot.importance(table)):
            ends = [line[:, 0] for lines in ax.collections for line in lines.get_segments()]
            assert_allclose(ends, table[["low", "high"]])
    with pytest.raises(ValueError, match="Leave out weights="):
        sf.plot.importance(table, weights=WEIGHTS)


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_cover_the_populations_importance(weighted):
    """Each cohort is one trial. The weighted ones undo a sample that favours large values."""
    rng, n_trials, n_rows = np.random.default_rng(1), 4000, 200
    size = n_trials * n_rows
    tilt = 0.7 if weighted else 1
    skewed = rng.exponential(1 / tilt, size)
    values = np.c_[rng.normal(size=size), skewed, rng.random(size) < 0.2]
    phi = sf.from_values(values, ["normal", "skewed", "flag"], base=0)
    trial = pd.Series(np.arange(size) // n_rows, dtype="category")
    table = sf.importance(phi, by=trial, weights=np.exp((tilt - 1) * skewed))
    for name, truth in {"normal": (2 / np.pi) ** 0.5, "skewed": 1, "flag": 0.2}.items():
        lines = table.xs(name, level="feature")
        assert 0.935 < ((lines.low < truth) & (truth < lines.high)).mean() < 0.965, name
