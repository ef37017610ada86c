"""Labels of any common type as strict JSON, and as text that any file can hold.

JSON's own types stand for themselves. Any other value is `{tag: content}`.
"""

import datetime as dt
import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MARK = "~"
"""In a text array, JSON follows this. Any other text is itself."""

_NEEDS_MARK = re.compile(f"^{MARK}|[\0\ud800-\udfff]")


def to_json(label: Any) -> Any:
    """A value that `json.dumps` takes, and from which `from_json` restores the label's type."""
    if label is None or type(label) in (str, int, bool):
        return label
    if type(label) is float and math.isfinite(label):
        return label
    if isinstance(label, np.generic):
        return {"numpy": _from_numpy(label)}
    if type(label) not in _TAGS:
        raise TypeError(
            f"Cannot save {label!r}: a {type(label).__name__} has no form in a file. Convert such "
            "labels to text first, with .astype(str) or .map(str)."
        )
    tag = _TAGS[type(label)]
    return {tag: _CODECS[tag].write(label)}


def from_json(encoded: Any) -> Any:
    if isinstance(encoded, list):
        raise ValueError("a list stands where a label should")
    if not isinstance(encoded, dict):
        return encoded
    ((tag, content),) = encoded.items()
    return _CODECS[tag].read(content)


def to_texts(labels: NDArray[Any]) -> NDArray[Any]:
    """An object array of the same shape that holds only text."""
    flat = labels.astype(object, copy=False).ravel()
    # By identity, since 1, 1.0 and True are equal. Repeated labels are mostly one object.
    positions, identities = pd.factorize(np.fromiter(map(id, flat), np.uint64, len(flat)))
    distinct = np.empty(len(identities), dtype=object)
    distinct[positions] = flat
    return np.fromiter(map(_to_text, distinct), object)[positions].reshape(labels.shape)


def from_texts(texts: NDArray[Any]) -> NDArray[Any]:
    positions, distinct = pd.factorize(texts.astype(object).ravel(), use_na_sentinel=False)
    return np.fromiter(map(_from_text, distinct), object)[positions].reshape(texts.shape)


def _to_text(label: Any) -> str:
    if type(label) is str and not _NEEDS_MARK.search(label):
        return label
    return MARK + json.dumps(to_json(label), separators=(",", ":"))


def _from_text(text: str) -> Any:
    return from_json(json.loads(text[1:])) if text.startswith(MARK) else text


def zone_name(zone: dt.tzinfo) -> str:
    """The name under which pandas finds a time zone again."""
    offset = zone.utcoffset(None)
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name is None and offset is None:
        raise TypeError(
            f"Cannot save the time zone {zone!r}, which has no name. Convert to a named one, as in "
            "tz_convert('Europe/Paris')."
        )
    return name or str(dt.timezone(offset or dt.timedelta()))


def _from_time(time: dt.datetime) -> list[Any]:
    """The time in UTC, and its zone."""
    zone = None if time.tzinfo is None else zone_name(time.tzinfo)
    return [*_from_numpy(pd.Timestamp(time).asm8), zone]


def _to_time(content: list[Any]) -> pd.Timestamp:
    time, zone = pd.Timestamp(_to_numpy(content[:2])), content[2]
    return time if zone is None else time.tz_localize("UTC").tz_convert(zone)


def _from_numpy(value: Any) -> list[Any]:
    plain = value.astype(np.int64) if value.dtype.kind in "Mm" else value
    if isinstance(item := plain.tolist(), np.generic):
        raise TypeError(f"Cannot save a {value.dtype}. Convert it to float64.")
    return [value.dtype.str, to_json(item)]


def _to_array(content: list[Any]) -> NDArray[Any]:
    return np.array(from_json(content[1]), dtype=content[0])


def _to_numpy(content: list[Any]) -> Any:
    return _to_array(content)[()]


class _Codec(NamedTuple):
    kind: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _collection(kind: type) -> _Codec:
    return _Codec(kind, lambda items: list(map(to_json, items)), lambda c: kind(map(from_json, c)))


def _record(kind: type, *fields: str) -> _Codec:
    """The codec of a type whose constructor takes these attributes in order."""
    return _Codec(
        kind,
        lambda label: [to_json(getattr(label, field)) for field in fields],
        lambda content: kind(*map(from_json, content)),
    )


_CODECS = {
    "float": _Codec(float, str, lambda text: np.nan if text == "nan" else float(text)),
    "complex": _record(complex, "real", "imag"),
    "decimal": _Codec(Decimal, str, Decimal),
    "fraction": _record(Fraction, "numerator", "denominator"),
    "bytes": _Codec(bytes, bytes.hex, bytes.fromhex),
    "uuid": _Codec(UUID, str, UUID),
    "tuple": _collection(tuple),
    "list": _collection(list),
    "set": _collection(set),
    "frozenset": _collection(frozenset),
    "dict": _Codec(
        dict, lambda d: list(map(to_json, d.items())), lambda c: dict(map(from_json, c))
    ),
    "date": _Codec(dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": _Codec(dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "datetime": _Codec(dt.datetime, _from_time, lambda c: _to_time(c).to_pydatetime()),
    "timedelta": _record(dt.timedelta, "days", "seconds", "microseconds"),
    "timestamp": _Codec(pd.Timestamp, _from_time, _to_time),
    "duration": _Codec(
        pd.Timedelta, lambda d: _from_numpy(d.asm8), lambda c: pd.Timedelta(_to_numpy(c))
    ),
    "period": _Codec(
        pd.Period, lambda p: [p.ordinal, p.freqstr], lambda c: pd.Period(ordinal=c[0], freq=c[1])
    ),
    "interval": _record(pd.Interval, "left", "right", "closed"),
    "NA": _Codec(type(pd.NA), lambda _: None, lambda _: pd.NA),
    "NaT": _Codec(type(pd.NaT), lambda _: None, lambda _: pd.NaT),
    "numpy": _Codec(np.generic, _from_numpy, _to_numpy),
    "array": _Codec(np.ndarray, _from_numpy, _to_array),
}
_TAGS = {codec.kind: tag for tag, codec in _CODECS.items()}
