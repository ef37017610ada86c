import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import shapframe as sf
from shapframe.inspection.refit_importance import refit_importance

SLOPES = pd.Series({"a": 2, "b": 1, "c": 0.6})


def table_of(rng, n_rows=200, copies=1):
    X = pd.DataFrame(rng.normal(size=(n_rows // copies, 3)), columns=SLOPES.index)
    df = X.assign(y=X @ SLOPES + 1.5 * rng.normal(size=len(X)), id=X.index)
    return df.loc[df.index.repeat(copies)]


DF = table_of(np.random.default_rng(0))


def test_folds_give_the_grouped_jackknife():
    df, estimator = DF.drop(columns="id").assign(w=np.arange(200) % 3), LinearRegression()
    estimates = []
    for train, _ in KFold(4).split(df):
        X, y, w = df.iloc[train, :3], df.y.iloc[train], df.w.iloc[train]
        slopes = LinearRegression().fit(X, y, w).coef_
        estimates.append(np.average(abs(slopes * (X - np.average(X, 0, w))), 0, w))
    stderr = np.sqrt(3 * np.var(estimates, axis=0))
    table = refit_importance(df, estimator, "y", cv=KFold(4), weights="w").loc[SLOPES.index]
    assert_allclose(table.importance, np.mean(estimates, axis=0))
    assert_allclose(table.stderr, stderr)
    assert_allclose(table.high - table.importance, stats.t(3).ppf(0.975) * stderr)
    assert not hasattr(estimator, "coef_")


def test_classes_groups_polars_and_a_fitting_function():
    df = pl.from_pandas(DF.assign(y=pd.qcut(DF.y, 3, labels=list("xyz")).astype(str)))
    options = {"cv": GroupKFold(3), "cv_groups": "id", "groups": {"bc": ["b", "c"]}}
    table = refit_importance(df, LogisticRegression(), "y", **options)
    assert table.index.tolist() == [(name, label) for name in ("a", "bc") for label in "xyz"]
    assert len(sf.plot.importance(table).get_legend().get_texts()) == 3
    assert refit_importance(DF, sf.fit, DF.y, cv=2, features=["b", "a"]).index.tolist() == [
        "a",
        "b",
    ]


def test_one_fold_and_a_target_among_the_features_are_refused():
    with pytest.raises(ValueError, match="also a feature"):
        refit_importance(DF, LinearRegression(), "y", features=["a", "y"])
    with pytest.raises(ValueError, match="at least two folds"):
        refit_importance(DF, LinearRegression(), "y", cv=ShuffleSplit(1))


def covered(tables, truth):
    lines = pd.concat(tables)
    truth = truth[lines.index].to_numpy()
    return ((lines.low < truth) & (truth < lines.high)).mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cv", "copies"), [(5, 1), (5, 2), (ShuffleSplit(4, test_size=0.5, random_state=0), 1)], ids=str
)
def test_intervals_cover_the_true_importance(cv, copies):
    """Copies of a row are no new evidence, which only their groups can tell."""
    rng = np.random.default_rng(1)
    options = {"cv": cv, "features": list("abc"), "cv_groups": "id" if copies > 1 else None}
    tables = [
        refit_importance(table_of(rng, 200, copies), LinearRegression(), "y", **options)
        for _ in range(100)
    ]
    assert 0.92 < covered(tables, SLOPES * (2 / np.pi) ** 0.5) < 0.98


@pytest.mark.slow
def test_intervals_cover_the_mean_importance_of_boosted_trees():
    rng = np.random.default_rng(2)
    estimator = LGBMRegressor(n_estimators=20, num_leaves=5, n_jobs=1, verbose=-1)
    tables = [refit_importance(table_of(rng), estimator, "y", cv_groups="id") for _ in range(60)]
    assert covered(tables, pd.concat(tables).importance.groupby(level=0).mean()) > 0.92
