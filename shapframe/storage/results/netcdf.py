"""A result in one netCDF-4 file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from shapframe._types import Variable
from shapframe.core.files import atomic, urls
from shapframe.core.files.formats import RESULT, checksum, require_checksum
from shapframe.core.files.urls import Url
from shapframe.runtime.interrupts import postponed_interrupt
from shapframe.storage.results import layout

NEEDS = ("h5netcdf", "h5py")


def write(phi: xr.DataArray, path: Path | Url) -> None:
    with atomic.new_file(path) as draft:
        dataset = layout.to_dataset(phi.compute())
        dataset.attrs["text_checksum"] = checksum(_unchecked_bytes(dataset))
        encoding = {
            name: {"fletcher32": True}
            for name, variable in dataset.variables.items()
            if _has_own_checksum(variable)
        }
        with postponed_interrupt():
            dataset.to_netcdf(draft, engine="h5netcdf", encoding=encoding)


@contextmanager
def opened(path: Path | Url) -> Iterator[xr.Dataset]:
    with (
        urls.downloaded(path) as file,
        xr.open_dataset(
            file, engine="h5netcdf", decode_cf=False, cache=False, phony_dims="access"
        ) as dataset,
    ):
        RESULT.require(dataset.attrs, path)
        require_checksum(dataset.attrs, "text_checksum", _unchecked_bytes(dataset))
        yield dataset


def _has_own_checksum(variable: Variable) -> bool:
    """HDF5 keeps one only for arrays of numbers."""
    return variable.dtype.kind in "biuf" and variable.size > 1


def _unchecked_bytes(dataset: xr.Dataset) -> Iterator[bytes]:
    """The text and the single numbers, in the order of their names. They stay loaded."""
    for name in sorted(dataset.variables, key=str):
        variable = dataset.variables[name]
        if not _has_own_checksum(variable):
            values = variable.load().values.ravel()
            if values.dtype.kind in "biuf":
                yield values.astype("<f8").tobytes()
            else:
                yield "\0".join(values.tolist()).encode()
