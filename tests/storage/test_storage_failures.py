import asyncio
import signal
import weakref

import numpy as np
import pytest
import xarray as xr
import zarr

import shapframe as sf
from shapframe.storage.results.draft_store import DraftStore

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
    late, write = [], DraftStore.set

    async def interrupted(store, key, value):
        if not key.startswith("phi/c"):
            return await write(store, key, value)
        late.append(write(store, key, value))
        raise InterruptedError

    monkeypatch.setattr(DraftStore, "set", interrupted)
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
