"""The defaults are safe: who is answered, and what the log holds. No test here opens a socket."""

import logging

import pandas as pd
import pytest
from starlette.testclient import TestClient

import shapframe as sf


def model(rows):
    if (rows["pay"] == 666_123).any():
        raise RuntimeError(f"cannot score {rows['pay'].max()}")
    return 2.0 * rows["pay"]


@pytest.fixture(scope="module")
def explainer():
    return sf.Explainer(model, background=pd.DataFrame({"pay": [1, 2, 3]}))


@pytest.fixture(scope="module")
def client(explainer):
    return TestClient(sf.app(explainer, hosts=["*.bank.example"]), "http://127.0.0.1:8000")


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST.:80", "127.0.0.1:8000", "[::1]:8000", "risk.bank.example:443"]
)
def test_its_own_names_are_answered(client, host):
    assert client.get("/health", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host",
    ["", "other.example", "localhost.other.example", "127.0.0.1.other.example", "testserver",
     "localhost@other.example", "localhost:80/x", "192.0.2.1", "[::2]", "xbank.example"],
)  # fmt: skip
def test_another_host_is_refused(client, host):
    response = client.get("/health", headers={"Host": host})
    assert (response.status_code, "X-Model-Fingerprint" in response.headers) == (400, False)


def test_another_address_needs_a_token_whatever_the_host_header_says(explainer):
    def status(headers, **options):
        client = TestClient(sf.app(explainer, **options), "http://192.0.2.1")
        return client.get("/health", headers=headers).status_code

    assert status({}) == status({"Host": "localhost"}, hosts=["*"]) == 403
    assert status({"Authorization": "Bearer s3"}, token="s3") == status({}, token=False) == 200


@pytest.mark.parametrize("path", ["/", "/health", "/openapi.json", "/page/main.js"])
def test_a_token_is_asked_for_everything(explainer, path):
    client = TestClient(sf.app(explainer, token="s3:cret"))
    for wrong in (
        b"",
        b"Bearer",
        b"Bearer s3",
        b"Basic !",
        b"s3:cret",
        b"Bearer \xe9",
        b"Basic \xe9",
    ):
        response = client.get(path, headers={"Authorization": wrong})
        assert response.status_code == 401
        assert response.headers["WWW-Authenticate"].startswith("Basic")
    assert client.post("/explain", json={"pay": 1}).status_code == 401
    assert client.get(path, headers={"Authorization": "bearer s3:cret"}).status_code == 200
    assert client.get(path, auth=("anyone", "s3:cret")).status_code == 200


@pytest.mark.parametrize("token", ["", "two words", True, 0])
def test_a_token_that_guards_nothing_is_refused(explainer, token):
    with pytest.raises(ValueError, match="The token must be"):
        sf.app(explainer, token=token)


def test_the_log_holds_no_values(client, caplog):
    caplog.set_level(logging.INFO, "shapframe.service")
    statuses = [
        client.post("/explain?pay=555123", json={"pay": 555_123, "id": "Z555123"}).status_code,
        client.post("/explain", json={"pay": "555123"}).status_code,
        client.get("/555123").status_code,
        client.post("/explain", json={"pay": 666_123}).status_code,
    ]
    assert statuses == [200, 422, 404, 500]
    ours = "\n".join(r.getMessage() for r in caplog.records if r.name == "shapframe.service")
    assert all(part in ours for part in ("/explain 200", "- 404", "RuntimeError", "in model"))
    assert "555123" not in ours
    assert "666123" not in ours


def test_the_page_may_load_only_its_own_files(client):
    policy = client.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in policy
