"""A frame's rows in groups, and a typical row for each."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.analysis import bins
from shapframe.core import columns
from shapframe.core.arguments import aligned, require_name
from shapframe.core.players import Players
from shapframe.errors import NotFoundError, listing
from shapframe.result.rows import label_index

By: TypeAlias = "Hashable | pd.Series[Any] | pd.Grouper"
"""The name of a column or of an index level, a Series on the rows' index, or a Grouper."""

MAX_GROUPS = 1_000


def name_of(by: By) -> Hashable:
    if isinstance(by, pd.Grouper):
        return vars(by)["key"]
    return by.name if isinstance(by, pd.Series) else by


def split(df: pd.DataFrame, by: By, kept: Ints) -> tuple["pd.Index[Any]", list[Ints]]:
    """The groups' labels in order, with "missing" last, and the kept rows' positions in each."""
    codes, labels = bins.groups(_labels(df, by), None)
    members = pd.Series(kept).groupby(codes[kept])
    if members.ngroups > MAX_GROUPS:
        raise ValueError(
            f"by= makes {members.ngroups:,} groups, and the most is {MAX_GROUPS:,}. Bin numbers "
            "with pd.qcut, and times with pd.Grouper(key=…, freq='MS')."
        )
    index = label_index(labels[code] for code in np.unique(codes[kept]))
    return index.set_names([name_of(by)]), [rows.to_numpy() for _, rows in members]


def _labels(df: pd.DataFrame, by: By) -> "pd.Series[Any]":
    if isinstance(by, pd.Series):
        return aligned(by, df.index, "by")
    if isinstance(by, pd.Grouper):
        return _grouper_labels(df, by)
    require_name(by, "by")
    if by is not None and by not in df.columns and by in df.index.names:
        return pd.Series(df.index.get_level_values(df.index.names.index(by)))
    return columns.select(df, [by]).iloc[:, 0]


def _grouper_labels(df: pd.DataFrame, by: pd.Grouper) -> "pd.Series[Any]":
    key = name_of(by)
    keys = df.index.to_frame() if key is None else columns.select(df, [key])
    frame = pd.DataFrame({f"position of {key}": np.arange(len(df))}, df.index)
    if key is not None:
        frame[key] = keys.iloc[:, 0].array
    frame = frame[keys.notna().all(axis=1).to_numpy()]  # Missing times would misalign the bins.
    labels = np.full(len(df), None, dtype=object)
    for label, rows in frame.groupby(by, observed=True):
        labels[rows.iloc[:, 0].to_numpy()] = label
    return pd.Series(labels).infer_objects()


def position_of(labels: "pd.Index[Any]", baseline: Any) -> int:
    """The group that a label names. Text may name a period or a date, as it does in `loc`."""
    if baseline is None:
        return 0
    for candidates in (labels, label_index(labels[:-1])):  # "missing" hides the others' type.
        try:
            matches = np.atleast_1d(np.arange(len(candidates))[candidates.get_loc(baseline)])
        except (KeyError, TypeError, pd.errors.InvalidIndexError):
            continue
        if len(matches) == 1:
            return int(matches[0])
    raise NotFoundError(
        f"baseline={baseline!r} names no single group. The groups are "
        f"{listing(labels[:12].tolist())}{', …' * (len(labels) > 12)}."
    )


def typical_rows(
    frame: pd.DataFrame, players: Players, members: list[Ints], weights: Floats
) -> pd.DataFrame:
    """Each group's mean number or time, and commonest label. Dummy columns count as one label."""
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
    """Of the values that are present."""
    numbers = pd.Series(columns.numbers(values))
    totals = (numbers * weights).groupby(group).sum(min_count=1)
    means = totals / (numbers.notna() * weights).groupby(group).sum()
    if columns.kind_of(values) == "time":
        zone = getattr(values.dtype, "tz", None)
        return pd.to_datetime(means.round(), unit="s", utc=True).dt.tz_convert(zone)
    return pd.to_timedelta(means, unit="s") if values.dtype.kind == "m" else means
