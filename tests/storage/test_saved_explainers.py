"""A saved explainer answers as the model does, also on rows unlike its background."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import shapframe as sf
from shapframe.binding import prepare
from shapframe.core.files.formats import checksum, compact_json
from shapframe.games.options import Options
from shapframe.runtime import progress
from shapframe.storage import explainers as saving
from shapframe.storage.detaching import detach

pytestmark = pytest.mark.slow

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": rng.lognormal(3, 1, 400),
        "age": rng.integers(18, 80, 400),
        "state": rng.choice(["NY", "CA", "TX", "WA"], 400),
        "job": rng.choice(["a", "b", "c"], 400),
    }
)
y = (
    np.log(X.income) + X.age / 30 * (X.job == "a") + 2 * (X.state == "WA") + rng.normal(size=400)
    > 4
)
y = y.astype(int)
GAPS = X.assign(income=X.income.mask(X.index % 9 == 0))
CATEGORIES = GAPS.astype({"state": "category", "job": "category"})
NUMBERS = ["income", "age"]


def pipeline(final, *numeric, labels=None):
    labels = labels or pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = make_pipeline(SimpleImputer(add_indicator=True), *numeric)
    columns = make_column_transformer((numbers, NUMBERS), (labels, ["state", "job"]))
    return make_pipeline(columns, final).fit(GAPS, y), GAPS


def booster(library, name, data, **options):
    return getattr(pytest.importorskip(library), name)(**options).fit(data, y), data


def logistic():
    return linear_model.LogisticRegression(max_iter=1000)


def boosted():
    return ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0)


def catboost(**options):
    options |= {"cat_features": ["state", "job"], "allow_writing_files": False, "verbose": 0}
    return booster("catboost", "CatBoostClassifier", CATEGORIES, thread_count=1, **options)


LIGHT = {"n_estimators": 8, "verbose": -1, "n_jobs": 1}
MODELS = {
    "own": lambda: (GAPS.assign(y=y).xai.fit("y", n_trees=8), GAPS),
    "scaled linear": lambda: pipeline(logistic(), pre.StandardScaler()),
    "log1p linear": lambda: pipeline(logistic(), pre.FunctionTransformer(np.log1p)),
    "power linear": lambda: pipeline(logistic(), pre.PowerTransformer()),
    "histogram": lambda: (
        ensemble.HistGradientBoostingClassifier(max_iter=5).fit(CATEGORIES, y),
        CATEGORIES,
    ),
    "clipped linear": lambda: pipeline(logistic(), pre.MinMaxScaler(clip=True)),
    "binned linear": lambda: pipeline(logistic(), pre.Binarizer(threshold=30.5)),
    "quantile trees": lambda: pipeline(boosted(), pre.QuantileTransformer(n_quantiles=50)),
    "target encoded": lambda: pipeline(boosted(), pre.RobustScaler(), labels=pre.TargetEncoder()),
    "calibrated": lambda: pipeline(CalibratedClassifierCV(boosted(), method="isotonic", cv=2)),
    "voting": lambda: pipeline(
        ensemble.VotingClassifier(
            [("a", logistic()), ("b", ensemble.RandomForestClassifier(3, max_depth=3))],
            voting="soft",
        )
    ),
    "lightgbm": lambda: booster("lightgbm", "LGBMClassifier", CATEGORIES, **LIGHT),
    "linear leaves": lambda: booster(
        "lightgbm", "LGBMClassifier", GAPS[NUMBERS], linear_tree=True, **LIGHT
    ),
    "xgboost": lambda: booster(
        "xgboost", "XGBClassifier", CATEGORIES, n_estimators=8, enable_categorical=True, n_jobs=1
    ),
    "catboost": lambda: catboost(iterations=8, max_ctr_complexity=1),
    "combined catboost": lambda: catboost(iterations=30, max_ctr_complexity=3, one_hot_max_size=1),
}


def reloaded(explainer, path):
    explainer.save(path)
    return sf.load_explainer(path)


def model_in(path):
    return next(iter(saving.read(path)[0].solvers.values())).problem.model_output.model


def narrow(data):
    """A background that lacks a label, and the larger numbers."""
    return data[(X.state != "WA") & (X.income < 30) & (X.age < 50)][:15]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "explainer.json"


@pytest.mark.filterwarnings("ignore:This .* slower algorithm")
@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_explainer_equals_the_original_beyond_its_background(name, path):
    model, data = MODELS[name]()
    explainer = sf.Explainer(model, background=narrow(data))
    loaded = reloaded(explainer, path)
    rows = pd.concat([data[:40], data[40:60].assign(income=data.income[40:60] * 1e3)])
    expected, actual = explainer(rows), loaded(rows)
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-7)
    copy = model_in(path)
    probability = (copy.calls.response or copy.calls.raw)(data)[:, -1]
    direct = model.proba(data) if name == "own" else model.predict_proba(data)[:, 1]
    np.testing.assert_allclose(probability, np.ravel(direct), atol=1e-6)
    encode = copy.replica.encode
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    np.testing.assert_array_equal(encode.of_records(records), encode(rows))


@pytest.mark.parametrize(
    "options",
    [
        {"method": ["interventional", "path_dependent", "conditional"]},
        {"scale": "probability", "output": 0, "higher_is_worse": True},
        {"groups": {"who": ["age", "job"]}, "weights": np.arange(15.0), "output": [0, 1]},
        {"offset": "age"},
    ],
)
def test_options_survive(options, path):
    model, data = MODELS["own"]()
    explainer = sf.Explainer(model, background=narrow(data), **options)
    expected, actual = explainer(data[:3]), reloaded(explainer, path)(data[:3])
    np.testing.assert_allclose(actual, expected, atol=1e-9)
    assert actual.attrs == expected.attrs
    assert actual.feature.equals(expected.feature)


def test_the_score_of_a_calibrated_model_survives(path):
    model, data = pipeline(CalibratedClassifierCV(boosted(), cv=2, ensemble=False))
    explainer = sf.Explainer(model, background=narrow(data), scale="link")
    loaded = reloaded(explainer, path)
    np.testing.assert_allclose(loaded(data[:5]), explainer(data[:5]), atol=1e-9)
    response = model_in(path).calls.response
    np.testing.assert_allclose(response(data)[:, -1], model.predict_proba(data)[:, 1])


def test_without_a_background_the_file_has_no_row(path):
    model, data = MODELS["lightgbm"]()
    explainer = sf.Explainer(model)
    expected = explainer(data)
    np.testing.assert_allclose(reloaded(explainer, path)(data), expected, atol=1e-12)
    assert repr(float(data.income[1])) not in path.read_text()


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "target encoded"])
def test_a_model_that_records_its_columns_is_saved_before_any_row(name, path):
    model, data = MODELS[name]()
    loaded = reloaded(sf.Explainer(model), path)
    np.testing.assert_allclose(loaded(data), sf.Explainer(model)(data), atol=1e-12)


def test_several_models_survive_side_by_side(path):
    models = {name: MODELS[name]()[0] for name in ("own", "scaled linear")}
    explainer = sf.Explainer(models, background=narrow(GAPS))
    np.testing.assert_allclose(reloaded(explainer, path)(GAPS), explainer(GAPS), atol=1e-9)


def test_a_formula_keeps_the_labels_that_the_background_lacks(path):
    formulas = pytest.importorskip("statsmodels.formula.api")
    model = formulas.ols("y ~ np.log(income) + age + state", X.assign(y=y)).fit()
    loaded = reloaded(sf.Explainer(model, background=narrow(X)), path)
    np.testing.assert_allclose(loaded(X).prediction.squeeze(), model.predict(X), atol=1e-9)


def test_a_code_for_missing_that_the_background_lacks_is_kept(path):
    steps = SimpleImputer(missing_values=-12345), pre.StandardScaler(), logistic()
    model = make_pipeline(*steps).fit(X[NUMBERS], y)
    loaded = reloaded(sf.Explainer(model, background=X[NUMBERS][:9]), path)
    rows = X[NUMBERS][:2].assign(income=[-12345.0, -12344.0])
    np.testing.assert_allclose(loaded(rows).prediction.squeeze(), model.decision_function(rows))


def test_catboost_refuses_a_label_that_it_may_know_but_the_file_does_not(path):
    model, _ = MODELS["catboost"]()
    loaded = reloaded(sf.Explainer(model, background=narrow(GAPS)), path)
    with pytest.raises(ValueError, match=r"'state' holds 'WA'.* in background="):
        loaded(GAPS)


@pytest.mark.parametrize(
    ("fit", "named"),
    [
        (lambda: pipeline(KNeighborsClassifier()), "neither trees nor additive"),
        (lambda: pipeline(logistic(), pre.SplineTransformer()), "'income'.*SplineTransformer"),
        (lambda: pipeline(boosted(), pre.Normalizer()), "step 'Normalizer', which may mix"),
    ],
)
@pytest.mark.filterwarnings("ignore:This .* slower algorithm")
def test_what_no_file_can_hold_is_refused_by_name(fit, named, path):
    model, data = fit()
    with pytest.raises(ValueError, match=f"cannot be saved.*{named}"):
        sf.Explainer(model, background=data[:9]).save(path)
    assert not path.exists()


STORED = Path(__file__).parents[1] / "data" / "explainer-1.json"
RECORD = {"income": 20.0, "age": 30, "state": "WA", "job": None}


@pytest.mark.parametrize(
    "change", [{"income": "20"}, {"age": [1]}, {"state": 7}, {"state": {}}, {"income": 10**400}]
)
def test_a_bad_or_absent_field_is_named(change):
    encode = model_in(STORED).replica.encode
    (field,) = change
    for record in (RECORD | change, {k: v for k, v in RECORD.items() if k != field}):
        with pytest.raises(ValueError, match=repr(field)):
            encode.of_records([record])


@pytest.mark.parametrize(
    ("key", "value", "fault"),
    [("left", 10**6, "child out of"), ("feature", 99, "feature out of"), ("intercept", 9, "probe")],
)
def test_an_edited_file_is_refused_even_with_a_right_checksum(key, value, fault, path):
    document = json.loads(STORED.read_text())
    document["content"]["models"][0]["expression"][key][0] = value
    path.write_text(json.dumps(document))
    with pytest.raises(sf.FileFormatError, match="checksum"):
        saving.read(path)
    document["checksum"] = checksum([compact_json(document["content"])])
    path.write_text(json.dumps(document))
    with pytest.raises(sf.FileFormatError, match=fault):
        saving.read(path)


def test_the_stored_file_loads_without_any_model_library():
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["sklearn", "xgboost", "lightgbm", "catboost"]))
import shapframe as sf
print(sf.load_explainer(sys.argv[1])({RECORD}).prediction.item())
"""
    printed = subprocess.check_output([sys.executable, "-c", program, STORED], text=True)
    model, _ = pipeline(boosted(), pre.StandardScaler())
    row = pd.DataFrame([RECORD | {"job": "unknown"}])
    assert float(printed) == pytest.approx(model.decision_function(row)[0])


