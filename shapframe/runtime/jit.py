"""The decorators of every compiled function.

Importing this module loads Numba, so modules with kernels are imported on first use.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core import event

from shapframe.runtime.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: it breaks the routing of NaN. No parallel=True: see `threads`.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile an entry point. It releases the GIL and is cached on disk."""
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # A function without a source file has no place in the cache.
        compiled._cache = KernelCache(function)
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It may not allocate arrays.

    Without reference counting, passing arrays to it costs nothing once it is inlined.
    """
    return numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first call is slow. Loading from the cache raises no event."""

    shown = False

    def on_start(self, started: Any) -> None:
        is_shapframe = str(started.data["dispatcher"].py_func.__module__).startswith("shapframe.")
        if is_shapframe and not self.shown:
            self.shown = True
            print("shapframe: compiling kernels; later runs load them from disk.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
