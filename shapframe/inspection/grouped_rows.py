"""A frame in groups, which are read as summaries of their parts."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.analysis.bins import by_values
from shapframe.binding import BoundModel, partitions
from shapframe.binding.bound import in_memory
from shapframe.core import columns
from shapframe.core.weights import Weights, partition_weights, row_weights, weight_columns
from shapframe.errors import require_type
from shapframe.games.options import Options
from shapframe.inspection.curves import require_rows
from shapframe.inspection.groups import (
    Grouping,
    Membership,
    are_fractions,
    by_columns,
    lazy_name,
    membership,
    with_columns_for,
)
from shapframe.runtime.progress import ProgressCallback, silent

Summary = TypeVar("Summary")


class Rows(NamedTuple):
    """Some rows of one group: their features, and their positive weights."""

    frame: pd.DataFrame
    weights: Floats
    positions: Ints | None = None
    """Where they are in the whole frame, if a row may be in several groups."""

    @classmethod
    def of(cls, bound: BoundModel) -> "Rows":
        """The background of a bound model."""
        assert bound.background is not None
        frame = columns.select(bound.background, bound.players.columns, "background")
        return cls(frame, bound.weights / bound.weights.max())

    def take(self, chosen: Any) -> "Rows":
        positions = None if self.positions is None else self.positions[chosen]
        return Rows(self.frame.iloc[chosen], self.weights[chosen], positions)


class GroupedRows:
    """The features of a frame's rows, by group. `weights` are those of the frame's rows.

    A partitioned frame is first searched for a row of each group. Each partition is then grouped
    with those examples, so that all partitions have the same groups in the same order. With
    `gather`, or where groups overlap, its needed columns are brought into memory instead.
    """

    def __init__(
        self, df: Any, bound: BoundModel, by: Membership, weights: Weights, gather: bool = False
    ) -> None:
        name = lazy_name(by)
        self._df, self._by = with_columns_for(df, by)
        self._bound, self._weights = bound, weights
        self._keys = list(dict.fromkeys([*by_columns(df, self._by), *weight_columns(df, weights)]))
        if columns.is_partitioned(df) and (gather or self._may_overlap()):
            self._df = self.summary(pd.DataFrame, concatenated)
        keys = self._df
        if columns.is_partitioned(self._df):
            keys = self._examples = self._find_examples()
        require_rows(keys)
        given = row_weights(keys, weights, "frame")
        self._scale = given.max()
        self.grouping = Grouping.of(keys, self._by, given / self._scale)
        """That of the rows in memory, which of a partitioned frame are only the examples."""
        self.labels = self.grouping.labels if name is None else self.grouping.labels.rename(name)

    @property
    def frame(self) -> pd.DataFrame:
        """The features of all the rows, if they are in memory."""
        return self._features(self._df)

    def summary(self, function: Callable[[pd.DataFrame], Any], merge: Callable[[Any], Any]) -> Any:
        """Merge a function's summaries of whole partitions, whatever their groups."""
        schema, n_jobs = self._bound.schema, self._bound.options.n_jobs
        return partitions.summary(self._df, function, merge, schema, self._keys, n_jobs)

    def summaries(
        self,
        function: Callable[[Rows], Summary],
        groups: Sequence[int],
        advance: ProgressCallback = silent,
    ) -> Iterator[list[Summary]]:
        """Yield for each of these groups a summary of every part of it, in the frame's order."""
        if columns.is_partitioned(self._df):
            parts = self.summary(partial(self._of_partition, function, groups), list)
            by_group = ([part[group] for part in parts if group in part] for group in groups)
        else:
            rows = self.frame
            by_group = ([function(_members(rows, self.grouping, group))] for group in groups)
        for summaries in by_group:
            yield summaries
            advance(1)

    def rows(self, group: int) -> Rows:
        """Gather all the rows of one group."""
        (parts,) = self.summaries(Rows._make, [group])
        if len(parts) == 1:
            return parts[0]
        frames, weights, _ = zip(*parts, strict=True)
        return Rows(concatenated(list(frames)), np.concatenate(weights))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_df": None}  # A task is given its partition.

    def _may_overlap(self) -> bool:
        """Whether `by` may hold probabilities, which one partition alone cannot tell."""
        names = by_columns(self._df, self._by)
        if len(names) > 1:
            return not self.summary(partial(_are_crossed, names), any)
        is_float = names and _has_fractions(names[0], partitions.head(self._df, names))
        return bool(is_float and self.summary(partial(_has_fractions, names[0]), all))

    def _features(self, frame: pd.DataFrame) -> pd.DataFrame:
        schema = self._bound.schema
        return columns.select(schema.completed(frame), schema.columns)

    def _of_partition(
        self, function: Callable[[Rows], Summary], groups: Sequence[int], partition: pd.DataFrame
    ) -> dict[int, Summary]:
        _, grouping = self._grouped_after(self._examples, partition, self._scale)
        rows, start, summaries = self._features(partition), len(self._examples), {}
        for group in groups:
            positions, weights = grouping.members[group] - start, grouping.weights[group]
            if (kept := positions >= 0).any():
                summaries[group] = function(Rows(rows.iloc[positions[kept]], weights[kept]))
        return summaries

    def _grouped_after(
        self, examples: pd.DataFrame, partition: pd.DataFrame, scale: float = 1
    ) -> tuple[pd.DataFrame, Grouping]:
        keys = concatenated([examples, columns.select(partition, self._keys)])
        return keys, Grouping.of(keys, self._by, partition_weights(keys, self._weights) / scale)

    def _find_examples(self) -> pd.DataFrame:
        """Periods such as "7D" count from the first or the last time, so those are found first."""
        ends = partitions.head(self._df, self._keys)
        if isinstance(self._by, pd.Grouper):
            ends = self._ends(self.summary(self._ends, concatenated))
        examples: pd.DataFrame = self.summary(partial(self._heaviest, ends), concatenated)
        return concatenated([ends, self._heaviest(ends, examples)])

    def _ends(self, frame: pd.DataFrame) -> pd.DataFrame:
        keys, names = columns.select(frame, self._keys), by_columns(frame, self._by)
        times = by_values(keys, names[0]) if names else pd.Series(keys.index)
        present = times.dropna().sort_values().index
        return keys.iloc[present[[0, -1]] if len(present) else present]

    def _heaviest(self, ends: pd.DataFrame, partition: pd.DataFrame) -> pd.DataFrame:
        if not len(partition):
            return ends.iloc[:0]
        keys, grouping = self._grouped_after(ends, partition)
        pairs = zip(grouping.members, grouping.weights, strict=True)
        return keys.iloc[[members[weights.argmax()] for members, weights in pairs]]