EXPECTED = json.loads(STORED.with_name("explainer-1-expected.json").read_text())
"""For a few records: each model's own predictions, and what the release that saved it gave."""


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"records", "reasons"}))
def test_a_released_file_explains_as_it_did_also_when_saved_again(name, path):
    released = sf.load_explainer(STORED.with_name(f"explainer-1-{name}.json"))
    for explainer in (released, reloaded(released, path)):
        phi = explainer(EXPECTED["records"])
        np.testing.assert_allclose(phi.prediction[:, 0], EXPECTED[name]["prediction"], atol=1e-6)
        np.testing.assert_allclose(phi[..., 0], EXPECTED[name]["values"], atol=1e-9)


def test_released_reasons_on_the_score_of_a_calibrated_model_are_as_they_were():
    table = sf.load_explainer(STORED.with_name("explainer-1-reasons.json"))(EXPECTED["records"])
    expected = pd.DataFrame(EXPECTED["reasons"])
    pd.testing.assert_frame_equal(table[expected.columns], expected, check_dtype=False)


def test_a_file_of_version_2_explains_as_its_source_did():
    """It is the released file of a calibrated model, saved again."""
    phi = sf.load_explainer(STORED.with_name("explainer-2.json"))(EXPECTED["records"])
    np.testing.assert_allclose(phi[..., 0], EXPECTED["calibrated"]["values"], atol=1e-9)


