"""Timing that the benchmarks share."""

import statistics
import time
from collections.abc import Callable
from typing import Any


def best_time(work: Callable[[], Any], repeats: int = 5, patience: float = 10) -> tuple[float, Any]:
    """The shortest of several runs, in seconds, and the last result. Slow work repeats less."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < patience:
        result = None  # Free the previous one first.
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def time_ratio(work: Callable[[], Any], other: Callable[[], Any], rounds: int = 7) -> float:
    """The median of one's time over the other's. They alternate, so both meet the same load."""
    return statistics.median(best_time(work, 1)[0] / best_time(other, 1)[0] for _ in range(rounds))
