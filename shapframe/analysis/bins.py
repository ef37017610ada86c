"""Rows in groups: by the levels of a column, or by its bins. Every row gets a group."""

from collections.abc import Callable, Hashable, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.core.arguments import aligned, require_name
from shapframe.core.kinds import Domain
from shapframe.errors import require_count, shown
from shapframe.result.coordinates import repeated_rows
from shapframe.result.features import as_stored
from shapframe.result.schema import ShapValues
from shapframe.result.text import value_text

By: TypeAlias = "Hashable | pd.Series[Any] | pd.Grouper"
"""The name of a column or of an index level, a Series on the rows' index, or a Grouper."""
Bins = int | Sequence[Any] | None

MISSING = "missing"
FEW_LEVELS = 12
"""Numbers with no more distinct values than this are levels, even if none of them repeats."""


def by_values(rows: pd.DataFrame | ShapValues, by: By, role: str = "by") -> "pd.Series[Any]":
    """What `by` says of each row of a frame or a result, on a plain index.

    The columns of a result are its features, and then its coordinates along `sample`, such as
    `fold`. The periods of a Grouper come as categories, so that they are not binned again.
    """
    if isinstance(by, pd.Grouper):
        values = _grouper_values(rows, by)
    elif isinstance(by, pd.Series):
        values = aligned(by, rows.index, role)
    else:
        require_name(by, role)
        values = _named_values(rows, by)
    name = name_of(by)
    values = values.reset_index(drop=True)
    if isinstance(rows, pd.DataFrame):
        return pd.Series(values, name=name)
    return pd.Series(as_stored(values), name=role if name is None else name)


def name_of(by: By) -> Hashable:
    """The name of the column or Series behind `by`, if it has one."""
    if isinstance(by, pd.Grouper):
        return vars(by)["key"]
    return by.name if isinstance(by, pd.Series) else by


def _named_values(rows: pd.DataFrame | ShapValues, name: Hashable) -> "pd.Series[Any]":
    """A column outranks a level of the index, which outranks a result's other coordinates."""
    names = rows.columns if isinstance(rows, pd.DataFrame) else rows.features
    if name is not None and name not in names and name in rows.index.names:
        return pd.Series(rows.index.get_level_values(rows.index.names.index(name)))
    if isinstance(rows, pd.DataFrame):
        return columns.select(rows, [name]).iloc[:, 0]
    coordinate = rows.phi.coords.variables.get(name)
    if name not in names and coordinate is not None and coordinate.dims == ("sample",):
        return pd.Series(coordinate.values)
    return rows.feature_values(name)


def _grouper_values(rows: pd.DataFrame | ShapValues, by: pd.Grouper) -> "pd.Series[Any]":
    key, level = name_of(by), vars(by)["level"]
    frame = pd.DataFrame({f"position of {key}": np.arange(len(rows))}, rows.index)
    if key is None:
        keys = frame.index if level is None else frame.index.get_level_values(level)
        is_known = keys.to_frame().notna().all(axis=1).to_numpy()
    else:
        frame = frame.reset_index(drop=True)
        frame[key] = _named_values(rows, key).array
        is_known = frame[key].notna().to_numpy()
    codes = np.full(len(rows), -1)
    labels: list[Any] = []
    # Missing times would misalign the periods.
    for label, members in frame[is_known].groupby(by, observed=True):
        if len(members):
            codes[members.iloc[:, 0].to_numpy()] = len(labels)
            labels.append(label)
    categories = pd.Index(labels, tupleize_cols=False)
    values = pd.Series(pd.Categorical.from_codes(codes, categories, ordered=True))
    return values if vars(by)["freq"] is not None else values.astype(object).infer_objects()


class Binning(NamedTuple):
    """How to bin numbers or times."""

    edges: "pd.Index[Any]"
    singles: Sequence[Any] = ()
    """Values that are a group by themselves: special codes, and a value that most rows hold."""


class Split(NamedTuple):
    """What splits the rows into groups, and the bins that were asked for it."""

    by: By
    bins: Bins
    option: str = "bins"
    """The name of the argument that gave the bins."""
    default: int = 10
    """The number of bins if none were asked for."""