def _are_crossed(names: list[Hashable], partition: pd.DataFrame) -> bool:
    return isinstance(membership(partition, names), pd.Series)


def _has_fractions(name: Hashable, partition: pd.DataFrame) -> bool:
    return are_fractions(by_values(partition, name))


def _members(rows: pd.DataFrame, grouping: Grouping, group: int) -> Rows:
    positions = grouping.members[group]
    shared = positions if grouping.overlaps else None
    return Rows(rows.iloc[positions], grouping.weights[group], shared)


def concatenated(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join partitions. A categorical stays one, though each of them may list other categories."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    joined = pd.concat(frames)
    for name, dtype in frames[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and joined[name].dtype != dtype:
            joined[name] = joined[name].astype("category")
    return joined


def require_groupable(df: Any, weights: Weights) -> None:
    """Refuse, before the model is met, a frame or weights that `GroupedRows` could not take."""
    if columns.is_partitioned(df):
        takes = f"a column's name, if the frame is a {columns.partitioned_by(df)} one"
        require_type("weights", weights, Hashable, takes)
    else:
        require_rows(df)


def with_background(
    options: Options, model: object, background: Any, df: Any, weights: Weights, role: str
) -> tuple[Options, Weights]:
    """Return options with a background, which is brought into memory, and the frame's weights.

    A column's name weighs each of the two tables that has it. Other weights are the frame's.
    """
    background = in_memory(background, model)
    columns.require_frame(background, role)
    if not len(background):
        raise ValueError(f"The {role} is empty. Pass at least one row.")
    names = weight_columns(df, weights)
    if not (names and names[0] in list(background.columns)):
        return replace(options, background=background), weights
    of_frame = weights if names[0] in list(df.columns) else None
    return replace(options, background=background, weights=weights), of_frame
