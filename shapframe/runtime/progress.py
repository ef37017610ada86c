"""A progress bar that stays hidden on short work."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

from shapframe.errors import require_choice

Progress = bool | Literal["auto"]
ProgressCallback = Callable[[float], None]
"""Reports that this much more of the work is done."""

PATIENCE = 2.0
"""Seconds of work before `progress="auto"` shows the bar."""

_SILENCED = ContextVar("silenced", default=False)
"""Inside work that is to show no bar, its steps show none either."""
_TICK = 0.5
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_UNMEASURED_FORMAT = "{desc}: {elapsed}"


def silent(amount: float) -> None:
    """The `ProgressCallback` of work that nobody watches."""


def part_of(advance: ProgressCallback, share: float) -> ProgressCallback:
    """The `ProgressCallback` of a piece of work that counts to 1 and is `share` of the whole."""
    return lambda amount: advance(amount * share)


@contextmanager
def progress_bar(
    total: float | None, label: str, progress: Progress = "auto"
) -> Iterator[ProgressCallback]:
    """Give a `ProgressCallback` towards `total`. Without a total, only the time is shown.

    A clock shows the bar and keeps it moving while one long step reports nothing.
    """
    require_choice("progress", progress, ["auto", True, False])
    if not progress or _SILENCED.get():
        token = _SILENCED.set(True)
        try:
            yield silent
        finally:
            _SILENCED.reset(token)
        return
    bar = _Bar(total, label, progress)
    try:
        if total != 1:  # For a request of one row, starting a thread is a cost that shows.
            threading.Thread(target=bar.tick, name="shapframe-progress", daemon=True).start()
        yield bar.advance
    finally:
        bar.close()


class _Bar:
    """Opens tqdm's bar once it is due."""

    def __init__(self, total: float | None, label: str, progress: Progress) -> None:
        self.total, self.label, self.forced = total, label, progress is True
        self.started, self.done = time.monotonic(), 0.0
        self.display: Any = None
        self.lock, self.closed = threading.Lock(), threading.Event()

    def advance(self, amount: float) -> None:
        with self.lock:
            self.done = min(self.total or 0, self.done + amount)
            if self.display is not None:
                self.display.update(self.done - self.display.n)
            elif self._is_due():
                self._open()

    def tick(self) -> None:
        while not self.closed.wait(_TICK):
            self.advance(0)

    def close(self) -> None:
        self.closed.set()
        with self.lock:
            if self.display is not None:
                self.display.close()

    def _is_due(self) -> bool:
        is_slow = time.monotonic() - self.started >= PATIENCE and self.done != self.total
        return (self.forced or is_slow) and not self.closed.is_set()

    def _open(self) -> None:
        from tqdm.auto import tqdm

        self.display = tqdm(
            total=self.total,
            initial=self.done,
            desc=self.label,
            leave=False,
            miniters=0,  # An update by nothing redraws the clock.
            smoothing=0,
            bar_format=_FORMAT if self.total else _UNMEASURED_FORMAT,
        )
