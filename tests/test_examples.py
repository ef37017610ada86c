"""The examples run, write no files, and find what they say that they find."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import shapframe as sf

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example in a scratch folder. Gives its variables, with its output as `printed`."""
    monkeypatch.chdir(tmp_path)

    def example(name, *arguments):
        before = set(tmp_path.iterdir())
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        found = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert set(tmp_path.iterdir()) == before
        return found | {"printed": capsys.readouterr().out}

    return example


def test_examples_without_a_test_of_their_own_print_something(run):
    tested = re.findall(r'\brun\("(\w+)"', Path(__file__).read_text("utf-8"))
    others = sorted({script.stem for script in EXAMPLES.glob("*.py")} - set(tested))
    assert [name for name in others if not run(name)["printed"]] == []


def test_quickstart_ranks_the_causes_first(run):
    found = run("quickstart")
    assert set(found["phi"].xai.importance().index[:5]) == set(sf.LEGIT)
    assert re.search(r"income +[+-]\d+\.\d%", found["printed"])


def test_csv_example_explains_real_data(run, real_credit):
    real_credit.to_csv("loans.csv", index=False)
    printed = run("explain_csv", "loans.csv", "Status")["printed"]
    assert re.search(r"Income +0\.\d+", printed)
    real_credit.to_csv("loans.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    flags = ["--decimal", ",", "--encoding", "utf-16"]
    assert run("explain_csv", "loans.csv", "status", *flags)["printed"] == printed
    with pytest.raises(SystemExit, match="no column 'state'"):
        run("explain_csv", "loans.csv", "state", "--sep", ";", *flags)


def test_titanic_effects_are_a_plain_groupby_of_delta(run):
    found = run("titanic")
    people, by_class, ages = found["people"], found["by_class"], found["age_by_class"]
    score = found["model"].predict(people, prediction_type="RawFormulaVal")
    delta = expit(score) - expit(score - found["phi"].xai.to_frame()["class"])
    assert_allclose(by_class, delta.groupby(people["class"]).agg(["count", "mean", "std"]))
    assert by_class["mean"]["1st"] > by_class["mean"]["2nd"] > 0 > by_class["mean"]["3rd"]
    assert ages["count"].sum() == 1309
    assert ages["count"]["missing"].sum() == people["age"].isna().sum()
    assert (ages["mean"].iloc[:3] > 0).all()  # Children of every class.
    assert f"{by_class['mean']['1st']:+.1%}" in found["printed"]


def test_concrete_hardens_with_age(run):
    found = run("regressor")
    predicted = found["model"].predict(found["test"].drop(columns=found["target"]))
    assert_allclose(found["phi"].sum("feature")[:, 0] + found["phi"].base[:, 0], predicted)
    assert found["scores"]["r2"] > 0.85
    assert set(found["importance"].index[:2]) == {"age", "cement"}
    assert found["curing"]["mean"].is_monotonic_increasing
    assert f"The weakest mix: {predicted.min():.1f} MPa" in found["printed"]


def test_every_declined_applicant_gets_reasons(run):
    found = run("denial_reasons")
    applicants, reasons = found["applicants"], found["reasons"]
    declined = applicants.index[applicants.xai.predict(found["model"]) < 0.6]
    assert reasons["sample"].unique().tolist() == declined.tolist()
    assert (reasons["contribution"] < 0).all()
    assert all(0 < share < 0.5 for share in found["shares"].values())
    assert f"{len(declined)} of {len(applicants)} applicants are declined" in found["printed"]


def test_every_plan_holds_once_the_ratios_follow_the_loan(run):
    found = run("ratios")
    outcomes, fitted = found["outcomes"], found["fitted"]
    plans = found["plans"].dropna(subset="proposed")
    for label, plan in plans.groupby("sample"):
        changed = found["applicants"].loc[[label]].assign(**plan.set_index("feature").proposed)
        probability = fitted.predict_proba(found["with_ratios"](changed)[found["FEATURES"]])[0, 1]
        assert probability >= found["CUTOFF"]
        assert probability == pytest.approx(plan.probability.iloc[0])
    assert outcomes.holds["with derive"] == plans["sample"].nunique()
    assert outcomes.holds["with derive"] > 1.5 * outcomes.holds["ratios as columns"]
    assert "sf.derive" in found["printed"]
    assert found["served"].reason.tolist() == found["reasons"](found["record"]).reason.tolist()


def test_the_loan_audit_has_every_section(run, tmp_path_factory):
    found = run("audit_loans", str(tmp_path_factory.mktemp("audit") / "loans.html"))
    page, test = found["path"].read_text("utf-8"), found["test"]
    probability = found["model"].predict_proba(test[found["features"]])[:, 1]
    assert f"{(probability < 0.6).sum()} of {len(test):,} rows are declined" in page
    assert "Status = good" in page
    assert "Left out" not in page


def test_the_mortgage_audit_flags_the_impact_ratio_and_nothing_else(run, tmp_path_factory):
    found = run("fair_lending", str(tmp_path_factory.mktemp("audit") / "mortgages.html"))
    page, test = found["path"].read_text("utf-8"), found["test"]
    rates = (found["model"].proba(test) >= 0.8).groupby(test["race"]).mean()
    assert_allclose(found["rates"]["impact_ratio"], rates / rates["White"])
    (flag,) = re.findall(r"Look into this.*", page)
    assert f"under four fifths: {rates['Black'] / rates['White']:.2f} for “Black”" in flag
    assert "A bankruptcy is on record" in page
    assert "Left out" not in page


def test_summed_columns_are_close_to_one_player_but_not_equal(run):
    found = run("one_hot")
    assert list(found["groups"]) == found["categories"]
    for phi in found["ways"].values():
        assert phi.xai.check().item() < 1e-9
    assert 1e-3 < found["gaps"]["summed"] < found["gaps"]["native"]
    assert found["housing"].notna().all().all()
    assert np.corrcoef(found["housing"].drop("missing").T).min() > 0.8


def test_the_leak_stands_out_and_fails_at_deployment(run):
    found = run("leaked_flag")
    importance, scores = found["importance"], found["scores"]
    assert importance.index[0] == "officer_flag"
    assert importance.iloc[0] > 2 * importance.iloc[1]
    assert scores.accuracy["held out", "leaky"] > scores.accuracy["held out", "honest"] + 0.1
    assert scores.accuracy["deployed", "leaky"] < scores.accuracy["deployed", "honest"] - 0.02
    assert scores.approved["deployed", "leaky"] > 0.95


def test_savings_get_a_share_only_conditionally(run):
    found = run("which_method")
    shares = found["shares"]
    assert shares.interventional["savings"] == 0
    assert shares.conditional["savings"] > 0.05
    assert shares.loc["app_minute"].max() < 0.005
    assert found["far"]["hybrid"].mean() > 10 * found["far"]["real"].mean()
    assert found["agreement"].min() > 0.9


def test_own_model_passes_the_axioms_and_a_naive_explainer_does_not(run):
    assert "the naive explainer fails" in run("check_axioms")["printed"]


def test_reasons_are_served_over_http(run):
    found = run("serve_reasons")
    (status, lines), (refusal, error) = found["answers"]
    assert (status, refusal) == (200, 422)
    assert [line["reason"] for line in lines] == found["reasons"](
        found["applicant"]
    ).reason.tolist()
    assert {line["feature"] for line in lines} == {"R1", "R2", "debt_ratio"}
    assert (error["field"], lines[0]["id"]) == ("income", "A-17")
