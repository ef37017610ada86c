"""Exact tree values beside every peer, warm and end to end. Needs the `bench` extra.

Every contender runs in a process of its own and may use every core. A slow peer's time is
projected from a part of the rows, and marked "~". The fastest peer explains them all, unless
that would take minutes. So does Woodelf, whose large fixed cost would spoil a projection.
"""

import argparse
import contextlib
import io
import multiprocessing
import resource
import signal
import time
import warnings
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any, NamedTuple

import contenders
import numpy as np
import psutil
from cells import CELLS
from timing import best_time

PROBE_SECONDS = 1.5
ONE_ROW_SECONDS = 60
TOO_SLOW = f"died, or took over {ONE_ROW_SECONDS} s for one row"
INTERACTION_ROWS = 5000
FASTEST = {
    "shallow": ("Woodelf", "Woodelf"),
    "typical": ("Woodelf", "Woodelf"),
    "deep": ("own", "Woodelf"),
    "leafwise": ("Woodelf", "Woodelf"),
    "oblivious": ("own", "own"),
    "forest": ("shapiq", "shap"),
    "interactions": ("shap", "Woodelf"),
}
"""Each cell's fastest peer, for path-dependent and for interventional values."""


class Run(NamedTuple):
    seconds: float
    whole: bool
    cores: float
    """Processor time over wall time."""
    megabytes: float
    """The peak above what the process held before."""
    values: Any
    """Of the first rows."""


def measure(contender, model, rows, background, pairs, whole):
    def timed(n_rows, repeats=1):
        return best_time(lambda: contender(model, rows[:n_rows], background, pairs), repeats, 8)

    few = None if background is None else background[:2]
    signal.alarm(ONE_ROW_SECONDS)
    contender(model, rows[:1], few, pairs)  # Imports and compiled code are loaded.
    signal.alarm(0 if whole else ONE_ROW_SECONDS)
    held = psutil.Process().memory_info().rss
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    wall, processor = time.perf_counter(), time.process_time()
    n_rows = len(rows) if whole else 1
    seconds, values = timed(n_rows, 9 if whole else 1)
    signal.alarm(0)
    fixed = seconds
    while n_rows < len(rows) and seconds - fixed < max(PROBE_SECONDS, fixed / 2):
        each = max(seconds - fixed, 0.05 * fixed, 1e-3) / n_rows
        n_rows = min(len(rows), max(4 * n_rows, int(max(2 * PROBE_SECONDS, fixed) / each)))
        seconds, values = timed(n_rows)
    return Run(
        fixed + (seconds - fixed) * (len(rows) - 1) / (n_rows - 1),
        n_rows == len(rows),
        (time.process_time() - processor) / (time.perf_counter() - wall),
        (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - held) / 1e6,
        None if values is None else np.array(values[:64]),
    )


def quietly(*arguments):
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return measure(*arguments)


def isolated(contender, job, whole):
    """A run, or the reason why there is none."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        try:
            return pool.submit(quietly, contender, *job, whole).result()
        except NotImplementedError:
            return "not offered"
        except BrokenProcessPool:
            return TOO_SLOW
        except Exception as error:
            return f"failed: {type(error).__name__}: {str(error)[:60]}"


def compare(title, job, peer_names):
    ours = {
        "shapframe": isolated(contenders.ours, job, True),
        "  one thread": isolated(contenders.ours_on_one_thread, job, True),
        "predict": isolated(contenders.predict, job, True),
    }
    confirmed = {"Woodelf"}
    peers = {name: isolated(contenders.PEERS[name], job, name in confirmed) for name in peer_names}
    while (
        fastest := min(peers, key=lambda name: getattr(peers[name], "seconds", np.inf))
    ) not in confirmed and isinstance(peers[fastest], Run):
        confirmed.add(fastest)
        if peers[fastest].seconds < (4 if peers[fastest].whole else 2 * ONE_ROW_SECONDS):
            peers[fastest] = isolated(contenders.PEERS[fastest], job, True)

    mine = ours["shapframe"]
    print(f"\n{title:<28}   seconds     × ours  cores  peak MB  largest difference")
    for name, run in (ours | peers).items():
        if isinstance(run, str):
            print(f"  {name:<26}   {run}")
            continue
        gap = (
            ""
            if run.values is None
            else f"{abs(run.values - mine.values[: len(run.values)]).max():.0e}"
        )
        seconds = f"{'' if run.whole else '~'}{run.seconds:,.3f}"
        print(
            f"  {name:<24}{seconds:>12}{run.seconds / mine.seconds:>11,.1f}{run.cores:>7.1f}"
            f"{run.megabytes:>9,.0f}  {gap}"
        )
    if not isinstance(peers[fastest], Run):
        print("  => no peer gave values", flush=True)
        return
    best = f"{peers[fastest].seconds / mine.seconds:.1f} times faster than {fastest}"
    if TOO_SLOW in peers.values() and peers[fastest].seconds > ONE_ROW_SECONDS:
        best = f"at least {ONE_ROW_SECONDS / mine.seconds:.1f} times faster than any peer"
    print(
        f"  => {best}; {mine.seconds / ours['predict'].seconds:.1f} times predict",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", help=f"some of {', '.join(CELLS)}, interactions")
    parser.add_argument(
        "--peers",
        choices=["all", "fastest"],
        default="all",
        help="every peer, or only the one that was each cell's fastest when all were run",
    )
    arguments = parser.parse_args()
    for name in arguments.cells or [*CELLS, "interactions"]:
        pairs = name == "interactions"
        model, rows, background = CELLS["typical" if pairs else name]()
        rows = rows[:INTERACTION_ROWS] if pairs else rows
        methods = {"path-dependent": None, "interventional": background}
        for (method, references), fastest in zip(methods.items(), FASTEST[name], strict=True):
            peer_names = contenders.PEERS if arguments.peers == "all" else [fastest]
            compare(f"{name}, {method}", (model, rows, references, pairs), peer_names)


if __name__ == "__main__":
    main()
