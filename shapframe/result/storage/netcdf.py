"""A result in one netCDF-4 file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from shapframe.core.files import atomic
from shapframe.core.files.formats import RESULT
from shapframe.result.storage import layout

NEEDS = ("h5netcdf", "h5py")


def write(phi: xr.DataArray, path: Path) -> None:
    with atomic.new_file(path) as draft:
        dataset = layout.to_dataset(phi.compute())
        encoding = {
            name: {"fletcher32": True}
            for name, variable in dataset.variables.items()
            if variable.dtype.kind != "O" and variable.size > 1
        }
        dataset.to_netcdf(draft, engine="h5netcdf", encoding=encoding)


@contextmanager
def opened(path: Path) -> Iterator[xr.Dataset]:
    with xr.open_dataset(
        path, engine="h5netcdf", decode_cf=False, cache=False, phony_dims="access"
    ) as dataset:
        RESULT.require(dataset.attrs, path)
        yield dataset
