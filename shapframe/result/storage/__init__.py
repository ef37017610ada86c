"""Save and load results. `layout` makes a plain Dataset, which `netcdf` or `stores` writes."""

from pathlib import Path
from types import ModuleType

import xarray as xr

from shapframe.core.files import atomic
from shapframe.core.files.formats import RESULT, Location
from shapframe.errors import import_extra
from shapframe.result.storage import layout, netcdf, stores

_BACKENDS = {".nc": netcdf, ".nc4": netcdf, ".netcdf": netcdf, ".zarr": stores}


def save(phi: xr.DataArray, path: Location) -> None:
    """Save a result, or any selection of one, as netCDF (".nc") or Zarr (".zarr").

    What was at `path` is replaced only once the new result is complete. A lazy result goes to
    Zarr partition by partition, and is gathered for netCDF.
    """
    if not isinstance(phi, xr.DataArray):
        raise TypeError(
            f"Expected a result of `explain`, not {type(phi).__name__}. For a BoostedTrees, use "
            "model.save(path)."
        )
    _backend(path).write(phi, atomic.resolved(path))


def load(path: Location, *, lazy: bool = False) -> xr.DataArray:
    """Read what `save` wrote.

    `lazy=True` leaves a Zarr store's values on disk, as Dask arrays. Raises `FileFormatError` if
    the file is truncated, foreign or of a newer format.
    """
    backend, file = _backend(path), atomic.resolved(path)
    if lazy:
        if backend is not stores:
            raise ValueError("lazy=True reads only Zarr. Save the result with the suffix '.zarr'.")
        import_extra("dask.array", "dask")
    with RESULT.reading(file), backend.opened(file) as dataset:
        return layout.from_dataset(dataset, lazy)


def _backend(path: Location) -> ModuleType:
    suffix = Path(path).suffix.lower()
    if suffix not in _BACKENDS:
        hint = " For a model, use model.save and sf.load_model." if suffix == ".json" else ""
        raise ValueError(
            f"The suffix of {str(path)!r} names no format. Use '.nc' for netCDF or '.zarr' for "
            f"Zarr.{hint}"
        )
    backend = _BACKENDS[suffix]
    for module in backend.NEEDS:
        import_extra(module, "io")
    return backend
