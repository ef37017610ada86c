"""Why a model's mean output differs between groups of rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.algorithms.value_function import Attribution
from shapframe.analysis import bins
from shapframe.analysis.bins import By
from shapframe.binding import BoundModel, PreparedExplainer, bind, prepare
from shapframe.binding.bound import description
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups, Players
from shapframe.core.weights import Weights, normalised, row_weights, weight_columns
from shapframe.errors import NotFoundError, OptionTypeError, listing, shown
from shapframe.games.options import Algorithm, Options
from shapframe.inspection.curves import require_rows
from shapframe.models.inputs import is_positional
from shapframe.models.model import Model
from shapframe.models.offsets import Offset, offset_columns
from shapframe.models.output import Output, Scale
from shapframe.result.coordinates import label_index
from shapframe.runtime.progress import Progress, progress_bar

MAX_GROUPS = 1_000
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
        The name of a column or of an index level, a Series on the rows' index, or a `pd.Grouper`.
        Groups are in sorted order, or a categorical's own, and rows without a label come last, as
        "missing". A function is given a column named here only if `features` lists it.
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
    if method not in (None, "interventional"):
        raise ValueError(
            f"gaps takes only method='interventional', not {shown(method)}: its standard errors "
            "need a game in which the two groups can change places."
        )
    require_rows(df)
    options = Options(
        offset=offset,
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
        progress=progress,
    )
    shares = np.ones(len(df)) if weights is None else normalised(row_weights(df, weights, "frame"))
    labels, members = split(df, by, np.flatnonzero(shares))
    origin, reserved = _position_of(labels, baseline), weight_columns(df, weights)
    withheld = [*reserved, *offset_columns(offset)]
    offered: list[Hashable] = [name for name in df.columns if name not in withheld]
    with progress_bar(None, "Preparing", progress):
        model = model if isinstance(model, BoundModel) else description(model)
        reserved += [labels.name] * _is_spare(by, description(model), offered)
        bound = bind(model, df, options, reserved)
    return compared_groups(bound, bound.schema.frame(df), shares, labels, members, origin)


def _is_spare(by: By, model: Model, offered: list[Hashable]) -> bool:
    """Whether the column of `by` is no input. A model that counts its columns may need it."""
    if model.columns is None or not is_positional(model, offered):
        return not isinstance(by, pd.Series)
    return len(offered) > (model.columns if isinstance(model.columns, int) else len(model.columns))


def split(df: pd.DataFrame, by: By, kept: Ints) -> tuple["pd.Index[Any]", list[Ints]]:
    """Return the groups' labels in order, with "missing" last, and each one's kept positions."""
    codes, labels = bins.groups(bins.by_values(df, by), None)
    members = pd.Series(kept).groupby(codes[kept])
    if members.ngroups > MAX_GROUPS:
        raise ValueError(
            f"by= makes {members.ngroups:,} groups, and the most is {MAX_GROUPS:,}. Bin numbers "
            "with pd.qcut, and times with pd.Grouper(key=…, freq='MS')."
        )
    index = label_index(labels[code] for code in np.unique(codes[kept]))
    return index.set_names([bins.name_of(by)]), [rows.to_numpy() for _, rows in members]


def _position_of(labels: "pd.Index[Any]", baseline: Any) -> int:
    """Find the group that a label names. Text may name a period or a date, as it does in `loc`."""
    if baseline is None:
        return 0
    if not isinstance(baseline, Hashable):
        raise OptionTypeError(
            f"baseline takes the label of one of the groups, not {shown(baseline)}. To compare two "
            "frames, join them with pd.concat({'old': old, 'new': new}, names=['table']), and pass "
            "by='table'."
        )
    for candidates in (labels, label_index(labels[:-1])):  # "missing" hides the others' type.
        try:
            matches = np.atleast_1d(np.arange(len(candidates))[candidates.get_loc(baseline)])
        except (KeyError, TypeError, pd.errors.InvalidIndexError):
            continue
        if len(matches) == 1:
            return int(matches[0])
    raise NotFoundError(
        f"baseline={shown(baseline)} names no single group. The groups are {listing(labels, 12)}."
    )


def compared_groups(
    bound: BoundModel,
    rows: pd.DataFrame,
    weights: Floats,
    labels: "pd.Index[Any]",
    members: list[Ints],
    origin: int,
) -> xr.DataArray:
    """Compute the result of `gaps`. `members` are each group's positions among the checked rows."""

    def against(positions: Ints) -> PreparedExplainer:
        given = weights[positions] if np.ptp(weights) else None
        options = replace(bound.options, background=rows.iloc[positions], weights=given)
        return prepare(bound, None, replace(options, progress=False), "interventional")

    options, reference = bound.options, members[origin]
    with progress_bar(len(members), "Comparing", options.progress) as advance:
        explainers = [against(reference)]
        ((label, solver),) = explainers[0].solvers.items()
        if not solver.exact and options.algorithm != "surrogate":  # Each would fit its own.
            for batch in range(1, min(max(map(len, members)) // _BATCH_ROWS, _MAX_BATCHES)):
                seed = (options.seed + 1) * _MAX_BATCHES + batch
                problem = solver.problem.with_options(seed=seed)
                explainers.append(PreparedExplainer({label: problem}))
        typical = _typical_rows(rows, bound.players, members, weights).set_axis(labels)
        assembly = explainers[0].assembly(typical)
        for position, group in enumerate(members):
            if position == origin:
                gap = _no_gap(explainers[0].solve(rows.iloc[group[:1]], False))
            else:
                count = np.clip(len(group) // _BATCH_ROWS, 1, len(explainers))
                batches = zip(explainers, np.array_split(group, count), strict=False)
                gap = _gap(
                    [explainer.solve(rows.iloc[batch], False) for explainer, batch in batches],
                    normalised(weights[group]),
                    against(group).solve(rows.iloc[reference], False),
                    normalised(weights[reference]),
                )
            assembly.put(0, slice(position, position + 1), gap)
            advance(1)
    assembly.attrs["baseline"] = str(labels[origin]).removesuffix(" 00:00:00")
    return assembly.finish().assign_coords(n_rows=("sample", [len(group) for group in members]))


def _gap(
    batches: list[xr.DataArray], shares: Floats, baseline: xr.DataArray, baseline_shares: Floats
) -> Attribution:
    """Average a group's values against the baseline. The baseline's against it give the error.

    The gap is a mean over pairs of rows, a two-sample U-statistic. Its variance is that of each
    side's means over the other side (Hoeffding). Exchanging the rows of a pair only changes the
    sign of its values, so the second result holds those means for the baseline's rows.
    """
    parts = zip(*map(_arrays, batches), strict=True)
    values, errors, base, prediction = (np.concatenate(part, axis=-1) for part in parts)
    starts = np.cumsum([0, *map(len, batches[:-1])])
    variance = variance_of_mean(values, shares)
    variance += variance_of_mean(_arrays(baseline)[0], baseline_shares)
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
    """Return the values, stderr, base and prediction, with outputs first and rows last."""
    phi = phi.isel(method=0)
    parts = (phi.variable, *(phi[name].variable for name in ("stderr", "base", "prediction")))
    return [part.values.T if "output" in phi.dims else part.values.T[None] for part in parts]


def variance_of_mean(values: Floats, weights: Floats) -> Floats:
    """Estimate the variance of a weighted mean along the last axis. It is NaN for one row."""
    shares = normalised(weights)
    deviations = values - (values @ shares)[..., None]
    correction = len(shares) / (len(shares) - 1) if len(shares) > 1 else np.nan
    return np.asarray(deviations**2 @ shares**2 * correction)


def _typical_rows(
    frame: pd.DataFrame, players: Players, members: list[Ints], weights: Floats
) -> pd.DataFrame:
    """Return each group's means and commonest labels. Grouped dummy columns are one label."""
    rows = np.concatenate(members)
    group = np.repeat(np.arange(len(members)), [len(positions) for positions in members])
    frame, weights = frame.iloc[rows].reset_index(drop=True), weights[rows]
    typical: dict[Hashable, pd.Series[Any]] = {}
    for names in players.members.values():
        parts = columns.select(frame, names)
        if len(names) > 1 and parts.isin([0, 1]).all(axis=None):
            codes = np.unique(parts.to_numpy(dtype=bool), axis=0, return_inverse=True)[1].ravel()
            typical |= dict(_commonest(parts, codes, group, weights).items())
            continue
        for name, values in parts.items():
            if columns.kind_of(values) == "label":
                typical[name] = _commonest(values, columns.distinct(values)[0], group, weights)
            else:
                typical[name] = _mean(values, group, weights)
    return pd.concat(typical.values(), axis=1).set_axis(label_index(typical), axis=1)


def _commonest(values: Any, codes: Ints, group: Ints, weights: Floats) -> Any:
    totals = pd.Series(weights).groupby([group, codes]).transform("sum")
    return values.iloc[totals.groupby(group).idxmax().to_numpy()].reset_index(drop=True)


def _mean(values: "pd.Series[Any]", group: Ints, weights: Floats) -> "pd.Series[Any]":
    """Return each group's weighted mean of the values that are present."""
    numbers = pd.Series(columns.numbers(values))
    totals = (numbers * weights).groupby(group).sum(min_count=1)
    means = totals / (numbers.notna() * weights).groupby(group).sum()
    if columns.kind_of(values) == "time":
        zone = getattr(values.dtype, "tz", None)
        return pd.to_datetime(means.round(), unit="s", utc=True).dt.tz_convert(zone)
    return pd.to_timedelta(means, unit="s") if values.dtype.kind == "m" else means
