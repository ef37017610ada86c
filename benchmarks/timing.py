"""Clocks, and a process in which work may fail or run out of time without ending the run."""

import contextlib
import io
import os
import statistics
import sys
import time
import warnings

import numpy as np
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from numba.core.event import install_timer
from threadpoolctl import threadpool_limits

SMOKE = "BENCHMARK_SMOKE" in os.environ


def size(full, smoke):
    return smoke if SMOKE else full


def wall_time(work, patience=1.5, clock=time.perf_counter):
    """The least seconds of the runs that start within `patience` seconds, and the result.

    A first run that spent over a twentieth of its time on compiling or loading kernels is not
    counted.
    """

    def run():
        start = clock()
        result = work()
        return clock() - start, result

    compiling = []
    with install_timer("numba:compiler_lock", compiling.append):
        seconds, result = run()
    times = [] if sum(compiling) > seconds / 20 else [seconds]
    while not times or (sum(times) < size(patience, 0) and len(times) < 50):
        del result  # Its memory is free for the next run.
        seconds, result = run()
        times.append(seconds)
    return min(times), result


def processor_time(work, patience=1.5):
    """As `wall_time`, but in processor time on one thread."""
    with threadpool_limits(1):
        return wall_time(work, patience, time.process_time)


def median_times(*callers):
    """For each pair of a function and its inputs, the median processor time of a call.

    The functions take turns, so that they meet the same load, and their first calls do not count.
    """
    functions, inputs = zip(*callers, strict=True)
    times = [[] for _ in functions]
    with threadpool_limits(1):
        for turn in zip(*inputs, strict=True):
            for function, argument, seconds in zip(functions, turn, times, strict=True):
                start = time.process_time()
                function(argument)
                seconds.append(time.process_time() - start)
    return [statistics.median(seconds[1:]) for seconds in times]


def projected_time(work, n_rows, timer=wall_time):
    """The seconds of `work(n_rows)`, "~" if they are projected or else "", and the last result.

    The part grows until its rows outweigh the fixed cost, which is counted once. Work that would
    take only a few seconds is done whole.
    """
    enough = size(1.5, 0)
    fixed, result = timer(lambda: work(1), 0.1)
    part, seconds = 1, fixed
    while part < n_rows:
        each = max(seconds - fixed, fixed / 20, 1e-3) / part
        if part > 1 and seconds - fixed > max(enough, fixed / 2):
            if fixed + each * n_rows > 4 * enough:
                return fixed + (seconds - fixed) * (n_rows - 1) / (part - 1), "~", result
            part = n_rows
        else:
            part = min(n_rows, max(3 * part, int(max(1.5 * enough, fixed) / each)))
        seconds, result = timer(lambda part=part: work(part), 0)
    return seconds, "", result


def figure(number):
    """Three significant digits, without an exponent."""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else np.format_float_positional(rounded, trim="-")


def error(values, truth):
    """The root mean square error of the first rows, as a share of the true values' own."""
    return f"{np.linalg.norm(values[: len(truth)] - truth) / np.linalg.norm(truth):.1%}"


class Worker:
    """A process that runs functions which return a dict. A failure gives a dict with a "Note"."""

    def __init__(self, checkout=None):
        self.checkout, self.pool = checkout, None

    def __call__(self, work, *arguments, limit=40):
        if self.pool is None:
            self.pool = ProcessPoolExecutor(1, initializer=_prefer, initargs=(self.checkout,))
        try:
            return self.pool.submit(_quietly, work, *arguments).result(size(limit, 300))
        except TimeoutError:
            note = f"It was stopped after {limit} s."
        except BrokenProcessPool:
            note = "Its process died."
        except Exception as failure:
            print(f"{type(failure).__name__}: {str(failure)[:200]}", file=sys.stderr)
            return {"Note": f"It failed with {type(failure).__name__}."}
        self.pool.shutdown(kill_workers=True)
        self.pool = None
        return {"Note": note}


def _prefer(checkout):
    if checkout:
        sys.path.insert(0, str(checkout))


def _quietly(work, *arguments):
    with (
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        return work(*arguments)


peer = Worker()
"""Every peer runs here."""
