"""A DataFrame as JSON, with its dtypes and labels."""

from typing import Any

import pandas as pd

from shapframe.core.files import arrays, labels
from shapframe.core.files.arrays import Json


def _write_axis(index: "pd.Index[Any]") -> Json:
    return arrays.to_json(index) | {"names": [labels.to_json(name) for name in index.names]}


def _read_axis(document: Json) -> "pd.Index[Any]":
    return arrays.index_from_json(document).set_names(
        list(map(labels.from_json, document["names"]))
    )


def to_json(frame: pd.DataFrame) -> Json:
    data = [arrays.to_json(values) for _, values in frame.items()]
    return {"index": _write_axis(frame.index), "columns": _write_axis(frame.columns), "data": data}


def from_json(document: Json) -> pd.DataFrame:
    index, data = (
        _read_axis(document["index"]),
        list(map(arrays.column_from_json, document["data"])),
    )
    if any(len(values) != len(index) for values in data):
        raise ValueError("the background's columns and index differ in length")
    frame = pd.concat(data, axis=1, ignore_index=True)
    return frame.set_axis(index).set_axis(_read_axis(document["columns"]), axis=1)
