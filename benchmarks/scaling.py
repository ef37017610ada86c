"""The tree engine on the typical cell: one row, more rows, threads, memory and the first call."""

import os
import subprocess
import sys
import tempfile
import tracemalloc

import shap
from cells import CELLS, table
from timing import best_time, time_ratio

import shapframe as sf

FIRST_CALL = """
import time, cells, shapframe as sf
model, rows, background = cells.forest()
for call, references in {"first call": background, "then the other method": None}.items():
    start = time.perf_counter()
    sf.explain(rows, model, background=references, progress=False)
    print(f"  {call}: {time.perf_counter() - start:.1f} s")
"""

model, rows, background = CELLS["typical"]()
million = table(30, 1_000_000)[0]


def job(rows, background, n_jobs=None):
    return lambda: sf.explain(rows, model, background=background, n_jobs=n_jobs, progress=False)


def one_row(explain):
    row = rows[:1]
    explain(row)  # Kernels are loaded, and tables built.
    return 1e3 * best_time(lambda: explain(row), repeats=100)[0]


for name, references in {"path-dependent": None, "interventional": background}.items():
    ours = one_row(sf.Explainer(model, background=references))
    theirs = one_row(shap.TreeExplainer(model, None if references is None else references[:100]))
    print(
        f"{name}\n  one row: {ours:.1f} ms, shap {theirs:.1f} ms: {ours / theirs:.2f} of its time"
    )
    usual = job(rows, references, 2)
    print(f"  10 × the rows: {time_ratio(job(million, references, 2), usual):.1f} × the time")
    print(f"  two threads: {time_ratio(job(rows, references, 1), usual):.2f} × one")
wider = job(rows, million[:100_000], 2)
print(f"  10 × the background: {time_ratio(wider, usual):.1f} × the time")

tracemalloc.start()  # NumPy reports its arrays, and the kernels allocate nothing themselves.
phi = sf.explain(million, model, background=background, progress=False)
given, peak = million.memory_usage().sum(), tracemalloc.get_traced_memory()[1]
print(f"a million rows: peak {(given + peak) / (given + phi.nbytes):.2f} × input plus values")

with tempfile.TemporaryDirectory() as cache:
    for process in ("a process with an empty cache", "a later process"):
        print(process, flush=True)
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run(
            [sys.executable, "-c", FIRST_CALL], env=environment, cwd=sys.path[0], check=True
        )
