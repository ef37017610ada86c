"""The command gives what the library gives, or one line that names the cause."""

import io
import json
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
from shapframe.cli.arguments import in_flags, parser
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
    "r.tsv": lambda df, path: df.to_csv(path, sep="\t", index_label=False),
    "spaced.csv": lambda df, path: path.write_text(df.to_csv(index=False).replace("\n", "\n  \n")),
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
        (b"x;y\n1,5;0,5\n2,5;1,5\n3,5;1,5\n", "--decimal"),
        (b'x,y\n"2,590",0\n850,1\n', "--thousands ','"),
        (b"x,y\n1.5,0\n?,1\n?,1\n", "'?' in row 2"),
        (b"x,y\n2024-01-01,0\n2024-02-30,1\n", "'2024-02-30' in row 2"),
        (b"x,y\n" + b"".join(b"%d kg,1\n" % i for i in range(20)), "without the unit"),
        (b"x,y\n1,5,0\n1,7,1\n2,5,1\n", "2 names for 3 columns"),
        (b"1.5,red,0\n2.5,blue,1\n", "--names"),
        (b'x,y\na,0\n"b,1\nc,0\n', "quote in line 3"),
        (b"x,y\n$5,0\n$6,1\n", "'$5'"),
        (b"x,y\n01/02/2024,0\n03/02/2024,1\n", "YYYY-MM-DD"),
        (b"x,y\n\xe9,0\na,1\n", "--encoding"),
        (b"x,x,y\n1,2,0\n", "repeats 'x'"),
        (b"x,z,y\n1,2,0\n1,2,1\n1,2\n1,2,0\n", "line 4"),
        (b"x,z,y\n1,2,0\n1,2,1\n1,2,0\n1,2,3,0\n", "line 5"),
        (b"x,y\na,1\nb,2\nTotal,3\n", "last row"),
        (b"x,y\na,b\nx,y\nc,d\n", "line 3 repeats the header"),
        (b"x,y\n2024-01-01,0\n03/02/2024,1\n", "'03/02/2024' in row 2"),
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
    monkeypatch.setitem(sys.modules, "fsspec", None)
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
    assert "2 features" in printed  # The groups that are compared are not learned from.
    assert "of 150 rows are declined" in Path("audit.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x,y\n's-Gravenhage,0\nFarmers',1\n", {}, {"x": ["'s-Gravenhage", "Farmers'"]}),
        ('x,y\n5" pipe,0\n#2,1\n', {}, {"x": ['5" pipe', "#2"]}),
        ("x,y\n" + "a,0\n" * 300 + '"b, ""c""",1\n', {}, {"x": ["a"] * 300 + ['b, "c"']}),
        ('y, x\n0, "a, b"\n1, c\n', {}, {"x": ["a, b", "c"]}),
        ('x,y\n"a \\"b\\"",0\nc,1\n', {}, {"x": ['a "b"', "c"]}),
        ("x,y\n'a, b',0\nc,1\n", {"quote": "'"}, {"x": ["a, b", "c"]}),
        ("x::y\na::0\nb::1\n", {"sep": "::"}, {"x": ["a", "b"]}),
        ("x,y\n1,0,\n2,1,\n", {}, {"x": [1, 2], "y": [0, 1]}),
        ("x,y\n1,0,,\n2,1,,\n", {}, {"x": [1, 2], "y": [0, 1]}),
        ("x,y\na,b,\nc,d,\n", {}, {"x": ["a", "c"], "y": ["b", "d"]}),
        pytest.param(f"x,y\n{'a' * 200_000},0\nb,1\n", {}, {"y": [0, 1]}, id="a long cell"),
        ("Loans,2024\nx,z,y\n1,5,0\n2,6,1\n", {}, {"x": [1, 2]}),
        ("0,1,2\n5,3,1\n4,4,0\n", {}, {"0": [5, 4]}),
        ("1.5,0\n2.5,1\n", {"names": ["x", "y"]}, {"x": [1.5, 2.5]}),
        ("a,b\n1.5,0\n2.5,1\n", {"names": ["x", "y"], "header": 1}, {"x": [1.5, 2.5]}),
        ("7.5,3\n1,0\n2,1\n", {"header": 1}, {"7.5": [1, 2]}),
        ('x,y\n"2,590.5",0\n850,1\n', {"thousands": ","}, {"x": [2590.5, 850]}),
        (
            "x,y\n-9.0,NA\nNA,?\n1,EU\n",
            {"missing": ["?", "-9"]},
            {"x": [np.nan, np.nan, 1], "y": ["NA", np.nan, "EU"]},
        ),
    ],
)
def test_every_cell_is_read_as_it_was_meant(tmp_path, text, options, expected):
    (tmp_path / "t.csv").write_text(text)
    table = read_table(tmp_path / "t.csv", **options)
    assert_frame_equal(table[list(expected)], pd.DataFrame(expected), check_dtype=False)


def test_row_names_keep_their_zeros_and_formulas_need_values(tmp_path):
    (tmp_path / "t.csv").write_text(",x\n007,1\nNA,2\n")
    assert read_table(tmp_path / "t.csv").index.tolist() == ["007", "NA"]
    pd.DataFrame({"x": [1, 2], "y": ["=A2", "=A3"]}).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(ValueError, match="never been calculated"):
        read_table(tmp_path / "t.xlsx")


