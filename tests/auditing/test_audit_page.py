"""The audit's page."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import shapframe as sf
from shapframe.auditing.page import audit

FEATURES = ["income", "debt_ratio", "late_payments"]


@pytest.fixture
def written(tmp_path):
    def page(df, model, **options):
        path = audit(df, model, tmp_path / "audit.html", **{"n_effects": 0} | options)
        return path.read_text("utf-8")

    return page


def text(source):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*</style>|<[^>]*>", " ", source)).split())


def test_the_findings_come_first_and_name_the_leak(written, applicants):
    model = applicants.xai.fit("repaid", features=[*FEATURES, "officer_flag"], n_trees=30)
    deployed = sf.make_credit(800, seed=1, deployment=True)
    source = written(
        deployed, model, target="repaid", background=applicants[:300], cutoff=0.9, max_rows=600
    )
    opening, body = text(source).split("Contents", 1)
    assert re.search(
        r"into this. officer_flag \(\+\S+\) raises the held-out log loss in rows with repaid = 0",
        opening,
    )
    assert "a random sample of 600" in opening
    assert "complian" not in source
    assert all(number in body for number in re.findall(r"\d+\.\d+%?", opening) if number != "0.5")
    addresses = re.findall(r'(?:href|src)="([^"]*)"', source)
    assert all(url.startswith("data:") or f'id="{url[1:]}"' in source for url in addresses)


def test_a_regressor_is_told_what_does_not_apply(written, applicants):
    past, recent = applicants[:100], applicants[100:200]
    model = LinearRegression().fit(past[FEATURES], past.p_true)
    page = text(written(recent, model, target="p_true", background=past[FEATURES], cutoff=0.5))
    assert f"R² is {model.score(recent[FEATURES], recent.p_true):.3f}" in page
    assert "No feature clearly raises the squared error" in page
    assert "Reasons for denial. A cutoff applies to a probability" in page
    assert "The background does not hold the target" in page


def test_one_of_several_classes_is_examined(written, applicants):
    rows = applicants[FEATURES].assign(grade=pd.qcut(applicants.p_true, 3, list("CBA")))
    past, recent = rows[:100], rows[100:160]
    model = LogisticRegression(max_iter=500).fit(past[FEATURES], past.grade)
    page = text(written(recent, model, target="grade", background=past, output="A", cutoff=0.3))
    assert f"the mean outcome {(recent.grade == 'A').mean():.1%}" in page
    assert "are those of the class A" in page
    assert "commonest reason" in page


def test_a_function_may_return_the_probability_of_each_class(written, applicants):
    rows = applicants[FEATURES].assign(grade=pd.qcut(applicants.p_true, 3, list("ABC")))
    past, recent = rows[:50], rows[100:160]
    model = LogisticRegression(max_iter=500).fit(past[FEATURES], past.grade)
    page = text(written(recent, lambda X: model.predict_proba(X), target="grade", background=past))
    auc = roc_auc_score(recent.grade == "C", model.predict_proba(recent[FEATURES])[:, 2])
    assert f"AUC is {auc:.3f}" in page
    assert "The probability of grade = C" in page


def test_a_black_box_with_odd_names_gets_every_section_as_text(written):
    name, rng = '"><script>$a$ & {{ 1 + 1 }}', np.random.default_rng(0)
    df = pd.DataFrame({name: rng.random(120), 7: rng.choice([name, "b"], 120)})
    df["y"] = np.where(rng.random(120) < df[name], "yes", "no")

    def model(rows):
        assert list(rows) == [name, 7]
        return 0.8 * rows[name] + 0.1 * (rows[7] == "b") + 0.05

    options = {"cutoff": 0.5, "by": 7, "directions": {name: -1}, "title": name, "n_effects": 1}
    source = written(df[60:], model, target="y", background=df[:60], **options)
    assert "<script" not in source
    assert "Left out" not in source
    assert f"against the expected direction: {name} (100.0% of rows)" in text(source)


def test_a_failure_keeps_the_older_file(tmp_path, applicants, credit_model):
    path, options = tmp_path / "audit.html", {"target": "repaid", "background": applicants[:50]}
    path.write_text("older")
    with pytest.raises(ValueError, match="cutoff"):
        audit(applicants[:20], credit_model, path, cutoff=60, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["older"]
