"""Why a model's mean output differs between groups of rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats
from shapframe.algorithms.value_function import Attribution
from shapframe.binding.preparation import prepare
from shapframe.binding.solving import Setup
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights, normalised, row_weights, weight_columns
from shapframe.games.options import Algorithm, Options
from shapframe.inspection import cohorts
from shapframe.inspection.cohorts import By
from shapframe.models import describe
from shapframe.models.inputs import is_positional
from shapframe.models.model import Model
from shapframe.models.offsets import Offset, offset_columns
from shapframe.models.output import Output, Scale
from shapframe.runtime.progress import Progress, progress_bar

_BATCH_ROWS = 200
_MAX_BATCHES = 32
"""Rows that share a sampler's draws share its error, so each batch of a group has its own seed."""


@takes_any_frame
def gaps(
    df: pd.DataFrame,
    model: object,
    by: By,
    baseline: Hashable = None,
    *,
    weights: Weights = None,
    offset: Offset = None,
    method: Literal["interventional"] | None = None,
    algorithm: Algorithm = "auto",
    scale: Scale = "raw",
    output: Output = None,
    higher_is_worse: bool = False,
    features: Sequence[Hashable] | None = None,
    groups: Groups | None = None,
    tol: float = 0.01,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """Each feature's share of the gap between a group's mean output and a baseline group's.

    A group's values are the mean Shapley values of its rows, with the baseline's as background.

    Parameters
    ----------
    df
        The rows of all groups.
    model
        A fitted model, or a function of a DataFrame.
    by
        A column's name, a Series on the rows' index, or a `pd.Grouper`. Groups are in sorted order,
        or a categorical's own, and rows without a label come last, as "missing". A function is
        given a column named here only if `features` lists it.
    baseline
        The label of the group that the others are compared with. By default, the first.
    weights
        How much each row of `df` counts: a column's name, a Series or an array. Standard errors
        take them as sampling weights, so that each row is one observation.
    method
        Only "interventional", the one method whose values split a difference of two means.
    offset, algorithm, scale, output, higher_is_worse, features, groups
        See `explain`.
    tol, budget, seed, n_jobs, progress
        See `explain`.

    Returns
    -------
    xarray.DataArray
        A result whose `sample` runs over the groups. `base` is the baseline's mean output and
        `prediction` the group's. `stderr` covers the sampling of both groups' rows, and is NaN if
        either has only one. `n_rows` counts a group's rows, and its feature values are its means
        and its commonest labels.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame(
    ...     {"year": [2023, 2023, 2024, 2024], "income": [30, 50, 50, 70], "debt": [1, 3, 2, 4]}
    ... )
    >>> gap = sf.gaps(df, lambda X: 0.1 * X.income - 0.5 * X.debt, by="year")
    >>> gap.sel(sample=2024).values.ravel().round(2).tolist()
    [2.0, -0.5]
    """
    options = Options.among(locals())
    if method not in (None, "interventional"):
        raise ValueError(
            f"gaps takes only method='interventional', not {method!r}: its standard errors need a "
            "game in which the two groups can change places."
        )
    columns.require_frame(df)
    if not len(df):
        raise ValueError("The frame is empty, so it has no groups to compare.")
    shares = np.ones(len(df)) if weights is None else normalised(row_weights(df, weights, "frame"))
    labels, members = cohorts.split(df, by, np.flatnonzero(shares))
    origin = cohorts.position_of(labels, baseline)
    described, reference = describe(model), members[origin]
    df = _without_bookkeeping(df, described, by, options)

    options = replace(
        options,
        background=df.iloc[reference],
        weights=None if weights is None else shares[reference],
        progress=False,
    )
    ((label, problem),) = prepare(described, options, df).items()
    setup = Setup({label: problem})
    setups = [setup]
    if not setup.solvers[label].exact and algorithm != "surrogate":  # Each would fit its own.
        count = min(max(map(len, members)) // _BATCH_ROWS, _MAX_BATCHES)
        seeds = ((seed + 1) * _MAX_BATCHES + batch for batch in range(1, count))
        setups += [Setup({label: problem.with_options(seed=entry)}) for entry in seeds]
    df = setup.validators[0].completed(df)
    assembly = setup.assembly(
        cohorts.typical_rows(df, problem.players, members, shares).set_axis(labels)
    )
    with progress_bar(len(members), "Comparing", progress) as advance:
        for position, rows in enumerate(members):
            if position == origin:
                gap = _no_gap(setup.explain(df.iloc[rows[:1]], False))
            else:
                swapped = replace(
                    problem.with_options(weights=None if weights is None else shares[rows]),
                    background=columns.select(df.iloc[rows], problem.players.columns),
                )
                batches = np.array_split(rows, np.clip(len(rows) // _BATCH_ROWS, 1, len(setups)))
                gap = _gap(
                    [setups[i].explain(df.iloc[batch], False) for i, batch in enumerate(batches)],
                    normalised(shares[rows]),
                    Setup({label: swapped}).explain(df.iloc[reference], False),
                    normalised(shares[reference]),
                )
            assembly.put(0, slice(position, position + 1), gap)
            advance(1)
    assembly.attrs["baseline"] = str(labels[origin]).removesuffix(" 00:00:00")
    return assembly.finish().assign_coords(n_rows=("sample", [len(rows) for rows in members]))


def _without_bookkeeping(df: pd.DataFrame, model: Model, by: By, options: Options) -> pd.DataFrame:
    """The frame without the columns of `by` and `weights`, for a model that would take them all."""
    names: list[Hashable] = list(df.columns)
    if options.features is not None or not (model.columns is None or is_positional(model, names)):
        return df
    offsets = offset_columns(options.offset)
    dropped = weight_columns(df, options.weights)
    if model.columns is None:
        is_spare = not isinstance(by, pd.Series)
    else:
        count = model.columns if isinstance(model.columns, int) else len(model.columns)
        is_spare = len(set(names) - {*dropped, *offsets}) > count
    dropped += [cohorts.name_of(by)] * is_spare
    return df.iloc[:, [i for i, name in enumerate(names) if name not in dropped or name in offsets]]


def _gap(
    batches: list[xr.DataArray], shares: Floats, baseline: xr.DataArray, baseline_shares: Floats
) -> Attribution:
    """From the results of a group's rows against the baseline, and of the baseline's against it.

    The gap is a mean over pairs of rows, a two-sample U-statistic. Its variance is that of each
    side's means over the other side (Hoeffding). Exchanging the rows of a pair only changes the
    sign of its values, so the second result holds those means for the baseline's rows.
    """
    parts = zip(*map(_arrays, batches), strict=True)
    values, errors, base, prediction = (np.concatenate(part, axis=-1) for part in parts)
    starts = np.cumsum([0, *map(len, batches[:-1])])
    variance = _variance(values, shares) + _variance(_arrays(baseline)[0], baseline_shares)
    # A sampler's errors may not cancel within a batch, but those of batches are independent.
    variance += (np.add.reduceat(errors * shares, starts, axis=-1) ** 2).sum(axis=-1)
    return Attribution(
        values=(values @ shares)[..., None],
        base=(base @ shares)[..., None],
        prediction=(prediction @ shares)[..., None],
        stderr=np.sqrt(variance)[..., None],
        converged=np.array([all(batch.converged.values.all() for batch in batches)]),
    )


def _no_gap(row: xr.DataArray) -> Attribution:
    values, _, base, _ = _arrays(row)
    return Attribution(values=np.zeros(values.shape), base=base, prediction=base)


def _arrays(phi: xr.DataArray) -> list[Floats]:
    """The values, stderr, base and prediction, with outputs first and rows last."""
    phi = phi.isel(method=0)
    parts = (phi.variable, *(phi[name].variable for name in ("stderr", "base", "prediction")))
    return [part.values.T if "output" in phi.dims else part.values.T[None] for part in parts]


def _variance(values: Floats, shares: Floats) -> Floats:
    """Of a weighted mean along the last axis. One row says nothing of it."""
    deviations = values - (values @ shares)[..., None]
    correction = len(shares) / (len(shares) - 1) if len(shares) > 1 else np.nan
    return np.asarray(deviations**2 @ shares**2 * correction)
