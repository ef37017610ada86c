"""Models that read derived columns, against brute force on the same columns made in pandas."""

import json
import pickle
from functools import cache

import brute
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import shapframe as sf
from shapframe.core.files.formats import EXPLAINER

rng = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "loan amt": rng.integers(50, 300, 400),
        "price": rng.uniform(100, 400, 400).round(1),
        "age": rng.uniform(20, 70, 400).round(),
        "job": rng.choice(["self", "fixed", "none"], 400),
    }
)
LTV = "`loan amt` / price"
EXPRESSIONS = {"ltv": LTV, "risk": "ltv * (job == 'self')"}
READ = ["age", "ltv", "risk", "loan amt"]


def add_ratios(rows):
    ltv = rows["loan amt"] / rows.price
    return rows.assign(ltv=ltv, risk=ltv * (rows.job == "self"))


FULL = add_ratios(LOANS)
Y = 1 * (2 - 2 * FULL.ltv - FULL.risk + (FULL.age - 45) / 40 + rng.normal(0, 0.3, 400) > 0)
ROWS, BACKGROUND = LOANS[:4], LOANS[100:130]
SMALL = {"n_estimators": 8, "num_leaves": 6, "learning_rate": 0.4, "verbose": -1, "n_jobs": 1}


def encoded(last):
    steps = (StandardScaler(), ["age", "ltv", "risk"]), (OneHotEncoder(), ["job"])
    return make_pipeline(make_column_transformer(*steps), last)


MODELS = {
    "lightgbm": lambda: LGBMClassifier(**SMALL).fit(FULL[READ], Y),
    "xgboost": lambda: XGBClassifier(n_estimators=5, max_depth=3, n_jobs=1).fit(FULL[READ], Y),
    "catboost": lambda: CatBoostClassifier(
        5, depth=3, verbose=0, thread_count=1, allow_writing_files=False, max_ctr_complexity=1
    ).fit(FULL[[*READ, "job"]], Y, cat_features=["job"]),
    "linear": lambda: LogisticRegression(max_iter=500).fit(FULL[READ], Y),
    "pipeline": lambda: encoded(RandomForestClassifier(4, max_depth=3, random_state=0)).fit(
        FULL, Y
    ),
    "calibrated": lambda: CalibratedClassifierCV(LGBMClassifier(**SMALL), cv=2).fit(FULL[READ], Y),
    "neighbours": lambda: KNeighborsClassifier().fit(FULL[READ], Y),
}


@cache
def fitted(name):
    return MODELS[name]()


def derived(name="lightgbm"):
    return sf.derive(fitted(name), **EXPRESSIONS)


def probability_of(name):
    names = {"pipeline": list(FULL), "catboost": [*READ, "job"]}.get(name, READ)
    return lambda rows: fitted(name).predict_proba(add_ratios(rows)[names])[:, 1]


def margin(rows):
    return fitted("lightgbm").predict(add_ratios(rows)[READ], raw_score=True)


def assert_true_values(phi, function, rows=ROWS, background=BACKGROUND, groups=None):
    phi = phi.sel(feature=list(groups or background)).squeeze("method")
    expected = brute.interventional(function, rows, background, groups)
    assert (np.abs(phi - expected) <= 5 * phi.stderr + 1e-6).all()
    assert_allclose(phi.prediction, function(rows), atol=1e-6)


def served(model, path, rows=ROWS, background=BACKGROUND, **options):
    """The loaded explainer's values, once they have matched the live one's."""
    explainer = sf.Explainer(model, background=background, **options)
    explainer.save(path / "explainer.json")
    phi = sf.load_explainer(path / "explainer.json")(rows)
    assert_allclose(phi, explainer(rows), atol=1e-6)
    return phi


@pytest.mark.parametrize("name", MODELS)
def test_any_model_is_one_of_its_sources_and_is_saved(name, tmp_path):
    model = pickle.loads(pickle.dumps(derived(name)))
    assert_allclose(sf.predict(ROWS, model), probability_of(name)(ROWS))
    if name == "neighbours":
        phi = sf.explain(ROWS, model, background=BACKGROUND, scale="probability")
    else:
        phi = served(model, tmp_path, scale="probability")
    assert set(phi.feature.values) == set(LOANS)
    assert_true_values(phi, probability_of(name))


def test_sources_within_one_player_take_the_engine():
    groups = {"loan": ["loan amt", "price", "job"], "age": ["age"]}
    phi = sf.explain(ROWS, derived(), background=BACKGROUND, groups=groups)
    assert phi.algorithm.item() == "tree"
    assert_true_values(phi, margin, groups=groups)


