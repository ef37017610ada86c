"""The statistics of `effect` for a lazy result. Each block of rows sends back only a summary."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.analysis import bins
from shapframe.analysis.bins import Bins
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, require_name
from shapframe.result import lazy
from shapframe.result.schema import Slice


def statistics(
    selection: Slice, feature: Hashable, splits: Sequence[tuple[NameOrSeries, Bins, int]]
) -> tuple[pd.DataFrame, list[list[Any]]]:
    """The `size`, `count`, `mean` and `std` by the groups' codes, and each split's labels.

    Finding the groups reads feature values only, so each row is explained once.
    """
    codes, labels = zip(*(_grouping(selection, *split) for split in splits), strict=True)
    return _pooled(
        _map_blocks(_moments, lazy.contribution_blocks(selection, feature), *codes)
    ), list(labels)


def _map_blocks(function: Callable[..., Any], *blocks: Sequence[Any]) -> list[Any]:
    return list(dask.compute(*map(dask.delayed(function), *blocks)))


def _grouping(
    selection: Slice, feature: NameOrSeries, requested_bins: Bins, default: int
) -> tuple[list[Any], list[Any]]:
    """Each block's codes, delayed, and the groups' labels."""
    sizes = lazy.block_sizes(selection)
    starts = np.cumsum(sizes) - sizes
    if isinstance(feature, pd.Series):
        values = selection.feature_or_series(feature, "by")
        codes, labels = bins.grouping(values, requested_bins, default)
        return np.split(codes, starts[1:]), labels
    require_name(feature, "by")
    blocks = lazy.value_blocks(selection, feature)
    first_rows = [
        start + positions
        for start, positions in zip(starts, _map_blocks(_first_rows, blocks), strict=True)
    ]
    examples = selection.rows(np.concatenate(first_rows)).feature_values(feature).drop_duplicates()
    edges = bins.edges_for(
        examples, requested_bins, default, partial(_quantiles, blocks, max(sizes))
    )
    code = dask.delayed(partial(_codes, examples, edges))
    return [code(block) for block in blocks], bins.groups(examples, edges)[1]


def _first_rows(values: "pd.Series[Any]") -> Ints:
    """The first row of each label, or of enough numbers to show whether there are many."""
    positions = np.flatnonzero(~values.duplicated())
    return positions if values.dtype.kind == "O" else positions[: bins.FEW_LEVELS + 2]


def _codes(
    examples: "pd.Series[Any]", edges: "pd.Index[Any] | None", values: "pd.Series[Any]"
) -> Ints:
    """Among the examples, a block's rows get the codes that they have among all rows."""
    together = pd.concat([examples, values.astype(examples.dtype)], ignore_index=True)
    return bins.groups(together, edges)[0][len(examples) :]


def _quantiles(blocks: Sequence[Any], size: int, count: int) -> "pd.Series[Any]":
    """The same values as `bins.quantiles` finds, in two passes.

    Every `step`-th value of each sorted block brackets a rank to within a step for each block.
    Then only the values inside the brackets are counted and gathered.
    """
    step = math.isqrt(size)
    totals, sketches = zip(*_map_blocks(partial(_sketch, step), blocks), strict=True)
    sketch, ranks = np.sort(np.concatenate(sketches)), bins.ranks(sum(totals), count)
    bounds = np.concatenate([[-np.inf], sketch, [np.inf]])
    low = bounds[np.maximum((ranks - len(blocks) * step) // step + 1, 0)]
    high = bounds[np.minimum(ranks // step + 1, len(bounds) - 1)]
    by_rank = zip(*_map_blocks(partial(_bracketed, low, high), blocks), strict=True)
    return pd.Series(
        [_at_rank(rank, brackets) for rank, brackets in zip(ranks, by_rank, strict=True)]
    )


def _sketch(step: int, values: "pd.Series[Any]") -> tuple[int, Floats]:
    numbers = np.sort(columns.numbers(values.dropna()))
    return len(numbers), numbers[step - 1 :: step].copy()


def _bracketed(
    low: Floats, high: Floats, values: "pd.Series[Any]"
) -> list[tuple[int, "pd.Series[int]"]]:
    """For each bracket, how many values lie below it, and how often each one inside occurs."""
    ordered = values.dropna().iloc[np.argsort(columns.numbers(values.dropna()))]
    numbers = columns.numbers(ordered)
    ends = zip(np.searchsorted(numbers, low), np.searchsorted(numbers, high, "right"), strict=True)
    return [(start, ordered.iloc[start:stop].value_counts(sort=False)) for start, stop in ends]


def _at_rank(rank: int, brackets: Sequence[tuple[int, "pd.Series[int]"]]) -> Any:
    below = sum(count for count, _ in brackets)
    counts = pd.concat([inside for _, inside in brackets if len(inside)])
    counts = counts.iloc[np.argsort(columns.numbers(counts.index.to_series()))]
    return counts.index[int(np.searchsorted(counts.cumsum(), rank - below, "right"))]


def _moments(contributions: Floats, *codes: Ints) -> pd.DataFrame:
    return pd.Series(contributions).groupby(list(codes)).agg(["size", "count", "mean", "var"])


def _pooled(blocks: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The spread is that within the blocks plus that between them, so no squares cancel."""
    parts = pd.concat(blocks)

    def total(terms: "pd.Series[Any]") -> "pd.Series[Any]":
        return terms.groupby(level=list(range(parts.index.nlevels))).sum()

    count = total(parts["count"])
    mean = total(parts["count"] * parts["mean"]) / count
    between = parts["count"] * (parts["mean"] - mean.reindex(parts.index).to_numpy()) ** 2
    squares = total((parts["count"] - 1) * parts["var"]) + total(between)
    std = (squares / (count - 1).where(count > 1)) ** 0.5
    return pd.DataFrame({"size": total(parts["size"]), "count": count, "mean": mean, "std": std})
