"""`BoostedTrees` as strict JSON."""

from typing import Any, get_args

import pandas as pd

from shapframe.boosting import ensembles
from shapframe.boosting.parameters import Parameters
from shapframe.boosting.targets import Objective
from shapframe.core import columns
from shapframe.core.columns import Column, Kind
from shapframe.core.files import arrays, atomic, documents, frames, labels
from shapframe.core.files.arrays import Json
from shapframe.core.files.formats import MODEL, Location
from shapframe.core.files.urls import StorageOptions
from shapframe.errors import listing
from shapframe.trees.validation import validate


def save(model: Parameters, path: Location, storage_options: StorageOptions = None) -> None:
    classes = model.classes_
    document = MODEL.header() | {
        "objective": model.objective,
        "target": labels.to_json(model.target),
        "classes": None if classes is None else _write_classes(classes),
        "columns": [_write_column(column) for column in model.columns],
        "ensemble": ensembles.to_json(model.ensemble),
        "background": None if model.background is None else frames.to_json(model.background),
    }
    documents.write(document, path, storage_options)


def load(path: Location, storage_options: StorageOptions = None) -> Parameters:
    file = atomic.resolved(path, storage_options)
    with MODEL.reading(file):
        document = documents.read(file)
        MODEL.require(document, file)
        classes, background = document["classes"], document["background"]
        model = Parameters(
            columns=tuple(_read_column(column) for column in document["columns"]),
            ensemble=ensembles.from_json(document["ensemble"]),
            objective=document["objective"],
            classes_=None if classes is None else _read_classes(classes),
            target=labels.from_json(document["target"]),
            background=None if background is None else frames.from_json(background),
        )
        _check_columns(model)
        _check_outputs(model)
        validate(model.ensemble, [len(column.levels) for column in model.columns])
    return model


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
