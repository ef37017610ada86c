"""Spark in local mode, from Parquet to Parquet: beside shap, and on a table of millions of rows."""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import xgboost
from timing import figure, size

import shapframe as sf

FILE_ROWS = size(250_000, 500)


@contextmanager
def session():
    """Two cores, and a driver that refuses any job whose results are more than 1 MB."""
    from pyspark.sql import SparkSession

    paths = [str(Path(sf.__file__).parents[1]), *filter(None, [os.getenv("PYTHONPATH")])]
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.maxResultSize": "1m",
        "spark.executorEnv.PYTHONPATH": os.pathsep.join(paths),
        "spark.executorEnv.OMP_NUM_THREADS": "1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
        jvm = spark.sparkContext._gateway.proc
        yield spark
    jvm.stdin.close()  # It would otherwise keep its memory through the later sections.


def seconds_to_write(explain, rows, path):
    start = time.perf_counter()
    explain(rows).write.mode("overwrite").parquet(str(path))
    return time.perf_counter() - start


def by_shap(model, background, features):
    """The usual recipe: one explainer for each task, and columns that are matched by position."""

    def explain_batches(batches):
        import shap

        explainer = shap.TreeExplainer(model, background)
        for batch in batches:
            values = explainer.shap_values(batch[features], check_additivity=False)
            yield pd.DataFrame(values, columns=features, dtype=float).assign(id=batch["id"].array)

    schema = ", ".join([*(f"{name} double" for name in features), "id long"])
    return lambda rows: rows.mapInPandas(explain_batches, schema)


def beside_shap(spark, folder):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(size(260_000, 1000), 20))).add_prefix("x")
    y = np.sin(X @ rng.normal(size=20) / 3) + X.x0 * X.x1 + rng.normal(size=len(X)) / 3 > 0
    model = xgboost.XGBClassifier(n_estimators=size(300, 5), learning_rate=0.05, n_jobs=1)
    model.fit(X[-20_000:], y[-20_000:])

    def stored(n_rows):
        """The first rows, in a file for each core."""
        path = Path(tempfile.mkdtemp(dir=folder))
        for half in (0, 1):
            rows = X[half:n_rows:2]
            rows.assign(id=rows.index).to_parquet(path / f"{half}.parquet", index=False)
        return spark.read.parquet(str(path))

    features, few, lines = list(X), stored(20), []
    for method, background, n_rows in (
        ("Path-dependent", None, size(40_000, 200)),
        ("Path-dependent", None, size(240_000, 400)),
        ("Interventional", X[-100:], size(10_000, 200)),
    ):

        def ours(rows, background=background):
            return sf.explain(rows, model, background=background, keys="id", progress=False)

        seconds, every = {}, stored(n_rows)
        for name, explain in (("ours", ours), ("shap", by_shap(model, background, features))):
            seconds_to_write(explain, few, folder / name)  # The executors import their libraries.
            seconds[name] = seconds_to_write(explain, every, folder / name)
        phi, theirs = (pd.read_parquet(folder / name).sort_values("id") for name in seconds)
        gap = np.abs(pd.DataFrame(phi["phi"].tolist()).to_numpy() - theirs[features].to_numpy())
        lines.append(
            {
                "Method": method,
                "Rows": f"{n_rows:,}",
                "shapframe, s": figure(seconds["ours"]),
                "shap, s": figure(seconds["shap"]),
                "Times as fast": figure(seconds["shap"] / seconds["ours"]),
                "Largest difference": f"{gap.max():.0e}",
            }
        )
    return lines


def peak_megabytes(process):
    """A process's largest resident size since the last call, which Linux lists in KiB."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def peaks():
    driver = psutil.Process()
    children = [one for one in driver.children(recursive=True) if one.status() != "zombie"]
    (jvm,) = [one for one in children if one.name() == "java"]
    workers = [one for one in jvm.children(recursive=True) if one in children]
    return {
        "Driver's peak, MB": figure(peak_megabytes(driver)),
        "JVM's peak, MB": figure(peak_megabytes(jvm)),
        "A Python worker's peak, MB": figure(max(map(peak_megabytes, workers))),
    }


def long_table(spark, folder):
    model = sf.fit(sf.make_credit(size(100_000, 1000), seed=0), "repaid", features=sf.FORM)
    files = [str(folder / f"applicants-{part}.parquet") for part in range(size(40, 4))]
    for part, file in enumerate(files):
        rows = sf.make_credit(FILE_ROWS, seed=part + 1)
        rows.assign(id=rows.index + part * FILE_ROWS).to_parquet(file, index=False)

    def explain(rows):
        return sf.explain(rows, model, keys="id", progress=False)

    seconds_to_write(explain, spark.read.parquet(*files[:2]), folder / "phi")
    peaks()
    lines = []
    for n_files in (size(4, 2), size(20, 3), len(files)):
        seconds = seconds_to_write(explain, spark.read.parquet(*files[:n_files]), folder / "phi")
        memory, n_rows = peaks(), spark.read.parquet(str(folder / "phi")).count()
        lines.append({"Rows written": f"{n_rows:,}", "Seconds": figure(seconds)} | memory)
    return lines


def spark():
    with tempfile.TemporaryDirectory() as folder, session() as started:
        of_long_table = long_table(started, Path(folder))  # Before the workers have loaded shap.
        return [beside_shap(started, Path(folder)), of_long_table]
