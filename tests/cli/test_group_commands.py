"""`shapframe disparity`, and the audit's flags for groups, reasons and a challenger."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shapframe as sf
from shapframe.cli import main

pytestmark = pytest.mark.slow

FEATURES = ["income", "debt_ratio"]
LOANS = sf.make_credit(600, seed=0)[[*FEATURES, "group", "repaid"]]
LOANS = LOANS.assign(group=np.where(LOANS.group, "=West", "East"), w=1 + LOANS.index % 3)
LOANS = LOANS.assign(p=LOANS.debt_ratio.round(2), q=1 - LOANS.debt_ratio.round(2))


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A model that is also model.json, beside loans.csv in a scratch folder."""
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)
    fitted = LOANS.xai.fit("repaid", features=FEATURES, n_trees=10)
    fitted.save("model.json")
    return fitted


def test_disparity_writes_and_prints_the_librarys_table(model, capsys):
    flags = "--by GROUP --baseline =west --cutoff 0.6 --target repaid --weights w --out rates.csv"
    assert main(f"disparity loans.csv --model model.json {flags}".split()) == 0
    expected = sf.disparity(LOANS, model, "group", 0.6, "=West", target="repaid", weights="w")
    written, printed = pd.read_csv("rates.csv", index_col="group"), capsys.readouterr().out
    assert list(written.index) == ["'=West", "East"]
    assert_allclose(written, expected)
    assert "against =West" in printed
    assert f"{expected.false_negative_rate['East']:.4f}" in printed


def test_a_group_that_is_called_na_is_pointed_out_and_can_be_kept(model, capsys):
    LOANS.replace("=West", "NA").to_csv("loans.csv", index=False)
    line = "disparity loans.csv --model model.json --by group --cutoff 0.6"
    assert main(line.split()) == 0
    assert "(see --missing): 'group'" in capsys.readouterr().out
    assert main([*line.split(), "--missing", "", "--baseline", "NA"]) == 0
    assert "against NA" in capsys.readouterr().out


def test_a_label_cannot_command_the_terminal(model, capsys):
    LOANS.replace("East", "\x1b[2JEast").to_csv("loans.csv", index=False)
    assert main(["disparity", "loans.csv", "--model=model.json", "--by=group", "--cutoff=0.6"]) == 0
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert r"\x1b[2JEast" in printed


def test_a_model_that_is_fitted_here_reads_no_memberships_or_weights(model):
    flags = "--memberships p q --weights w --ignore group --cutoff 0.6 --out rates.parquet"
    assert main(f"disparity loans.csv --target repaid {flags}".split()) == 0
    fitted = LOANS.xai.fit("repaid", features=FEATURES, weights="w")
    expected = sf.disparity(LOANS, fitted, ["p", "q"], 0.6, target="repaid", weights="w")
    assert_allclose(pd.read_parquet("rates.parquet").set_index("group"), expected)


def test_the_audit_takes_files_of_reasons_and_a_challenger(model, tmp_path):
    LOANS.xai.fit("repaid", features=["income"], n_trees=5).save("other.json")
    sf.DenialReasons(model, 0.6, wording={"income": "Too little"}).save("reasons.json")
    flags = "--reasons reasons.json --challenger other.json --by group --baseline =West"
    line = f"audit loans.csv --model model.json --target repaid {flags} --falling INCOME"
    assert main(line.split()) == 0
    page = (tmp_path / "audit.html").read_text("utf-8")
    for words in ("Too little", "BoostedTrees, of income<", "that of “=West”", "direction: income"):
        assert words in page


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("disparity --cutoff 0.6", "with --by"),
        ("disparity --cutoff 0.6 --by group --baseline north", "no group 'north' among"),
        ("disparity --cutoff 0.6 --by group --memberships p q", "not allowed with"),
        ("disparity --cutoff 60 --by group", "between 0 and 1"),
        ("audit --baseline East", "--baseline names one of the groups of --by"),
        ("audit --rising income --falling income", "twice"),
        ("audit --reasons model.json", "model.json"),
    ],
)
def test_a_mistake_is_one_line(model, capsys, line, cause):
    command, *flags = line.split()
    assert main([command, "loans.csv", "--model", "model.json", "--target", "repaid", *flags]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
