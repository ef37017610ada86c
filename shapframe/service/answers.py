"""From the JSON of a request to the lines of a table, or to the field that is at fault."""

import json
import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from shapframe.core.records import Record, as_list
from shapframe.errors import FieldError, ModelMismatchError
from shapframe.result import schema
from shapframe.result.frames import to_frame
from shapframe.service.served import ServedModel

Verb = Callable[[Sequence[Record]], pd.DataFrame]

REFUSALS = (ValueError, TypeError, OverflowError)
"""What a model raises for a value that it cannot take."""
_LONGEST_ID = 1000
"""In characters of JSON. Each line repeats it."""


def plain(value: Any) -> Any:
    """A value as strict JSON can hold it. NaN and infinity become null, and times ISO 8601."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | np.floating | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(plain, value))
    if pd.isna(value) is True:
        return None
    if isinstance(value, timedelta | np.timedelta64):
        return pd.Timedelta(value).isoformat()
    if isinstance(value, date | np.datetime64):
        return (value if isinstance(value, date) else pd.Timestamp(value)).isoformat()
    return plain(value.item()) if isinstance(value, np.generic) else str(value)


def lines_of(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """A dict for each line. This takes a part of the time of `to_dict`."""
    names = table.columns.tolist()
    return [dict(zip(names, line, strict=True)) for line in table.to_numpy(object).tolist()]


def with_labels(served: ServedModel, record: Record) -> dict[Any, Any]:
    """The record with the labels that JSON has no type for, such as intervals, for their text."""
    read = dict(record)
    for field in served.fields_with_objects:
        key = field.name if field.name in record else str(field.name)
        if key in record:
            read[key] = next((k for k in field.levels if plain(k) == record[key]), record[key])
    return read


def contributions(served: ServedModel, records: Sequence[Record]) -> pd.DataFrame:
    """The long table of `to_frame`, with the base and the prediction that each line belongs to."""
    phi = served.explain(records)
    totals = {n: schema.broadcast_coord(phi, n).values.flatten() for n in ("base", "prediction")}
    return to_frame(phi, long=True).assign(**totals)


def answer(verb: Verb, served: ServedModel, id_fields: list[str], body: Any) -> list[Any]:
    """The verb's lines for a record or a list of them, each after its record's id."""
    if not isinstance(body, dict | list):
        raise FieldError("The body must be a record, which is a JSON object, or a list of them.")
    records = as_list(body)
    ids = [{name: record[name] for name in id_fields if name in record} for record in records]
    for position, of_record in enumerate(ids):
        for name, value in of_record.items():
            if len(json.dumps(value)) > _LONGEST_ID:
                text = f"Field {name!r} of record {position} is over {_LONGEST_ID:,} characters."
                raise FieldError(text, name, position)
    if not records:
        return []
    records = [with_labels(served, record) for record in records]
    try:
        table = verb(records)
    except REFUSALS as error:
        if isinstance(error, FieldError) and error.record is not None:
            raise
        raise _located(error, verb, records, served.typical) from None
    return [ids[line["sample"]] | line for line in lines_of(table)]


def _located(
    error: Exception, verb: Verb, records: Sequence[Record], typical: dict[Hashable, Any]
) -> Exception:
    """The error with its record and its field, or as it is if no record is at fault.

    A model's own error names neither, so both are found by halving. The field is the first that
    makes a typical record fail, once it and those before it are taken from the refused record.
    """

    def refusal(tried: Sequence[Record]) -> Exception | None:
        try:
            verb(tried)
        except REFUSALS as found:
            return found
        return None

    if isinstance(error, ModelMismatchError):
        return error
    start, stop, cause = 0, len(records), error
    while stop - start > 1:
        middle = (start + stop) // 2
        if found := refusal(records[start:middle]):
            stop, cause = middle, found
        elif found := refusal(records[middle:stop]):
            start, cause = middle, found
        else:  # Each half passes, as when a field has numbers in one and booleans in the other.
            break
    position = start if stop - start == 1 else None
    which = f"records {start} to {stop - 1}" if position is None else f"record {start}"
    if isinstance(cause, FieldError):
        return FieldError(f"The model refuses {which}. {cause}", cause.field, position)
    if refusal([typical]):
        return error
    names = list(typical)

    def fails(last: int) -> bool:
        taken = (
            {n: record.get(str(n)) for n in names[: last + 1]} for record in records[start:stop]
        )
        return refusal([typical | fields for fields in taken]) is not None

    name = names[bisect_left(range(len(names) - 1), True, key=fails)]
    return FieldError(f"The model refuses field {name!r} of {which}. {cause}", name, position)
