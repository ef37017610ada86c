"""A saved explainer as `--model` gives what the loaded one gives."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shapframe as sf
from shapframe.cli import main

FEATURES = ["income", "debt ratio", "branch"]


@pytest.fixture(scope="module")
def loans(applicants):
    rows = applicants[:600].rename(columns={"debt_ratio": "debt ratio"})
    branch = np.where(rows["late_payments"] > 0, "007", np.resize(["NA", "12"], len(rows)))
    return rows.assign(branch=branch, loan=[f"{i:04}" for i in range(len(rows))])


@pytest.fixture(scope="module")
def model(loans):
    return sf.fit(loans, "repaid", features=FEATURES, n_trees=30)


@pytest.fixture
def run(loans, model, tmp_path, monkeypatch, capsys):
    """Gives what a command prints. The table's header is spelled otherwise than the model's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SHAPFRAME_TOKEN", raising=False)
    loans.rename(columns={"income": "INCOME", "debt ratio": "Debt_Ratio"}).to_csv("loans.csv")
    sf.DenialReasons(model, 0.6, top=2, reference="all", resamples=0).save("reasons.json")
    sf.Explainer(model).save("explainer.json")

    def command(line, status=0):
        returned, printed = main(line.split()), capsys.readouterr()
        assert (returned, "shapframe: " in printed.err) == (status, bool(status)), printed.err
        return printed.err if status else printed.out

    return command


@pytest.mark.parametrize("file", ["explainer.json", "reasons.json"])
def test_explain_takes_either_kind_of_file(run, loans, model, file):
    printed = run(f"explain loans.csv --model {file} --id loan --target repaid --out phi.nc")
    phi = sf.load("phi.nc")
    assert_allclose(phi, sf.explain(loans, model), atol=1e-12)
    assert phi["sample"].values.tolist() == loans["loan"].tolist()
    assert f"{sf.evaluate(loans, model, 'repaid')['auc']:.4f}" in printed


@pytest.mark.slow
def test_show_chooses_the_rows_of_a_report(run, tmp_path):
    run("explain loans.csv --model explainer.json --id loan --show 0417 0033 --out report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert [f'"{name}"' in page for name in ("0417", "0033", "0418")] == [True, True, False]


def test_several_methods_are_written_one_below_another(run, loans, model):
    explainer = sf.Explainer(model, method=["interventional", "path_dependent"])
    explainer.save("both.json")
    expected = explainer(loans).sel({"method": "path_dependent"})
    run("explain loans.csv --model both.json --out all.csv")
    run("explain loans.csv --model both.json --method path_dependent --out one.csv")
    assert_allclose(pd.read_csv("all.csv").query("method == 'path_dependent'")[FEATURES], expected)
    assert_allclose(pd.read_csv("one.csv")[FEATURES], expected)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--model reasons.json", {}),
        ("--model reasons.json --cutoff 0.6 --top 2 --class 1", {}),
        ("--model explainer.json --cutoff 0.6 --top 2 --reference all", {}),
        (
            "--model explainer.json --cutoff 0.6 --top 2 --reference all --min-contribution 0.3",
            {"min_contribution": 0.3},
        ),
    ],
)
def test_reasons_are_those_of_the_library(run, loans, model, flags, options):
    assert "below 0.6" in run(f"reasons loans.csv {flags} --out reasons.csv")
    expected = sf.denial_reasons(loans, model, 0.6, top=2, reference="all", resamples=0, **options)
    table = pd.read_csv("reasons.csv")
    assert table["reason"].tolist() == expected["reason"].tolist()
    assert_allclose(table[["row", "contribution"]], expected[["row", "contribution"]], atol=1e-12)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "reasons loans.csv --model reasons.json --cutoff 0.5",
            "--cutoff is settled in .*, as 0.6",
        ),
        ("reasons loans.csv --model reasons.json --min-contribution 1", "contribution is settled"),
        ("reasons loans.csv --model reasons.json --higher-is-worse", "worse is settled"),
        ("reasons loans.csv --model explainer.json", "with --cutoff"),
        ("reasons loans.csv --target repaid", "with --cutoff"),
        ("explain loans.csv --model explainer.json --background loans.csv", "ground is settled"),
        ("explain loans.csv --model explainer.json --scale probability", "as 'raw'"),
        ("explain loans.csv --model explainer.json --method uniform", "no saved method"),
        ("explain loans.csv --model explainer.json --ignore income", "lacks the column 'income'"),
        ("explain loans.csv --model explainer.json --show 3", "rows of a report"),
        ("explain loans.csv --model explainer.json --show 600 --out r.html", "no row '600'"),
        ("drift loans.csv --model explainer.json", "only explain, reasons and serve"),
        ("serve reasons.json --host 0.0.0.0 --port 0", "needs a token. Set SHAPFRAME_TOKEN"),
        ("serve reasons.json --port 0 --token=", "not empty"),
        ("serve reasons.json --port 70000", "from 0 to 65,535"),
        ("serve reasons.json --port 0 --rows none.csv", "There is no none.csv"),
        ("serve loans.csv --port 0", "not a shapframe explainer"),
    ],
)
def test_a_refusal_names_its_cause(run, line, message):
    assert re.search(message, run(line, status=1))