LABELS = [["NA", "EU", "null"], [True, False], ["True", "False"], [3, 10, 200], ["", "01", "1"]]


@pytest.mark.parametrize("labels", LABELS, ids=str)
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_a_file_predicts_as_its_object_whatever_the_labels(loans, run, refusal, library, labels):
    module, rng = pytest.importorskip(library), np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=150), "g": rng.choice(labels, 150)})
    y, path = X.x + 3 * (X.g == labels[0]) + rng.normal(size=150), "model.json"
    X.to_csv("rows.csv", index=False)
    if library == "catboost":
        means = ["BinarizedTargetMeanValue:TargetBorderCount=5"]
        model = module.CatBoostRegressor(
            8,
            depth=2,
            cat_features=["g"],
            simple_ctr=means,
            combinations_ctr=means,
            thread_count=1,
            verbose=False,
        )
        model.fit(X, y).save_model(path, format="json")
        if "" in labels:
            assert "missing values" in refusal(f"explain rows.csv --model {path}")
            return
    elif library == "lightgbm":
        X = X.astype({"g": "category"})
        model = module.LGBMRegressor(n_estimators=5, min_data_per_group=5, n_jobs=1, verbose=-1)
        model.fit(X, y).booster_.save_model(path)
    else:
        X = X.astype({"g": int if labels[0] is True else X.g.dtype}).astype({"g": "category"})
        model = module.XGBRegressor(early_stopping_rounds=3, enable_categorical=True, n_jobs=1)
        model.fit(X[:90], y[:90], eval_set=[(X[90:], y[90:])], verbose=False).save_model(path)
    run(f"explain rows.csv --model {path} --out phi.csv")
    assert_allclose(pd.read_csv("phi.csv")["prediction"], model.predict(X), atol=1e-4)


def test_a_dump_is_named_as_one(loans, refusal):
    model = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=1, n_jobs=1, verbose=-1)
    model.fit(loans[["Income"]], loans["repaid"])
    Path("dump.json").write_text(json.dumps(model.booster_.dump_model()))
    assert "dump_model" in refusal("explain loans.csv --model dump.json")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Too many. Choose one with output=.", "Too many. Choose one with --class."),
        (
            "No. Use scale='link' or higher_is_worse=True.",
            "No. Use --scale link or --higher-is-worse.",
        ),
        ("No. Use scale='loss'.", "No."),
        ("It has gaps. Fill them, or call df.dropna(subset=['y']).", "It has gaps. Fill them."),
        ("It holds 'f(a=1). B'. Use pd.to_numeric; it converts.", "It holds 'f(a=1). B'."),
        ("The frame lacks it. See scale=2/df.csv.", "The table lacks it. See scale=2/df.csv."),
    ],
)
def test_the_librarys_advice_is_given_in_flags_or_not_at_all(message, expected):
    words = ["explain", "scale=2/df.csv"]
    assert in_flags(message, parser().parse_args(words).command, words) == expected


@pytest.mark.parametrize(("slip", "classes"), [("good.", ["bad", "good"]), (11, [0, 1])])
def test_a_mistyped_outcome_is_named(loans, capsys, slip, classes):
    outcomes = [slip, *(classes[y] for y in loans["repaid"][1:60])]
    loans[:60].assign(repaid=outcomes).to_csv("loans.csv", index=False)
    main(["explain", "loans.csv", "--target", "repaid"])
    assert repr(slip) in capsys.readouterr().err


def test_output_names_are_distinct_and_reach_any_pipe(loans, monkeypatch):
    loans.rename(columns={"Income": "base", "home": "złote"}).to_csv("loans.csv", index=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert main(["explain", "loans.csv", "--target", "repaid", "--out", "phi.csv"]) == 0
    assert list(pd.read_csv("phi.csv"))[:3] == ["sample", "base", "base (feature)"]


def test_warm_up_reports_its_end(run):
    assert "compiled" in run("warm-up")


def test_the_module_exits_with_the_status():
    command = [sys.executable, "-m", "shapframe", "explain"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)


def test_derive_makes_the_sources_the_features(loans, run):
    expression = "`debt ratio` * Income"
    training = loans.assign(debt=loans["debt ratio"] * loans["Income"])
    fitted = sf.fit(training, "repaid", features=["Income", "home", "debt"])
    expected = sf.explain(loans[:5], sf.derive(fitted, debt=expression), background=loans)
    fitted.save("model.json")
    loans[:5].to_csv("new.csv", index=False)
    shared = ["new.csv", "--background", "loans.csv", "--derive", f"debt = {expression}"]
    for source in (["--model", "model.json"], ["--target", "repaid", "--ignore", "debt ratio"]):
        assert main(["explain", *shared, *source, "--out", "phi.nc"]) == 0
        assert_allclose(sf.load("phi.nc"), expected, atol=1e-9)
    assert main(["reasons", *shared, "--model", "model.json", "--cutoff", "0.7"]) == 0


def test_a_faulty_derive_is_one_line_that_names_the_spot(loans, refusal):
    line = "explain loans.csv --target repaid --derive "
    assert refusal(line + "x=Income^2").endswith("'^' at character 7. A power is written **.")
    assert "unknown function 'sin' at character 1" in refusal(line + "x=sin(Income)")
    assert "an equals sign" in refusal(line + "Income==2")
    assert "lacks the column 'Incme'" in refusal(line + "x=Incme/2")
    assert "'x' twice" in refusal(line + "x=Income --derive x=1")
