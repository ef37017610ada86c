"""The backend of `partitions` for Dask. Importing this loads Dask."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from shapframe.binding.input_schema import InputSchema
from shapframe.binding.tasks import Answer, Task, needed, with_keys
from shapframe.core import columns


def head(frame: Any, names: Sequence[Hashable]) -> pd.DataFrame:
    return columns.select(frame._meta, names)


def first_rows(frame: Any, example: pd.DataFrame, learned_none: bool) -> pd.DataFrame:
    parts = (part.compute() for part in frame.to_delayed())
    first: pd.DataFrame = next(filter(len, parts), frame._meta)
    return columns.evenly_spaced(first)


def gathered(
    frame: Any,
    schema: InputSchema | None,
    also: Sequence[Hashable],
    example: pd.DataFrame,
    learned_none: bool,
) -> pd.DataFrame:
    if schema is None:
        return _with_text_restored(frame, example.filter(frame.columns)).compute()
    return selected(frame, schema, also).compute()


def is_longer(frame: Any, n_rows: int) -> bool:
    return len(frame) > n_rows


def with_column(frame: Any, name: str, values: Any) -> Any:
    return frame.assign(**{name: values})


def table(
    frame: Any, task: Task[Any], schema: InputSchema, position: str | None, keys: list[Hashable]
) -> Any:
    frame = selected(frame, schema, keys)
    task = Task(partial(with_keys, task.function, keys, position), task.n_jobs)
    meta = task(frame._meta)
    with dask.config.set({"dataframe.convert-string": False}):
        if position is None and not keys:
            return frame.map_partitions(task, meta=meta, enforce_metadata=False)
        parts = frame.to_delayed()
        tables = _on_each(task, parts)
        if position is not None:
            starts = dask.delayed(np.cumsum)([0, *map(dask.delayed(len), parts)])
            shift = dask.delayed(_shifted)
            tables = [shift(lines, position, starts[i]) for i, lines in enumerate(tables)]
        return dd.from_delayed(tables, meta=meta, verify_meta=False)


def summaries(
    frame: Any, task: Task[Answer], schema: InputSchema, also: Sequence[Hashable]
) -> list[Answer]:
    return list(dask.compute(*_on_each(task, selected(frame, schema, also).to_delayed())))


def shared(task: Task[Any]) -> Any:
    """One node of the graph, which every partition's task refers to."""
    return dask.delayed(task, name=f"explainer-{task.token}", traverse=False)


def _on_each(task: Task[Any], partitions: Sequence[Any]) -> list[Any]:
    node, call = shared(task), dask.delayed(Task.__call__)
    return [call(node, partition) for partition in partitions]


def selected(frame: Any, schema: InputSchema, also: Sequence[Hashable] = ()) -> Any:
    """The frame's needed columns, after those checks of the schema that need no rows."""
    completed, names = schema.completed(frame), needed(frame, schema, also)
    columns.select(completed._meta, names)
    schema.warn_of_order(frame)
    return _with_text_restored(completed[names], schema.example)


def _shifted(lines: pd.DataFrame, position: str, start: int) -> pd.DataFrame:
    return lines.assign(**{position: lines[position] + start})


def _with_text_restored(frame: Any, example: pd.DataFrame) -> Any:
    """Undo Dask's conversion of the example's text columns to Arrow strings.

    Text gets back the example's dtype and its marker of a missing value, which encoders tell from
    pd.NA. Other objects have become their text, and are refused.
    """
    texts: dict[Hashable, tuple[Any, Any]] = {}
    for name, values in example.items():
        dtype = frame.dtypes[name]
        if not isinstance(dtype, pd.StringDtype) or dtype == values.dtype:
            continue
        if isinstance(values.dtype, pd.StringDtype):
            texts[name] = (values.dtype, None)
        elif values.dtype == object:
            if others := [value for value in values.dropna() if not isinstance(value, str)]:
                raise ValueError(
                    f"Column {name!r} holds objects such as {others[0]!r} in the background, but "
                    "Dask has turned it into text. Give it a dtype other than object, or build the "
                    "frame under dask.config.set({'dataframe.convert-string': False})."
                )
            texts[name] = (values.dtype, next(iter(values[values.isna()]), np.nan))
    if not texts:
        return frame
    with dask.config.set({"dataframe.convert-string": False}):
        restore = partial(_restored, texts=texts)
        return frame.map_partitions(restore, meta=restore(frame._meta))


def _restored(partition: pd.DataFrame, texts: dict[Hashable, tuple[Any, Any]]) -> pd.DataFrame:
    partition = partition.copy(deep=False)
    for name, (dtype, marker) in texts.items():
        objects = partition[name].to_numpy(dtype=object, na_value=marker)
        partition[name] = pd.Series(objects, partition.index, dtype=dtype)
    return partition
