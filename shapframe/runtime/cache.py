"""Numba's cache of compiled code, made to rebuild itself."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


class RebuildingCache(FunctionCache):  # type: ignore[misc]
    """An entry that cannot be loaded counts as absent, so the function is compiled again.

    Its files may be damaged, or name a class that has since been renamed.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CompressedFiles(self._cache_file)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk only costs the next run its time.
            super().save_overload(signature, compiled)


class _CompressedFiles:
    """Compresses entries for zlib's checksum. Damaged machine code would load, and then crash."""

    def __init__(self, files: Any) -> None:
        self.files, self.flush = files, files.flush

    def save(self, key: Any, entry: Any) -> None:
        self.files.save(key, zlib.compress(dumps(entry), level=1))

    def load(self, key: Any) -> Any:
        entry = self.files.load(key)
        return pickle.loads(zlib.decompress(entry)) if isinstance(entry, bytes) else entry
