"""Run a verb on a Dask DataFrame: a partition goes in, and a table or a summary comes out.

A verb writes one function of a pandas frame. Given a pandas frame, `table` and `summary` just call
it. Dask is imported only once a Dask DataFrame is met.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar
from uuid import uuid4

import numpy as np
import pandas as pd

from shapframe.binding.input_schema import InputSchema
from shapframe.core import columns
from shapframe.runtime.progress import progress_bar
from shapframe.runtime.threads import one_thread

Answer = TypeVar("Answer")
Summary = TypeVar("Summary")


def table(
    frame: Any,
    function: Callable[[pd.DataFrame], Any],
    schema: InputSchema,
    position: str | None = None,
    n_jobs: int | None = None,
) -> Any:
    """The function's frame or Series for each partition, one after another, and lazily.

    The function must also take a partition without rows. It keeps the rows' index, or else it has
    a column `position` of row numbers, which then count from the start of the whole frame.
    """
    if not columns.is_dask_frame(frame):
        return function(frame)
    import dask
    import dask.dataframe as dd

    frame, task = selected(frame, schema), Task(function, n_jobs)
    meta = task(frame._meta)
    with dask.config.set({"dataframe.convert-string": False}):
        if position is None:
            return frame.map_partitions(task, meta=meta, enforce_metadata=False)
        parts = frame.to_delayed()
        starts = dask.delayed(np.cumsum)([0, *map(dask.delayed(len), parts)])
        tables = [
            dask.delayed(_shifted)(result, position, starts[number])
            for number, result in enumerate(task.on_each(parts))
        ]
        return dd.from_delayed(tables, meta=meta, verify_meta=False)


def summary(
    frame: Any,
    function: Callable[[pd.DataFrame], Summary],
    merge: Callable[[list[Summary]], Answer],
    schema: InputSchema,
    also: Sequence[Hashable] = (),
    n_jobs: int | None = None,
) -> Answer:
    """The merge of each partition's summary, computed now. `also` names further columns."""
    if not columns.is_dask_frame(frame):
        return merge([function(frame)])
    import dask

    parts = selected(frame, schema, also).to_delayed()
    return merge(list(dask.compute(*Task(function, n_jobs).on_each(parts))))


@dataclass(frozen=True, eq=False)
class Task(Generic[Answer]):
    """A function of a partition, as a worker runs it.

    It shows no bar. Dask already runs a task on each core, so it has one thread unless `n_jobs` is
    given.
    """

    function: Callable[[pd.DataFrame], Answer]
    n_jobs: int | None
    token: str = field(default_factory=lambda: uuid4().hex)

    def __call__(self, partition: pd.DataFrame) -> Answer:
        threads = one_thread() if self.n_jobs is None else nullcontext()
        with threads, progress_bar(None, "", progress=False):
            return self.function(partition)

    def __dask_tokenize__(self) -> str:
        return self.token  # This spares hashing the model.

    def shared(self) -> Any:
        """One node of the graph, which every partition's task refers to."""
        import dask

        return dask.delayed(self, name=f"explainer-{self.token}", traverse=False)

    def on_each(self, partitions: Sequence[Any]) -> list[Any]:
        import dask

        shared, call = self.shared(), dask.delayed(Task.__call__)
        return [call(shared, partition) for partition in partitions]


def first_rows(frame: Any) -> pd.DataFrame:
    """Rows from the first partition that has any, to bind a model on."""
    parts = (part.compute() for part in frame.to_delayed())
    first: pd.DataFrame = next(filter(len, parts), frame._meta)
    return columns.evenly_spaced(first)


def selected(frame: Any, schema: InputSchema, also: Sequence[Hashable] = ()) -> Any:
    """The Dask frame's needed columns, after those checks of the schema that need no rows."""
    derived = [name for name in schema.derived if name in frame.columns]
    names = list(dict.fromkeys([*schema.columns, *also, *derived]))
    completed = schema.completed(frame)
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
    import dask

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
