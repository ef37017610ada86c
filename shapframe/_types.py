"""Array aliases. Docstrings give the shapes."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Records = NDArray[Any]
"""A structured array, whose dtype is named where it is made."""

# Variable is generic only from xarray 2026.12.
if TYPE_CHECKING:
    Variable: TypeAlias = xr.Variable[Any, Any, Any]  # type: ignore[type-arg, unused-ignore]
else:
    Variable = xr.Variable
