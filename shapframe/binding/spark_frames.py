"""The backend of `partitions` for Spark. Importing this loads PySpark.

It uses only what Spark Connect has. Rows travel as Arrow batches, and keys never leave Arrow.
"""

import pickle
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema
from pyspark.sql.types import DecimalType, StructField, StructType, TimestampType

from shapframe.binding import arrow_batches
from shapframe.binding.input_schema import InputSchema
from shapframe.binding.tasks import Answer, Task, needed, require_free
from shapframe.core import columns
from shapframe.errors import collected_warnings, warn

BATCH_ROWS = 1 << 15
"""Spark's batches are joined up to so many rows, since each call of a verb has a fixed cost."""

_LABEL = "sample"
"""The column in which a table with row numbers has each row's label."""


@dataclass(frozen=True)
class Selection:
    """Some columns of a Spark frame, which are known by their positions.

    Spark reads dots and backticks in a name, and ignores its case, so no name is ever given to it.
    """

    names: list[Hashable]
    example: pd.DataFrame
    """The dtypes that a model knows, and for objects one missing value."""
    expressions: list[str]
    learned_none: bool

    @classmethod
    def of(
        cls,
        frame: Any,
        names: Sequence[Hashable],
        example: pd.DataFrame | None = None,
        absent: Sequence[Hashable] = (),
        learned_none: bool = False,
    ) -> "Selection":
        """The `absent` columns are filled with missing values."""
        example = pd.DataFrame() if example is None else example
        dtypes, fields = dict(example.dtypes.items()), frame.schema.fields
        positions = _positions(frame, [name for name in names if name not in absent])
        expressions = [
            "cast(null as double)"
            if name in absent
            else _expression(positions[name], fields[positions[name]].dataType, dtypes.get(name))
            for name in names
        ]
        first_missing = {
            int(cells.isna().argmax()) for _, cells in example.items() if cells.hasnans
        }
        return cls(list(names), example.iloc[sorted(first_missing)], expressions, learned_none)

    @classmethod
    def for_schema(
        cls,
        frame: Any,
        schema: InputSchema,
        also: Sequence[Hashable] = (),
        example: pd.DataFrame | None = None,
    ) -> "Selection":
        """The needed columns, after those checks of the schema that need no rows."""
        example = schema.example if example is None else example
        absent = schema.completed(pd.DataFrame(columns=frame.columns)).columns[len(frame.columns) :]
        names = needed(frame, schema, also)
        selection = cls.of(frame, names, example, absent.tolist(), schema.learned_none)
        schema.warn_of_order(frame)
        return selection

    def applied_to(self, frame: Any, unchanged: Sequence[Hashable] = ()) -> Any:
        """A Spark frame of these columns, and after them of some that no model reads."""
        further = [f"_{position}" for position in _positions(frame, unchanged).values()]
        numbered = frame.toDF(*(f"_{position}" for position in range(len(frame.columns))))
        chosen = enumerate([*self.expressions, *further])
        return numbered.selectExpr(*(f"{expression} as c{i}" for i, expression in chosen))

    def rows(self, batch: Any) -> pd.DataFrame:
        arrays = batch.columns[: len(self.names)]
        return arrow_batches.as_frame(
            arrays, self.names, self.example, batch.num_rows, self.learned_none
        )


def _positions(frame: Any, names: Sequence[Hashable]) -> dict[Hashable, int]:
    every = pd.DataFrame([range(len(frame.columns))], columns=frame.columns)
    return dict(zip(names, columns.select(every, names).iloc[0].tolist(), strict=True))


def _expression(position: int, kind: Any, known: Any) -> str:
    """Times are the session's clock times, as in `toPandas`, unless the model knows a zone."""
    if isinstance(kind, TimestampType) and not isinstance(known, pd.DatetimeTZDtype):
        return f"cast(_{position} as timestamp_ntz)"
    if isinstance(kind, DecimalType) and known is not None and known.kind in "iuf":
        return f"cast(_{position} as double)"
    return f"_{position}"


def empty_batch(frame: Any) -> Any:
    return to_arrow_schema(frame.schema, timezone="UTC").empty_table()


def head(frame: Any, names: Sequence[Hashable]) -> pd.DataFrame:
    selection = Selection.of(frame, names)
    return selection.rows(empty_batch(selection.applied_to(frame)))


def first_rows(frame: Any, example: pd.DataFrame, learned_none: bool) -> pd.DataFrame:
    # A join may leave two columns of one name. No model can read those.
    repeats = columns.repeated(frame.columns)
    names = [name for name in frame.columns if name not in repeats]
    selection = Selection.of(frame, names, example, (), learned_none)
    return selection.rows(selection.applied_to(frame).limit(columns.CHECKED_ROWS).toArrow())


