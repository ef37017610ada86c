"""Explanations that no model gives of its own training rows."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Ints
from shapframe.binding import partitions
from shapframe.binding.methods import Methods
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, column_or_series
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights, row_weights, weight_columns
from shapframe.errors import listing
from shapframe.explainers.explainer import explain
from shapframe.games.options import Algorithm
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.runtime.progress import Progress, progress_bar


class _Fold(NamedTuple):
    model: object
    train: Ints
    test: Ints
    """The positions of the held-out rows."""


@takes_any_frame
def explain_folds(
    df: pd.DataFrame,
    cv: Mapping[str, Any],
    *,
    weights: Weights = None,
    offset: Offset = None,
    target: NameOrSeries = None,
    method: Methods | None = None,
    algorithm: Algorithm = "auto",
    scale: Scale = "raw",
    output: Output = None,
    higher_is_worse: bool | Mapping[Any, bool] = False,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """Explain each row by the model that held it out, against that fold's training rows.

    Parameters
    ----------
    df
        The rows that were cross-validated, in the same order. A Dask DataFrame is gathered.
    cv
        What scikit-learn's `cross_validate` returns with `return_estimator=True` and
        `return_indices=True`. A dict of such results, on the same folds, puts their models along
        `method`.
    weights
        Of the rows of `df`, for their part in a background.
    offset, target, method, algorithm, scale, output, higher_is_worse, features, groups
        See `explain`.
    tol, budget, seed, n_jobs, progress
        See `explain`.

    Returns
    -------
    xarray.DataArray
        As from `explain`, in the frame's order, with the coordinates `fold` and `row`, the
        position in the frame, along `sample`. A row stands once for each fold that held it out.
        `base` differs from fold to fold.

    Examples
    --------
    >>> import shapframe as sf
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_validate
    >>> df = sf.make_credit(300, seed=0)
    >>> keep = {"return_estimator": True, "return_indices": True}
    >>> cv = cross_validate(LogisticRegression(max_iter=999), df[sf.LEGIT], df.repaid, cv=3, **keep)
    >>> phi = df.xai.explain_folds(cv)
    >>> phi.shape, sorted(set(phi.fold.values.tolist()))
    ((300, 5, 1), [0, 1, 2])
    """
    if columns.partitioned_by(df) == "Dask":  # Spark's rows have no order for folds to count in.
        df = partitions.gathered(df)
    columns.require_frame(df)
    folds = _folds_of_each(cv, len(df)) if _is_several(cv) else _folds(cv, len(df))
    by_position = weights is not None and not weight_columns(df, weights)
    of_rows = row_weights(df, weights, "frame") if by_position else None
    outcomes = column_or_series(df, target, "target") if isinstance(target, pd.Series) else None
    parts = []
    with progress_bar(len(folds), "Explaining the folds", progress) as advance:
        for fold, (model, train, test) in enumerate(folds):
            phi = explain(
                df.iloc[test],
                model,
                background=df.iloc[train],
                weights=weights if of_rows is None else of_rows[train],
                target=target if outcomes is None else outcomes.iloc[test],
                offset=offset,
                method=method,
                algorithm=algorithm,
                scale=scale,
                output=output,
                higher_is_worse=higher_is_worse,
                features=features,
                groups=groups,
                tol=tol,
                budget=budget,
                seed=seed,
                n_jobs=n_jobs,
                progress=False,
            )
            parts.append(phi.assign_coords(fold=("sample", np.full(len(test), fold))))
            advance(1)
    return _joined(parts, np.concatenate([fold.test for fold in folds]))


def _is_several(cv: object) -> bool:
    """Whether it is a dict of cross-validations, whose own entries are lists and arrays."""
    entries = list(cv.values()) if isinstance(cv, Mapping) else []
    return bool(entries) and all(isinstance(entry, Mapping) for entry in entries)


def _folds_of_each(cvs: Mapping[str, Any], n_rows: int) -> list[_Fold]:
    """The folds that several cross-validations share, each with a dict of their models."""
    by_name = {name: _folds(cv, n_rows) for name, cv in cvs.items()}
    splits = [[(f.train.tolist(), f.test.tolist()) for f in folds] for folds in by_name.values()]
    if any(other != splits[0] for other in splits):
        raise ValueError(
            f"{listing(cvs)} were cross-validated on different folds. Give each the same splits, "
            "as with cv=KFold(shuffle=True, random_state=0), or explain each by itself."
        )
    return [
        fold._replace(model={name: folds[number].model for name, folds in by_name.items()})
        for number, fold in enumerate(next(iter(by_name.values())))
    ]


def _folds(cv: Mapping[str, Any], n_rows: int) -> list[_Fold]:
    if not (isinstance(cv, Mapping) and {"estimator", "indices"} <= cv.keys()):
        raise ValueError(
            "cv must be the result of cross_validate(..., return_estimator=True, "
            "return_indices=True)."
        )
    trains, tests = (map(np.asarray, cv["indices"][part]) for part in ("train", "test"))
    folds = [_Fold(*fold) for fold in zip(cv["estimator"], trains, tests, strict=True)]
    reach = 1 + max(max(np.max(train), np.max(test)) for _, train, test in folds)
    # Random splits may miss the last rows, but a fold that parts all the rows shows their number.
    if reach > n_rows or len(folds[0].train) + len(folds[0].test) == reach < n_rows:
        raise ValueError(
            f"The folds were made of {reach:,} rows, but the frame has {n_rows:,}. Pass the rows "
            "that were cross-validated, in the same order."
        )
    return folds


def _joined(parts: list[xr.DataArray], positions: Ints) -> xr.DataArray:
    for dim in parts[0].dims[1:]:
        if any(not part.get_index(dim).equals(parts[0].get_index(dim)) for part in parts):
            raise ValueError(
                f"The folds' models differ in their {dim}s, as when a fold lacks a class. Use "
                "stratified folds, or choose one class with output=."
            )
    joined = xr.concat(parts, "sample", coords="different", compat="equals", join="exact")
    if "row" not in joined.coords:  # A level of the frame's index may have that name.
        joined = joined.assign_coords(row=("sample", positions))
    return joined.isel(sample=np.argsort(positions, kind="stable"))
