"""`shapframe serve` as a real process on loopback, and the application under real threads."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection

import httpx
import pandas as pd
import pytest
from starlette.testclient import TestClient

import shapframe as sf

APPLICANT = {"income": 21.4321, "late_payments": 5}


@pytest.fixture(scope="module")
def folder(applicants, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    model = sf.fit(applicants, "repaid", features=list(APPLICANT), n_trees=30)
    sf.DenialReasons(model, 0.6, resamples=0).save(folder / "reasons.json")
    applicants.rename_axis("Loan no.").to_csv(folder / "rows.csv", sep=";")
    return folder


@contextmanager
def serving(folder, *flags, **variables):
    """The process and its URL."""
    command = [sys.executable, "-m", "shapframe", "serve", folder / "reasons.json", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *flags], env=os.environ | variables, **pipes) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Serving on"), process.stderr.read()
            yield process, httpx.URL(line.split()[-1])
        finally:
            process.kill()


def test_slow_work_does_not_hold_up_other_requests():
    started, released = threading.Event(), threading.Event()

    def model(rows):
        if (rows["x"] == 7).any():
            started.set()
            assert released.wait(30)
        return 1.0 * rows["x"]

    explainer = sf.Explainer(model, background=pd.DataFrame({"x": [1, 2]}))
    with TestClient(sf.app(explainer)) as client, ThreadPoolExecutor(1) as pool:
        slow = pool.submit(client.post, "/explain", json={"x": 7})
        assert started.wait(30)
        assert client.post("/explain", json={"x": 3}).json()[0]["prediction"] == 3
        assert not slow.done()
        released.set()
        assert slow.result().json()[0]["prediction"] == 7


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to send.")
def test_sixteen_clients_are_answered_and_sigterm_lets_requests_finish(folder, applicants):
    reasons = sf.load_explainer(folder / "reasons.json")
    records = applicants[list(APPLICANT)].dropna()[:160].to_dict("records")
    flags = "--rows", folder / "rows.csv", "--id", "loan no.", "--ignore", "repaid"
    with serving(folder, *flags) as (process, url), httpx.Client(trust_env=False) as client:
        assert url.host == "127.0.0.1"
        columns = client.post(url.join("page/model"), json={}).json()["columns"]
        assert columns[0]["name"] == "Loan no."
        assert "repaid" not in [column["name"] for column in columns]

        def contributions(record):
            lines = client.post(url.join("reasons?income=21.4321"), json=record).json()
            return [line["contribution"] for line in lines]

        with ThreadPoolExecutor(16) as pool:
            answers = list(pool.map(contributions, records))
        assert answers == [reasons(record)["contribution"].tolist() for record in records]

        closing = HTTPConnection(
            url.host, url.port
        )  # It sends all before it reads, as urllib does.
        closing.request("POST", "/explain", b" " * 30_000_000, {"Connection": "close"})
        with closing.getresponse() as response:
            assert response.status == 413

        # The signal comes while the request is half sent, and the rest follows once it has told.
        body, connection = (
            json.dumps([APPLICANT] * 5000).encode(),
            HTTPConnection(url.host, url.port),
        )
        connection.request("POST", "/reasons", body[:99], {"Content-Length": len(body)})
        client.get(url.join("health"))
        process.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):  # noqa: PT012
            for _ in range(600):
                socket.create_connection((url.host, url.port)).close()
                time.sleep(0.05)
        connection.send(body[99:])
        assert len(json.load(connection.getresponse())) == 5000 * len(reasons(APPLICANT)) > 0
        connection.close()
        log = process.communicate(timeout=30)[1]
    assert (process.returncode, log.count("/reasons 200")) == (0, 161)
    assert "21.4321" not in log


@pytest.mark.slow
def test_ipv6_loopback_and_a_token_from_the_environment(folder):
    with ExitStack() as stack:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("This machine has no IPv6.")
        _, url = stack.enter_context(serving(folder, "--host", "::1", SHAPFRAME_TOKEN="s3cret"))
        client = stack.enter_context(httpx.Client(base_url=url, trust_env=False))
        assert client.get("health").status_code == 401
        assert client.get("health", headers={"Authorization": "Bearer s3cret"}).status_code == 200
