"""Numba's cache of compiled code, made to read any folder and to rebuild what is out of date.

Numba has no public way to change its cache, so this module builds on `numba.core.caching`. Nothing
else does, and tests/runtime/test_compile_cache.py fails if a release of Numba changes it.
"""

import linecache
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from types import ModuleType
from typing import Any

from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    IndexDataCacheFile,
    _CacheLocator,
)
from numba.core.serialize import dumps

# Numba's own locators pass over a folder that they cannot write to.
_LOCATORS: list[Any] = [
    type(locator.__name__, (locator,), {"ensure_cache_path": lambda self: None})
    for locator in CompileResultCacheImpl._locator_classes
]


class _AnyFolder(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = _LOCATORS


class KernelCache(FunctionCache):  # type: ignore[misc]
    """An entry that is damaged or out of date counts as absent, so the kernel is compiled again."""

    _impl_class = _AnyFolder

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = zlib.crc32("".join(sorted(_sources(function.__globals__, set()))).encode())
        stamp = self._impl.locator.get_source_stamp(), sources
        self._cache_file = _Entries(function, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full or read-only disk only costs the next run its time.
            super().save_overload(signature, compiled)


class _Entries:
    """A kernel's files in the first folder that can be written, and in those that precede it."""

    def __init__(self, function: Callable[..., Any], name: str, stamp: object) -> None:
        self.function, self.name, self.stamp = function, name, stamp

    @cached_property
    def folders(self) -> list[Any]:
        folders = []
        for kind in _LOCATORS:
            if locator := kind.from_function(self.function, self.function.__code__.co_filename):
                folders.append(IndexDataCacheFile(locator.get_cache_path(), self.name, self.stamp))
                with suppress(OSError):
                    _CacheLocator.ensure_cache_path(locator)
                    break
        return folders

    def load(self, key: Any) -> Any:
        for folder in self.folders:
            try:
                if (compressed := folder.load(key)) is not None:
                    # The index is written apart, so it may point to the code of another kernel.
                    stamp, saved_key, entry = pickle.loads(zlib.decompress(compressed))
                    if (stamp, saved_key) == (self.stamp, key):
                        return entry
            except Exception:  # Unpickling a damaged file, or a renamed class, can raise anything.
                with suppress(OSError):
                    folder.flush()
        return None

    def save(self, key: Any, entry: Any) -> None:
        # Compressed for zlib's checksum: damaged machine code would load, and then crash.
        self.folders[-1].save(key, zlib.compress(dumps((self.stamp, key, entry)), level=1))

    def flush(self) -> None:
        self.folders[-1].flush()


def _sources(namespace: dict[str, Any], visited: set[str]) -> Iterator[str]:
    """The text and constants of a module, and of every module whose code it may compile in."""
    visited.add(namespace["__name__"])
    linecache.checkcache(file := namespace.get("__file__", ""))
    yield "".join(linecache.getlines(file, namespace))
    for name, value in list(namespace.items()):
        if isinstance(value, int | float):
            yield f"{name}={value}"
        elif (home := _compiled_from(value)) in sys.modules and home not in visited:
            yield from _sources(vars(sys.modules[home]), visited)


def _compiled_from(value: Any) -> str:
    """The module behind a compiled function, a named tuple or a module of such functions, or ""."""
    if isinstance(value, ModuleType):
        is_own = value.__name__.startswith("shapframe.") and not hasattr(value, "__path__")
        return value.__name__ if is_own and any(map(_is_compiled, vars(value).values())) else ""
    is_named_tuple = isinstance(value, type) and issubclass(value, tuple)
    return value.__module__ if is_named_tuple or _is_compiled(value) else ""


def _is_compiled(value: object) -> bool:
    return type(value).__name__ in ("CPUDispatcher", "_Intrinsic")
