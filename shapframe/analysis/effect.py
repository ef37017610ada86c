"""What a feature does at each of its levels."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.analysis import bins as binned
from shapframe.analysis.bins import Binning, Bins, By, Split
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, require_name
from shapframe.core.boundary import takes_any_frame
from shapframe.core.kinds import MOST_LEVELS
from shapframe.errors import import_extra
from shapframe.result import edits, lazy, log_ratios, schema
from shapframe.result.coordinates import label_index, repeated_rows
from shapframe.result.schema import ShapValues
from shapframe.runtime.progress import progress_bar

_EXTREMES = MOST_LEVELS + 2
"""So many distinct values, at each end of a column, show its levels and its special codes."""


@takes_any_frame
def effect(
    phi: xr.DataArray,
    feature: NameOrSeries,
    *,
    bins: Bins = None,
    by: By = None,
    by_bins: Bins = None,
    method: Any = None,
    output: Any = None,
) -> pd.DataFrame:
    """A feature's contribution at each of its levels or bins.

    Labels, flags and a few repeating numbers, such as integer codes, are levels. Other numbers are
    binned. Among quantile bins, a special code such as 999 or -1 gets a row of its own, and so does
    a value that most rows hold, such as the 0 of a rare amount. A row that `explain_folds` has
    explained several times counts once, with its mean.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    feature : label or Series
        The feature whose contributions are summarised. A Series stands for its name.
    bins : int or list, optional
        A count of quantile bins, or a list of edges. By default, a number with more than 12
        distinct values, or 20 that repeat, gets 10 bins.
    by : label, Series or pandas.Grouper, optional
        What splits each row of the table: a second feature, a level of the index, a Series on the
        rows' index, or a Grouper such as `pd.Grouper(freq="MS")`.
    by_bins : int or list, optional
        The same as `bins` for `by`, with 3 bins in place of 10.
    method, output : label, optional
        The method and the output to read, where the result has several.

    Returns
    -------
    DataFrame
        The `count`, `mean` and `std` of each group. Missing values and values outside the edges get
        rows of their own, and empty groups get none. Of `ratios`, the mean and the standard
        deviation are geometric, so both are factors.

    See Also
    --------
    importance : One number for each feature.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50, 70], "debt": [9, 1, 2]})
    >>> phi = sf.explain(df, lambda X: 0.1 * X.income - 0.5 * X.debt, background=df)
    >>> sf.effect(phi, "income", bins=[0, 60, 100]).round(2).rename_axis(None)
               count  mean   std
    [0, 60]        2  -1.0  1.41
    (60, 100]      1   2.0  0.00
    """
    phi = schema.select_as_stored(phi, method, output)
    selection = schema.ShapValues.of(phi)
    schema.require_one_unit(selection.phi)
    feature = feature_name(feature)
    selection.position(feature)
    splits = [Split(feature, bins)]
    if cohorts := binned.cohort_split(by, by_bins):
        splits.append(cohorts)
    with progress_bar(None, "Summarising"):
        table, split_labels = _statistics(selection, feature, splits)
    edits.warn_of_gaps(table.pop("size") > table["count"], "Those rows are left out.")
    table = table[table["count"] > 0].copy()
    table.loc[table["count"] == 1, "std"] = 0.0
    if log_ratios.holds_ratios(phi):
        table[["mean", "std"]] = np.exp(table[["mean", "std"]])

    levels: Any = []
    codes: Any = []
    for i, labels in enumerate(split_labels):  # pandas' remove_unused_levels would reorder them.
        used, positions = np.unique(table.index.get_level_values(i), return_inverse=True)
        levels.append(label_index(labels)[used.astype(np.int64)])
        codes.append(positions)
    if by is None:
        return table.set_axis(label_index(levels[0]).set_names([feature]))
    return table.set_axis(pd.MultiIndex(levels, codes, names=[feature, binned.name_of(by)]))


def feature_name(feature: NameOrSeries) -> Hashable:
    """Contributions exist only for the result's features, so a Series can only name one."""
    name = feature.name if isinstance(feature, pd.Series) else feature
    require_name(name, "feature")
    return name


def _statistics(
    selection: ShapValues, feature: Hashable, splits: Sequence[Split]
) -> tuple[pd.DataFrame, Sequence[list[Any]]]:
    """The `size`, `count`, `mean` and `std` by the groups' codes, and each split's labels.

    Each block of a lazy result sends back only summaries. Finding the groups reads feature values
    alone, so each row is explained once.
    """
    repeats = repeated_rows(selection.phi)
    if len(lazy.block_sizes(selection)) > 1 and repeats is None:
        codes, labels = zip(*(_lazy_grouping(selection, split) for split in splits), strict=True)
        blocks = lazy.contribution_blocks(selection, feature)
        return _pooled(lazy.map_blocks(_moments, blocks, *codes)), labels
    codes, labels = zip(*(binned.grouping(selection, split) for split in splits), strict=True)
    contributions, row_codes = binned.mean_of_repeats(selection.column(feature), codes, repeats)
    return _moments(contributions, *row_codes), labels


