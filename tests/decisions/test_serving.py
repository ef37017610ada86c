"""Saved denial reasons answer records as the prepared ones answer a frame."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from pandas.testing import assert_frame_equal
from sklearn.calibration import CalibratedClassifierCV

import shapframe as sf

OPTIONS = {
    "plain": {},
    "codes": {
        "codes": {"R1": ["Income", "Job"], "R2": ["Debt", "Records"]},
        "groups": {"loan": ["Amount", "Price"]},
        "wording": {"R1": "Means", "Seniority": "{value:.0f} years"},
        "missing": {"Assets": "No assets given"},
        "exclude": ["Age", "Debt"],
        "protected": "Marital",
    },
    "bad outcome": {"output": False, "higher_is_worse": True, "top": None},
    "stability": {"resamples": 50},
}


@pytest.fixture(scope="module")
def loans(real_credit):
    X = real_credit[:900].drop(columns="Status").assign(Records=lambda d: d.Records == "yes")
    X = X.astype(dict.fromkeys(["Home", "Marital", "Job"], "category"))
    return X, real_credit.Status[:900] == "good"


def saved(prepared, folder):
    prepared.save(folder / "reasons.json")
    return sf.load_explainer(folder / "reasons.json")


def as_json(frame):
    return json.loads(frame.to_json(orient="records"))


@pytest.fixture(scope="module")
def model(loans):
    return LGBMClassifier(n_estimators=20, verbose=-1).fit(*loans)


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_a_loaded_file_gives_the_same_table(loans, model, options, tmp_path):
    X, _ = loans
    prepared = sf.DenialReasons(model, 0.7, **{"background": X, "resamples": 0} | options)
    loaded = saved(prepared, tmp_path)
    for rows in (X[:16], X[X.isna().any(axis=1)][:16], X[:200], X[:1]):
        expected = prepared(rows.reset_index(drop=True))
        assert_frame_equal(loaded(as_json(rows)), expected, atol=1e-12)


def test_a_calibrated_model_decides_by_its_probability_and_cites_its_score(loans, tmp_path):
    X, y = loans
    model = CalibratedClassifierCV(LGBMClassifier(n_estimators=10, verbose=-1), cv=2).fit(X, y)
    prepared = sf.DenialReasons(model, 0.7, background=X, scale="link", resamples=0)
    table = saved(prepared, tmp_path)(as_json(X[:12]))
    assert_frame_equal(table, prepared(X[:12]), atol=1e-9)
    np.testing.assert_allclose(table.probability, model.predict_proba(X)[table.row, 1])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["calibrated", "enumerated", "CatBoost", "scorecard"])
def test_a_loaded_record_gets_the_lines_that_it_has_in_a_live_frame(loans, kind, tmp_path):
    from catboost import CatBoostClassifier
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    (X, y), labels = loans, ["Home", "Marital", "Job"]
    X = X.astype(dict.fromkeys(labels, object)).fillna(dict.fromkeys(labels, "unknown"))
    model = CalibratedClassifierCV(LGBMClassifier(n_estimators=10, verbose=-1), cv=2)
    if kind == "CatBoost":
        model = CatBoostClassifier(40, cat_features=labels, verbose=0, allow_writing_files=False)
    elif kind == "scorecard":
        X = X.drop(columns="Records")
        model = Scorecard(
            BinningProcess(list(X), categorical_variables=labels), LogisticRegression()
        )
    else:
        X = loans[0] if kind == "calibrated" else X[["Income", "Seniority", "Amount", "Assets"]]
    live = sf.DenialReasons(model.fit(X, y), 0.7, background=X, band=0.1)
    loaded, table = saved(live, tmp_path), live(X[:30])
    assert table["stability"].min() < 1
    for row, record in enumerate(as_json(X[:30])):
        expected = table[table["row"] == row].assign(row=0, sample=0).reset_index(drop=True)
        assert_frame_equal(loaded(record), expected, atol=1e-9)


def test_many_threads_get_the_same_answers_and_a_bad_record_names_its_field(loans, model, tmp_path):
    X, _ = loans
    loaded = saved(sf.DenialReasons(model, 0.7, background=X, resamples=0), tmp_path)
    records = as_json(X[:80])
    with ThreadPoolExecutor(8) as pool:
        for threaded, record in zip(pool.map(loaded, records), records, strict=True):
            assert_frame_equal(threaded, loaded(record), check_exact=True)
    without = {name: value for name, value in records[0].items() if name != "Income"}
    for bad in (records[0] | {"Income": "lots"}, records[0] | {"Income": [1]}, without):
        with pytest.raises(ValueError, match="'Income'"):
            loaded(bad)


def test_a_wording_function_is_refused_by_name(loans, model, tmp_path):
    prepared = sf.DenialReasons(model, 0.7, background=loans[0], wording={"Age": str}, resamples=0)
    with pytest.raises(ValueError, match="wording of 'Age' is a function"):
        prepared.save(tmp_path / "reasons.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count", [1, 200])
def test_any_number_of_records_pass_the_same_checks(loans, model, count, tmp_path):
    X, _ = loans
    live = sf.DenialReasons(model, 0.7, background=X, resamples=0)
    record = as_json(X[:1])[0]
    for reasons in (live, saved(live, tmp_path)):
        with pytest.raises(ValueError, match="'Income' .* finite"):
            reasons([record | {"Income": np.inf}] * count)
        with pytest.warns(sf.ShapframeWarning, match="'Rent'"):
            reasons([record | {"Home": "Rent"}] * count)


def test_records_of_other_dtypes_get_the_table_of_their_frame(loans, tmp_path):
    X, y = loans
    X = X.assign(Time=X.Time.astype("category"), Price=(X.Price / 7).astype("float32"))
    X = X[["Time", "Price", "Records", "Seniority"]].set_axis(range(4), axis=1)
    live = sf.DenialReasons(sf.fit(X.assign(y=y), "y", n_trees=10), 0.7, resamples=0)
    assert_frame_equal(saved(live, tmp_path)(as_json(X[:40])), live(X[:40]), atol=1e-12)


def test_the_seed_of_the_resamples_is_saved(loans, model, tmp_path):
    X, _ = loans
    live = sf.DenialReasons(model, 0.7, background=X, resamples=30, seed=5)
    assert_frame_equal(saved(live, tmp_path)(X[:30]), live(X[:30]), atol=1e-12)


def test_saved_reasons_of_format_1_still_load():
    """The file holds a calibrated model's score, a code, and an excluded feature."""
    reasons = sf.load_explainer(Path(__file__).parents[1] / "data" / "reasons-1.json")
    fields = ["income", "debt_ratio", "late_payments", "history", "home"]
    rows = [(None, 0.7, 3, 1, "rent"), (120, 0.1, 0, 20, "own"), (18, 0.6, 0, 1, "rent")]
    table = sf.DenialReasons.from_notices(reasons)(
        [dict(zip(fields, r, strict=True)) for r in rows]
    )
    assert table[["row", "reason", "stability", "good_class"]].values.tolist() == [
        [0, "Too much debt", 1, "good"],
        [0, "No income given", 1, "good"],
        [2, "income: 18", 1, "good"],
        [2, "Too much debt", 1, "good"],
    ]
    expected = [-0.2518057045498, -0.1842611739248, -0.2241416140523, -0.2119252644223]
    np.testing.assert_allclose(table.contribution, expected)
    np.testing.assert_allclose(table.probability, 0.5105744367392363)
