"""Our times and standard errors beside those of another checkout, on one thread.

A case is a name and a function that prepares the work. Models are fitted here, once, and each
checkout prepares and does the work in a process of its own, through public names alone.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import itemgetter

import numpy as np
import verbs
import workloads
from timing import SMOKE, Worker, figure, processor_time, size

import shapframe as sf


def ready(function, *arguments, **options):
    """Work that needs no preparation."""
    return lambda: partial(function, *arguments, **options)


def one_by_one(function, inputs):
    function(inputs[0])
    return lambda: [function(one) for one in inputs]


def row_by_row(workload, way, n_rows):
    return lambda: one_by_one(workload.one_row(way), workload.single_rows(n_rows))


def probabilities():
    for name, build in workloads.SHIPPED.items():
        workload, n_rows = build(), size(128, 4)
        yield f"{name}, {n_rows} rows", ready(workload.explain, n_rows)
        for way in workloads.WAYS if name == "probability" else workloads.WAYS[:1]:
            yield f"{name}, 2 single rows by {way}", row_by_row(workload, way, 2)


def loss():
    for name, build in workloads.LOSSES.items():
        n_rows = size(32 if "classes" in name else 128, 2)
        yield f"{name}, {n_rows} rows", ready(build().explain, n_rows)


def beyond_trees():
    for name, build in workloads.BEYOND_TREES.items():
        workload = build()
        n_rows = size({"ratios": 128, "support_vectors": 32}.get(name, 500), 4)
        yield f"{name}, {n_rows} rows", ready(workload.explain, n_rows)
        yield f"{name}, 2 single rows by `explain`", row_by_row(workload, "`explain`", 2)


def trees():
    for name in workloads.CELLS:
        verb, methods = workloads.methods(name)
        for method, workload in methods.items():
            yield f"{name}, {method}", ready(workload.explain, verb=verb)


def serving():
    typical = workloads.CELLS["typical"]()
    yield "`predict`, typical", ready(sf.predict, typical.rows, typical.model)
    for name, workload in ({"typical": typical} | workloads.lenders()).items():
        yield f"{name}, 10 single rows by `Explainer`", row_by_row(workload, "`Explainer`", 10)
    for name, workload in workloads.lenders().items():
        yield (
            f"{name}, {verbs.N_CALLS} records of saved reasons",
            lambda workload=workload: one_by_one(*verbs.saved_reasons(workload)),
        )


def stability():
    for name, work in verbs.denials(workloads.applicants()).items():
        yield f"`denial_reasons`, {name.lower()}", ready(work)


def dependence():
    for name, work in verbs.curves(*workloads.CELLS["typical"]()[:2]).items():
        yield name, ready(work)


def recourse():
    for n in (1, 2, 3):
        yield f"`recourse`, `max_changes={n}`", ready(verbs.plans, workloads.applicants(), n)


CASES = {
    cases.__name__: cases
    for cases in (
        probabilities,
        loss,
        beyond_trees,
        trees,
        serving,
        stability,
        dependence,
        recourse,
    )
}


def start():
    if not SMOKE:
        sf.warm_up()
    return {"source": sf.__file__}


def measure(prepare):
    seconds, results = processor_time(prepare(), 0.3)
    results = results if isinstance(results, list) else [results]
    stderr = [np.mean(np.asarray(getattr(result, "stderr", 0))) for result in results]
    return {"seconds": seconds, "stderr": np.mean(stderr)}


def in_turns(workers, prepare):
    """Each worker's best of several alternating turns, so that all meet the same load."""
    best = [{"seconds": np.inf}] * len(workers)
    for _ in range(size(4, 1)):
        runs = [worker(measure, prepare, limit=90) for worker in workers]
        if any("Note" in run or run["seconds"] > 5 for run in runs):
            return runs
        best = [min(pair, key=itemgetter("seconds")) for pair in zip(best, runs, strict=True)]
    return best


def show(name, *cells):
    print(f"{name:<54}", *(f"{cell:>13}" for cell in cells), sep="", flush=True)


def compare(here, there, sections):
    """Print a line for each case, and return the names of those that failed here."""
    workers, failed = [Worker(here), Worker(there)], []
    with ThreadPoolExecutor() as threads:  # Both compile at once. They are timed in turn.
        for name, started in zip(
            ("Here", "There"), threads.map(lambda run: run(start, limit=600), workers), strict=True
        ):
            print(f"{name}:", *started.values())
    show("", "ms here", "ms there", "times faster", "stderr here", "stderr there")
    for section in filter(CASES.__contains__, sections):
        for label, prepare in CASES[section]():
            name = label.replace("`", "")
            ours, theirs = runs = in_turns(workers, prepare)
            cells = ["failed" if "Note" in run else figure(1000 * run["seconds"]) for run in runs]
            cells.append("" if "failed" in cells else f"{theirs['seconds'] / ours['seconds']:.2f}")
            cells += [f"{run['stderr']:.2e}" if run.get("stderr") else "" for run in runs]
            show(name, *cells, *(f"  {run['Note']}" for run in runs if "Note" in run))
            if "Note" in ours:
                failed.append(name)
    return failed
