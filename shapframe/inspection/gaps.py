"""Why a model's mean output differs between groups of rows."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats
from shapframe.algorithms.value_function import Attribution
from shapframe.binding import BoundModel
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.players import Groups
from shapframe.core.weights import Weights
from shapframe.errors import shown
from shapframe.games.options import Algorithm, Options
from shapframe.inspection.approvals import ApprovalModel
from shapframe.inspection.baselines import Baseline, PartSums
from shapframe.inspection.grouped_rows import (
    GroupedRows,
    Rows,
    concatenated,
    require_groupable,
    with_background,
)
from shapframe.inspection.groups import Membership, bind_for_groups, position_of
from shapframe.inspection.variables import Variable, variables_of
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.runtime.progress import Progress, ProgressCallback, progress_bar

PREVIOUS = "previous"


@takes_any_frame
def gaps(
    df: pd.DataFrame,
    model: object,
    by: Membership = None,
    baseline: Hashable | pd.DataFrame = None,
    *,
    cutoff: float | None = None,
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
        The rows of all groups. Of a Dask or Spark DataFrame, only the baseline's are gathered.
    model
        A fitted model, or a function of a DataFrame.
    by
        Each row's label: the name of a column or of an index level, a Series, an array or a
        `pd.Grouper`. Groups are in their natural order, and rows without a label come last, as
        "missing". Several columns of labels are crossed, and several of numbers are each row's
        probability of being in each group: pass a list of names, or a frame.
        A function is given a column named here only if `features` lists it.
    baseline
        The label of the group that the others are compared with, by default the first. "previous"
        compares each group with the one before it. A frame is compared with every group, or
        without `by` with all the rows.
    cutoff
        With a probability here, the gap is in approval rates, whatever `scale` is. Rows below it
        are declined, or with `higher_is_worse` those above it.
    weights
        How much each row of `df` counts: a column's name, a Series or an array. A name also weighs
        a `baseline` frame that has the column. Standard errors take them as sampling weights, so
        that each row is one observation.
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

    See Also
    --------
    drift : The same split for periods, with tests of the features' distributions.
    proxies : The same split, beside how well each feature tells the groups apart.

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
    require_groupable(df, weights)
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
    is_frame = isinstance(baseline, pd.DataFrame) or columns.is_partitioned(baseline)
    if is_frame:
        options, weights = with_background(options, model, baseline, df, weights, "baseline")
    elif by is None:
        raise ValueError("There is nothing to compare. Pass by=, or a frame as baseline=.")
    with progress_bar(None, "Preparing", progress):
        bound = bind_for_groups(model, df, options, by, weights)
        grouped = GroupedRows(df, bound, by, weights)
        origins: list[Any]
        origins = [None] * len(grouped.labels) if is_frame else _origins(grouped.labels, baseline)
        bound = checked(bound, grouped, cutoff)
    with progress_bar(len(origins), "Comparing", progress) as advance:
        result = _compared(bound, grouped, origins, advance)
    if is_frame:
        result.attrs["baseline"] = "the baseline"
    elif _is_previous(grouped.labels, baseline):
        result.attrs["baseline"] = "the previous group"
    else:
        result.attrs["baseline"] = str(grouped.labels[origins[0]]).removesuffix(" 00:00:00")
    return result if cutoff is None else result.assign_attrs(cutoff=float(cutoff))


def _is_previous(labels: "pd.Index[Any]", baseline: object) -> bool:
    """A group that is called "previous" outranks the option."""
    return isinstance(baseline, str) and baseline == PREVIOUS and PREVIOUS not in labels.tolist()


def _origins(labels: "pd.Index[Any]", baseline: object) -> list[Any]:
    """Return the position of each group's baseline."""
    if _is_previous(labels, baseline):
        return [0, *range(len(labels) - 1)]
    return [0 if baseline is None else position_of(labels, baseline)] * len(labels)


def checked(bound: BoundModel, grouped: GroupedRows, cutoff: float | None) -> BoundModel:
    """Pass the rows through the schema. Return the model, or with a cutoff its approvals."""
    approvals = None if cutoff is None else ApprovalModel.of(bound, cutoff)
    is_alike = grouped.summary(partial(_check, bound, approvals), all)
    if approvals is None:
        return bound
    if bound.options.background is not None:
        is_alike &= approvals.is_decided_alike(bound.example)
    return approvals if is_alike else approvals.as_black_box()


