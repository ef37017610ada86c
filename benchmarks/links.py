"""Sampling after a link: time and error beside shap's, and how often the intervals cover.

Times are processor time on one thread, after a warm-up. Errors are root mean squares over the
first rows, as a share of the true values' own. Needs the `bench` extra.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from shipped import SHIPPED, labels, loans, real
from threadpoolctl import threadpool_limits

import shapframe as sf

N_COMPARED, N_FOR_SHAP = 100, 10
TRUE_TOL = 0.001
"""A tenth of the default, with another seed."""
N_COVERED, N_SEEDS = 50, 20


def timed(work, repeats=3, patience=3):
    """The least processor time of a few runs, and the result."""
    times = []
    with threadpool_limits(1):
        while len(times) < repeats and sum(times) < patience:
            start = time.process_time()
            result = work()
            times.append(time.process_time() - start)
    return min(times), result


def explain(job, n_rows, **options):
    model, rows, background, given = job
    return sf.explain(
        rows[:n_rows], model, background=background, n_jobs=1, progress=False, **given, **options
    )


def ours(job, n_rows):
    """Milliseconds a row, values and standard errors."""
    explain(job, 2)
    seconds, phi = timed(lambda: explain(job, n_rows))
    return 1000 * seconds / len(phi), phi.values[..., -1], phi.stderr.values[..., -1]


def in_checkout(path, job, n_rows):
    """`ours`, in a process that imports shapframe from `path`."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "job.pickle")
        file.write_bytes(pickle.dumps((job, n_rows)))
        command = [sys.executable, __file__, "--job", file]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(path)}, check=True)
        source, result = pickle.loads(file.read_bytes())
    if not Path(source).is_relative_to(path):
        raise SystemExit(f"{path} holds no shapframe: {source} was imported.")
    return result


def coded(frame):
    """shap takes numbers only."""
    codes = {name: frame[name].astype("category").cat.codes for name in labels(frame)}
    return frame.assign(**codes).to_numpy(float)


def shap_trees(model, rows, background):
    import shap

    explainer = shap.TreeExplainer(model, background, model_output="probability")
    return explainer.shap_values(rows, check_additivity=False)


def explained_output(model, X):
    if type(model).__name__ == "CatBoostClassifier":
        return model.predict(X, prediction_type="RawFormulaVal")
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


def shap_permutation(model, rows, background):
    import shap

    both = pd.concat([rows, background])
    dtypes = {name: both[name].astype("category").dtype for name in labels(both)}

    def predict(codes):
        X = pd.DataFrame(codes, columns=rows.columns)
        for name, dtype in dtypes.items():
            X[name] = pd.Categorical.from_codes(X[name].astype(int), dtype=dtype)
        return explained_output(model, X)

    of_rows, of_background = np.split(coded(both), [len(rows)])
    explainer = shap.PermutationExplainer(predict, of_background, seed=0)
    return explainer(of_rows, silent=True).values


def whole(background):
    """By default shap keeps 100 rows of a background."""
    import shap

    return shap.maskers.Independent(background, max_samples=len(background))


def compare(name, baseline):
    job = tuple(SHIPPED[name]())
    model, rows, background, options = job
    truth = explain(job, N_COMPARED, tol=TRUE_TOL, budget=10**9, seed=1).values[..., -1]

    def error(values, n_rows):
        return np.linalg.norm(values[:n_rows] - truth[:n_rows]) / np.linalg.norm(truth[:n_rows])

    runs = {f"shapframe, {n:,} rows": ours(job, n) for n in (len(rows), N_COMPARED)}
    if baseline:
        runs[f"baseline, {N_COMPARED} rows"] = in_checkout(baseline.resolve(), job, N_COMPARED)
    table = {
        who: [ms, stderr[:N_COMPARED].mean(), error(values, N_COMPARED), error(values, N_FOR_SHAP)]
        for who, (ms, values, stderr) in runs.items()
    }
    peers = {"shap, permutation": partial(shap_permutation, background=background)}
    if options.get("scale") == "probability":
        peers["shap, probability"] = partial(shap_trees, background=background)
        peers["  whole background"] = partial(shap_trees, background=whole(background))
    refusals = []
    for who, peer in peers.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                fixed, _ = timed(partial(peer, model, rows[:1]), 2, np.inf)
                seconds, values = timed(partial(peer, model, rows[: N_FOR_SHAP + 1]))
        except Exception as refusal:
            refusals.append(f"{who}: {type(refusal).__name__}: {str(refusal)[:70]}")
            continue
        ms = 1000 * (seconds - fixed) / N_FOR_SHAP
        table[who] = [ms, np.nan, np.nan, error(values, N_FOR_SHAP)]
    heads = ["ms a row", "mean stderr", f"error, {N_COMPARED} rows", f"error, {N_FOR_SHAP} rows"]
    formats = ["{:,.3f}".format, "{:.2e}".format, "{:.1%}".format, "{:.1%}".format]
    shown = pd.DataFrame(table, heads).T.rename_axis(columns=name)
    print(shown.to_string(formatters=formats, na_rep=""), *refusals, sep="\n")
    if baseline:
        many, few, before = (table[who] for who in runs)
        print(
            f"=> {before[0] / few[0]:.1f} times the baseline's speed on the same rows, "
            f"{before[0] / many[0]:.1f} on all; {few[1] / before[1]:.2f} times its standard errors"
        )
    print(flush=True)


def enumerable():
    """Models of real tables, with few enough columns to enumerate."""
    from lightgbm import LGBMClassifier

    credit, jobs, (X, bad) = real("credit_data"), real("hpc_data"), loans()
    for name, features, target in [
        ("credit_data, 28% bad", credit.iloc[:, 1:9], credit["Status"]),
        ("lending_club, 1% bad", X.iloc[:, :8][~bad | (X.index % 5 == 0)], bad),
        ("hpc_data, 4 classes", jobs.drop(columns="class"), jobs["class"]),
    ]:
        features = features.astype(dict.fromkeys(labels(features), "category"))
        features = features.sample(frac=1, random_state=0)
        model = LGBMClassifier(n_estimators=50, num_leaves=15, verbose=-1)
        model.fit(features, target[features.index])
        yield name, (model, features, features[-300:], {"scale": "probability"})


def coverage():
    print(f"95% intervals against enumeration: {N_COVERED} rows, {N_SEEDS} seeds")
    for name, job in enumerable():
        truth = explain(job, N_COVERED, algorithm="exact").values
        runs = [explain(job, N_COVERED, algorithm="permutation", seed=s) for s in range(N_SEEDS)]
        errors, stderr = abs(np.array(runs) - truth), np.array([phi.stderr for phi in runs])
        covered = np.ma.array(errors <= 1.96 * stderr, mask=(stderr == 0) & (errors < 1e-12))
        print(
            f"  {name}: {covered.mean():.1%}; the worst column "
            f"{covered.mean(axis=(0, 1, 3)).min():.1%}, the worst row "
            f"{covered.mean(axis=(0, 2, 3)).min():.1%}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"some of {', '.join(SHIPPED)}, coverage")
    parser.add_argument("--baseline", type=Path, help="another checkout, to time as well")
    parser.add_argument("--job", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if file := arguments.job:
        file.write_bytes(pickle.dumps((sf.__file__, ours(*pickle.loads(file.read_bytes())))))
        return
    for name in arguments.workloads or ["probability", "logistic", "categories", "coverage"]:
        coverage() if name == "coverage" else compare(name, arguments.baseline)


if __name__ == "__main__":
    main()
