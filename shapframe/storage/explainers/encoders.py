"""A portable encoder as JSON."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from shapframe.core.files import arrays, labels
from shapframe.core.files.arrays import Json
from shapframe.storage.encoders.encoder import (
    TRANSFORMS,
    Column,
    Curve,
    LabelColumn,
    NumberColumn,
    PortableEncoder,
    Steps,
)


def to_json(encoder: PortableEncoder) -> Json:
    columns = [{"position": i} | _write_column(c) for i, c in encoder.columns.items()]
    return {"sources": list(encoder.sources), "columns": columns}


def from_json(document: Json, names: Sequence[Hashable]) -> PortableEncoder:
    sources = arrays.from_list(document["sources"], np.int64).tolist()
    positions = [entry["position"] for entry in document["columns"]]
    if positions != sorted(set(positions) & set(range(len(names)))) or {*sources} - {*positions}:
        raise ValueError("a feature's column is out of range")
    columns = {
        position: _read_column(entry, names[position], sources.count(position))
        for position, entry in zip(positions, document["columns"], strict=True)
    }
    return PortableEncoder(columns, tuple(sources))


def _write(numbers: Any) -> list[Any] | None:
    return None if numbers is None else arrays.to_list(np.array(numbers, dtype=np.float64))


def _read(document: Any, count: int) -> list[float]:
    if len(document) != count:
        raise ValueError(f"an encoder has {len(document)} numbers where it needs {count}")
    numbers: list[float] = arrays.from_list(document, np.float64).tolist()
    return numbers


def _write_column(column: Column) -> Json:
    if isinstance(column, LabelColumn):
        table = [[labels.to_json(label), _write(row)] for label, row in column.table.items()]
        return {"table": table, "unseen": _write(column.unseen), "missing": _write(column.missing)}
    return {
        "functions": list(map(_write_function, column.functions)),
        "range": _write([column.low, column.high]),
        "missing": _write(column.missing),
    }


def _read_column(document: Json, name: Hashable, width: int) -> Column:
    missing = None if document["missing"] is None else _read(document["missing"], width)
    if "table" in document:
        table = {labels.from_json(label): _read(row, width) for label, row in document["table"]}
        unseen = None if document["unseen"] is None else _read(document["unseen"], width)
        return LabelColumn(name, table, unseen, missing)
    if len(functions := tuple(map(_read_function, document["functions"]))) != width:
        raise ValueError(f"column {name!r} has {len(functions)} functions for {width} features")
    low, high = _read(document["range"], 2)
    return NumberColumn(name, functions, low, high, missing)


def _write_function(function: Curve | Steps) -> Json:
    if isinstance(function, Steps):
        return {"edges": _write(function.edges), "heights": _write(function.heights)}
    return {
        "transform": function.transform,
        "power": function.power,
        "line": _write([function.slope, function.shift]),
        "clip": _write([function.low, function.high]),
        "exceptions": [_write(pair) for pair in function.exceptions.items()],
    }


def _read_function(document: Json) -> Curve | Steps:
    if "edges" in document:
        edges = arrays.from_list(document["edges"], np.float64)
        if not (edges[1:] > edges[:-1]).all():
            raise ValueError("the edges of a step function are out of order")
        return Steps(edges, np.array(_read(document["heights"], len(edges) + 1)))
    if document["transform"] not in TRANSFORMS:
        raise ValueError(f"there is no transform {document['transform']!r}")
    (slope, shift), (low, high) = _read(document["line"], 2), _read(document["clip"], 2)
    pairs = [_read(pair, 2) for pair in document["exceptions"]]
    exceptions, power = {pair[0]: pair[1] for pair in pairs}, float(document["power"])
    return Curve(document["transform"], slope, shift, low, high, exceptions, power)
