"""Universal Binary JSON, as far as XGBoost writes it. Typed arrays become views, not lists."""

from struct import Struct
from typing import Any

import numpy as np

_NUMBERS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_SCALARS = {ord(marker): Struct(f">{code}") for marker, code in _NUMBERS.items()}
_DTYPES = {ord(marker): np.dtype(f">{code}") for marker, code in _NUMBERS.items()}
_ARRAY_HEADERS = {b"[$%c" % marker: dtype for marker, dtype in _DTYPES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _OBJECT_END, _ARRAY, _STRING, _TYPED = b"{}[S$"

_length = Struct(">xq").unpack_from
"""Every length is a marker and eight bytes."""


def parse(data: bytes) -> Any:
    """The document as dicts, lists, arrays and scalars. Raises ValueError if it is malformed."""
    return _value(data, 0)[0]


def _value(data: bytes, offset: int) -> tuple[Any, int]:
    """The value that starts at a position, and the position after it."""
    marker = data[offset]
    if marker == _ARRAY:
        return (
            _typed_array(data, offset + 2)
            if data[offset + 1] == _TYPED
            else _list(data, offset + 2)
        )
    if marker == _STRING:
        return _text(data, offset + 1)
    if marker == _OBJECT:
        return _object(data, offset + 1)
    if scalar := _SCALARS.get(marker):
        return scalar.unpack_from(data, offset + 1)[0], offset + 1 + scalar.size
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], offset + 1
    raise ValueError(f"Unknown marker {chr(marker)!r} at byte {offset}.")


def _text(data: bytes, offset: int) -> tuple[str, int]:
    end = offset + 9 + _length(data, offset)[0]
    return data[offset + 9 : end].decode(), end


def _object(data: bytes, offset: int) -> tuple[dict[str, Any], int]:
    """Nearly all members are a tree's typed arrays, so those are read without further calls."""
    members = {}
    while data[offset] != _OBJECT_END:
        end = offset + 9 + _length(data, offset)[0]
        key = data[offset + 9 : end].decode()
        if (dtype := _ARRAY_HEADERS.get(data[end : end + 3])) is None:
            members[key], offset = _value(data, end)
        else:
            members[key] = array = np.frombuffer(data, dtype, _length(data, end + 4)[0], end + 13)
            offset = end + 13 + array.nbytes
    return members, offset + 1


def _list(data: bytes, offset: int) -> tuple[list[Any], int]:
    items, count, offset = [], _length(data, offset)[0], offset + 9
    for _ in range(count):
        item, offset = _value(data, offset)
        items.append(item)
    return items, offset


def _typed_array(data: bytes, offset: int) -> tuple[Any, int]:
    dtype = _DTYPES.get(data[offset])
    if dtype is None:
        raise ValueError(f"Unknown array type {chr(data[offset])!r} at byte {offset}.")
    array = np.frombuffer(data, dtype, _length(data, offset + 2)[0], offset + 11)
    return array, offset + 11 + array.nbytes