def cohort_split(by: By, by_bins: Bins) -> Split | None:
    """The split that a verb's `by=` and `by_bins=` ask for, if any."""
    if by is None and by_bins is not None:
        raise ValueError("by_bins= are the bins of by=. Pass by= too.")
    return None if by is None else Split(by, by_bins, "by_bins", 3)


def grouping(result: ShapValues, split: Split) -> tuple[Ints, list[Any]]:
    """Each row's group, and the groups' labels in order: levels or Intervals, then "missing".

    A row that was explained several times counts once towards the bins.
    """
    values = once = by_values(result, split.by)
    if (repeats := repeated_rows(result.phi)) is not None:
        once = values[~pd.DataFrame({0: repeats, 1: values.array}).duplicated().to_numpy()]
    return groups(values, binning(once, split, lambda _: value_counts(once)))


def binning(
    examples: "pd.Series[Any]", split: Split, count_values: Callable[[int], "pd.Series[int]"]
) -> Binning | None:
    """The bins of a column of which these are some values, or None where each level is a group.

    `count_values` is given the number of bins, and returns the whole column's `value_counts`.
    """
    _, bins, option, default = split
    if columns.kind_of(examples) == "label":
        if bins is None:
            return None
        if columns.kind_of(examples.astype(object)) != "number":
            raise ValueError(
                f"{examples.name!r} holds labels, which have no bins. Leave out {option}=."
            )
    if examples.isna().all() or (bins is None and _are_few(examples)):
        return None
    if bins is not None and not isinstance(bins, Integral):
        return Binning(_given_edges(examples, bins, option))
    n_bins = default if bins is None else bins
    require_count(option, n_bins, 1)
    counts = count_values(int(n_bins))
    if bins is None and _domain(counts, examples).discrete:
        return None
    cuts, singles = quantile_cuts(counts, int(n_bins), examples)
    if len(singles) and len(counts) <= len(singles) + 1:
        return None
    inside = singles[(singles > cuts[0]) & (singles < cuts[-1])]
    edges = np.append(cuts[0], np.union1d(cuts[1:], inside))
    return Binning(_like(examples, edges), _like(examples, singles).tolist())


def _are_few(values: "pd.Series[Any]") -> bool:
    """The first rows of a smooth column already show that it has many values."""
    return values.iloc[:1000].nunique() <= FEW_LEVELS and values.nunique() <= FEW_LEVELS


def value_counts(values: "pd.Series[Any]") -> "pd.Series[int]":
    """How many rows hold each value. The index has the values as floats, in increasing order."""
    numbers = columns.numbers(values)
    distinct, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    return pd.Series(counts, distinct)


def _domain(counts: "pd.Series[int]", examples: "pd.Series[Any]") -> Domain:
    finite = counts[np.isfinite(counts.index)]
    return Domain(finite.index.to_numpy(), finite.to_numpy(), is_time=examples.dtype.kind in "mM")


