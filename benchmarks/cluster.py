"""Credit rows from Parquet to Zarr on two workers of 1 GB, and again with one killed midway."""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import shapframe as sf

PARTITION = 250_000


def write_parquet(folder: Path, n_rows: int) -> None:
    folder.mkdir()
    for number, start in enumerate(range(0, n_rows, PARTITION)):
        rows = sf.make_credit(min(PARTITION, n_rows - start), seed=number + 1)
        rows.set_axis(rows.index + start).to_parquet(folder / f"{number:04}.parquet", index=True)


def explain_to_zarr(source: Path, model: sf.BoostedTrees, target: Path) -> float:
    start = time.perf_counter()
    dd.read_parquet(source).xai.explain(model).xai.save(target)
    return time.perf_counter() - start


def worker_ids(client: Client) -> set[int]:
    return set(client.run(lambda: psutil.Process().pid).values())


def peak_megabytes() -> float:
    """This process's largest resident size so far. Linux counts it in KiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def value_chunks(store: Path) -> int:
    return len(list(store.glob("phi/c/*/0/0")))


def with_a_kill(client: Client, source: Path, model: sf.BoostedTrees, whole: Path) -> Path:
    """Write the store again, and kill a worker once half of its chunks are there."""
    target, victim = whole.with_stem("killed"), min(worker_ids(client))
    with ThreadPoolExecutor(1) as pool:
        job, written = pool.submit(explain_to_zarr, source, model, target), 0
        while written < value_chunks(whole) / 2 and not job.done():
            time.sleep(0.05)
            written = sum(map(value_chunks, whole.parent.glob(f".*.partial/{target.name}")))
        assert not job.done(), f"It ended before the kill, after {job.result():.1f} s."
        psutil.Process(victim).kill()
        print(f"killed a worker at {written} of {value_chunks(whole)} chunks: {job.result():.1f} s")
    client.wait_for_workers(2)
    assert victim not in worker_ids(client)
    return target


def compare(whole: Path, killed: Path, source: Path, model: sf.BoostedTrees) -> None:
    first, second = sf.load(whole, lazy=True), sf.load(killed, lazy=True)
    assert first.identical(second)
    rows = pd.read_parquet(max(source.iterdir()))
    gap = np.abs(first[-len(rows) :].values - rows.xai.explain(model).values).max()
    assert gap < 1e-10
    print(f"the two stores are identical; the last partition is within {gap:.0e} of pandas'")


def main(n_rows: int, folder: Path) -> None:
    source, whole = folder / "rows", folder / "whole.zarr"
    write_parquet(source, n_rows)
    model = sf.make_credit(100_000, seed=0).xai.fit("repaid", features=sf.FORM)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, memory_limit="1GB", **options) as cluster,
        Client(cluster) as client,
    ):
        started = worker_ids(client)
        seconds = explain_to_zarr(source, model, whole)
        size = sum(file.stat().st_size for file in whole.rglob("*") if file.is_file())
        print(f"{n_rows:,} rows to {size / 1e6:,.0f} MB of Zarr: {seconds:.1f} s")

        phi = dd.read_parquet(source).xai.explain(model).xai.delta_probability()
        for verb, arguments in (("importance", []), ("effect", ["debt_ratio"])):
            start = time.perf_counter()
            getattr(phi.xai, verb)(*arguments)
            print(f"{verb} of probability effects: {time.perf_counter() - start:.1f} s")
        assert worker_ids(client) == started, "A worker outgrew its limit and was restarted."
        peak = max(client.run(peak_megabytes).values())
        print(f"peak memory: a worker {peak:.0f} MB, the client {peak_megabytes():.0f} MB")
        killed = with_a_kill(client, source, model, whole)
    with dask.config.set(scheduler="threads"):
        compare(whole, killed, source, model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().rows, Path(scratch))
