"""Importance with intervals that cover the fitting of the model too."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.analysis import mean_sizes
from shapframe.analysis.importance import interval_table, ranking
from shapframe.binding.methods import Methods
from shapframe.core.arguments import NameOrSeries
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights, normalised
from shapframe.games.options import Algorithm
from shapframe.inspection import refits
from shapframe.inspection.folds import explain_folds
from shapframe.models.output import Output, Scale
from shapframe.runtime.progress import Progress, progress_bar


@takes_any_frame
def refit_importance(
    df: pd.DataFrame,
    estimator: Any,
    target: NameOrSeries,
    *,
    cv: refits.CrossValidation = 5,
    cv_groups: NameOrSeries = None,
    weights: Weights = None,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    method: Methods | None = None,
    algorithm: Algorithm = "auto",
    scale: Scale = "raw",
    output: Output = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Each feature's importance, with an interval for how it would change with other training rows.

    A copy of the estimator is fitted on each fold's training rows, and explained on those rows and
    against them. The folds share most of their rows, so their importances agree more closely than
    those of new data would. The interval allows for that, as the jackknife does.

    Parameters
    ----------
    df
        The training rows. A Dask or Spark frame is gathered, since an estimator fits in memory.
    estimator
        A scikit-learn estimator, which stays untouched, or a function of the rows and the target
        that fits a model, such as `shapframe.fit`.
    target
        A column's name, or a Series.
    cv
        A number of shuffled folds, a scikit-learn splitter, or pairs of training and test
        positions. More folds give steadier intervals.
    cv_groups
        A column's name or a Series. Rows that share its value, such as those of one customer, stay
        in one fold, and the interval then allows for their being alike.
    weights
        Of the rows, for the fits, the backgrounds and the means.
    features
        The columns to fit on. By default, all but the target, the weights and `cv_groups`.
    groups, method, algorithm, scale, output, tol, budget, seed, n_jobs, progress
        See `explain`. `seed` also shuffles the folds.

    Returns
    -------
    DataFrame
        A row for each feature, the most important first, and for each method and output if there
        are several: the `count` of refits, their mean `importance`, its `stderr`, and `low` and
        `high`, a 95% interval for the mean importance of this estimator on so many rows.
        `plot.importance` draws it.

    See Also
    --------
    importance : The interval of one fitted model, over the explained rows.
    explain_folds : Each row's values, from the model that held it out.

    Examples
    --------
    >>> import shapframe as sf
    >>> from sklearn.linear_model import LogisticRegression
    >>> df = sf.make_credit(500, seed=0)
    >>> estimator = LogisticRegression(max_iter=999)
    >>> table = sf.refit_importance(df, estimator, "repaid", features=sf.LEGIT)
    >>> list(table), len(table)
    (['count', 'importance', 'stderr', 'low', 'high'], 5)
    """
    data = refits.TrainingData.of(df, target, features, weights, cv_groups)
    rows, of_rows = data.rows, data.weights
    # Stratified folds would hide how the classes' shares vary.
    folds = refits.splits(data, cv, seed, stratify=False)
    trains = [train for train, _ in folds]
    inflation, freedom = _jackknife(trains, len(rows))
    with progress_bar(None, "Refitting", progress):
        fitted = data.cross_fit(estimator, folds)
    # Each model is explained on its training rows, so that all of an estimate comes from those.
    phi = explain_folds(
        rows,
        fitted | {"indices": {"train": trains, "test": trains}},
        weights=of_rows,
        target=data.target if scale == "loss" else None,
        method=method,
        algorithm=algorithm,
        scale=scale,
        output=output,
        groups=groups,
        tol=tol,
        budget=budget,
        seed=seed,
        n_jobs=n_jobs,
        progress=progress,
    )
    weighing = np.ones(len(phi)) if of_rows is None else normalised(of_rows)[phi["row"].values]
    sums = mean_sizes.sums(phi.drop_vars("fold"), phi["fold"].values, weighing, with_errors=True)
    means = sums.mean.mean(axis=0, keepdims=True)
    variance = inflation * ((sums.mean - means) ** 2).sum(axis=0, keepdims=True)
    stderr = np.sqrt(variance + (sums.w_error / sums.w).mean(axis=0) ** 2)
    table = interval_table(phi, ranking(phi, means), len(folds), means, stderr, freedom)
    return table.droplevel(0)


def _jackknife(trains: list[Ints], n_rows: int) -> tuple[float, float]:
    """The factor from the folds' sum of squares to their mean's variance; degrees of freedom.

    To first order an estimate is a mean over its training rows, so both follow from how the folds
    overlap. K folds give the grouped jackknife's (K − 1) / K, with K − 1 degrees of freedom, where
    independent folds would give 1 / (K (K − 1)). The degrees of freedom are Satterthwaite's.
    """
    shares = np.array([np.bincount(train, minlength=n_rows) / len(train) for train in trains])
    mean_shares = shares.mean(axis=0)
    overlaps = (shares - mean_shares) @ (shares - mean_shares).T
    if np.allclose(shares, mean_shares, rtol=1e-9, atol=0):
        raise ValueError("cv must give at least two folds whose training rows differ.")
    spread = np.trace(overlaps)
    return mean_shares @ mean_shares / spread, spread**2 / (overlaps**2).sum()
