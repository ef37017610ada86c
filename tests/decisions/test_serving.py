"""Saved denial reasons answer records as the prepared ones answer a frame."""

import json
from concurrent.futures import ThreadPoolExecutor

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
    for rows in (X[:16], X[X.isna().any(axis=1)][:16], X[:60], X[:1]):
        expected = prepared(rows.reset_index(drop=True))
        assert_frame_equal(loaded(as_json(rows)), expected, atol=1e-12)


def test_a_calibrated_model_decides_by_its_probability_and_cites_its_score(loans, tmp_path):
    X, y = loans
    model = CalibratedClassifierCV(LGBMClassifier(n_estimators=10, verbose=-1), cv=2).fit(X, y)
    prepared = sf.DenialReasons(model, 0.7, background=X, scale="link", resamples=0)
    table = saved(prepared, tmp_path)(as_json(X[:12]))
    assert_frame_equal(table, prepared(X[:12]), atol=1e-9)
    np.testing.assert_allclose(table.probability, model.predict_proba(X)[table.row, 1])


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
