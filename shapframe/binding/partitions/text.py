"""Undo Dask's conversion of object columns to strings, where that can be done."""

from collections.abc import Hashable
from typing import Any

import dask
import numpy as np
import pandas as pd


def with_objects_restored(frame: Any, background: pd.DataFrame) -> Any:
    """The Dask frame, with the background's object columns as objects again.

    Text keeps the background's own marker of a missing value, which encoders tell from pd.NA.
    Other objects have become their text, and are refused.
    """
    markers = {}
    for name, values in background.items():
        if values.dtype != object or not isinstance(frame.dtypes[name], pd.StringDtype):
            continue
        if others := [value for value in values.dropna() if not isinstance(value, str)]:
            raise ValueError(
                f"Column {name!r} holds objects such as {others[0]!r} in the background, but Dask "
                "has turned it into text. Give it a dtype other than object, or build the frame "
                "under dask.config.set({'dataframe.convert-string': False})."
            )
        markers[name] = next(iter(values[values.isna()]), np.nan)
    if not markers:
        return frame
    with dask.config.set({"dataframe.convert-string": False}):
        return frame.map_partitions(_restored, markers, meta=_restored(frame._meta, markers))


def _restored(partition: pd.DataFrame, markers: dict[Hashable, Any]) -> pd.DataFrame:
    partition = partition.copy(deep=False)
    for name, marker in markers.items():
        objects = partition[name].to_numpy(dtype=object, na_value=marker)
        partition[name] = pd.Series(objects, partition.index, dtype=object)
    return partition
