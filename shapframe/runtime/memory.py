"""Allocation for kernels, and the refusal of what cannot fit."""

import ctypes
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LINE = 64
_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)
"""Where the second and the first version of cgroups state a container's memory."""


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _LINE, dtype=np.uint8)
    start = (
        -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _LINE
    )  # `raw.ctypes` is slower.
    return np.ndarray(shape, dtype, raw, start)


def padded(rows: int) -> int:
    """Room for `rows` in whole vectors of 64.

    Their count is odd, so that the rows of a matrix fall in different cache sets.
    """
    return (-(-rows // 64) | 1) * 64


def installed_memory() -> float:
    """Bytes that this machine or container has, or infinity where the system does not say."""
    if not hasattr(os, "sysconf"):
        return math.inf
    limits = [file.read_text().strip() for file in _CONTAINER_LIMITS if file.exists()]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def require_room(shape: tuple[int, ...], what: str, way_out: str, copies: int = 1) -> None:
    """Refuse `copies` float64 arrays of this shape if they exceed four fifths of the memory."""
    needed = 8 * copies * math.prod(shape)
    if needed > 1e8 and needed > (limit := 0.8 * installed_memory()):
        # Rounded apart, so that the two sizes never read the same.
        over, under = math.ceil(needed / 1e7) / 100, math.floor(limit / 1e7) / 100
        raise MemoryError(
            f"{what} would be {' × '.join(f'{n:,}' for n in shape)} values and need {over:,} GB. "
            f"The limit is {under:,} GB, four fifths of this machine's memory. {way_out}"
        )
