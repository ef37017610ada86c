"""The rows in which a verb varies some features, whether they are in memory or in partitions."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from shapframe.binding import BoundModel, partitions
from shapframe.binding.tasks import Keys, key_names, keyed
from shapframe.core import columns
from shapframe.core.weights import Weights, partition_weights, row_weights, weight_columns
from shapframe.inspection.curves import Curves, require_rows
from shapframe.inspection.grouped_rows import concatenated
from shapframe.runtime.progress import ProgressCallback, silent

Summary = TypeVar("Summary")


class VariedRows:
    """A grid needs a feature's whole column, so that is gathered. The curves are summarised."""

    def __init__(
        self,
        df: Any,
        bound: BoundModel,
        names: Sequence[Hashable],
        weights: Weights,
        keys: Keys = None,
    ) -> None:
        self._df, self._bound, self._weights, self._keys = df, bound, weights, key_names(keys)
        self._first, self._is_lazy = df, columns.is_partitioned(df)
        self._named = [name for name in names if name in df.columns] + weight_columns(df, weights)
        self.known: pd.DataFrame = df
        """All the rows, with at least the named columns and any one-hot sets that they are in."""
        if self._is_lazy:
            rows = partitions.first_rows(df, [bound.model])
            self._first = rows = bound.schema.completed(rows)
            flags = [name for name in bound.inputs if rows[name].isin([0, 1]).all()]
            is_in_set = any(name in flags or name not in df.columns for name in names)
            kept = list(dict.fromkeys(self._named + flags * is_in_set))
            select = partial(columns.select, names=kept)
            self.known = partitions.summary(df, select, concatenated, bound.schema, kept)
        require_rows(self.known)
        self.weights = row_weights(self.known, weights, "frame")

    def curves(self, varied: Sequence[Hashable]) -> Curves:
        """The curves through the first rows, which of a frame in memory are all."""
        return Curves(self._bound, self._first, varied)

    def summaries(
        self,
        curves: Curves,
        function: Callable[[Curves, ProgressCallback], Summary],
        advance: ProgressCallback,
        needs_weight: bool = True,
    ) -> tuple[list[Summary], list[float]]:
        """The function's answer for each partition's curves, and the partitions' weights.

        A partition of no weight is left out or, without `needs_weight`, has equal weights.
        """
        if not self._is_lazy:
            curves = curves.through(self._df, self.weights)
            return [function(_labelled(curves, self._df, self._keys), advance)], [1.0]
        settings = self._weights, self.weights.max(), self._keys, needs_weight
        of_partition = partial(_summary, curves, function, *settings)
        schema, also = self._bound.schema, [*self._named, *self._keys]
        parts = partitions.summary(self._df, of_partition, list, schema, also, curves.n_jobs)
        summaries, masses = zip(*filter(None, parts), strict=True)
        return list(summaries), list(masses)


def _labelled(curves: Curves, rows: pd.DataFrame, keys: list[Hashable]) -> Curves:
    if keys:
        curves.rows = curves.rows.set_axis(keyed(rows, keys).index)
    return curves


def _summary(
    curves: Curves,
    function: Callable[[Curves, ProgressCallback], Summary],
    weights: Weights,
    scale: float,
    keys: list[Hashable],
    needs_weight: bool,
    rows: pd.DataFrame,
) -> tuple[Summary, float] | None:
    given = partition_weights(rows, weights) / scale
    if not len(rows) or (needs_weight and not given.any()):
        return None
    curves = curves.through(rows, given if given.any() else np.ones(len(rows)))
    return function(_labelled(curves, rows, keys), silent), float(given.sum())