def gathered(
    frame: Any,
    schema: InputSchema | None,
    also: Sequence[Hashable],
    example: pd.DataFrame,
    learned_none: bool,
) -> pd.DataFrame:
    if schema is None:
        selection = Selection.of(frame, frame.columns, example, (), learned_none)
    else:
        selection = Selection.for_schema(frame, schema, also)
    return selection.rows(selection.applied_to(frame).toArrow())


def is_longer(frame: Any, n_rows: int) -> bool:
    return bool(frame.selectExpr("1").offset(n_rows).take(1))


def with_column(frame: Any, name: str, values: Any) -> Any:
    return frame.select("*", values.alias(name))


def table(
    frame: Any, task: Task[Any], schema: InputSchema, position: str | None, keys: list[Hashable]
) -> Any:
    selection = Selection.for_schema(frame, schema)
    lines = Task(partial(_lines, task.function, selection, position), task.n_jobs)
    return mapped(frame, selection, keys, lines)


def _lines(
    function: Callable[[pd.DataFrame], Any], selection: Selection, position: str | None, batch: Any
) -> tuple[dict[str, Any], Any]:
    lines, rows = pd.DataFrame(function(selection.rows(batch))), None
    if position is not None:
        lines, rows = lines.drop(columns=[position, _LABEL]), lines[position].to_numpy(np.int64)
    return {str(name): arrow_batches.as_array(values) for name, values in lines.items()}, rows


def mapped(
    frame: Any,
    selection: Selection,
    keys: Sequence[Hashable],
    task: Task[tuple[dict[str, Any], Any]],
    batch_rows: int = BATCH_ROWS,
) -> Any:
    """A lazy frame of the keys, and of the columns that the task gives for each batch.

    The task also gives each line's row in the batch, or None if there is a line for each.
    """
    selected = selection.applied_to(frame, keys)
    arrays, _ = task(empty_batch(selected))
    require_free(keys, arrays)
    of_keys = selected.schema.fields[len(selection.names) :]
    fields = [StructField(key, field.dataType) for key, field in zip(keys, of_keys, strict=True)]
    for name, array in arrays.items():
        fields.append(StructField(name, from_arrow_type(array.type, prefer_timestamp_ntz=True)))
    names = [field.name for field in fields]
    run = partial(_run_lines, _pickled(task), names, len(selection.names), batch_rows)
    return selected.mapInArrow(run, StructType(fields))


def _run_lines(
    task: bytes, names: list[str], first_key: int, batch_rows: int, batches: Iterator[Any]
) -> Iterator[Any]:
    for batch in arrow_batches.joined(batches, batch_rows):
        arrays, rows = _unpickled(task)(batch)
        keys = [key if rows is None else key.take(rows) for key in batch.columns[first_key:]]
        yield from pa.table([*keys, *arrays.values()], names=names).combine_chunks().to_batches()


def summaries(
    frame: Any, task: Task[Answer], schema: InputSchema, also: Sequence[Hashable]
) -> list[Answer]:
    selection = Selection.for_schema(frame, schema, also)
    of_batch = Task(partial(_summary, task.function, selection), task.n_jobs)
    return reduced(selection.applied_to(frame), of_batch)


def _summary(
    function: Callable[[pd.DataFrame], Answer], selection: Selection, batch: Any
) -> Answer:
    return function(selection.rows(batch))


def reduced(frame: Any, task: Task[Answer]) -> list[Answer]:
    """The task's answer for each batch. Its warnings and refusals come out here, as they are."""
    lines = frame.mapInArrow(partial(_run_summaries, _pickled(task)), "summary binary").collect()
    outcomes = [pickle.loads(line[0]) for line in lines]
    for text in dict.fromkeys(text for _, texts in outcomes for text in texts):
        warn(text)
    for answer, _ in outcomes:
        if isinstance(answer, Exception):
            raise answer
    return [answer for answer, _ in outcomes] or [task(empty_batch(frame))]


def _run_summaries(task: bytes, batches: Iterator[Any]) -> Iterator[Any]:
    for batch in arrow_batches.joined(batches, BATCH_ROWS):
        with collected_warnings() as texts:
            try:
                answer = _unpickled(task)(batch)
            except ValueError as refusal:  # Trying the task again would not help.
                answer = refusal
        yield pa.record_batch({"summary": [cloudpickle.dumps((answer, texts))]})


def _pickled(task: Task[Any]) -> bytes:
    try:
        return cloudpickle.dumps(task)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"The model cannot be pickled for Spark's executors. {error}") from error


@lru_cache(maxsize=1)
def _unpickled(task: bytes) -> Task[Any]:
    """An executor's process serves many partitions, and so keeps the explainer with its tables."""
    return pickle.loads(task)
