"""A result in a Zarr store: a directory with a file for each chunk of rows."""

import json
import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from shapframe.core.files import atomic, urls
from shapframe.core.files.formats import RESULT
from shapframe.core.files.urls import Url
from shapframe.storage.results import layout

NEEDS = ("zarr",)

_METADATA = "zarr.json"
_CHUNK_VALUES = 1 << 20


def write(phi: xr.DataArray, path: Path | Url) -> None:
    from zarr.codecs import ZstdCodec

    _require_replaceable(path)
    dataset, chunks = layout.to_dataset(phi), _chunk_sizes(phi)
    encoding = {}
    for name, variable in dataset.variables.items():
        chunk_shape = tuple(chunks.get(dim, max(1, size)) for dim, size in variable.sizes.items())
        encoding[name] = {"chunks": chunk_shape, "compressors": [ZstdCodec(level=1, checksum=True)]}
        if variable.chunks is not None:  # So that no two tasks write to one chunk.
            variable.data = variable.data.rechunk(chunk_shape, method="tasks")
    with _new_store(path) as store:
        # Zarr fills in an absent chunk silently. With all of them written, a loss shows.
        dataset.to_zarr(
            store, encoding=encoding, zarr_format=3, consolidated=False, write_empty_chunks=True
        )
        _require_replaceable(path)


@contextmanager
def _new_store(path: Path | Url) -> Iterator[Any]:
    """A store to write to. It takes the place of `path` if the block ends without error."""
    from shapframe.storage.results.draft_store import DraftStore

    if isinstance(path, Url):
        with urls.new_prefix(path, _METADATA) as prefix:
            yield _store_at(prefix, read_only=False)
    else:
        with atomic.new_directory(path) as draft:
            draft.mkdir()
            yield DraftStore(draft)


def _store_at(url: Url, read_only: bool) -> Any:
    from zarr.storage import FsspecStore

    return FsspecStore.from_url(url.text, dict(url.options), read_only=read_only)


def _chunk_sizes(phi: xr.DataArray) -> dict[Hashable, int]:
    """Chunks hold whole rows, and no more than a lazy result's largest partition."""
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
    return json.loads((path / _METADATA).read_text("utf-8"))["attributes"]


@contextmanager
def opened(path: Path | Url) -> Iterator[xr.Dataset]:
    import zarr

    store = _store_at(path, read_only=True) if isinstance(path, Url) else path
    group = zarr.open_group(store, mode="r", use_consolidated=False)
    RESULT.require(dict(group.attrs), path)
    for name, array in group.arrays():
        if array.size and (lost := array.nchunks - array.nchunks_initialized):
            raise ValueError(f"{name!r} lacks {lost} of its {array.nchunks} chunks")
    yield xr.open_dataset(store, engine="zarr", decode_cf=False, cache=False, consolidated=False)
