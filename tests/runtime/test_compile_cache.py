import collections
import sys
import types

import pytest
from numba import config

SOURCE = """
from shapframe.runtime.jit import kernel

@kernel
def first(values):
    return values[0] + 1
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Calls the kernel as a new process would, and tells whether it came from the disk."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    (source := tmp_path / "kernels.py").write_text(SOURCE)
    monkeypatch.setitem(sys.modules, "kernels", module := types.ModuleType("kernels"))

    def call(values):
        exec(compile(SOURCE, str(source), "exec"), vars(module))
        assert module.first(values) == values[0] + 1
        return bool(module.first.stats.cache_hits)

    return call


def flip_a_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda content: b""),
        ("nbi", lambda content: content[:-20]),
        ("nbc", lambda content: content[:100]),
        ("nbc", flip_a_byte),
    ],
)
def test_a_damaged_cache_is_rebuilt(run, tmp_path, suffix, damage):
    assert not run((1, 2))
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [run((1, 2)), run((1, 2))] == [False, True]


def test_a_cache_that_names_a_renamed_class_is_rebuilt(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "records", records := types.ModuleType("records"))
    records.Old = collections.namedtuple("Old", "a b", module="records")
    assert not run(records.Old(1, 2))
    del records.Old
    records.New = collections.namedtuple("New", "a b", module="records")
    assert [run(records.New(1, 2)), run(records.New(1, 2))] == [False, True]
