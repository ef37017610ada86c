"""The audit's page."""

import html
import re
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import shapframe as sf
from shapframe.auditing.page import audit
from shapframe.binding.guard import with_verified_link
from shapframe.models import describe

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


@pytest.mark.filterwarnings("error:The comparison group is small")
def test_one_of_several_classes_is_examined(written, applicants):
    rows = applicants[FEATURES].assign(grade=pd.qcut(applicants.p_true, 3, list("CBA")))
    past, recent = rows[:100], rows[100:160]
    model = LogisticRegression(max_iter=500).fit(past[FEATURES], past.grade)
    with pytest.warns(sf.ShapframeWarning, match="group is small"):
        served = sf.DenialReasons(model, 0.3, background=past, output="A")
    page = text(written(recent, model, target="grade", background=past, reasons=served))
    assert re.search(r"into this. The comparison group has only \d+ rows", page)
    page = text(written(recent, model, target="grade", background=past, output="A", cutoff=0.3))
    assert f"the mean outcome {(recent.grade == 'A').mean():.1%}" in page
    assert "are those of the class A" in page
    assert "commonest reason" in page
    assert re.search(r"group has only \d+ rows[^.]*. That holds for the default settings", page)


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
    df = pd.DataFrame({name: rng.random(150), 7: rng.choice([name, "b"], 150)})
    df["y"] = np.where(rng.random(150) < df[name], "yes", "no")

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


def test_the_model_is_described_and_bound_once(written, applicants):
    past, recent = applicants[:600], applicants[600:700]
    model = LogisticRegression(max_iter=500).fit(past[FEATURES], past.repaid)
    options = {"cutoff": 0.6, "by": recent.income > 50, "directions": {"income": 1}}
    watched = {describe.__code__: [], with_verified_link.__code__: []}

    def count(frame, event, _):
        if event == "call" and frame.f_code in watched and frame.f_back.f_code is not frame.f_code:
            watched[frame.f_code].append(frame.f_back.f_code.co_name)

    sys.setprofile(count)
    try:
        source = written(recent, model, target="repaid", background=past, **options)
    finally:
        sys.setprofile(None)
    assert "Left out" not in source
    assert [len(callers) for callers in watched.values()] == [1, 1], watched


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize(("higher_is_worse", "good"), [(False, "yes"), (True, "no")])
def test_a_cutoff_names_the_class_taken_as_good(written, as_function, higher_is_worse, good):
    df = pd.DataFrame(
        {"x": np.linspace(-1, 1, 100), "late": ["no", "yes", "no", "yes", "yes"] * 20}
    )
    fitted = LogisticRegression().fit(df[["x"]], np.where(df.x > 0, "yes", "no"))
    model = (lambda rows: fitted.predict_proba(rows)[:, 1]) if as_function else fitted
    past = df.assign(x=df.x / 10)
    source = written(
        df, model, target="late", background=past, cutoff=0.5, higher_is_worse=higher_is_worse
    )
    assert f"good outcome is taken to be late = {good}" in text(source).split("Contents")[0]


def test_the_built_in_model_brings_its_background(written, applicants, credit_model):
    page = text(written(applicants[:40], credit_model, target="repaid"))
    assert f"Background {len(credit_model.background):,} rows" in page
    with pytest.raises(ValueError, match="needs a background"):
        written(applicants[:40], lambda rows: rows.p_true, target="repaid")


def test_a_one_hot_set_is_one_feature_and_a_code_is_no_amount(written):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"home": rng.choice(["own", "rent", "other"], 300)})
    df = pd.get_dummies(df).assign(days=np.where(rng.random(300) < 0.4, 999, np.arange(300) % 27))

    def model(rows):
        assert (rows.filter(like="home").sum(axis=1) == 1).all()
        return rows.home_own + np.where(rows.days == 999, -1, rows.days / 10)

    df["y"] = model(df) + rng.normal(size=300)
    with pytest.warns(sf.ShapframeWarning, match="999 as a special code"):
        page = text(written(df[100:], model, target="y", background=df[:100]))
    assert "Features 2: home, days" in page
    assert "never moved against its overall trend in days" in page
    assert "999 is taken as a special code" in page


@pytest.mark.parametrize("is_served", [True, False])
def test_reasons_that_split_a_one_hot_set_are_flagged_if_they_are_served(written, is_served):
    df = pd.get_dummies(pd.DataFrame({"home": ["own", "rent"] * 30, "y": [1, 1, 0] * 20}))

    def model(rows):
        return 0.3 + 0.22 * rows.home_own

    def page():
        reasons = (
            sf.DenialReasons(model, 0.5, background=df.drop(columns="y")) if is_served else None
        )
        return text(written(df, model, target="y", background=df, cutoff=0.5, reasons=reasons))

    with pytest.warns(sf.ShapframeWarning, match="one-hot"):
        source = page()
    fault = "The reasons treat the one-hot columns of home one by one"
    assert fault in source
    assert (f"into this. {fault}" in source) == is_served


def test_a_path_of_the_wrong_type_is_named(applicants):
    with pytest.raises(TypeError, match="path takes a file's path or a URL, not 7"):
        audit(applicants, sf.true_logit, 7, target="repaid", background=applicants)
