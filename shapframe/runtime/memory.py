"""Allocation for kernels, and the refusal of what cannot fit."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LINE = 64
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _LINE, dtype=np.uint8)
    start = -raw.ctypes.data % _LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def padded(rows: int) -> int:
    """Room for `rows` in whole vectors of 64.

    Their count is odd, so that the rows of a matrix fall in different cache sets.
    """
    return (-(-rows // 64) | 1) * 64


def installed_memory() -> float:
    """Bytes that this machine or container has, or infinity where the system does not say."""
    if not hasattr(os, "sysconf"):
        return math.inf
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(physical, int(limit)) if limit.isdigit() else physical


def require_room(shape: tuple[int, ...], what: str, way_out: str, copies: int = 1) -> None:
    """Refuse `copies` float64 arrays of this shape if they exceed four fifths of the memory."""
    needed = 8 * copies * math.prod(shape)
    if needed > 1e8 and needed > 0.8 * (installed := installed_memory()):
        raise MemoryError(
            f"{what} would be {' × '.join(f'{n:,}' for n in shape)} values and need "
            f"{needed / 1e9:,.1f} GB, but this machine has {installed / 1e9:,.1f} GB. {way_out}"
        )