def test_expressions_of_one_column_keep_path_dependent_values(tmp_path):
    made = LOANS[["age"]].assign(size=np.log(LOANS.price), own=LOANS.job == "self")
    trees = LGBMClassifier(**SMALL).fit(made, Y)
    explainer = sf.Explainer(sf.derive(trees, size="log(price)", own="job == 'self'"))
    expected = trees.predict(made[:4], pred_contrib=True)[:, :-1]
    assert_allclose(explainer(ROWS)[..., 0], expected, atol=1e-9)
    explainer.save(tmp_path / "explainer.json")
    assert_allclose(
        sf.load_explainer(tmp_path / "explainer.json")(ROWS)[..., 0], expected, atol=1e-9
    )


@pytest.mark.parametrize("nullable", [False, True])
def test_gaps_and_zero_denominators_reach_the_model_as_from_pandas(nullable, tmp_path):
    untidy = LOANS.copy()
    untidy.loc[[0, 101], "price"], untidy.loc[[1, 102], "price"] = 0, np.nan
    untidy.loc[[2, 101], "loan amt"], untidy.loc[[3, 103], "job"] = 0, None
    rows, background = untidy[:4], untidy[100:130]
    given = [frame.convert_dtypes() if nullable else frame for frame in (rows, background)]
    assert_true_values(served(derived(), tmp_path, *given), margin, rows, background)


def test_a_derived_model_may_be_derived_again_and_may_shadow_a_source(tmp_path):
    model = sf.derive(derived(), price="price * 1.1 + fee", age="minimum(age, 50)")
    rows, background = (frame.assign(fee=frame.age / 3) for frame in (ROWS, BACKGROUND))

    def expected(frame):
        return margin(frame.assign(price=frame.price * 1.1 + frame.fee, age=frame.age.clip(0, 50)))

    assert_true_values(served(model, tmp_path, rows, background), expected, rows, background)


def test_a_name_may_serve_only_later_expressions():
    model = sf.derive(fitted("lightgbm"), own="job == 'self'", ltv=LTV, risk="own * ltv")
    assert_allclose(sf.predict(ROWS, model, scale="raw"), margin(ROWS))
    with pytest.raises(ValueError, match="does not read 'lvt'"):
        sf.predict(FULL, sf.derive(fitted("lightgbm"), lvt=LTV))


@pytest.mark.parametrize("kind", ["trees", "function", "member"])
def test_a_misspelt_column_is_pointed_at(kind):
    inner = (lambda rows: rows.ltv) if kind == "function" else fitted("lightgbm")
    model = sf.derive(inner, ltv="`loan amt` / prize")
    with pytest.raises(ValueError, match=r"character 14. The frame lacks the column 'prize'") as e:
        sf.predict(FULL, 2 * sf.member(model) if kind == "member" else model)
    assert str(e.value).splitlines()[1:] == ["    `loan amt` / prize", " " * 17 + "^^^^^"]


def test_a_function_and_a_bound_method_are_given_the_derived_columns():
    function = sf.derive(lambda rows: rows.ltv * rows.age + rows.risk, **EXPRESSIONS)
    phi = sf.explain(ROWS, function, background=BACKGROUND)
    assert_true_values(phi, lambda f: (full := add_ratios(f)).ltv * full.age + full.risk)
    method = sf.derive(fitted("linear").predict_proba, **EXPRESSIONS)
    phi = sf.explain(ROWS, method, background=BACKGROUND, output=1)
    assert_true_values(phi, probability_of("linear"))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("estimator", [LinearRegression(), LGBMRegressor(**SMALL)], ids=["a", "b"])
def test_a_model_without_names_takes_the_frames_order_or_the_given_one(estimator, tmp_path):
    names = ["loan amt", "price", "ltv"]
    estimator.fit(FULL[names].to_numpy(), Y)
    expected = estimator.predict(FULL[names][:4].to_numpy())
    assert_allclose(sf.predict(ROWS[names[:2]], sf.derive(estimator, ltv=LTV)), expected)
    assert_allclose(sf.predict(ROWS, sf.derive(estimator, columns=names, ltv=LTV)), expected)
    assert_allclose(
        served(sf.derive(estimator, names, ltv=LTV), tmp_path).prediction[:, 0], expected
    )
    with pytest.raises(ValueError, match=r"without column names.*sf\.derive\(model, \["):
        sf.predict(ROWS, sf.derive(estimator, ltv=LTV))


