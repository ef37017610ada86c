"""Short `nogil` tasks on a thread pool.

Each call, or `shared_pool` block, owns its pool, so nothing is shared with a forked child or with
the caller's other threads. The calling thread only waits, so it answers Ctrl-C as soon as the
running tasks end.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_SERIAL = ContextVar("serial", default=False)
_SHARED: ContextVar[tuple[int, ThreadPoolExecutor] | None] = ContextVar("shared", default=None)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep the calling thread's work on that thread, whatever `n_jobs` it was prepared with."""
    token = _SERIAL.set(True)
    try:
        yield
    finally:
        _SERIAL.reset(token)


@contextmanager
def shared_pool(threads: int) -> Iterator[None]:
    """Start threads once for all of the calling thread's runs with this many, not once for each."""
    if threads == 1 or _SERIAL.get():
        yield
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="shapframe")
    token = _SHARED.set((threads, pool))
    try:
        yield
    finally:
        _SHARED.reset(token)
        pool.shutdown(cancel_futures=True)


@cache
def _usable_cores(process: int) -> int:
    """The cores within a process's affinity and its container's quota, counted once."""
    import joblib  # It takes longer to import than a small explanation does to run.

    return joblib.cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """The number of threads to use. None and -1 mean every usable core, -2 all but one, and so on.

    `OMP_NUM_THREADS` lowers the number of usable cores, as it does for the model libraries.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0. Pass a number of threads, or None for every core.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    usable = _usable_cores(os.getpid())
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit):
        usable = min(usable, int(limit))
    return max(1, usable + 1 + (n_jobs or -1))


def spans(total: int, size: int) -> list[slice]:
    """Cut `range(total)` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def cuts(costs: NDArray[Any], limit: float) -> list[slice]:
    """Cut items into consecutive slices that each cost about `limit`."""
    starts = np.flatnonzero(np.diff((np.cumsum(costs) - costs) // limit, prepend=-1)).tolist()
    return [slice(start, stop) for start, stop in pairwise([*starts, len(costs)])]


def run(
    work: Callable[[Task], Outcome], tasks: Sequence[Task], n_jobs: int | None
) -> Iterator[Outcome]:
    """Yield `work(task)` for each task, in order."""
    threads = min(thread_count(n_jobs), len(tasks))
    if threads <= 1 or _SERIAL.get():
        yield from map(work, tasks)
        return
    if (shared := _SHARED.get()) and shared[0] == thread_count(n_jobs):
        yield from shared[1].map(work, tasks)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="shapframe")
    try:
        yield from pool.map(work, tasks)
    finally:
        pool.shutdown(cancel_futures=True)


def run_all(work: Callable[[Task], object], tasks: Sequence[Task], n_jobs: int | None) -> None:
    """Run tasks that write their own output."""
    if len(tasks) == 1 and n_jobs != 0:
        work(tasks[0])
        return
    for _ in run(work, tasks, n_jobs):
        pass
