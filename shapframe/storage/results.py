"""Save and load results. `layout` makes a plain Dataset, which `netcdf` or `zarr_store` writes."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

import xarray as xr

from shapframe.core.files import locations
from shapframe.core.files.formats import RESULT
from shapframe.core.files.locations import Location, StorageOptions
from shapframe.errors import import_extra
from shapframe.result.schema import upgraded
from shapframe.runtime.progress import Progress, progress_bar
from shapframe.storage import layout

_NETCDF, _ZARR = (".nc", ".nc4", ".netcdf"), ".zarr"
_JSON_HINT = " A JSON file is read by sf.load_explainer, or by sf.load_model after model.save."


def save(
    phi: xr.DataArray,
    path: Location,
    *,
    storage_options: StorageOptions = None,
    progress: Progress = "auto",
) -> None:
    """Save a result as netCDF or Zarr.

    What was at `path` is replaced only once the new result is complete. A lazy result goes to
    Zarr partition by partition, and is gathered for netCDF.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    path : str or path-like
        A path or an fsspec URL. Its suffix names the format: ".nc" for netCDF, ".zarr" for Zarr.
    storage_options : dict, optional
        For a URL: the options of its fsspec file system, such as keys.
    progress : "auto" or bool, default "auto"
        "auto" shows the time spent once the save has taken two seconds.

    Returns
    -------
    None

    See Also
    --------
    load : Read it back.

    Examples
    --------
    >>> import shapframe as sf
    >>> import tempfile
    >>> phi = sf.from_values([[0.5, -1.0]], ["income", "debt"], base=1.0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sf.save(phi, f"{folder}/phi.nc")
    ...     loaded = sf.load(f"{folder}/phi.nc")
    >>> loaded.identical(phi)
    True
    """
    if not isinstance(phi, xr.DataArray):
        raise TypeError(
            f"Expected a result of `explain`, not {type(phi).__name__}. For a BoostedTrees, use "
            "model.save(path)."
        )
    file = locations.resolved(path, storage_options)
    with progress_bar(None, "Saving", progress):
        _backend(path).write(phi, file)


def load(
    path: Location,
    *,
    lazy: bool = False,
    storage_options: StorageOptions = None,
    progress: Progress = "auto",
) -> xr.DataArray:
    """Read what `save` wrote.

    Parameters
    ----------
    path : str or path-like
        A netCDF file (".nc") or a Zarr store (".zarr"), by its path or fsspec URL.
    lazy : bool, default False
        Leave a Zarr store's values on disk, as Dask arrays.
    storage_options : dict, optional
        For a URL: the options of its fsspec file system, such as keys.
    progress : "auto" or bool, default "auto"
        "auto" shows the time spent once loading has taken two seconds.

    Returns
    -------
    xarray.DataArray
        The result as it was saved.

    Raises
    ------
    FileFormatError
        If the file is truncated, damaged, not written by shapframe, or of a newer format.

    See Also
    --------
    save : Write a result.
    load_model : Read a saved model.

    Examples
    --------
    >>> import shapframe as sf
    >>> import tempfile
    >>> phi = sf.from_values([[0.5, -1.0]], ["income", "debt"], base=1.0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sf.save(phi, f"{folder}/phi.nc")
    ...     loaded = sf.load(f"{folder}/phi.nc")
    >>> sf.to_frame(loaded)
       income  debt
    0     0.5  -1.0
    """
    file, backend = locations.resolved(path, storage_options), _backend(path)
    if lazy:
        if _suffix(path) != _ZARR:
            raise ValueError("lazy=True reads only Zarr. Save the result with the suffix '.zarr'.")
        import_extra("dask.array", "dask")
    with (
        progress_bar(None, "Loading", progress),
        RESULT.reading(file),
        backend.opened(file) as dataset,
    ):
        return upgraded(layout.from_dataset(dataset, lazy))


def _suffix(path: Location) -> str:
    return Path(path).suffix.lower()


def _backend(path: Location) -> ModuleType:
    """The module that writes and opens this path's format. Its libraries load only now."""
    suffix = _suffix(path)
    if suffix not in (*_NETCDF, _ZARR):
        hint = _JSON_HINT if suffix == ".json" else ""
        raise ValueError(
            f"The suffix of {str(path)!r} names no format. Use '.nc' for netCDF or '.zarr' for "
            f"Zarr.{hint}"
        )
    for library in ("zarr", "fsspec") if suffix == _ZARR else ("h5netcdf", "h5py"):
        import_extra(library, "io")
    return import_module(f"shapframe.storage.{'zarr_store' if suffix == _ZARR else 'netcdf'}")
