"""A result in one netCDF-4 file.

A checksum of the whole file follows its last byte, where netCDF's readers do not look. It is tested
before HDF5 opens the file, since HDF5 trusts the sizes and addresses that it reads.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import xarray as xr

from shapframe.core.files import locations
from shapframe.core.files.formats import RESULT, checksum
from shapframe.core.files.locations import Url
from shapframe.storage import layout

_MARK = b"shapframe crc32 "
_TRAILER_BYTES = len(_MARK) + 8
_BLOCK_BYTES = 1 << 20
_LARGEST_STRUCTURE = 1 << 26
"""A write of more bytes is that of an array's values, which HDF5 does not read back."""


def write(phi: xr.DataArray, path: Path | Url) -> None:
    with locations.new_file(path) as draft:
        dataset = layout.to_dataset(phi.compute())
        with locations.postponed_interrupt(), _ForgivingFile(draft) as file:
            dataset.to_netcdf(file, engine="h5netcdf")
        if file.failure:
            raise file.failure
        with draft.open("r+b") as written:
            written.write(_trailer(written, draft.stat().st_size))


class _ForgivingFile(io.FileIO):
    """Keeps an error of writing for later. Told of one, HDF5 cannot close the file, and crashes.

    HDF5 reads its own structures back, so those that are written after the error stay in memory.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        start, whole = self.tell(), memoryview(data).cast("B")
        with self._noting_failure():
            while self.tell() < start + len(whole) and not self.failure:
                super().write(whole[self.tell() - start :])
        if self.failure and len(whole) < _LARGEST_STRUCTURE:
            self._unwritten.append((start, bytes(whole)))
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        start, target = self.tell(), memoryview(buffer).cast("B")
        size = super().readinto(target)
        target[size:] = bytes(len(target) - size)
        for position, data in self._unwritten:
            first, last = max(start, position), min(start + len(target), position + len(data))
            if first < last:
                target[first - start : last - start] = data[first - position : last - position]
        return len(target)

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # A new one, since the traceback would keep a view of memory that HDF5 frees.
            self.failure = self.failure or OSError(error.errno, error.strerror)


def _trailer(file: BinaryIO, size: int) -> bytes:
    """What should follow the first `size` bytes of a file, which is left at that position."""
    file.seek(0)
    blocks = (file.read(min(_BLOCK_BYTES, size - start)) for start in range(0, size, _BLOCK_BYTES))
    return _MARK + checksum(blocks).encode()


def _is_verified(path: Path) -> bool:
    """Whether the file ends with a checksum. It is refused if that is not its own."""
    with path.open("rb") as file:
        size = file.seek(max(0, path.stat().st_size - _TRAILER_BYTES))
        trailer = file.read()
        if trailer.startswith(_MARK) and trailer != _trailer(file, size):
            raise ValueError("its content does not match its checksum")
    return trailer.startswith(_MARK)


@contextmanager
def opened(path: Path | Url) -> Iterator[xr.Dataset]:
    """Give the file's Dataset, undecoded, once its checksum has been tested."""
    with locations.downloaded(path) as file:
        is_verified = _is_verified(file)
        with xr.open_dataset(
            file, engine="h5netcdf", decode_cf=False, cache=False, phony_dims="access"
        ) as dataset:
            RESULT.require(dataset.attrs, path)
            if dataset.attrs["format_version"] == 1:
                layout.require_old_checksum(dataset, "text_checksum", _texts_and_scalars(dataset))
            elif not is_verified:
                raise ValueError("it lacks its checksum, as if another program had rewritten it")
            yield dataset


def _texts_and_scalars(dataset: xr.Dataset) -> Iterator[bytes]:
    """The variables of a file of version 1 for which HDF5 keeps no checksum. They stay loaded."""
    for name in sorted(dataset.variables, key=str):
        variable = dataset.variables[name]
        if variable.dtype.kind not in "biuf":
            yield "\0".join(variable.load().values.ravel().tolist()).encode()
        elif variable.size <= 1:
            yield variable.load().values.astype("<f8").tobytes()