def quantile_cuts(
    counts: "pd.Series[int]", n_bins: int, examples: "pd.Series[Any]"
) -> tuple[Floats, Floats]:
    """The values that cut the other rows into equal bins, and the values that are set apart.

    Cuts are values of the data, so ties merge bins, and the labels need no rounding.
    """
    domain = _domain(counts, examples)
    singles = np.union1d(domain.special, domain.common)
    ends = counts[~counts.index.isin(singles)].cumsum()
    if ends.empty:
        return singles[:0], singles
    n_rows = int(ends.iloc[-1])
    n_bins = min(n_bins, max(1, n_rows // 2)) if len(singles) else n_bins
    ranks = np.arange(n_bins + 1) * (n_rows - 1) // n_bins
    return ends.index.to_numpy()[ends.searchsorted(ranks, "right")], singles


def _like(examples: "pd.Series[Any]", numbers: Floats) -> "pd.Index[Any]":
    """Numbers as times or durations, if the examples are such."""
    if examples.dtype.kind not in "mM":
        return pd.Index(numbers)
    microseconds = np.round(numbers * 1e6).astype(np.int64)
    index = pd.Index(microseconds.view(f"{examples.dtype.kind}8[us]"))
    if isinstance(examples.dtype, pd.DatetimeTZDtype):
        return pd.DatetimeIndex(index, tz="UTC").tz_convert(examples.dtype.tz)
    return index


def _given_edges(values: "pd.Series[Any]", bins: Any, option: str) -> "pd.Index[Any]":
    edges = pd.Index(list(bins) if np.ndim(bins) else [bins])
    if len(edges) > 1 and columns.kind_of(values) == "time":
        edges = pd.DatetimeIndex(edges)
        edges = edges.tz_localize(values.dt.tz) if edges.tz is None else edges
    elif len(edges) > 1 and edges.dtype.kind not in "iufm":  # Durations count as seconds.
        raise ValueError(
            f"The edges of {option} for {values.name!r} must be numbers, not {shown(bins)}."
        )
    if len(edges) < 2 or not (edges.is_monotonic_increasing and edges.is_unique):
        raise ValueError(
            f"{option} must be a count, or at least two increasing edges, not {shown(bins)}."
        )
    return edges


def groups(values: "pd.Series[Any]", bins: Binning | None) -> tuple[Ints, list[Any]]:
    """What `grouping` returns, for bins that are settled. Without bins, each level is a group."""
    codes, labels = _levels(values) if bins is None else _bins(values, bins)
    missing_label = f"({MISSING})" if MISSING in labels else MISSING
    return np.where(values.isna(), len(labels), codes), [*labels, missing_label]


def _levels(values: "pd.Series[Any]") -> tuple[Ints, list[Any]]:
    positions, distinct = columns.distinct(values)
    ordered = isinstance(values.dtype, pd.CategoricalDtype)
    labels = values.cat.categories.tolist() if ordered else columns.sorted_labels(distinct)
    code_of = {label: i for i, label in enumerate(labels)}
    return np.array([*(code_of[label] for label in distinct), -1])[positions], _plain(labels)


def _plain(labels: Sequence[Any]) -> list[Any]:
    """Labels as integers, if all of them are whole floats."""
    are_whole = all(isinstance(label, float) and label.is_integer() for label in labels)
    return [int(label) if are_whole else label for label in labels]


def _bins(values: "pd.Series[Any]", bins: Binning) -> tuple[Ints, list[Any]]:
    """A bin holds its upper edge, unless that is a single value. The first holds its lower too."""
    ends, cuts = bins.edges.tolist(), columns.numbers(pd.Series(bins.edges))
    sides: Any = (("neither", "right"), ("left", "both"))
    intervals = [
        pd.Interval(ends[i], ends[i + 1], sides[i == 0][ends[i + 1] not in bins.singles])
        for i in range(len(ends) - 1)
    ]
    is_duration = bins.edges.dtype.kind == "m"
    low, high = (value_text(end) if is_duration else end for end in (ends[0], ends[-1]))
    labels = [f"< {low}", *intervals, f"> {high}"]
    numbers = columns.numbers(values)
    codes = np.where(numbers == cuts[0], 1, np.searchsorted(cuts, numbers))
    # From the highest down, each single value gets a place after the bin that it would fall in.
    singles = columns.numbers(pd.Series(bins.singles))
    for single, label in zip(singles[::-1], _plain(bins.singles)[::-1], strict=True):
        place = int(np.searchsorted(cuts, single)) + 1
        labels.insert(place, label)
        codes = np.where(numbers == single, place, codes + (codes >= place))
    return codes, labels


def mean_of_repeats(
    values: Floats, codes: Sequence[Ints], repeats: Ints | None
) -> tuple[Floats, list[Ints]]:
    """The values and the groups' codes with one entry for each row in each group.

    `repeats` is what `repeated_rows` says of the samples, along which the first axis runs.
    """
    if repeats is None:
        return values, list(codes)
    keys = np.column_stack([repeats, *codes])
    distinct, entry, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    totals = np.zeros((len(distinct), *values.shape[1:]))
    np.add.at(totals, entry.ravel(), values)
    return (totals.T / counts).T, list(distinct.T[1:])
