"""Saving at URLs whose file systems have folders, against stand-ins on the local disk."""

import pickle
import shutil
import threading
import time
from pathlib import Path

import fsspec
import pytest

import shapframe as sf

PHI = sf.from_values([[0.5, -1.0], [2.0, 3.0]], ["income", "debt"], base=1.0)


class Server(fsspec.AbstractFileSystem):
    """Like SFTP: it needs its folders made, cannot copy, and takes only its own options."""

    protocol, root_marker, cachable = "server", "/", False
    busy, free_bytes = threading.Lock(), 1e9

    def __init__(self, password):
        super().__init__()

    def info(self, path):
        kind = "directory" if Path(path).is_dir() else "file"
        return {"name": path, "size": Path(path).stat().st_size, "type": kind}

    def ls(self, path, detail=True, **options):
        paths = [path] if Path(path).is_file() else list(map(str, Path(path).iterdir()))
        return list(map(self.info, paths)) if detail else paths

    def mkdir(self, path, create_parents=True):
        Path(path).mkdir(parents=create_parents)

    def makedirs(self, path, exist_ok=False):
        Path(path).mkdir(parents=True, exist_ok=exist_ok)

    def rmdir(self, path):
        Path(path).rmdir()

    def _rm(self, path):
        Path(path).unlink()

    def _open(self, path, mode="rb", **options):
        return open(path, mode)

    def pipe_file(self, path, value, **options):
        assert self.busy.acquire(blocking=False), "two requests on one connection"
        time.sleep(0.001)
        self.busy.release()
        Path(path).write_bytes(value[: int(self.free_bytes)])
        if len(value) > self.free_bytes:
            raise OSError("The server's disk is full")

    def put_file(self, local, path):
        self.pipe_file(path, Path(local).read_bytes())

    def mv(self, old, new):
        assert not Path(new).exists()
        Path(old).rename(new)


class CopyingServer(Server):
    """It has folders, but no rename."""

    protocol, mv = "copying", fsspec.AbstractFileSystem.mv

    def cp_file(self, source, target):
        shutil.copyfile(source, target)


for system in (Server, CopyingServer):
    fsspec.register_implementation(system.protocol, system, clobber=True)
OPTIONS = {"storage_options": {"password": "testing"}}


@pytest.mark.parametrize("name", ["phi.nc", "phi[1].zarr"])
@pytest.mark.parametrize("protocol", ["server", "copying", "local"])
def test_folders_are_made_and_only_the_result_is_left(protocol, name, tmp_path):
    url, options = f"{protocol}://{tmp_path}/new/{name}", {} if protocol == "local" else OPTIONS
    for phi in (PHI.assign_coords(extra=1), PHI[:1]):
        sf.save(phi, url, **options)
        assert sf.load(url, **options).identical(phi)
    assert [entry.name for entry in (tmp_path / "new").iterdir()] == [name]
    assert not list(tmp_path.rglob("extra"))


@pytest.mark.parametrize("name", ["phi.nc", "phi.zarr"])
def test_a_full_server_keeps_the_old_result(name, tmp_path, monkeypatch):
    sf.save(PHI, url := f"server://{tmp_path}/{name}", **OPTIONS)
    monkeypatch.setattr(Server, "free_bytes", 100)
    with pytest.raises(OSError, match="disk is full"):
        sf.save(PHI[:1], url, **OPTIONS)
    assert sf.load(url, **OPTIONS).identical(PHI)
    assert [entry.name for entry in tmp_path.iterdir()] == [name]


def test_a_lazy_result_on_a_server_can_be_sent_to_workers(tmp_path):
    sf.save(PHI.chunk(sample=1), url := f"server://{tmp_path}/phi.zarr", **OPTIONS)
    lazy = sf.load(url, lazy=True, **OPTIONS)
    assert pickle.loads(pickle.dumps(lazy)).compute().identical(PHI)
