"""What the page is told is what the library's verbs and the model itself give."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from starlette.testclient import TestClient

import shapframe as sf

FEATURES = ["income", "debt_ratio", "late_payments", "home"]


@pytest.fixture(scope="module")
def rows(applicants):
    rows = applicants[:600].assign(home=np.resize(["own", "Rent", "boat", None], 600))
    return rows[[*FEATURES, "repaid"]].set_axis(
        pd.Index([f"L{i}" for i in range(600)], name="loan")
    )


@pytest.fixture(scope="module")
def model(rows):
    return sf.fit(rows, "repaid", n_trees=30)


@pytest.fixture(scope="module")
def probability(rows, model):
    return sf.predict(rows, model, scale="probability")


@pytest.fixture(scope="module")
def reasons(model):
    options = {"codes": {"R1": ["home", "income"]}, "protected": "R1", "resamples": 0}
    return sf.DenialReasons(model, 0.6, reference="all", **options)


def asker(*arguments, **options):
    client = TestClient(sf.app(*arguments, **options))

    def ask(path, status=200, **question):
        response = client.post(f"/page/{path}", json=question)
        assert response.status_code == status, response.text
        return response.json()

    return ask


@pytest.fixture(scope="module")
def ask(reasons, rows):
    return asker(reasons, rows)


def keys(page):
    return [row["key"] for row in page["rows"]]


def test_rows_are_sorted_with_the_missing_last(ask, rows, probability):
    assert keys(ask("rows", sort="score")) == list(
        probability.sort_values(kind="stable").index[:25]
    )
    assert keys(ask("rows", sort=1, descending=True)) == list(rows["income"].nlargest(25).index)
    for descending, first in ((False, "boat"), (True, "Rent")):
        assert ask("rows", sort=4, descending=descending)["rows"][0]["cells"][4] == first
        assert (
            ask("rows", sort=4, descending=descending, start=599)["rows"][0]["cells"][4]
            == "missing"
        )


def test_a_search_needs_every_word_and_puts_the_very_name_first(ask, rows, probability):
    expected = ((rows["home"] == "Rent") & (probability < 0.6)).sum()
    assert ask("rows", search=" rent DECLINED")["found"] == expected > 0
    page = ask("rows", search="L5", sort=0, descending=True)
    assert (keys(page)[0], page["found"]) == ("L5", 111)
    assert ask("rows", search=".*")["found"] == 0


def test_an_edit_moves_the_score_and_the_reasons(ask, rows, model, reasons, probability):
    edited = rows.loc[["L7"]].assign(late_payments=2, income=15.5, debt_ratio=0.8, home="boat")
    answer = ask("explanation", row="L7", edits=[[2, 2], [0, 15.5], [1, 0.8], [3, "boat"]])
    assert answer["score"] == f"{sf.predict(edited, model, scale='probability').item():.1%}"
    assert (answer["before"], answer["decision"]) == (f"{probability['L7']:.1%}", "declined")
    assert [line["reason"] for line in answer["reasons"]] == reasons(edited)["reason"].tolist()
    assert ask("explanation", 422, row="L7", edits=[[0, "lots"]])["field"] == "income"
    assert "no row 'L600'" in ask("explanation", 422, row="L600")["error"]


def test_a_curve_is_the_rows_partial_dependence(ask, rows, model):
    points = ask("curve", row="L7", edits=[[2, 3]], field=0)["points"]
    row, grid = rows.loc[["L7"]].assign(late_payments=3), [point["x"] for point in points]
    expected = sf.partial_dependence(row, model, "income", grid, scale="probability")
    assert_allclose([point["y"] for point in points], expected)
    assert len(points) > 50
    labels = [point["label"] for point in ask("curve", row="L7", field=3)["points"]]
    assert labels == ["Rent", "boat", "own"]


def test_the_way_to_approval_is_that_of_recourse(ask, rows, model, probability):
    key, change = probability.sub(0.4).abs().idxmin(), {"income": "up", "debt_ratio": "down"}
    expected = sf.recourse(rows.loc[[key]], model, 0.6, change, background=rows)
    changes = ask("recourse", row=key, rules=[[0, "up"], [1, "down"]])["changes"]
    plan = {FEATURES[change["field"]]: change["value"] for change in changes}
    assert plan == dict(zip(expected["feature"], expected["proposed"], strict=True))
    edits = [[change["field"], change["value"]] for change in changes]
    assert ask("explanation", row=key, edits=edits)["decision"] == "approved"


def test_protected_fields_stay_unless_the_reader_says_otherwise(ask):
    assert [field["mayChange"] for field in ask("model")["fields"]] == [False, True, True, False]


def test_without_rows_the_page_starts_from_a_typical_record(reasons, rows):
    ask = asker(reasons)
    assert ask("model")["columns"] is None
    assert ask("record")["values"][0] == rows["income"].quantile(0.5, interpolation="lower")
    edits = [[0, 15], [1, 0.8], [2, 2]]
    assert ask("explanation", edits=edits)["decision"] == "declined"
    assert ask("recourse", edits=edits, rules=[[0, "any"], [1, "any"]])["changes"]


def test_each_class_and_method_is_a_view(rows):
    model = sf.fit(rows.dropna(), "home", features=FEATURES[:3], n_trees=5)
    ask = asker(sf.Explainer(model, method=["interventional", "path_dependent"]), rows)
    views = [view["name"] for view in ask("model")["views"]]
    assert (len(views), views[4]) == (6, "path_dependent: Probability of home = boat")
    expected = sf.predict(rows[:1], model, scale="probability")["boat"].item()
    assert ask("explanation", row="L0", view=4)["score"] == f"{expected:.1%}"
    assert ask("curve", row="L0", view=4, field=0)["own"]["y"] == pytest.approx(expected)


def test_a_score_is_not_rounded_onto_the_cutoff():
    rows = pd.DataFrame({"p": [0.59996, 0.6, 0.60004, 0.2]})
    reasons = sf.DenialReasons(lambda X: X["p"], 0.6, reference=rows, resamples=0)
    scores = [row["score"] for row in asker(reasons, rows)("rows")["rows"]]
    assert scores == ["59.996%", "60.0%", "60.004%", "20.0%"]


def test_rows_whose_names_repeat_go_by_position(reasons, rows):
    table = rows[:3].assign(client=[2**60 + 1, 2**60 + 1, 5])
    ask = asker(reasons, table, id="client")
    assert [(row["key"], row["cells"][0]) for row in ask("rows")["rows"]] == [
        (str(position), str(name)) for position, name in enumerate(table["client"])
    ]
    assert ask("record", row="1")["values"][0] == table["income"].iloc[1]
