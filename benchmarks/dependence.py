"""A 100-point partial dependence curve over the typical cell's rows, in predictions of them.

Times are processor time on one thread, after a warm-up. Needs the `bench` extra.
"""

import time

import numpy as np
from cells import CELLS
from sklearn import inspection
from threadpoolctl import threadpool_limits
from woodelf.pdp import woodelf_pdp

import shapframe as sf

FEATURE, N_FOR_SKLEARN = "x0", 2000


def timed(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def compare(model, rows):
    model.set_params(n_jobs=1)
    grid, few = np.linspace(-2, 2, 100, dtype=np.float32), rows[:N_FOR_SKLEARN]
    quiet = {"n_jobs": 1, "progress": False}
    prediction, _ = timed(lambda: model.predict_proba(rows))

    def show(name, seconds):
        print(f"{name:44}{seconds:8.2f} s{seconds / prediction:8.1f} predictions", flush=True)

    def ours(rows, **options):
        return sf.partial_dependence(rows, model, FEATURE, grid, **quiet, **options)

    show("the model's prediction", prediction)
    show("shapframe, margin", timed(lambda: ours(rows))[0])
    show("shapframe, probability", timed(lambda: ours(rows, scale="probability"))[0])
    show("shapframe, individual", timed(lambda: ours(rows, kind="individual"))[0])
    seconds, _ = timed(lambda: sf.monotonicity(rows, model, {FEATURE: 1}, **quiet), 2)
    show("shapframe, monotonicity", seconds)
    seconds, brute = timed(
        lambda: inspection.partial_dependence(
            model, few, [FEATURE], custom_values={FEATURE: grid}, method="brute"
        ),
        1,
    )
    overhead, _ = timed(lambda: [model.predict_proba(few[:1]) for _ in grid], 1)
    seconds = overhead + (seconds - overhead) * len(rows) / len(few)
    show(f"scikit-learn, projected from {len(few):,} rows", seconds)
    gap = np.abs(brute["average"][0] - ours(few, scale="probability").to_numpy()).max()
    print(f"  its largest difference from ours: {gap:.1e}")
    seconds, _ = timed(lambda: woodelf_pdp(model, rows, k=len(grid), verbose=False), 1)
    show(f"Woodelf, margin, all {rows.shape[1]} features at once", seconds)


if __name__ == "__main__":
    model, rows, _ = CELLS["typical"]()
    with threadpool_limits(1):
        compare(model, rows)
