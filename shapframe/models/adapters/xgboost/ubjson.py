"""Universal Binary JSON, as far as XGBoost writes it. Typed arrays become views, not lists."""

from struct import Struct
from typing import Any

import numpy as np

_NUMBERS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_SCALARS = {ord(marker): Struct(f">{code}") for marker, code in _NUMBERS.items()}
_DTYPES = {ord(marker): np.dtype(f">{code}") for marker, code in _NUMBERS.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _OBJECT_END, _ARRAY, _STRING, _TYPED = b"{}[S$"

_length = Struct(">xq").unpack_from
"""Every length is a marker and eight bytes."""


def parse(data: bytes) -> Any:
    """The document as dicts, lists, arrays and scalars. Raises ValueError if it is malformed."""
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at a position, and the position after it."""
    marker = data[at]
    if marker == _ARRAY:
        return _typed_array(data, at + 2) if data[at + 1] == _TYPED else _list(data, at + 2)
    if marker == _STRING:
        return _text(data, at + 1)
    if marker == _OBJECT:
        return _object(data, at + 1)
    if scalar := _SCALARS.get(marker):
        return scalar.unpack_from(data, at + 1)[0], at + 1 + scalar.size
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    raise ValueError(f"Unknown marker {chr(marker)!r} at byte {at}.")


def _text(data: bytes, at: int) -> tuple[str, int]:
    end = at + 9 + _length(data, at)[0]
    return data[at + 9 : end].decode(), end


def _object(data: bytes, at: int) -> tuple[dict[str, Any], int]:
    members = {}
    while data[at] != _OBJECT_END:
        key, at = _text(data, at)
        members[key], at = _value(data, at)
    return members, at + 1


def _list(data: bytes, at: int) -> tuple[list[Any], int]:
    items, count, at = [], _length(data, at)[0], at + 9
    for _ in range(count):
        item, at = _value(data, at)
        items.append(item)
    return items, at


def _typed_array(data: bytes, at: int) -> tuple[Any, int]:
    dtype = _DTYPES.get(data[at])
    if dtype is None:
        raise ValueError(f"Unknown array type {chr(data[at])!r} at byte {at}.")
    array = np.frombuffer(data, dtype, _length(data, at + 2)[0], at + 11)
    return array, at + 11 + array.nbytes
