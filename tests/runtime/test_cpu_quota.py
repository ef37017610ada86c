"""The default number of threads stays within a container's CPU quota."""

import os

import pytest

from shapframe.runtime import threads


@pytest.mark.parametrize(
    ("cpu_max", "cores"),
    [
        (None, 8),
        ("max 100000", 8),
        ("300000 100000", 3),
        ("125000 50000", 3),
        ("10000 100000", 1),
        ("6400000 100000", 8),
    ],
)
def test_every_core_means_those_within_the_quota(cpu_max, cores, tmp_path, monkeypatch):
    limit_file = tmp_path / "cpu.max"
    if cpu_max:
        limit_file.write_text(f"{cpu_max}\n")
    monkeypatch.setattr(threads, "_CONTAINER_LIMIT", limit_file)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert threads.thread_count(None) == threads.thread_count(-1) == cores
    assert threads.thread_count(-2) == max(1, cores - 1)
    assert threads.thread_count(16) == 16
