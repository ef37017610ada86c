"""Run a verb on a Dask or Spark DataFrame: a partition goes in, and a table or a summary comes out.

A verb writes one function of a pandas frame. Given a pandas frame, `table` and `summary` just call
it. Each library has a backend with the functions that are called here, which is imported only once
a frame of that library is met.
"""

from collections.abc import Callable, Hashable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

import pandas as pd

from shapframe.binding.input_schema import InputSchema
from shapframe.binding.tasks import Answer, Keys, Task, key_names, with_keys
from shapframe.core import columns
from shapframe.core.records import as_frame
from shapframe.models.model import Model

Summary = TypeVar("Summary")

_BACKENDS = {"Dask": "shapframe.binding.dask_frames", "Spark": "shapframe.binding.spark_frames"}


def _backend(frame: Any) -> ModuleType:
    return import_module(_BACKENDS[str(columns.partitioned_by(frame))])


def table(
    frame: Any,
    function: Callable[[pd.DataFrame], Any],
    schema: InputSchema,
    position: str | None = None,
    n_jobs: int | None = None,
    keys: Keys = None,
) -> Any:
    """The function's frame or Series for each partition, one after another, and lazily.

    The function must also take a partition without rows. It keeps the rows' index, which the `keys`
    then replace. Or else it has a column `position` of row numbers, which then count from the start
    of the whole frame, and the `keys` become its first columns. A Spark frame has neither an index
    nor row numbers, so its lines have the keys alone.
    """
    names = key_names(keys)
    if position is not None:
        require_labels(frame, names)
    if not columns.is_partitioned(frame):
        return with_keys(function, names, position, frame)
    return _backend(frame).table(frame, Task(function, n_jobs), schema, position, names)


def summary(
    frame: Any,
    function: Callable[[pd.DataFrame], Summary],
    merge: Callable[[list[Summary]], Answer],
    schema: InputSchema,
    also: Sequence[Hashable] = (),
    n_jobs: int | None = None,
) -> Answer:
    """The merge of each partition's summary, computed now. `also` names further columns."""
    if not columns.is_partitioned(frame):
        return merge([function(frame)])
    return merge(_backend(frame).summaries(frame, Task(function, n_jobs), schema, also))


def gathered(
    frame: Any,
    schema: InputSchema | None = None,
    also: Sequence[Hashable] = (),
    models: Sequence[Model] = (),
    like: pd.DataFrame | None = None,
) -> Any:
    """A partitioned frame's needed columns, in memory. Anything else stays as it is.

    Without a schema all columns come, in the dtypes of `like` or else as the models know them.
    """
    if not columns.is_partitioned(frame):
        return frame
    own, learned_none = _known_to(models)
    return _backend(frame).gathered(
        frame, schema, also, own if like is None else like, learned_none
    )


def _known_to(models: Sequence[Model]) -> tuple[pd.DataFrame, bool]:
    """Rows in the dtypes that the models were fitted on, and whether a missing label was None."""
    own = (model.background for model in models if model.background is not None)
    return next(own, pd.DataFrame()), any(model.signature.learned_none for model in models)


def is_longer(frame: Any, n_rows: int) -> bool:
    """Whether a partitioned frame has more rows than this."""
    return bool(_backend(frame).is_longer(frame, n_rows))


def require_labels(frame: Any, keys: Keys) -> None:
    """Refuse a frame whose rows have no labels, for an answer that must name some of them."""
    if columns.partitioned_by(frame) == "Spark" and not key_names(keys):
        raise ValueError(
            "A Spark DataFrame has no index, so nothing would say which rows are meant. Name the "
            "columns that identify a row, as in keys=['applicant_id']."
        )


def head(frame: Any, names: Sequence[Hashable]) -> pd.DataFrame:
    """These columns of a partitioned frame, without rows. Nothing is read."""
    return _backend(frame).head(frame, names)


def first_rows(frame: Any, models: Sequence[Model] = ()) -> pd.DataFrame:
    """Rows to bind a model on: all that are in memory, or some of the first partition's."""
    if not columns.is_partitioned(frame):
        return as_frame(frame)
    return _backend(frame).first_rows(frame, *_known_to(models))


def with_column(frame: Any, name: str, values: Any) -> Any:
    """A partitioned frame with a further column, from a lazy one of its own library."""
    return _backend(frame).with_column(frame, name, values)
