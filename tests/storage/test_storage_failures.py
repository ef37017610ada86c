"""Interrupts, full disks and damaged bytes."""

import asyncio
import errno
import signal
import weakref
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import shapframe as sf
from shapframe.storage.zarr_store import FolderStore

PHI = sf.from_values(np.arange(8.0).reshape(4, 2), ["income", "debt_ratio"], base=1.0)


def test_ctrl_c_in_a_finalizer_still_stops_a_netcdf_save(tmp_path, monkeypatch, ctrl_c):
    PHI.xai.save(path := tmp_path / "phi.nc")
    write, handler = xr.Dataset.to_netcdf, signal.getsignal(signal.SIGINT)

    def interrupted(*arguments, **options):
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
        write(*arguments, **options)

    monkeypatch.setattr(xr.Dataset, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        PHI[:2].xai.save(path)
    assert sf.load(path).identical(PHI)
    assert list(tmp_path.iterdir()) == [path]
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_chunk_that_is_written_after_ctrl_c_leaves_no_folder(tmp_path, monkeypatch):
    late, write = [], FolderStore.set

    async def interrupted(store, key, value):
        if not key.startswith("phi/c"):
            return await write(store, key, value)
        late.append(write(store, key, value))
        raise InterruptedError

    monkeypatch.setattr(FolderStore, "set", interrupted)
    with pytest.raises(InterruptedError):
        PHI.xai.save(tmp_path / "phi.zarr")
    with pytest.raises(FileNotFoundError):
        asyncio.run(late[0])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("saved", "damaged"),
    [
        (b"debt_ratio", b"debt_ratiX"),
        (b'"name": "phi"', b'"name": "chi"'),
        (np.float64(1234.5).tobytes(), bytes(8)),
    ],
)
def test_damaged_text_or_a_damaged_single_number_in_netcdf_is_noticed(tmp_path, saved, damaged):
    sf.from_values([[0.5, 2.0]], ["age", "debt_ratio"], base=1234.5).xai.save(
        path := tmp_path / "phi.nc"
    )
    assert saved in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(saved, damaged))
    with pytest.raises(sf.FileFormatError, match="checksum"):
        sf.load(path)


def test_a_damaged_manifest_in_zarr_is_noticed(tmp_path):
    PHI.xai.save(path := tmp_path / "phi.zarr")
    attrs = zarr.open_group(path).attrs
    attrs["manifest"] = attrs["manifest"].replace('"name": "phi"', '"name": "chi"')
    with pytest.raises(sf.FileFormatError, match="checksum"):
        sf.load(path)


@pytest.mark.parametrize("damaged", [b"logistic(", b'"name": "phi"'])
def test_the_partial_checksums_of_version_1_are_still_tested(damaged, tmp_path):
    content = (Path(__file__).parents[1] / "data" / "result-1-calibrated.nc").read_bytes()
    (path := tmp_path / "phi.nc").write_bytes(content.replace(damaged, damaged.upper()))
    with pytest.raises(sf.FileFormatError, match="checksum"):
        sf.load(path)


def test_a_netcdf_file_that_has_lost_its_checksum_is_refused(tmp_path):
    PHI.xai.save(path := tmp_path / "phi.nc")
    path.write_bytes(path.read_bytes()[:-24])
    with pytest.raises(sf.FileFormatError, match="lacks its checksum"):
        sf.load(path)


ROWS = pd.DataFrame({"x": [1.5, 2, 3, 4], "home": list("aabb"), "y": [0.0, 1, 10, 12]})


def saved_object(name, n_rows=4):
    """Something to save under this name, and a function from its file to a result."""
    rows = ROWS.sample(n_rows, replace=n_rows > 4, random_state=0).reset_index(drop=True)
    model = rows.xai.fit("y", n_trees=1, min_leaf=1, keep_background=n_rows)
    if name == "model.json":
        return model, lambda path: sf.explain(ROWS, sf.load_model(path))
    if name == "explainer.json":
        return sf.Explainer(model), lambda path: sf.load_explainer(path)(ROWS)
    return sf.explain(rows.rename(index="row {}".format), model).xai, sf.load


NAMES = ["phi.nc", "phi.zarr", "model.json", "explainer.json"]


@pytest.mark.parametrize("name", NAMES)
def test_no_changed_bit_loads_as_other_data(name, tmp_path):
    saved, load = saved_object(name)
    saved.save(path := tmp_path / name)
    expected, random = load(path), np.random.default_rng(0)
    files = [path] if path.is_file() else [*path.glob("zarr.json"), *path.glob("[ps]*/**/*")]
    files = sorted(filter(Path.is_file, files))
    refusals = attempts = 0
    for file in files:
        whole = file.read_bytes()
        for position in random.integers(len(whole), size=4 if path.is_dir() else 300):
            damaged = bytearray(whole)
            damaged[position] ^= 1 << random.integers(8)
            file.write_bytes(damaged)
            attempts, refusals = attempts + 1, refusals + 1
            with suppress(sf.FileFormatError):
                assert load(path).identical(expected)
                refusals -= 1
        file.write_bytes(whole)
    assert refusals > 0.9 * attempts


def test_a_changed_chunk_shape_is_refused_before_anything_is_allocated(tmp_path):
    PHI.xai.save(path := tmp_path / "phi.zarr")
    metadata = path / "phi" / "zarr.json"
    metadata.write_text(metadata.read_text().replace(" 4,", " 4000000000000,"))
    for lazy in (False, True):
        with pytest.raises(sf.FileFormatError, match="checksum"):
            sf.load(path, lazy=lazy)


@contextmanager
def largest_file(size):
    """Writing past this size fails, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("prefix", ["", "local://"])
@pytest.mark.parametrize("name", NAMES)
def test_a_full_disk_raises_and_leaves_the_old_file(name, prefix, tmp_path):
    (old, load), (new, _) = saved_object(name), saved_object(name, 3000)
    new.save(path := f"{prefix}{tmp_path}/{name}")
    size = max(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
    old.save(path)
    expected = load(path)
    for room in (0, size // 2, size - 1):
        with pytest.raises(OSError, match=rf"Errno {errno.EFBIG}\b"), largest_file(room):
            new.save(path)
    assert load(path).identical(expected)
    assert [entry.name for entry in tmp_path.iterdir()] == [name]
