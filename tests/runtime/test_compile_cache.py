import collections
import errno
import importlib
import sys
import tempfile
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
    return content[:middle] + bytes([content[middle] ^ 255]) + content[middle + 1 :]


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


def test_a_cache_that_has_become_read_only_is_still_read(run, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    assert not run((1, 2))
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # Permissions do not bind root.
    assert run((1, 2))


def test_what_a_read_only_cache_lacks_is_kept_in_the_next_folder(run, tmp_path, monkeypatch):
    def refuse_the_first(dir):
        if "cache" in dir.removeprefix(str(tmp_path)).split("/"):
            raise PermissionError
        return create(dir=dir)

    assert not run((1, 2))
    create = tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse_the_first)
    assert [run((1, 2)), run((1.0, 2.0)), run((1.0, 2.0))] == [True, False, True]
    assert len(list((tmp_path / "__pycache__").glob("*.nbc"))) == 1


def test_a_kernel_is_rebuilt_when_what_it_inlines_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    jit = "from shapframe.runtime.jit import helper, kernel\n"
    sources = {
        "far_constant": "STEP = 1",
        "far_helper": f"{jit}@helper\ndef twice(x): return 2 * x",
        "near_helper": f"{jit}from far_helper import twice\nfrom far_constant import STEP\n"
        "@helper\ndef odd(x): return twice(x) + STEP",
        "inlining": f"{jit}from near_helper import odd\n@kernel\ndef entry(x): return odd(x)",
    }

    def run(**edits):
        sources.update({name: sources[name].replace(*edit) for name, edit in edits.items()})
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        entry = importlib.import_module("inlining").entry
        outcome = entry(10), bool(entry.stats.cache_hits)
        for name in sources:
            del sys.modules[name]
        return outcome

    assert [run(), run()] == [(21, False), (21, True)]
    assert run(far_helper=("2 *", "20 *")) == (201, False)
    assert [run(far_constant=("1", "15")), run()] == [(215, False), (215, True)]
