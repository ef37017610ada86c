"""A feature's values as levels or bins, with a place for every row."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.core import columns
from shapframe.errors import require_count
from shapframe.result.text import value_text

Bins = int | Sequence[Any] | None

MISSING = "missing"
FEW_LEVELS = 12


def grouping(values: "pd.Series[Any]", bins: Bins, default: int) -> tuple[Ints, list[Any]]:
    """Each row's group, and the groups' labels in order: levels, or Intervals, then "missing"."""
    return groups(values, edges_for(values, bins, default, partial(quantiles, values)))


def edges_for(
    values: "pd.Series[Any]",
    bins: Bins,
    default: int,
    quantiles_for: Callable[[int], "pd.Series[Any]"],
) -> "pd.Index[Any] | None":
    """The bins' edges, or None where each level is a group. `quantiles_for` takes a count."""
    if columns.kind_of(values) == "label":
        if bins is not None:
            raise ValueError(f"{values.name!r} holds labels, which have no bins. Leave out bins=.")
        return None
    if values.isna().all() or (bins is None and values.nunique() <= FEW_LEVELS):
        return None
    if bins is not None and not isinstance(bins, Integral):
        return _edges(values, bins)
    count = default if bins is None else int(bins)
    require_count("bins", count, 1)
    ends = quantiles_for(count)
    cuts = (ends.astype(float) if ends.dtype.kind == "b" else ends).tolist()
    return pd.Index([cuts[0], *dict.fromkeys(cuts[1:])])


def groups(values: "pd.Series[Any]", edges: "pd.Index[Any] | None") -> tuple[Ints, list[Any]]:
    """`grouping`, once the edges are settled."""
    codes, labels = _levels(values) if edges is None else _between(values, edges)
    missing_label = f"({MISSING})" if MISSING in labels else MISSING
    return np.where(values.isna(), len(labels), codes), [*labels, missing_label]


def _levels(values: "pd.Series[Any]") -> tuple[Ints, list[Any]]:
    positions, distinct = columns.distinct(values)
    ordered = isinstance(values.dtype, pd.CategoricalDtype)
    labels = values.cat.categories.tolist() if ordered else columns.sorted_labels(distinct)
    code_of = {label: i for i, label in enumerate(labels)}
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = [int(label) for label in labels]
    return np.array([*(code_of[label] for label in distinct), -1])[positions], labels


def ranks(total: int, count: int) -> Ints:
    """The positions, in sorted order, of the values that cut so many into `count` bins."""
    return np.arange(count + 1) * (total - 1) // count


def quantiles(values: "pd.Series[Any]", count: int) -> "pd.Series[Any]":
    """Edges are values of the data, so ties merge bins, and the labels need no rounding."""
    present = values.dropna()
    wanted = ranks(len(present), count)
    return present.iloc[np.argpartition(columns.numbers(present), wanted)[wanted]]


def _edges(values: "pd.Series[Any]", bins: Any) -> "pd.Index[Any]":
    edges = pd.Index(list(bins) if np.ndim(bins) else [bins])
    if columns.kind_of(values) == "time":
        edges = pd.DatetimeIndex(edges)
        edges = edges.tz_localize(values.dt.tz) if edges.tz is None else edges
    elif edges.dtype.kind not in "iufm":  # Durations and numbers meet as seconds.
        raise ValueError(f"The edges for {values.name!r} must be numbers, not {bins}.")
    if len(edges) < 2 or not (edges.is_monotonic_increasing and edges.is_unique):
        raise ValueError(f"bins must be a count, or at least two increasing edges, not {bins}.")
    return edges


def _between(values: "pd.Series[Any]", edges: "pd.Index[Any]") -> tuple[Ints, list[Any]]:
    """Bins hold their upper edge, and the first its lower one too."""
    ends, cuts, x = edges.tolist(), columns.numbers(pd.Series(edges)), columns.numbers(values)
    inside = [
        pd.Interval(ends[i], ends[i + 1], "right" if i else "both") for i in range(len(ends) - 1)
    ]
    codes = np.where(x == cuts[0], 1, np.searchsorted(cuts, x))
    low, high = (value_text(end) if edges.dtype.kind == "m" else end for end in (ends[0], ends[-1]))
    return codes, [f"< {low}", *inside, f"> {high}"]