def test_a_file_of_version_2_keeps_its_expressions_and_its_product():
    """It holds (2 * loan / price + 1) * age, against a loan of 1, a price of 2 and an age of 3."""
    explainer = sf.load_explainer(STORED.with_name("explainer-2-derived.json"))
    phi = explainer({"loan": 3, "price": 2, "age": 5}).squeeze()
    np.testing.assert_allclose(phi.sel(feature=["loan", "price", "age"]), [8, 0, 6], atol=1e-9)


@pytest.mark.parametrize("name", ["calibrated", "voting", "lightgbm", "combined catboost"])
@pytest.mark.filterwarnings("ignore:This .* slower algorithm")
def test_a_detached_explainer_holds_nothing_of_the_library(name):
    model, data = MODELS[name]()
    prepared = prepare(model, None, Options(background=narrow(data)))
    pickled = pickle.dumps(detach(prepared))
    assert not [word for word in (b"sklearn", b"lightgbm", b"catboost") if word in pickled]
    values = pickle.loads(pickled).explain(data[:5], False)
    np.testing.assert_allclose(values, prepared.explain(data[:5], False), atol=1e-9)


def test_the_labels_of_an_example_are_served_but_its_rows_are_not_kept(path):
    model, _ = MODELS["catboost"]()
    example = GAPS[GAPS.state == "WA"].dropna()[:1]
    saving.write(
        path, prepare(model, None, Options(background=narrow(GAPS))), "Explainer", {}, example
    )
    margins = model.predict(CATEGORIES, prediction_type="RawFormulaVal")
    np.testing.assert_allclose(sf.load_explainer(path)(GAPS).prediction[:, 0], margins, atol=1e-9)
    assert repr(example.income.item()) not in path.read_text()


def test_a_respelled_label_is_flagged_before_and_after_saving(path):
    model, data = MODELS["scaled linear"]()
    explainer = sf.Explainer(model, background=narrow(data))
    for served in (explainer, reloaded(explainer, path)):
        with pytest.warns(sf.ShapframeWarning, match="'wa' where the known label is 'WA'"):
            served(RECORD | {"state": "wa", "job": "a"})


def test_a_long_save_shows_its_time(path, monkeypatch, capsys):
    explainer = sf.Explainer(MODELS["scaled linear"]()[0], background=narrow(GAPS))
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(progress, "_TICK", 0.001)
    explainer.save(path)
    assert "Saving" in capsys.readouterr().err
