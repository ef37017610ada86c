"""`shapframe serve` under 16 clients, with every answer checked against the library's."""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
from timing import figure, size
from workloads import lenders

import shapframe as sf

SECONDS, N_RECORDS = size(60, 1), size(500, 20)


@contextmanager
def serving(path):
    """The service's process and its port."""
    command = [sys.executable, "-m", "shapframe", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield psutil.Process(process.pid), urlsplit(process.stdout.readline().split()[-1]).port
        finally:
            process.terminate()


def as_lines(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


def contributions(explainer, record):
    phi = explainer(record)
    return sf.to_frame(phi, long=True).assign(
        base=phi.base.item(), prediction=phi.prediction.item()
    )


def client(port, path, cases, number, seconds):
    """Ask until the time is up, each time with a new id. Returns the times and the faults."""
    times, wrong, lost, end = [], 0, 0, time.perf_counter() + seconds
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        while (start := time.perf_counter()) < end:
            record, lines = cases[(31 * number + len(times)) % len(cases)]
            name = {"id": f"{number}-{len(times)}"}
            try:
                connection.request("POST", path, json.dumps(record | name).encode())
                answer = connection.getresponse().read()
            except (OSError, HTTPException):
                connection.close()
                lost += 1
                continue
            times.append(time.perf_counter() - start)
            wrong += json.loads(answer) != [name | line for line in lines]
    return times, wrong, lost


def load(process, port, path, cases, n_clients, seconds):
    with ThreadPoolExecutor(n_clients) as pool:
        clients = [pool.submit(client, port, path, cases, i, seconds) for i in range(n_clients)]
        memory = []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(process.memory_info().rss / 1e6)
        times, wrong, lost = zip(*(future.result() for future in clients), strict=True)
    times = 1000 * np.concatenate(times)
    return {
        "Path": f"`{path}`",
        "Clients": n_clients,
        "Answers": f"{len(times):,}",
        "Wrong": sum(wrong),
        "Lost": sum(lost),
        "A second": figure(len(times) / seconds),
        "Median, ms": figure(np.median(times)),
        "99th percentile, ms": figure(np.quantile(times, 0.99)),
        "MB, early": f"{memory[0]:.0f}",
        "MB, at the end": f"{memory[-1]:.0f}",
    }


def service():
    model, X, *_ = lenders()["LightGBM"]
    records = as_lines(X[:N_RECORDS])
    verbs = {
        "/reasons": (
            sf.DenialReasons(model, 0.7, reference="all", background=X, resamples=0),
            lambda reasons, record: reasons(record),
        ),
        "/explain": (sf.Explainer(model, background=X), contributions),
    }
    lines = []
    for path, (prepared, table_of) in verbs.items():
        with tempfile.TemporaryDirectory() as folder:
            prepared.save(file := Path(folder, "saved.json"))
            saved = sf.load_explainer(file)
            cases = [(record, as_lines(table_of(saved, record))) for record in records]
            with serving(file) as (process, port):
                lines.append(load(process, port, path, cases, 1, SECONDS / 6))
                lines.append(load(process, port, path, cases, 16, SECONDS))
    return [lines]