def _lazy_grouping(selection: ShapValues, split: Split) -> tuple[list[Any], list[Any]]:
    """Each block's codes, delayed, and the groups' labels."""
    sizes, feature = lazy.block_sizes(selection), split.by
    starts = np.cumsum(sizes) - sizes
    if isinstance(feature, pd.Grouper) or not (
        isinstance(feature, Hashable) and feature in selection.features
    ):
        codes, labels = binned.grouping(selection, split)
        return np.split(codes, starts[1:]), labels
    blocks = lazy.value_blocks(selection, feature)
    first_rows = [
        start + positions
        for start, positions in zip(starts, lazy.map_blocks(_first_rows, blocks), strict=True)
    ]
    examples = selection.rows(np.concatenate(first_rows)).feature_values(feature).drop_duplicates()
    count_values = partial(_lazy_value_counts, blocks, math.isqrt(max(sizes)), examples)
    bins = binned.binning(examples, split, count_values)
    code = import_extra("dask", "dask").delayed(partial(_codes, examples, bins))
    return [code(block) for block in blocks], binned.groups(examples, bins)[1]


def _first_rows(values: "pd.Series[Any]") -> Ints:
    """The first row of each label, or of as many numbers as may be levels."""
    positions = np.flatnonzero(~values.duplicated())
    return positions if values.dtype.kind == "O" else positions[: _EXTREMES + 2]


def _codes(examples: "pd.Series[Any]", bins: Binning | None, values: "pd.Series[Any]") -> Ints:
    """The codes of a block's rows. With the examples beside them, every level is present."""
    together = pd.concat([examples, values.astype(examples.dtype)], ignore_index=True)
    return binned.groups(together, bins)[0][len(examples) :]


def _lazy_value_counts(
    blocks: Sequence[Any], step: int, examples: "pd.Series[Any]", n_bins: int
) -> "pd.Series[int]":
    """Value counts that give the same bins as the whole column's, and are far shorter.

    Some landmarks are counted exactly, and the values between two of them are counted together, as
    if they lay just below the upper one. Only the stretches that hold a cut are then counted again.
    """
    landmarks = np.unique(np.concatenate(lazy.map_blocks(partial(_landmarks, step), blocks)))

    def counts(exact: Floats) -> "pd.Series[int]":
        parts = lazy.map_blocks(partial(_coarse_counts, landmarks, exact), blocks)
        return pd.concat(parts).groupby(level=0).sum()

    return counts(binned.quantile_cuts(counts(landmarks[:0]), n_bins, examples)[0])


def _landmarks(step: int, values: "pd.Series[Any]") -> Floats:
    """A block's extreme and commonest values, and every `step`-th one in sorted order."""
    counts = binned.value_counts(values)
    distinct = counts.index.to_numpy()
    chosen = [distinct[:_EXTREMES], distinct[-_EXTREMES:], counts.nlargest(_EXTREMES).index]
    return np.concatenate([*chosen, distinct.repeat(counts)[::step]])


def _coarse_counts(landmarks: Floats, exact: Floats, values: "pd.Series[Any]") -> "pd.Series[int]":
    numbers = columns.numbers(values.dropna())
    above = landmarks[np.searchsorted(landmarks, numbers)]
    stand_ins = np.nextafter(above, -np.inf)
    is_kept = (numbers == above) | np.isin(stand_ins, exact)
    return binned.value_counts(pd.Series(np.where(is_kept, numbers, stand_ins)))


def _moments(contributions: Floats, *codes: Ints) -> pd.DataFrame:
    return pd.Series(contributions).groupby(list(codes)).agg(["size", "count", "mean", "std"])


def _pooled(blocks: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The blocks' moments as one table. The spread is that within them plus that between them."""
    parts = pd.concat(blocks)

    def total(terms: "pd.Series[Any]") -> "pd.Series[Any]":
        return terms.groupby(level=list(range(parts.index.nlevels))).sum()

    count = total(parts["count"])
    mean = total(parts["count"] * parts["mean"]) / count
    between = parts["count"] * (parts["mean"] - mean.reindex(parts.index).to_numpy()) ** 2
    squares = total((parts["count"] - 1) * parts["std"] ** 2) + total(between)
    std = (squares / (count - 1).where(count > 1)) ** 0.5
    return pd.DataFrame({"size": total(parts["size"]), "count": count, "mean": mean, "std": std})
