"""Exact values of trees beside the fastest peers, and fitting, the first call and Dask."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import catboost
import numpy as np
import xgboost
from lightgbm import LGBMClassifier
from timing import SMOKE, figure, peer, projected_time, size, wall_time
from workloads import CELLS, methods

import shapframe as sf

N_COMPARED = 64


def by_xgboost(model, rows, background, pairs):
    return model.get_booster().predict(xgboost.DMatrix(rows), pred_contribs=True)[:, :-1]


def by_catboost(model, rows, background, pairs):
    # With a background, CatBoost asks for labels, though they do not enter these values.
    pool = catboost.Pool(rows, None if background is None else np.arange(len(rows)) % 2)
    reference = None if background is None else catboost.Pool(background)
    return model.get_feature_importance(pool, type="ShapValues", reference_data=reference)[:, :-1]


def by_shap(model, rows, background, pairs):
    import shap

    if background is not None:
        background = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(model, background)
    if pairs:
        return explainer.shap_interaction_values(rows)
    return explainer.shap_values(rows, check_additivity=False)


def by_woodelf(model, rows, background, pairs):
    from woodelf import WoodelfExplainer

    explainer = WoodelfExplainer(model, background)
    verb = explainer.shap_interaction_values if pairs else explainer.shap_values
    return verb(rows, verbose=False)


def by_shapiq(model, rows, background, pairs):
    import shapiq

    values = shapiq.TreeExplainer(model, backend="shapiq").explain_X(rows.to_numpy())
    # Converting every row to an array would slow it.
    return [values[i].get_n_order_values(1) for i in range(min(len(rows), N_COMPARED))]


PEERS = {
    "XGBoost": by_xgboost,
    "CatBoost": by_catboost,
    "shap": by_shap,
    "Woodelf": by_woodelf,
    "shapiq": by_shapiq,
}
FASTEST = {
    "shallow": ("Woodelf", "Woodelf"),
    "typical": ("Woodelf", "Woodelf"),
    "deep": ("XGBoost", "Woodelf"),
    "leafwise": ("Woodelf", "Woodelf"),
    "oblivious": ("CatBoost", "CatBoost"),
    "forest": ("shapiq", "shap"),
    "interactions": ("shap", "Woodelf"),
}
"""The fastest of all peers in each cell, for path-dependent and for interventional values."""


def time_peer(name, workload, pairs, ours):
    model, rows, background, _ = workload
    import_module(name.lower())  # Before any clock runs.

    def work(n_rows):
        return PEERS[name](model, rows[:n_rows], background, pairs)

    # These first make tables, whose cost would spoil a projection.
    if name == "Woodelf" or (name == "CatBoost" and background is None):
        (seconds, values), mark = wall_time(lambda: work(None)), ""
    else:
        seconds, mark, values = projected_time(work, len(rows))
    values = np.array(values[:N_COMPARED])
    return {"seconds": seconds, "mark": mark, "gap": abs(values - ours[: len(values)]).max()}


def compare(verb, workload, fastest):
    seconds, phi = wall_time(partial(workload.explain, verb=verb, n_jobs=None), 1)
    # shap's interventional values would take hours against a large background.
    names = {fastest, "shap"} if workload.background is None else {fastest}
    job = workload, verb is sf.interactions, phi.values[:N_COMPARED, ..., 0]
    runs = {
        name: peer(time_peer, name, *job, limit=100 if name == "Woodelf" else 30) for name in names
    }
    notes = [f"{name}: {runs.pop(name)['Note']}" for name in names if "Note" in runs[name]]
    line = {"shapframe": figure(seconds)}
    if runs:
        name, run = min(runs.items(), key=lambda item: item[1]["seconds"])
        line |= {
            "Fastest peer": name,
            "Its time": run["mark"] + figure(run["seconds"]),
            "Times faster": run["mark"] + figure(run["seconds"] / seconds),
            "Largest difference": f"{run['gap']:.0e}",
        }
    if "shap" in runs:
        line["shap"] = runs["shap"]["mark"] + figure(runs["shap"]["seconds"])
    return line | ({"Note": " ".join(notes)} if notes else {})


def cells():
    lines = []
    for name in CELLS:
        verb, workloads = methods(name)
        model, rows, *_ = workloads["interventional"]
        prediction, _ = wall_time(partial(model.predict, rows), 0.2)
        for (method, workload), fastest in zip(workloads.items(), FASTEST[name], strict=True):
            line = {"Cell": name, "Method": method, "`predict`": figure(prediction)}
            lines.append(line | compare(verb, workload, fastest))
            print(*lines[-1].values(), sep="  ", file=sys.stderr)
    return [lines]


def fitting():
    df = sf.make_credit(size(100_000, 1000), seed=0)
    X, y = df[sf.FORM], df["repaid"]
    shape = {"n_estimators": 150, "max_depth": 3, "num_leaves": 8, "max_bin": 32}
    other = LGBMClassifier(
        **shape, learning_rate=0.05, reg_lambda=1, min_child_samples=80, verbose=-1
    )
    seconds, model = wall_time(lambda: sf.fit(df, "repaid", features=sf.FORM))
    times = {
        "`fit`": seconds,
        "LightGBM's `fit`": wall_time(lambda: other.fit(X, y))[0],
        "`explain`, on every row": wall_time(lambda: sf.explain(X, model, progress=False), 0.5)[0],
    }
    return [[{"Task": task, "Seconds": figure(seconds)} for task, seconds in times.items()]]


FIRST_CALL = """
import time
import numpy as np, pandas as pd, xgboost, shapframe as sf
X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 10))).add_prefix("x")
model = xgboost.XGBClassifier().fit(X, X.x0 * X.x1 > 0)
start = time.perf_counter()
sf.explain(X, model, background=X, progress=False)
print(time.perf_counter() - start)
"""


def first_call():
    lines = []
    with tempfile.TemporaryDirectory() as cache:
        for process in ("With an empty cache", "A later process"):
            printed = subprocess.check_output(
                [sys.executable, "-c", FIRST_CALL],
                env=os.environ | ({} if SMOKE else {"NUMBA_CACHE_DIR": cache}),
                cwd=Path(sf.__file__).parents[1],
            )
            lines.append({"Process": process, "Seconds": figure(float(printed))})
    return [lines]


def cluster():
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    def peak_megabytes():
        """A process's largest resident size so far, which Linux lists in KiB."""
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    n_parts, n_rows = size(8, 2), size(250_000, 500)
    model = sf.fit(sf.make_credit(size(100_000, 1000), seed=0), "repaid", features=sf.FORM)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, memory_limit="1GB", **options) as workers,
        Client(workers) as client,
    ):
        files = [Path(folder, f"{part}.parquet") for part in range(n_parts)]
        for part, file in enumerate(files):
            rows = sf.make_credit(n_rows, seed=part + 1)
            rows.set_axis(rows.index + part * n_rows).to_parquet(file, index=True)
        sf.explain(rows, model, progress=False)  # The workers find the kernels compiled.
        start = time.perf_counter()
        sf.save(sf.explain(dd.read_parquet(files), model), Path(folder, "phi.zarr"), progress=False)
        line = {
            "Rows": f"{n_parts * n_rows:,}",
            "Seconds": figure(time.perf_counter() - start),
            "A worker's peak, MB": figure(max(client.run(peak_megabytes).values())),
        }
    return [[line]]
