"""The command gives what the library gives, or one line that names the cause."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import shapframe as sf
from shapframe.cli import main
from shapframe.cli.reading import read_table

FEATURES = ["Income", "debt ratio", "home"]


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """A frame that is also loans.csv, in a scratch folder."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"Income": rng.normal(50, 10, 600), "debt ratio": rng.random(600)})
    df["home"] = rng.choice(["own", "rent", "=1+1"], len(df))
    margin = (df["Income"] - 50) / 8 - df["debt ratio"] + 1 - 2 * (df["home"] == "=1+1")
    df["repaid"] = (margin + rng.logistic(size=len(df)) > 0).astype(int)
    df.loc[3, "Income"] = np.nan
    df.to_csv("loans.csv", index=False)
    return df


@pytest.fixture
def run(capsys):
    def succeed(line):
        status, printed = main(line.split()), capsys.readouterr()
        assert status == 0, printed.err
        assert "warning" not in printed.err
        return printed.out

    return succeed


@pytest.fixture
def refusal(capsys):
    def fail(line):
        assert main(line.split()) == 1
        [message] = capsys.readouterr().err.rstrip().split("\n")
        return message

    return fail


def test_explain_saves_what_the_library_gives(loans, run):
    printed = run("explain loans.csv --target REPAID --out phi.nc")
    expected = sf.explain(loans, sf.fit(loans, "repaid"))
    assert_allclose(sf.load("phi.nc"), expected, atol=1e-12)
    assert f"{sf.importance(expected)['Income']:.4f}" in printed


SAVERS = {
    "semicolons.csv": lambda df, path: df.to_csv(path, index=False, sep=";"),
    "tabs.tsv": lambda df, path: df.to_csv(path, index=False, sep="\t", na_rep="NA"),
    "bom[1].csv": lambda df, path: df.to_csv(path, index=False, encoding="utf-8-sig"),
    "index.csv.gz": lambda df, path: df.to_csv(path),
    "padded.csv": lambda df, path: df.rename(columns=" {} ".format).to_csv(path, index=False),
    "title.csv": lambda df, path: path.write_text("Loans\n\n" + df.to_csv(index=False)),
    "sheet.csv": lambda df, path: path.write_text(f"Loans,,,,\n{df.to_csv(index=False)},,,,\n"),
    "loans.parquet": lambda df, path: df.to_parquet(path),
    "loans.xlsx": lambda df, path: df.to_excel(path, index=False, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(loans, name):
    df = loans[:30].assign(home=["no", "yes"] * 15, day=pd.date_range("2024-01-01", periods=30))
    SAVERS[name](df, Path(name))
    assert_frame_equal(read_table(Path(name)), df, check_dtype=False, check_index_type=False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"x;y\n1,5;0\n2,5;1\n", "--decimal"),
        (b"x;y\n1,5;0,5\n2,5;1,5\n3,5;1,5\n", "--sep"),
        (b"x,y\n$5,0\n$6,1\n", "'$5'"),
        (b"x,y\n01/02/2024,0\n03/02/2024,1\n", "YYYY-MM-DD"),
        (b"x,y\n\xe9,0\na,1\n", "--encoding"),
        (b"x,x,y\n1,2,0\n", "repeats 'x'"),
        (b"x,z,y\n1,2,0\n1,2,1\n1,2\n1,2,0\n", "line 4"),
        (b"x,z,y\n1,2,0\n1,2,1\n1,2,0\n1,2,3,0\n", "line 5"),
        (b"x,y\na,1\nb,2\nTotal,3\n", "last row"),
        (b"", "needs a header"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(loans, refusal, content, cause):
    Path("odd.csv").write_bytes(content)
    assert cause in refusal("explain odd.csv --target y")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "required"),
        ("explain loans.csv", "--target"),
        ("explain absent.csv --target repaid", "no absent.csv"),
        ("explain loans.csv --target paid", "no column 'paid'"),
        ("explain loans.csv --target repaid --out loans.csv", "overwrite"),
        ("explain loans.csv --target repaid --out phi.png", "must end in"),
        ("explain loans.csv --model model.pkl", "pickle is never read"),
        ("reasons loans.csv --target repaid", "--cutoff"),
    ],
)
def test_a_wrong_line_is_refused_with_its_cause(loans, refusal, line, cause):
    Path("model.pkl").write_bytes(pickle.dumps({}))
    assert cause in refusal(line)