def test_columns_that_a_pipeline_drops_may_be_absent(tmp_path):
    pipeline = encoded(LogisticRegression()).fit(FULL.assign(note=1.0), Y)
    phi = served(sf.derive(pipeline, **EXPRESSIONS), tmp_path)
    assert_true_values(phi, lambda f: pipeline.decision_function(add_ratios(f).assign(note=0.0)))


def test_sums_of_members_on_either_side_are_saved(tmp_path):
    members = [("trees", LGBMRegressor(**SMALL)), ("line", LinearRegression())]
    voting = VotingRegressor(members).fit(FULL[READ], Y)
    phi = served(sf.derive(voting, **EXPRESSIONS), tmp_path)
    assert_true_values(phi, lambda f: voting.predict(add_ratios(f)[READ]))

    trend = LinearRegression().fit(LOANS[["age"]], Y)
    formula = sf.derive(sf.member(derived()) - sf.member(trend), age="age + 1")

    def expected(frame):
        older = frame.assign(age=frame.age + 1)
        return margin(older) - trend.predict(older[["age"]])

    assert_true_values(served(formula, tmp_path), expected)


def test_an_offset_adds_to_a_derived_model(tmp_path):
    rows, background = (frame.assign(prior=frame.age / 50) for frame in (ROWS, BACKGROUND))
    phi = served(derived(), tmp_path, rows, background, offset="prior")
    assert_true_values(phi, lambda f: margin(f) + f.prior, rows, background)


def test_boosted_trees_keep_their_background_if_it_has_the_sources():
    training = FULL.assign(repaid=Y)[:60]
    model = sf.fit(training, "repaid", features=["loan amt", "price", "ltv"], n_trees=5, min_leaf=5)
    phi = sf.explain(ROWS, sf.derive(model, ltv=LTV))
    sources = [frame[["loan amt", "price"]] for frame in (ROWS, training)]
    assert_true_values(phi, lambda f: model.logit(f.assign(ltv=f["loan amt"] / f.price)), *sources)
    model = sf.fit(training, "repaid", features=["age", "ltv"], n_trees=5, min_leaf=5)
    with pytest.raises(ValueError, match="background"):
        sf.explain(ROWS, sf.derive(model, ltv=LTV))


STALE = FULL[:4].assign(ltv=FULL.ltv[:4] * [1, 1, 100, 1])
DISAGREES = r"'ltv' disagrees with its expression .* 1 of \d+ rows: row 2 "


def test_a_column_that_disagrees_is_named_wherever_rows_enter(tmp_path):
    explainer = sf.Explainer(derived(), background=FULL[100:130].astype({"ltv": np.float32}))
    expected = explainer(FULL[:4])
    explainer.save(tmp_path / "explainer.json")
    for explain in (explainer, sf.load_explainer(tmp_path / "explainer.json")):
        for rows in (STALE, STALE.to_dict("records"), dd.from_pandas(STALE, npartitions=2)):
            with pytest.warns(sf.ShapframeWarning, match=DISAGREES):
                phi = explain(rows).compute()
            assert_allclose(phi, expected, atol=1e-9)
    with pytest.warns(sf.ShapframeWarning, match=DISAGREES):
        sf.Explainer(derived(), background=STALE)
    with pytest.warns(sf.ShapframeWarning, match=DISAGREES):
        sf.predict(STALE, 2 * sf.member(sf.derive(derived(), age="age + 1")))


def test_curves_recompute_the_ratio():
    grid, frame = [120.0, 250.0, 390.0], FULL[:40]
    table = sf.partial_dependence(frame, derived(), "price", grid=grid, scale="raw")
    expected = [margin(frame.assign(price=price)).mean() for price in grid]
    assert_allclose(np.ravel(table), expected)
    with pytest.raises(ValueError, match="derives 'ltv' from 'loan amt', 'price'"):
        sf.partial_dependence(frame, derived(), "ltv")


def as_pipeline(function, names):
    step = FunctionTransformer(lambda rows: function(rows)[names])
    return make_pipeline(step, LGBMClassifier(**SMALL)).fit(LOANS, Y)


@pytest.mark.parametrize("kind", ["derive", "pipeline"])
def test_recourse_recomputes_the_ratio_and_claims_no_exactness(kind):
    model = derived() if kind == "derive" else as_pipeline(add_ratios, READ)
    plans = sf.recourse(FULL[:30], model, 0.6, {"loan amt": "down"}, background=FULL)
    applicants = LOANS.loc[plans["sample"]]
    possible = expit(margin(applicants.assign(**{"loan amt": LOANS["loan amt"].min()}))) >= 0.6
    assert possible.sum() > 5
    assert plans.proposed.notna()[possible].all()
    assert not plans.exact.any()
    made = plans.dropna(subset="proposed")
    changed = LOANS.loc[made["sample"]].assign(**{"loan amt": made.proposed.to_numpy(float)})
    assert_allclose(expit(margin(changed)), made.probability)
    assert (made.probability >= 0.6).all()


