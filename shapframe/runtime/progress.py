"""A progress bar that stays hidden on short work."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from shapframe.errors import require_choice

Progress = bool | Literal["auto"]
ProgressCallback = Callable[[float], None]
"""Reports that this much more of the work is done."""

PATIENCE = 2.0
"""Seconds of work before `progress="auto"` shows the bar."""

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def silent(amount: float) -> None:
    """The `ProgressCallback` of work that nobody watches."""


def part_of(advance: ProgressCallback, share: float) -> ProgressCallback:
    """The `ProgressCallback` of a piece of work that counts to 1 and is `share` of the whole."""
    return lambda amount: advance(amount * share)


@contextmanager
def progress_bar(
    total: float, label: str, progress: Progress = "auto"
) -> Iterator[ProgressCallback]:
    """Give a `ProgressCallback` towards `total`. Call it from one thread."""
    require_choice("progress", progress, ["auto", True, False])
    due = time.monotonic() + (PATIENCE if progress == "auto" else 0)
    done = 0.0
    bar: Any = None

    def advance(amount: float) -> None:
        nonlocal bar, done
        done = min(total, done + amount)
        if bar is not None:
            bar.update(done - bar.n)
        elif progress is True or (time.monotonic() >= due and done < total):
            from tqdm.auto import tqdm

            bar = tqdm(total=total, initial=done, desc=label, leave=False, bar_format=_FORMAT)

    try:
        yield advance if progress else silent
    finally:
        if bar is not None:
            bar.close()
