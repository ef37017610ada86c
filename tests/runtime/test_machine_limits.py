"""Threads and memory stay within what the container and the user allow."""

import builtins
import os
import re

import pytest

from shapframe.runtime import memory, threads

V2 = "/sys/fs/cgroup/cpu.max"
QUOTA, PERIOD = (f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us" for name in ("quota", "period"))


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A machine of eight cores. The files that are put in the dict are its only cgroup files."""
    files, exists, opener = {}, os.path.exists, open

    def redirected(path):
        if not str(path).startswith("/sys/fs/cgroup"):
            return path
        if str(path) in files:
            (tmp_path / os.path.basename(path)).write_text(f"{files[str(path)]}\n")
        return tmp_path / os.path.basename(path)

    monkeypatch.setattr(os.path, "exists", lambda path: exists(redirected(path)))
    monkeypatch.setattr(builtins, "open", lambda path, *a, **k: opener(redirected(path), *a, **k))
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    threads._usable_cores.cache_clear()
    yield files
    threads._usable_cores.cache_clear()


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({V2: "max 100000"}, 8),
        ({V2: "300000 100000"}, 3),
        ({V2: "125000 50000"}, 3),
        ({V2: "10000 100000"}, 1),
        ({V2: "6400000 100000"}, 8),
        ({QUOTA: 200000, PERIOD: 100000}, 2),
        ({QUOTA: -1, PERIOD: 100000}, 8),
    ],
)
def test_every_core_means_those_within_the_quota(files, cores, cgroups):
    cgroups |= files
    assert threads.thread_count(None) == threads.thread_count(-1) == cores
    assert threads.thread_count(-2) == max(1, cores - 1)
    assert threads.thread_count(16) == 16


@pytest.mark.parametrize(
    ("setting", "cores"), [("1", 1), (" 3 ", 3), ("4,2", 4), ("64", 8), ("", 8), ("0", 8), ("x", 8)]
)
def test_omp_num_threads_lowers_the_default(setting, cores, cgroups, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert (threads.thread_count(None), threads.thread_count(6)) == (cores, 6)


@pytest.mark.parametrize("version", [0, 1])
def test_memory_is_the_containers(version, tmp_path, monkeypatch):
    files = [tmp_path / "memory.max", tmp_path / "memory.limit_in_bytes"]
    files[0].write_text("max\n")
    files[version].write_text("123456789\n")
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", files)
    assert memory.installed_memory() == 123_456_789


@pytest.mark.parametrize("values", [100_000_001, 112_000_000, 10**11])
def test_a_refusal_needs_more_than_the_limit_that_it_states(values, monkeypatch):
    monkeypatch.setattr(memory, "installed_memory", lambda: 1e9)
    with pytest.raises(MemoryError, match="four fifths") as refusal:
        memory.require_room((values,), "It", "")
    needed, limit = map(float, re.findall(r"([\d.]+) GB", str(refusal.value)))
    assert needed > limit == 0.8