def test_a_missing_package_names_its_install_command(loans, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert "[cli]" in refusal("explain loans.csv --target repaid")


def saved_margins(name, df):
    """Fit and save a model with its own library, and give that library's margins."""
    X, y = df[FEATURES].astype({"home": "category"}), df["repaid"]
    if name.startswith("xgboost"):
        model = pytest.importorskip("xgboost").XGBClassifier(
            n_estimators=5, enable_categorical=True, n_jobs=1
        )
        model.fit(X, y).save_model(name)
        return model.predict(X, output_margin=True)
    if name.startswith("lightgbm"):
        model = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)
        model.fit(X, y).booster_.save_model(name)
        return model.predict(X, raw_score=True)
    if name.startswith("catboost"):
        model = pytest.importorskip("catboost").CatBoostClassifier(
            5, cat_features=["home"], one_hot_max_size=5, thread_count=1, verbose=False
        )
        model.fit(X, y).save_model(name)
        return model.predict(X, prediction_type="RawFormulaVal")
    model = sf.fit(df, "repaid", n_trees=5)
    model.save(name)
    return model.logit(df)


@pytest.mark.parametrize(
    "name", ["ours.json", "xgboost.json", "xgboost.ubj", "lightgbm.txt", "catboost.cbm"]
)
def test_a_native_file_is_explained_to_its_own_margins(loans, run, refusal, name):
    loans["home"] = loans["home"].replace({"rent": " rent", "own": "007"})
    loans.rename(columns={"Income": "INCOME"}).to_csv("loans.csv", index=False)
    margins = saved_margins(name, loans)
    run(f"explain loans.csv --model {name} --target repaid --out phi.csv")
    table = pd.read_csv("phi.csv")
    assert_allclose(table.iloc[:, 1:-1].sum(axis=1), margins, atol=1e-5)
    printed = run(f"reasons loans.csv --model {name} --background loans.csv --cutoff 0.5")
    assert f"{(margins < 0).sum()} rows below 0.5" in printed
    Path(name).write_bytes(Path(name).read_bytes()[:900])
    assert "truncated" in refusal(f"explain loans.csv --model {name}")


def test_each_class_has_its_lines_in_a_table(loans, run):
    loans.rename_axis("key").to_csv("keyed.csv")
    run("explain keyed.csv --target home --id KEY --ignore repaid --out phi.parquet")
    table = pd.read_parquet("phi.parquet").query("output == 'rent'")
    margins = sf.fit(loans, "home", features=FEATURES[:2]).logit(loans)["rent"]
    assert_allclose(table["base"] + table[FEATURES[:2]].sum(axis=1), margins)


def test_text_never_becomes_a_formula(loans, run):
    loans.rename(columns={"Income": "@x"}).to_csv("loans.csv", index=False)
    for name in ("reasons.csv", "reasons.xlsx", "reasons.parquet"):
        run(f"reasons loans.csv --target repaid --cutoff 0.5 --out {name}")
    written = pd.read_csv("reasons.csv")
    assert "'=1+1" in set(written["value"])
    assert (written["contribution"] < 0).all()
    cells = [cell for row in openpyxl.load_workbook("reasons.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
    run("explain loans.csv --target repaid --out phi.csv")
    assert "'@x" in pd.read_csv("phi.csv")


def test_an_audit_holds_out_the_rows_that_it_scores(loans, run):
    printed = run("audit loans.csv --target repaid --by HOME --cutoff 0.5")
    assert "fitted on 450 other rows" in printed
    assert "of 150 rows are declined" in Path("audit.html").read_text("utf-8")


def test_warm_up_reports_its_end(run):
    assert "compiled" in run("warm-up")


def test_the_module_exits_with_the_status():
    command = [sys.executable, "-m", "shapframe", "explain"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)
