"""What makes a notice fit to send: no trifles, low told from high, and unusual values marked."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import shapframe as sf

DATA = Path(__file__).parents[1] / "data"
SIDES = {"low": "low", "high": "high"}
PLAIN = {"reference": "all", "resamples": 0, "top": None}


@pytest.fixture(scope="module")
def past():
    rng, n = np.random.default_rng(0), 600
    df = pd.DataFrame(
        {
            "age": rng.integers(20, 71, n),
            "income": rng.lognormal(3.5, 0.8, n),
            "debt": rng.lognormal(0, 1, n).astype("float32"),
            "home": rng.choice(["own", "rent"], n),
            "grade": pd.Categorical(rng.choice([*"CBA"], n), [*"CBAS"], ordered=True),
        }
    )
    score = 1.5 - ((df.age - 45) / 12) ** 2 + np.log(df.income / 33) - np.log(df.debt)
    score += (df.home == "own") + df.grade.cat.codes - 1
    return df.assign(good=rng.random(n) < expit(score))


@pytest.fixture(scope="module")
def model(past):
    return past.xai.fit("good", n_trees=40)


def reloaded(reasons, folder):
    reasons.save(folder / "reasons.json")
    return sf.load_explainer(folder / "reasons.json")


def sentences(table, feature):
    return set(table.loc[table["feature"] == feature, "reason"])


def test_trifles_are_left_out_and_nobody_loses_their_line(past, model):
    every = past.xai.denial_reasons(model, 0.6, background=past, **PLAIN)
    least = -every["contribution"].quantile(0.2)
    table = past.xai.denial_reasons(model, 0.6, background=past, min_contribution=least, **PLAIN)
    expected = every[every["contribution"] <= -least].reset_index(drop=True)
    assert_frame_equal(table[table["feature"].notna()].reset_index(drop=True), expected)
    assert set(table["row"]) == set(every["row"])
    emptied = table[
        table["feature"].isna() & table["row"].isin(every.dropna(subset="feature")["row"])
    ]
    assert set(emptied["reason"]) == {"no adverse contribution that is large enough to cite"}


def test_a_code_counts_whole_and_an_excluded_trifle_is_no_omission():
    phi = sf.from_values([[0.25, 0.25, 0.4, 0.1]], [*"abcd"], base=0.0)
    options = {"codes": {"R": ["a", "b"]}, "exclude": "d", "higher_is_worse": True}
    table = sf.reasons(
        phi.assign_coords(value=phi[..., 0].variable), min_contribution=0.5, **options
    )
    assert (table["feature"].tolist(), table["omitted"].tolist()) == (["R"], [False])


def test_a_reason_on_the_edge_of_a_trifle_is_unstable(past, model):
    row, options = past.nsmallest(1, "income"), {"reference": past[:40], "top": None}
    first = row.xai.denial_reasons(model, 0.999, **options).iloc[0]
    edge = row.xai.denial_reasons(model, 0.999, min_contribution=-first.contribution, **options)
    assert first.stability == 1
    assert 0.3 < edge["stability"].item() < 0.7


@pytest.mark.parametrize("least", [-0.1, np.nan, np.inf, "0.1", True])
def test_min_contribution_must_be_a_size(model, least):
    with pytest.raises(ValueError, match="min_contribution must be a size"):
        sf.DenialReasons(model, 0.6, reference="all", min_contribution=least)


@pytest.mark.parametrize("worse", [False, True])
@pytest.mark.parametrize(
    "gain", [lambda x: x / 50, np.log, lambda x: 1.0 * (x > 90)], ids=["line", "log", "bonus"]
)
def test_what_only_helps_is_never_too_high_whatever_the_mean_and_median(past, gain, worse):
    rows = past[["age", "income", "debt"]][:250]

    def probability(X):
        score = 0.2 * (gain(X.income) - gain(X.debt * 30.0)) - ((X.age - 45) / 50) ** 2
        return expit(-score if worse else score)

    options = PLAIN | {"background": rows, "higher_is_worse": worse}
    wording = dict.fromkeys(rows, SIDES)
    table = rows.xai.denial_reasons(
        probability, 0.01 if worse else 0.99, wording=wording, **options
    )
    assert (sentences(table, "income"), sentences(table, "debt")) == ({"low"}, {"high"})
    ages = table[table["feature"] == "age"]
    assert ages["reason"].tolist() == np.where(ages["value"] < 45, "low", "high").tolist()


def test_the_most_harmful_feature_of_a_code_decides_and_a_label_has_no_side():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(size=50), "b": rng.normal(size=50), "c": ["x", "y"] * 25})
    applicants = pd.DataFrame({"a": [-3, -1, 0, None], "b": [1, 3, 0, 3], "c": [*"xxyx"]})
    table = applicants.xai.denial_reasons(
        lambda X: expit((X.a.fillna(0) - X.b - 2 * (X.c == "y")) / 5),
        0.99,
        background=rows,
        codes={"R": [*"abc"]},
        wording={"R": SIDES},
        **PLAIN,
    )
    listed = ["R: a=0, b=0, c=y", "R: a=missing, b=3, c=x"]
    assert table["reason"].tolist() == ["low", "high", *listed]


def test_times_durations_flags_and_special_codes_have_sides_and_extents():
    days = np.arange(60)
    rows = pd.DataFrame(
        {
            "opened": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(days, "D"),
            "tenure": pd.to_timedelta(days * 7 % 60, "D"),
            "phone": days % 2 == 0,
            "months": np.where(days % 6, days * 11 % 60, 999),
        }
    )

    def probability(X):
        score = X.tenure.dt.days - (X.opened - rows.opened[0]).dt.days + 30 * X.phone
        return expit((score + X.months.where(X.months < 999, -30)) / 200)

    wording = dict.fromkeys(rows, SIDES)
    reasons = sf.DenialReasons(probability, 0.99, background=rows, wording=wording, **PLAIN)
    table = reasons(rows)
    expected = [{"high"}, {"low"}, {"low"}, {"low", "months: 999"}]
    assert [sentences(table, name) for name in rows] == expected
    assert not table["unusual"].any()
    record = {"opened": "2020-02-29T00:00:01", "tenure": "-P1D", "phone": False, "months": 1}
    assert set(reasons(record).query("unusual")["feature"]) == {"opened", "tenure"}


@pytest.mark.parametrize(
    ("wording", "error", "message"),
    [
        ({"home": SIDES}, ValueError, "labels of 'home' have no order"),
        ({"age": {"low": "young"}}, ValueError, "must have the keys 'low' and 'high'"),
        ({"age": {"low": "young", "high": 3}}, TypeError, "wording must be"),
    ],
)
def test_a_wording_that_cannot_have_two_sides_is_refused(model, wording, error, message):
    with pytest.raises(error, match=message):
        sf.DenialReasons(model, 0.6, wording=wording, **PLAIN)


def test_a_result_is_worded_against_its_own_rows_or_a_reference(past, model):
    wording = {"age": {"low": "Only {value}", "high": lambda age: f"Already {age:.0f}"}}
    phi = past.xai.explain(model, background=past)
    expected = past.xai.denial_reasons(model, 0.9999, background=past, wording=wording, **PLAIN)
    table = sf.reasons(phi, wording=wording, top=None)
    assert {"Only 20", "Already 70"} <= sentences(table, "age")
    assert table["reason"].equals(expected["reason"])
    assert "unusual" not in table
    assert sf.reasons(phi[:0], wording=wording).empty
    old = past[:1].assign(age=71).xai.explain(model, background=past)
    alone = sf.reasons(old, wording=wording, background=phi)
    assert alone.query("unusual")["reason"].tolist() == ["Already 71"]
    with pytest.warns(sf.ShapframeWarning, match="tell low from high"):
        assert sentences(sf.reasons(old, wording=wording), "age") == {"age: 71"}
    with pytest.raises(TypeError, match="background must be a result"):
        sf.reasons(old, background=past)


@pytest.fixture(scope="module")
def strangers(past):
    rows = past.drop(columns="good")[:120].astype({"age": float})
    rows.loc[:9, "age"], rows.loc[10:19, "age"], rows.loc[20:29, "age"] = 19, 70, np.nan
    rows.loc[30:39, "debt"], rows.loc[40:49, "debt"] = 1000, past["debt"].max()
    rows.loc[50:59, "income"], rows.loc[60:79, "home"] = 0.5, None
    return rows


@pytest.mark.parametrize("reference", ["near_cutoff", "all", "frame", "training"])
def test_unusual_is_what_the_whole_background_lacks(past, model, strangers, reference, tmp_path):
    background = past[past["grade"] != "C"]
    options = {
        "frame": {"reference": background[:30]},
        "training": {"reference": "all", "method": "path_dependent"},
    }.get(reference, {"reference": reference})
    wording = dict.fromkeys(["age", "grade"], SIDES)
    options |= {"wording": wording, "min_contribution": 0.02, "resamples": 0, "band": 0.2}
    reasons = sf.DenialReasons(model, 0.7, background=background, **options)
    table = reasons(strangers)

    def is_unusual(feature, value):
        if feature in ("home", "grade"):
            return value not in set(background[feature])
        return bool(feature) and not background[feature].min() <= value <= background[feature].max()

    assert table["unusual"].tolist() == list(map(is_unusual, table["feature"], table["value"]))
    assert table["unusual"].dtype == bool
    assert {"age", "income", "debt", "grade"} <= set(table.query("unusual")["feature"])
    assert "high" not in sentences(table, "grade")
    loaded = reloaded(reasons, tmp_path)
    records = json.loads(strangers.to_json(orient="records", double_precision=15))
    for other in (loaded(strangers), loaded(records), reasons(records)):
        assert_frame_equal(other, table)
    if reference == "near_cutoff":
        lazy = loaded(dd.from_pandas(strangers, npartitions=2)).compute()
        assert lazy[["reason", "unusual"]].values.tolist() == (
            table[["reason", "unusual"]].values.tolist()
        )


def test_a_file_lists_no_labels_that_the_model_never_reads(past, tmp_path):
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline

    rows = past[["age", "income"]].assign(name=[f"person {i}" for i in range(len(past))])
    kept = make_column_transformer(("passthrough", ["age", "income"]))
    model = make_pipeline(kept, LogisticRegression()).fit(rows, past["good"])
    reasons = sf.DenialReasons(model, 0.6, background=rows, reference=rows[:30], resamples=0)
    assert_frame_equal(reloaded(reasons, tmp_path)(rows[:9]), reasons(rows[:9]))
    assert "person 599" not in (tmp_path / "reasons.json").read_text()


def test_without_any_background_nothing_is_known(past):
    from lightgbm import LGBMClassifier

    rows = past[["age", "income"]]
    booster = LGBMClassifier(n_estimators=5, verbose=-1).fit(rows, past["good"])
    options = {"reference": "all", "method": "path_dependent"}
    table = rows.xai.denial_reasons(booster, 0.5, **options)
    assert table.dropna(subset="feature")["unusual"].isna().all()
    with pytest.raises(ValueError, match="no rows to compare with. Pass background="):
        rows.xai.denial_reasons(booster, 0.5, wording={"age": SIDES}, **options)


def test_an_older_file_knows_only_its_comparison_group(past, tmp_path):
    from shapframe.core.files.formats import EXPLAINER

    rows, path = past[["age", "income"]], tmp_path / "old.json"
    model = LogisticRegression().fit(rows, past["good"])
    for reference, outside in (("all", True), ("near_cutoff", pd.NA)):
        reasons = sf.DenialReasons(model, 0.6, reference=reference, background=rows, resamples=0)
        reasons.save(path)
        content = json.loads(path.read_text())["content"]
        for key in ("extents", "sides", "min_contribution"):
            del content["extra"][key]
        EXPLAINER._replace(version=2).write({"content": content}, path, None)
        least = reasons.problem.background["income"].min()
        age = -1000 * np.sign(model.coef_[0, 0])
        table = sf.load_explainer(path)([{"age": age, "income": x} for x in (least, 0)])
        assert table.query("feature == 'income'")["unusual"].tolist() == [False, outside]


def test_a_file_of_version_3_keeps_its_notices():
    table = sf.load_explainer(DATA / "explainer-3-reasons.json")(
        [{"x": x} for x in (-1, 8, 13, 35)]
    )
    trifle = "no adverse contribution that is large enough to cite"
    assert table["reason"].tolist() == ["low", "low", trifle]
    assert table["unusual"].tolist() == [True, False, False]
