"""The service's answers are the library's, and a refusal names the field."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

import shapframe as sf

DATA = Path(__file__).parents[1] / "data"
SAVED = [p for p in sorted(DATA.glob("*.json")) if b'"shapframe explainer"' in p.read_bytes()[:40]]
FEATURES = ["income", "late_payments", "home"]
DECLINED = {"income": 20, "late_payments": 5, "home": "rent"}
APPROVED = {"income": 120, "late_payments": 0, "home": "own"}


@pytest.fixture(scope="module")
def past(applicants):
    rows = applicants[:1000].dropna(subset=["income", "late_payments"])
    return rows.assign(home=np.where(rows["debt_ratio"] > 0.3, "rent", "own"))


@pytest.fixture(scope="module")
def model(past):
    return sf.fit(past, "repaid", features=FEATURES, n_trees=30)


@pytest.fixture(scope="module")
def reasons(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "reasons.json"
    sf.DenialReasons(model, 0.6, reference="all", resamples=0).save(path)
    return sf.load_explainer(path)


@pytest.fixture(scope="module")
def client(reasons):
    return TestClient(sf.app(reasons))


@pytest.fixture(scope="module")
def pipeline(past):
    encoder = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression()).fit(past[FEATURES], past["repaid"])


def as_lines(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


def assert_explains(client, explainer, records):
    lines, phi = pd.DataFrame(client.post("/explain", json=records).json()), explainer(records)
    expected = sf.to_frame(phi, long=True)
    assert list(lines) == [*expected, "base", "prediction"]
    assert as_lines(lines[list(expected)]) == as_lines(expected)
    totals = lines.groupby([dim for dim in phi.dims if dim != "feature"], sort=False)
    assert_allclose(totals["prediction"].first(), phi.prediction.values.ravel(), rtol=0)
    assert_allclose(
        totals["base"].first() + totals["contribution"].sum(), totals["prediction"].first()
    )


def test_reasons_equal_the_librarys_to_the_last_digit(client, reasons, past):
    records = [*as_lines(past[FEATURES][:60]), DECLINED | {"income": None}]
    assert client.post("/reasons", json=records).json() == as_lines(reasons(records))
    assert client.post("/reasons", json=DECLINED).json() == as_lines(reasons(DECLINED)) != []
    assert client.post("/reasons", json=APPROVED).json() == []


def test_served_reasons_explain_against_their_comparison_group(client, model):
    lines = client.post("/explain", json=[APPROVED, DECLINED]).json()
    expected = sf.explain(pd.DataFrame([APPROVED, DECLINED]), model)
    assert_allclose([line["contribution"] for line in lines], expected.values.ravel(), atol=1e-12)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_files_of_earlier_releases_are_served(path):
    saved = sf.load_explainer(path)
    client, is_reasons = TestClient(sf.app(saved)), isinstance(saved, sf.DenialReasons)
    rows = saved.problem.background if is_reasons else saved.setup([]).schema.example
    records = as_lines(rows[:20])
    if is_reasons:
        assert client.post("/reasons", json=records).json() == as_lines(saved(records))
    else:
        assert_explains(client, saved, records)


def test_classes_methods_and_groups_each_have_their_lines(past):
    rows = past.assign(grade=pd.qcut(past["debt_ratio"], 3, labels=["a", "b", "c"]))
    model = sf.fit(rows, "grade", features=FEATURES, n_trees=5)
    methods, groups = ["interventional", "path_dependent"], {"money": FEATURES[:2]}
    explainer = sf.Explainer(model, method=methods, groups=groups)
    assert_explains(TestClient(sf.app(explainer)), explainer, [APPROVED, DECLINED])


def test_an_explainer_has_no_reasons(past):
    explainer = sf.Explainer(sf.fit(past, "debt_ratio", features=FEATURES, n_trees=5))
    client = TestClient(sf.app(explainer))
    assert_explains(client, explainer, [APPROVED])
    response = client.post("/reasons", json=APPROVED)
    assert (response.status_code, "no cutoff" in response.json()["error"]) == (404, True)
    assert "/reasons" not in client.get("/openapi.json").json()["paths"]


def test_times_durations_and_missing_values_are_strict_json():
    days = pd.date_range("2024-01-01", periods=9, tz="Europe/Oslo")
    past = pd.DataFrame({"opened": days, 7: days - days[0], "rate": 0.5})
    explainer = sf.Explainer(lambda rows: rows["opened"].dt.day * 1.0, background=past)
    body = '{"opened": "2024-01-08T00:00:00+01:00", "7": "P1D", "rate": NaN}'
    lines = TestClient(sf.app(explainer)).post("/explain", content=body).json()
    assert [(line["feature"], line["value"], line["contribution"]) for line in lines] == [
        ("opened", "2024-01-08T00:00:00+01:00", pytest.approx(3)),
        (7, 86_400, pytest.approx(0)),
        ("rate", None, pytest.approx(0)),
    ]


@pytest.mark.parametrize("id", ["007", 7, 2**70, 0.5, None, False, [1, "a"], {"k": 1}, "\ud800<b>"])
def test_an_id_of_any_type_comes_back_with_its_own_record(client, id):
    records = [APPROVED | {"id": "other"}, DECLINED | {"id": id}, DECLINED, DECLINED | {"id": id}]
    for path, samples in (("/reasons", [1, 2, 3]), ("/explain", [0, 1, 2, 3])):
        lines = client.post(path, content=json.dumps(records)).json()
        found = {(line["sample"], repr(line.get("id", ...))) for line in lines}
        assert found == {(i, repr(records[i].get("id", ...))) for i in samples}


def test_an_id_may_be_a_feature_or_have_another_name():
    explainer = sf.Explainer(lambda rows: 2.0 * rows["id"], background=pd.DataFrame({"id": [1]}))
    [line] = (
        TestClient(sf.app(explainer, id="loan")).post("/explain", json={"id": 4, "loan": 9}).json()
    )
    assert (line["id"], line["loan"], line["contribution"]) == (4, 9, 6)
    with pytest.raises(ValueError, match="column 'value' of their own"):
        sf.app(explainer, id="value")


def test_a_label_that_json_lacks_is_taken_as_openapi_spells_it(past):
    rows = past.assign(band=pd.cut(past["income"], [0, 40, 1000]))
    explainer = sf.Explainer(sf.fit(rows, "repaid", features=["band"], n_trees=5))
    client = TestClient(sf.app(explainer))
    record = client.get("/openapi.json").json()["components"]["schemas"]["Record"]
    texts = record["properties"]["band"]["enum"][:2]
    lines = client.post("/explain", json=[{"band": text} for text in texts]).json()
    expected = explainer([{"band": band} for band in rows["band"].cat.categories])
    assert [line["contribution"] for line in lines] == expected.values.ravel().tolist()
    assert [line["value"] for line in lines] == texts == ["(0, 40]", "(40, 1000]"]


@pytest.mark.parametrize("is_saved", [False, True])
def test_without_a_background_a_bad_field_is_still_named(past, is_saved):
    model = LGBMClassifier(n_estimators=3, verbose=-1).fit(past[FEATURES[:2]], past["repaid"])
    client = TestClient(sf.app(sf.Explainer(model).detach() if is_saved else sf.Explainer(model)))
    answer = client.post("/explain", json=[APPROVED, APPROVED | {"late_payments": "few"}]).json()
    assert (answer["field"], answer["record"]) == ("late_payments", 1)
    mixed = [APPROVED, APPROVED | {"late_payments": True}]  # Each is taken alone.
    response = client.post("/explain", json=mixed)
    assert response.status_code == 422
    assert (response.json()["field"], response.json()["record"]) == ("late_payments", None)


def test_an_empty_list_has_no_lines(client):
    assert client.post("/reasons", json=[]).json() == client.post("/explain", json=[]).json() == []


@pytest.mark.parametrize("path", ["/explain", "/reasons"])
@pytest.mark.parametrize(
    ("record", "field"),
    [
        (DECLINED | {"income": "lots"}, "income"),
        (DECLINED | {"income": float("inf")}, "income"),
        (DECLINED | {"income": 10**400}, "income"),
        (DECLINED | {"home": ["rent"]}, "home"),
        (DECLINED | {"id": "x" * 2000}, "id"),
        ({"income": 1, "home": "own"}, "late_payments"),
        (5, None),
    ],
)
def test_a_bad_record_is_named_with_its_field(client, path, record, field):
    response = client.post(path, content=json.dumps([DECLINED, record]))
    assert response.status_code == 422
    assert (response.json()["field"], response.json()["record"]) == (field, 1)
    assert (field or "Record 1") in response.json()["error"]


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("fault", [{"home": "boat"}, {"late_payments": None}, {"income": None}])
def test_what_only_the_model_refuses_is_named_too(pipeline, past, is_saved, fault):
    explainer = sf.Explainer(pipeline, background=past[:30])
    client = TestClient(sf.app(explainer.detach() if is_saved else explainer))
    response = client.post("/explain", json=[*[DECLINED] * 3, DECLINED | fault, APPROVED])
    assert response.status_code == 422
    assert (response.json()["field"], response.json()["record"]) == (*fault, 3)


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"", 400), (b"{", 400), (b"\xff{}", 400), (b"[" * 99_999, 400), (b"null", 422), (b"7", 422)],
    ids=range(6),
)
def test_a_body_that_is_no_record_is_refused(client, body, status):
    response = client.post("/reasons", content=body)
    assert (response.status_code, "error" in response.json()) == (status, True)


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(reasons):
    client, body = (
        TestClient(sf.app(reasons, max_bytes=200)),
        json.dumps(DECLINED).ljust(200).encode(),
    )
    assert client.post("/reasons", content=body).status_code == 200
    for content in (body + b" ", iter([body, b" "])):
        response = client.post("/reasons", content=content)
        assert (response.status_code, "200 bytes" in response.json()["error"]) == (413, True)


def test_a_warning_goes_to_the_caller_alone(client, recwarn):
    response = client.post("/reasons", json=DECLINED | {"home": "RENT"})
    [warning] = json.loads(response.headers["X-Warnings"])
    assert "'RENT' where the known label is 'rent'" in warning
    assert not [found for found in recwarn if "RENT" in str(found.message)]
    assert "X-Warnings" not in client.post("/reasons", json=DECLINED).headers


def test_the_fingerprint_follows_the_model_and_survives_saving(client, model, past):
    def fingerprint(prepared):
        return TestClient(sf.app(prepared)).post("/explain", json=[]).headers["X-Model-Fingerprint"]

    other = sf.fit(past, "repaid", features=FEATURES, n_trees=29)
    assert fingerprint(sf.Explainer(model)) == client.get("/health").json()["fingerprint"]
    assert fingerprint(sf.Explainer(model)) != fingerprint(sf.Explainer(other))
    first, second = (sf.Explainer(m, method="path_dependent") for m in (model, other))
    assert fingerprint(first) == fingerprint(first.detach()) != fingerprint(second)


def test_openapi_has_the_fields_and_levels_that_the_background_lacks(pipeline, past):
    saved = sf.Explainer(pipeline, background=past[past["home"] == "own"][:9]).detach()
    client = TestClient(sf.app(saved))
    document = client.get("/openapi.json").json()
    record = document["components"]["schemas"]["Record"]
    assert record["required"] == FEATURES
    assert record["properties"]["home"]["enum"] == ["own", "rent", None]
    assert record["properties"]["income"]["type"] == ["number", "null"]
    answers = document["paths"]["/explain"]["post"]["responses"]
    line = answers["200"]["content"]["application/json"]["schema"]["items"]["properties"]
    assert list(line) == list(client.post("/explain", json=APPROVED | {"id": 1}).json()[0])


@pytest.mark.parametrize("path", ["/explain", "/reasons"])
def test_the_lines_have_the_types_that_openapi_states(client, path):
    answers = client.get("/openapi.json").json()["paths"][path]["post"]["responses"]
    stated = answers["200"]["content"]["application/json"]["schema"]["items"]["properties"]
    names = {int: "integer", float: "number", str: "string", bool: "boolean", type(None): "null"}
    lines = client.post(path, json=DECLINED).json()
    typed = [(name, v) for line in lines for name, v in line.items() if "type" in stated[name]]
    assert {"sample", "contribution"} < dict(typed).keys()
    assert all(names[type(value)] in stated[name]["type"] for name, value in typed)


def test_it_can_be_mounted(reasons):
    client = TestClient(Starlette(routes=[Mount("/credit/v2", sf.app(reasons))]))
    assert client.post("/credit/v2/reasons", json=DECLINED).json() == as_lines(reasons(DECLINED))
    assert client.get("/credit/v2/openapi.json").json()["servers"] == [{"url": "/credit/v2"}]


def test_a_bare_model_is_refused(model):
    with pytest.raises(TypeError, match="an Explainer or DenialReasons"):
        sf.app(model)


def test_a_missing_extra_is_named(reasons, monkeypatch):
    monkeypatch.setitem(sys.modules, "starlette", None)
    with pytest.raises(ImportError, match=r"\.\[serve\]"):
        sf.app(reasons)


@pytest.mark.slow
def test_importing_loads_no_server():
    code = "import sys, shapframe.cli; sys.exit(bool({'starlette', 'uvicorn'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