def _check(bound: BoundModel, approvals: ApprovalModel | None, partition: pd.DataFrame) -> bool:
    rows = bound.schema.frame(partition)
    return approvals is None or approvals.is_decided_alike(rows)


class _Typical(NamedTuple):
    """The distinct labels of a variable, or its mean, with the weight of the rows behind each."""

    values: pd.DataFrame
    weights: Floats


class _Part(NamedTuple):
    n_rows: int
    typical: list[_Typical]
    sums: PartSums | None


def _compared(
    bound: BoundModel, grouped: GroupedRows, origins: list[Any], advance: ProgressCallback
) -> xr.DataArray:
    """Compute the result, one baseline at a time. An origin of None is the model's background."""
    variables, parts = variables_of(bound), dict[int, list[_Part]]()
    solved: dict[int, Attribution] = {}
    for origin in dict.fromkeys(origins):
        baseline = Baseline(bound, Rows.of(bound) if origin is None else grouped.rows(origin))
        if origin is not None and origins[origin] == origin:
            (parts[origin],) = grouped.summaries(partial(_part, variables, None), [origin])
            solved[origin] = baseline.no_gap()
            advance(1)
        groups = [g for g, other in enumerate(origins) if other == origin and g != origin]
        summaries = grouped.summaries(partial(_part, variables, baseline), groups, advance)
        for group, summary in zip(groups, summaries, strict=True):
            solved[group] = baseline.gap([part.sums for part in summary if part.sums])
            parts[group] = [part._replace(sums=None) for part in summary]
    by_group = [parts[group] for group in range(len(origins))]
    typical = concatenated([_typical_row(variables, group) for group in by_group])
    assembly = baseline.explainer.assembly(typical.set_axis(grouped.labels))
    for group, gap in solved.items():
        assembly.put(0, slice(group, group + 1), gap)
    n_rows: Any = [sum(part.n_rows for part in group) for group in by_group]
    n_rows = grouped.grouping.sizes if grouped.grouping.overlaps else n_rows
    return assembly.finish().assign_coords(n_rows=("sample", n_rows))


def _part(variables: list[Variable], baseline: Baseline | None, rows: Rows) -> _Part:
    typical = [_typical(variable, rows.frame, rows.weights) for variable in variables]
    return _Part(len(rows.frame), typical, baseline.sums(rows) if baseline else None)


def _typical(variable: Variable, frame: pd.DataFrame, weights: Floats) -> _Typical:
    """Summarise rows. The summaries of a group's parts are merged in the same way."""
    values, selected = variable.values(frame), columns.select(frame, variable.names)
    if variable.is_label or columns.kind_of(values) == "label":
        codes = pd.factorize(columns.distinct(values)[0])[0]
        firsts = np.unique(codes, return_index=True)[1]
        return _Typical(selected.iloc[firsts], np.bincount(codes, weights).astype(float))
    numbers = columns.numbers(values)
    present = ~np.isnan(numbers)
    total = weights[present].sum()
    mean: Any = pd.Series([numbers[present] @ weights[present] / total if total else np.nan])
    if columns.kind_of(values) == "time":
        zone = getattr(values.dtype, "tz", None)
        mean = pd.to_datetime(mean.round(), unit="s", utc=True).dt.tz_convert(zone)
    elif values.dtype.kind == "m":
        mean = pd.to_timedelta(mean, unit="s")
    return _Typical(mean.to_frame().set_axis(selected.columns, axis=1), np.array([total]))


def _typical_row(variables: list[Variable], parts: list[_Part]) -> pd.DataFrame:
    """Return a group's means and commonest labels."""
    cells = []
    for variable, *summaries in zip(variables, *(part.typical for part in parts), strict=True):
        merged = summaries[0]
        if len(summaries) > 1:
            values, weights = zip(*summaries, strict=True)
            merged = _typical(variable, concatenated(list(values)), np.concatenate(weights))
        cells.append(merged.values.iloc[[merged.weights.argmax()]].reset_index(drop=True))
    return pd.concat(cells, axis=1)
