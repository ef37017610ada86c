"""`BoostedTrees` as strict JSON."""

import json
from typing import Any, NoReturn, get_args

import numpy as np
import pandas as pd

from shapframe.boosting.parameters import Parameters
from shapframe.boosting.targets import Objective
from shapframe.core import columns
from shapframe.core.columns import Column, Kind
from shapframe.core.files import arrays, atomic, labels
from shapframe.core.files.arrays import Json
from shapframe.core.files.formats import MODEL, Location
from shapframe.errors import listing
from shapframe.trees import Ensemble
from shapframe.trees.validation import validate

_ARRAYS = {
    "intercept": np.float64,
    "roots": np.int32,
    "output": np.int32,
    "left": np.int32,
    "right": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "value": np.float64,
    "cover": np.float64,
    "category_set": np.int32,
}


def save(model: Parameters, path: Location) -> None:
    classes = model.classes_
    document = MODEL.header() | {
        "objective": model.objective,
        "target": labels.to_json(model.target),
        "classes": None if classes is None else _write_classes(classes),
        "columns": [_write_column(column) for column in model.columns],
        "ensemble": _write_ensemble(model.ensemble),
        "background": None if model.background is None else _write_frame(model.background),
    }
    with atomic.new_file(atomic.resolved(path)) as draft:
        draft.write_text(json.dumps(document, allow_nan=False, separators=(",", ":")), "utf-8")


def load(path: Location) -> Parameters:
    file = atomic.resolved(path)
    with MODEL.reading(file):
        document = json.loads(file.read_text("utf-8"), parse_constant=_refuse_constant)
        MODEL.require(document, file)
        classes, background = document["classes"], document["background"]
        model = Parameters(
            columns=tuple(_read_column(column) for column in document["columns"]),
            ensemble=_read_ensemble(document["ensemble"]),
            objective=document["objective"],
            classes_=None if classes is None else _read_classes(classes),
            target=labels.from_json(document["target"]),
            background=None if background is None else _read_frame(background),
        )
        _check_columns(model)
        _check_outputs(model)
        validate(model.ensemble, [len(column.levels) for column in model.columns])
    return model


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _write_classes(classes: Any) -> Json:
    return arrays.to_json(pd.Series(classes, dtype=classes.dtype))


def _read_classes(document: Json) -> Any:
    return arrays.column_from_json(document).to_numpy(copy=True)


def _write_column(column: Column) -> Json:
    levels = [labels.to_json(level) for level in column.levels]
    return {"name": labels.to_json(column.name), "kind": column.kind, "levels": levels}


def _read_column(document: Json) -> Column:
    levels = tuple(map(labels.from_json, document["levels"]))
    return Column(labels.from_json(document["name"]), document["kind"], levels)


def _write_ensemble(ensemble: Ensemble) -> Json:
    fields = {name: arrays.to_list(getattr(ensemble, name).ravel()) for name in _ARRAYS}
    return fields | {"category_sets": [list(codes) for codes in ensemble.category_sets]}


def _read_ensemble(document: Json) -> Ensemble:
    fields = {name: arrays.from_list(document[name], dtype) for name, dtype in _ARRAYS.items()}
    fields["value"] = fields["value"].reshape(-1, 1)
    sets = (arrays.from_list(codes, np.int32).tolist() for codes in document["category_sets"])
    return Ensemble(**fields, category_sets=tuple(map(tuple, sets)))


def _write_axis(index: "pd.Index[Any]") -> Json:
    return arrays.to_json(index) | {"names": [labels.to_json(name) for name in index.names]}


def _read_axis(document: Json) -> "pd.Index[Any]":
    return arrays.index_from_json(document).set_names(
        list(map(labels.from_json, document["names"]))
    )


def _write_frame(frame: pd.DataFrame) -> Json:
    data = [arrays.to_json(values) for _, values in frame.items()]
    return {"index": _write_axis(frame.index), "columns": _write_axis(frame.columns), "data": data}


def _read_frame(document: Json) -> pd.DataFrame:
    index, data = (
        _read_axis(document["index"]),
        list(map(arrays.column_from_json, document["data"])),
    )
    if any(len(values) != len(index) for values in data):
        raise ValueError("the background's columns and index differ in length")
    frame = pd.concat(data, axis=1, ignore_index=True)
    return frame.set_axis(index).set_axis(_read_axis(document["columns"]), axis=1)


def _check_columns(model: Parameters) -> None:
    if not model.columns:
        raise ValueError("it has no columns")
    if len(set(model.features)) < len(model.features):
        raise ValueError(f"the columns {listing(columns.repeated(model.features))} are repeated")
    for column in model.columns:
        if column.kind not in get_args(Kind) or (column.levels and column.kind != "label"):
            raise ValueError(f"column {column.name!r} cannot be of the kind {column.kind!r}")
        if len(set(column.levels)) < len(column.levels):
            raise ValueError(f"column {column.name!r} has repeated levels")
    if model.background is not None:
        columns.encode(
            columns.select(model.background, model.features, "background"), model.columns
        )


def _check_outputs(model: Parameters) -> None:
    if model.objective not in get_args(Objective):
        raise ValueError(f"there is no objective {model.objective!r}")
    classes = [] if model.classes_ is None else model.classes_.tolist()
    counts = (len(classes), model.ensemble.n_outputs)
    n_classes = max(2, len(classes))
    expected_counts = {"regression": (0, 1), "binary": (2, 1), "multiclass": (n_classes, n_classes)}
    if counts != expected_counts[model.objective] or (model.classes_ is not None and not classes):
        raise ValueError(
            f"a {model.objective} model cannot have {counts[0]} classes and {counts[1]} outputs"
        )
    if len(set(classes)) < len(classes):
        raise ValueError("its classes are repeated")