@pytest.mark.parametrize("last", [LogisticRegression(), KNeighborsClassifier()], ids=["a", "b"])
@pytest.mark.parametrize("higher_is_worse", [False, True])
def test_a_denominator_that_only_altered_rows_bring_to_zero(last, higher_is_worse):
    past = pd.DataFrame(
        {"start": np.arange(60) % 12, "end": np.arange(60) % 12 + [1, 2, 3, 5] * 15}
    )
    rate = (1 / (past.end - past.start)).to_frame("rate")
    pipeline = make_pipeline(StandardScaler(), last).fit(rate, (rate.rate > 0.4) != higher_is_worse)
    model = sf.derive(pipeline, rate="1 / (end - start)")
    plans = sf.recourse(past, model, 0.5, ["end"], background=past, higher_is_worse=higher_is_worse)
    assert plans["sample"].tolist() == np.flatnonzero(rate.rate < 0.4).tolist() != []
    assert set(plans.proposed.to_numpy() - past.start[plans["sample"]].to_numpy()) <= {1, 2}
    with pytest.raises(ValueError, match=r"(?s)infinity.*'rate'.* for end=(\d+), start=\1\."):
        sf.explain(past[:3], model, background=past)


@pytest.mark.parametrize(("text", "exact"), [("-log(price)", True), ("abs(price - 250)", False)])
def test_thresholds_are_followed_only_through_a_monotone_expression(text, exact):
    made = LOANS.assign(x=-np.log(LOANS.price) if exact else abs(LOANS.price - 250))
    trees = DecisionTreeClassifier().fit(made[["x"]], made.x < made.x.median())
    model = sf.derive(trees, x=text)
    plans = sf.recourse(LOANS[:20], model, 0.5, ["price"], background=LOANS)
    assert plans.proposed.notna().all()
    assert (plans.exact == exact).all()
    line = sf.monotonicity(LOANS, model, {"price": 1}).iloc[0]
    assert (line.exact, line.violations) == ((True, 0) if exact else (False, 1))


@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize("groups", [None, {"loan": ["loan amt", "price", "job"]}])
def test_saved_reasons_serve_records(groups, dtype, tmp_path):
    past = LOANS[:100].astype({"price": dtype, "loan amt": dtype})
    options = {"background": past, "reference": "all", "resamples": 0, "groups": groups}
    reasons = sf.DenialReasons(derived(), 0.99, **options)
    reasons.save(tmp_path / "reasons.json")
    records = past[:3].to_dict("records")
    records += [records[0] | {"price": 0}, records[0] | {"price": None, "job": None}]
    loaded = sf.load_explainer(tmp_path / "reasons.json")
    assert {3, 4} & set(reasons(records)["row"])
    for given in (records, records[-1]):
        pd.testing.assert_frame_equal(loaded(given), reasons(given), check_dtype=False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("open('x')", "unknown function 'open'"),
        ("`loan amt` / prize", "do not fit its columns"),
        ("price / `loan amt`", "stored predictions"),
    ],
)
def test_a_files_expressions_are_checked_again(text, words, tmp_path):
    path = tmp_path / "explainer.json"
    sf.Explainer(derived(), background=BACKGROUND).save(path)
    content = json.loads(path.read_text("utf-8").replace(LTV, text))["content"]
    EXPLAINER.write({"content": content}, path, None)
    with pytest.raises(sf.FileFormatError, match=words):
        sf.load_explainer(path)


@pytest.mark.filterwarnings("ignore:This Pipeline has")
@pytest.mark.parametrize("kind", ["function", "ratio", "one column"])
def test_a_function_that_stops_a_save_is_pointed_to_derive(kind, tmp_path):
    model = {
        "function": lambda: margin,
        "ratio": lambda: as_pipeline(add_ratios, READ),
        "one column": lambda: as_pipeline(lambda f: f.assign(x=np.sin(f.age)), ["x", "price"]),
    }[kind]()
    with pytest.raises(ValueError, match=r"cannot be saved.*sf\.derive"):
        sf.Explainer(model, background=BACKGROUND).save(tmp_path / "explainer.json")
