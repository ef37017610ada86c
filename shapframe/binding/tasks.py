"""A function of a partition as a worker runs it, and the keys that label the partition's rows."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar
from uuid import uuid4

import pandas as pd

from shapframe.binding.input_schema import InputSchema
from shapframe.core import columns
from shapframe.core.records import Records, as_frame
from shapframe.errors import listing, require_type
from shapframe.runtime.batches import IS_PART, marked
from shapframe.runtime.progress import progress_bar
from shapframe.runtime.threads import one_thread

Answer = TypeVar("Answer")
Keys: TypeAlias = "Hashable | Sequence[Hashable]"
"""The column, or the columns, that identify a row. None is none."""


@dataclass(frozen=True, eq=False)
class Task(Generic[Answer]):
    """It shows no bar, and has one thread unless `n_jobs` is given, since each core has a task."""

    function: Callable[[Any], Answer]
    n_jobs: int | None
    token: str = field(default_factory=lambda: uuid4().hex)

    def __call__(self, partition: Any) -> Answer:
        threads = one_thread() if self.n_jobs is None else nullcontext()
        with threads, marked(IS_PART), progress_bar(None, "", progress=False):
            return self.function(partition)

    def __dask_tokenize__(self) -> str:
        return self.token  # This spares hashing the model.


def needed(frame: Any, schema: InputSchema, also: Sequence[Hashable]) -> list[Hashable]:
    """The columns that a partition of this frame must bring, with some further ones."""
    derived = [name for name in schema.derived if name in frame.columns]
    return list(dict.fromkeys([*schema.columns, *also, *derived]))


def key_names(keys: Keys) -> list[Hashable]:
    names = (
        [] if keys is None else [keys] if isinstance(keys, pd.Series) else columns.name_list(keys)
    )
    for name in names:
        require_type("keys", name, Hashable, "the names of columns")
    return list(dict.fromkeys(names))


def keyed(given: Records, keys: Sequence[Hashable]) -> pd.DataFrame:
    """The rows with their keys as their index."""
    rows = as_frame(given)
    labels = columns.select(rows, keys)
    is_single = len(keys) == 1
    return rows.set_axis(
        pd.Index(labels.iloc[:, 0]) if is_single else pd.MultiIndex.from_frame(labels)
    )


def with_keys(
    function: Callable[[Any], Any], keys: list[Hashable], position: str | None, given: Records
) -> Any:
    """The function's table, with the keys as its index or, if it has row numbers, as columns."""
    if not keys:
        return function(given)
    rows = keyed(given, keys)
    lines = function(given)
    if position is None:
        return lines.set_axis(rows.index)
    require_free(keys, lines.columns)
    labels = columns.select(rows, keys).iloc[lines[position].to_numpy()]
    return pd.concat([labels.set_axis(lines.index), lines], axis=1)


def require_free(keys: Sequence[Hashable], taken: Iterable[Hashable]) -> None:
    """Refuse keys that are named like a column of the answer. Spark does not mind their case."""
    names = {str(name).lower() for name in taken}
    if clashing := [key for key in keys if str(key).lower() in names]:
        raise ValueError(
            f"keys names {listing(clashing)}, but the answer has a column of its own by that name. "
            "Copy the key to a column with another name, and pass that."
        )
