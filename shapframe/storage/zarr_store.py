"""A result in a Zarr store, a folder with a file for each chunk. Importing this loads Zarr.

Each chunk ends with a checksum, and one in the store's attributes covers all the metadata.
"""

import asyncio
import json
import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import xarray as xr
import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.local import LocalFileSystem
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import FsspecStore

from shapframe.core.files import locations
from shapframe.core.files.formats import RESULT, checksum, compact_json, require_checksum
from shapframe.core.files.locations import Url
from shapframe.storage import layout

_METADATA = "zarr.json"
_CHUNK_VALUES = 1 << 20


def write(phi: xr.DataArray, path: Path | Url) -> None:
    _require_replaceable(path)
    dataset, chunks = layout.to_dataset(phi), _chunk_sizes(phi)
    encoding = {}
    for name, variable in dataset.variables.items():
        chunk_shape = tuple(chunks.get(dim, max(1, size)) for dim, size in variable.sizes.items())
        encoding[name] = {"chunks": chunk_shape, "compressors": [ZstdCodec(level=1), Crc32cCodec()]}
        if variable.chunks is not None:  # So that no two tasks write to one chunk.
            variable.data = variable.data.rechunk(chunk_shape, method="tasks")
    with locations.new_folder(path, _METADATA) as draft:
        store = _store(draft, read_only=False)
        # Zarr fills in an absent chunk silently. With all of them written, a loss shows.
        dataset.to_zarr(
            store, encoding=encoding, zarr_format=3, consolidated=False, write_empty_chunks=True
        )
        group = zarr.open_group(store, mode="r+", zarr_format=3, use_consolidated=False)
        group.attrs["checksum"] = checksum(_metadata(draft, dataset.attrs))
        _require_replaceable(path)


@contextmanager
def opened(path: Path | Url) -> Iterator[xr.Dataset]:
    """Give the store's Dataset, undecoded, once its metadata has been tested."""
    attributes = _attributes(path)
    RESULT.require(attributes, path)
    require_checksum(attributes, _metadata(path, attributes))
    store = _store(path, read_only=True) if isinstance(path, Url) else path
    for name, array in zarr.open_group(store, mode="r", use_consolidated=False).arrays():
        if array.size and (lost := array.nchunks - array.nchunks_initialized):
            raise ValueError(f"{name!r} lacks {lost} of its {array.nchunks} chunks")
    yield xr.open_dataset(store, engine="zarr", decode_cf=False, cache=False, consolidated=False)


def _metadata(path: Path | Url, attributes: Mapping[str, Any]) -> Iterator[bytes]:
    """What the store's checksum covers: its header, its manifest and each array's metadata."""
    yield compact_json([attributes[key] for key in (*RESULT.header(), "manifest")])
    names = layout.stored_names(attributes)
    try:
        yield from locations.read_each(path, (f"{name}/{_METADATA}" for name in names))
    except FileNotFoundError:
        lost = next(name for name in names if not (path / name / _METADATA).exists())
        raise ValueError(f"it lacks the array {lost!r}") from None


def _store(location: Path | Url, read_only: bool) -> Any:
    if isinstance(location, Path):
        wrapper = AsyncFileSystemWrapper(LocalFileSystem(), True)
        return FolderStore(wrapper, read_only, str(location))
    system, path = location.located()
    if locations.is_object_store(system):
        store = FsspecStore.from_url(location.text, dict(location.options), read_only=read_only)
        store.fs.invalidate_cache()
        return store
    # One connection, as to an FTP server, serves one request at a time.
    return FolderStore(AsyncFileSystemWrapper(system, True, semaphore=_Lock()), read_only, path)


class _Lock(asyncio.Lock):
    """A lock of which each worker gets a new one."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


class FolderStore(FsspecStore):  # type: ignore[misc]
    """A store on a file system with folders. It makes those inside it, but never its own.

    After Ctrl-C or a failure, threads and workers may go on writing chunks. Once the draft is
    deleted those writes fail, where Zarr's local store would bring the folder back.
    """

    async def set(self, key: str, value: Any) -> None:
        for folder in reversed(PurePosixPath(key).parents[:-1]):
            if not await self.fs._exists(path := f"{self.path}/{folder}"):
                try:
                    await self.fs._mkdir(path, create_parents=False)
                except Exception:  # Each file system has its own error if another task was first.
                    if not await self.fs._exists(path):
                        raise
        await super().set(key, value)


def _chunk_sizes(phi: xr.DataArray) -> dict[Hashable, int]:
    """Chunks hold whole rows, and no more of them than a lazy result's largest partition."""
    if not phi.sizes.get("sample"):
        return {}
    width = math.prod(size for dim, size in phi.sizes.items() if dim != "sample")
    largest = max(phi.variable.chunksizes.get("sample", [phi.sizes["sample"]]))
    pieces = max(1, math.ceil(largest * width / _CHUNK_VALUES))
    return {"sample": math.ceil(largest / pieces)}


def _require_replaceable(path: Path | Url) -> None:
    """Refuse to delete anything that a save did not write."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    try:
        attributes = _attributes(path)
        is_result = attributes["format"] == RESULT.name
        written = {_METADATA, ".DS_Store", *layout.stored_names(attributes)}
    except (OSError, ValueError, LookupError, TypeError):
        is_result = False
    if not is_result:
        raise FileExistsError(
            f"{path} exists and is not a saved result, so it is left alone. Choose another path."
        )
    if extras := sorted({entry.name for entry in path.iterdir()} - written):
        raise FileExistsError(
            f"{path} also holds {extras[0]!r}, which is no part of the saved result, so it is "
            "left alone. Choose another path."
        )


def _attributes(path: Path | Url) -> Any:
    return json.loads((path / _METADATA).read_bytes())["attributes"]
