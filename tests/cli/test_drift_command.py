import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shapframe as sf
from shapframe.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture
def tables(tmp_path, monkeypatch):
    """Past and new rows, also as files. In March the feed of incomes dies."""
    monkeypatch.chdir(tmp_path)
    past, new = (sf.make_credit(n, seed=n)[[*sf.LEGIT, "repaid"]] for n in (400, 273))
    new = new.drop(columns="repaid").assign(day=pd.date_range("2024-01-01", periods=91).repeat(3))
    new["income"] = new.income.mask(new.day.dt.month == 3)
    past.to_csv("past.csv", index=False)
    new.to_csv("new.csv", index=False)
    return past, new


@pytest.mark.parametrize(
    ("suffix", "read"),
    [("csv", pd.read_csv), ("xlsx", pd.read_excel), ("parquet", pd.read_parquet)],
)
def test_it_writes_what_the_library_gives(tables, capsys, suffix, read):
    past, new = tables
    line = "drift new.csv --target repaid --background past.csv --by day --every month --out"
    assert main([*line.split(), f"drift.{suffix}"]) == 0
    expected = sf.drift(new, sf.fit(past, "repaid"), past, new.day.dt.to_period("M"))
    written, printed = read(f"drift.{suffix}"), capsys.readouterr().out
    assert_allclose(written[["psi", "shift", "stderr"]], expected[["psi", "shift", "stderr"]])
    assert written[written.alert][["day", "feature"]].values.tolist() == [["2024-03", "income"]]
    assert "2024-03 income  all missing" in printed
    assert f"{expected['shift'].loc['2024-03'].sum():.4f}" in printed


def test_a_saved_model_brings_its_background_and_an_empty_column_is_a_dead_feed(tables, capsys):
    past, new = tables
    sf.fit(past, "repaid", n_trees=10).save("model.json")
    new[-90:].to_csv("march.csv", index=False)
    assert main(["drift", "march.csv", "--model", "model.json"]) == 0
    assert "income  all missing" in capsys.readouterr().out
    assert main(["drift", "past.csv", "--model", "model.json"]) == 0
    assert "No alerts" in capsys.readouterr().out


def test_weights_count_and_labels_stay_text_in_a_table_that_has_only_numerals(tables):
    past, new = (rows.assign(w=1 + rows.index % 4, children="1") for rows in tables)
    past.loc[::3, "children"] = "several"
    past.to_csv("past.csv", index=False)
    new[:150].to_csv("new.csv", index=False)
    line = "drift new.csv --target repaid --background past.csv --weights w --out drift.csv"
    assert main(line.split()) == 0
    model = sf.fit(past, "repaid", features=[*sf.LEGIT, "children"], weights="w")
    expected, written = sf.drift(new[:150], model, past, weights="w"), pd.read_csv("drift.csv")
    assert_allclose(written[["psi", "shift", "stderr"]], expected[["psi", "shift", "stderr"]])
    assert not written.unseen.any()


def test_dates_may_be_text_and_those_of_the_background_do_not_matter(tables):
    past, new = tables
    past.assign(day="31/12/2023").to_csv("past.csv", index=False)
    new.astype({"day": str}).to_parquet("new.parquet")
    flags = "--target repaid --background past.csv --by day --every month --out drift.csv"
    for name in ("new.csv", "new.parquet"):
        assert main(["drift", name, *flags.split()]) == 0
        rows = pd.read_csv("drift.csv").groupby("day").rows.first()
        assert rows.to_dict() == {"2024-01": 93, "2024-02": 87, "2024-03": 93}


def test_rows_without_a_date_are_the_last_period(tables):
    new = tables[1]
    new.assign(day=new.day.mask(new.index < 5)).to_csv("new.csv", index=False)
    line = "drift new.csv --target repaid --background past.csv --by day --every quarter"
    assert main([*line.split(), "--out", "drift.csv"]) == 0
    rows = pd.read_csv("drift.csv").groupby("day", sort=False).rows.first()
    assert list(rows.items()) == [("2024Q1", 268), ("missing", 5)]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("", "--background"),
        ("--background past.csv --every week", "with --by"),
        ("--background past.csv --by history --every week", "but 'history' holds"),
        ("--background past.csv --by day --every week", "'01/01/2024'. Use YYYY-MM-DD"),
    ],
)
def test_faults_are_named(tables, capsys, flags, advice):
    tables[1].to_csv("new.csv", index=False, date_format="%d/%m/%Y")
    assert main(f"drift new.csv --target repaid {flags}".split()) == 1
    assert advice in capsys.readouterr().err
