from functools import cache
from itertools import combinations, product

import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import shapframe as sf
from shapframe.decisions.recourse import recourse

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "debt": rng.integers(0, 21, 300) / 10,
        "years": rng.integers(0, 12, 300),
        "term": pd.Categorical(rng.choice(["long", "mid", "short"], 300)),
        "age": rng.normal(size=300),
    }
)
Y = X.years / 4 - 2 * X.debt + (X.term == "short") + X.age * X.debt + rng.normal(size=300) > 0
CHANGE = {"debt": "down", "years": (None, 9), "term": ["mid", "short"]}


def encoded(model):
    steps = (OneHotEncoder(), ["term"]), (StandardScaler(), ["debt", "years", "age"])
    return make_pipeline(make_column_transformer(*steps), model)


MODELS = {
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
    "xgboost": xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1),
    "forest": encoded(RandomForestClassifier(8, max_depth=5, random_state=0)),
    "logistic": encoded(LogisticRegression()),
}


@pytest.fixture(scope="module")
def model():
    return MODELS["lightgbm"].fit(X, Y)


@cache
def size(name, old, new):
    if name == "term":
        return 1.0
    new = X[name][X[name] >= new].min() if new > old else X[name][X[name] <= new].max()
    ranks = [((X[name] < v).mean() + (X[name] <= v).mean()) / 2 for v in (old, new)]
    return abs(ranks[0] - ranks[1])


def exhaustive(row, model, cutoff, max_changes):
    allowed = {
        "debt": [v / 30 for v in range(61) if v / 30 < row["debt"]],
        "years": range(10),
        "term": ["mid", "short"],
    }
    sizes = {n: {v: size(n, row[n], v) for v in values} for n, values in allowed.items()}
    plans = [
        dict(zip(names, values, strict=True))
        for k in range(1, max_changes + 1)
        for names in combinations(allowed, k)
        for values in product(*(allowed[name] for name in names))
    ]
    frame = pd.DataFrame([row | plan for plan in plans]).astype(X.dtypes)
    totals = np.array([sum(sizes[n][v] for n, v in plan.items()) for plan in plans])
    return totals[model.predict_proba(frame)[:, 1] >= cutoff].min(initial=np.inf)


def applied(rows, table):
    rows = rows.copy()
    for line in table.dropna(subset="feature").itertuples():
        rows.loc[line.sample, line.feature] = line.proposed
    return rows.loc[table["sample"]]


@pytest.mark.parametrize("max_changes", [1, 2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_recourse_equals_exhaustive_search(name, max_changes):
    model, rows = MODELS[name].fit(X, Y), X[:20]
    table = recourse(rows, model, 0.75, CHANGE, background=X, max_changes=max_changes)
    declined = rows[model.predict_proba(rows)[:, 1] < 0.75]
    expected = [exhaustive(row, model, 0.75, max_changes) for row in declined.to_dict("records")]
    totals = table.groupby("sample")["size"].sum(min_count=1).fillna(np.inf)
    assert totals.index.tolist() == declined.index.tolist()
    np.testing.assert_allclose(totals, expected)
    plans = table.dropna(subset="feature")
    np.testing.assert_allclose(plans.probability, model.predict_proba(applied(rows, plans))[:, 1])
    assert (plans.probability >= 0.75).all()


def test_a_function_gets_the_plans_of_the_trees_that_it_calls(model):
    trees = recourse(X[:30], model, 0.7, CHANGE, background=X)
    called = recourse(X[:30], lambda d: model.predict_proba(d)[:, 1], 0.7, CHANGE, background=X)
    pd.testing.assert_frame_equal(trees.drop(columns="exact"), called.drop(columns="exact"))
    assert trees.exact.all()
    assert not called.exact.any()


@pytest.mark.parametrize("max_changes", [2, 4])
def test_a_plan_does_not_depend_on_other_rows(model, max_changes):
    def plans(rows):
        table = recourse(rows, model, 0.9, list(X), background=X, max_changes=max_changes)
        return table[table["sample"] < 6].drop(columns="row").reset_index(drop=True)

    pd.testing.assert_frame_equal(plans(X[:6]), plans(X[:40]))


def test_the_bad_outcome_gives_the_same_plans(model):
    good = recourse(X[:30], model, 0.7, CHANGE, background=X)
    bad = recourse(X[:30], model, 0.3, CHANGE, background=X, higher_is_worse=True, output=False)
    pd.testing.assert_frame_equal(good.assign(probability=1 - good.probability), bad)


def test_weights_count_as_copies(model):
    counts = np.arange(300) % 3
    weighted = recourse(X[:30], model, 0.7, CHANGE, background=X.assign(w=counts), weights="w")
    copied = recourse(X[:30], model, 0.7, CHANGE, background=X.loc[X.index.repeat(counts)])
    pd.testing.assert_frame_equal(weighted, copied)


def test_continuous_proposals_are_short_and_smallest(model):
    table = recourse(X[:40], model, 0.6, {"age": "up"}, background=X).dropna(subset="feature")
    seen = np.sort(X.age)
    points = np.concatenate([seen, np.nextafter(seen[1:], -np.inf)])
    assert len(table) > 3
    for line in table.itertuples():
        tried = X.loc[[line.sample] * len(points)].assign(age=points)
        best = points[(model.predict_proba(tried)[:, 1] >= 0.6) & (points > line.value)].min()
        assert line.size == pytest.approx(size("age", line.value, best))
        assert line.proposed == round(line.proposed, 5)


def test_a_missing_value_is_filled_unless_a_direction_is_given():
    past = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, np.nan]})

    def model(rows):
        return (rows.x >= 2) * 0.9

    filled = recourse(past[5:], model, 0.5, ["x"], background=past)
    assert filled[["proposed", "size"]].to_numpy().tolist() == [[3, 1]]
    no_way = recourse(past[5:], model, 0.5, {"x": "up"}, background=past)
    assert no_way["sample"].tolist() == [5]
    assert no_way[["feature", "proposed", "probability"]].isna().all(axis=None)


def test_ordered_labels_times_and_flags_can_change():
    past = pd.DataFrame(
        {
            "grade": pd.Categorical(list("cbac"), list("cba"), ordered=True),
            "since": pd.date_range("2020-01-01", periods=4),
            "flag": [False, True, False, True],
        }
    )

    def model(rows):
        return ((rows.grade >= "b") & (rows.since > "2020-01-02") & rows.flag) * 1.0

    change = {"grade": "up", "since": ("2020-01-02", None), "flag": "any"}
    table = recourse(past[:1], model, 0.5, change, background=past, max_changes=3)
    assert table.proposed.tolist() == ["b", pd.Timestamp("2020-01-03"), True]


def test_single_precision_proposals_stay_short():
    rows = X.astype({"debt": "float32"})
    model = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1).fit(rows, Y)
    proposed = recourse(rows[:30], model, 0.5, ["debt"], background=rows).proposed.dropna()
    assert {len(str(value)) for value in proposed} == {3}


def test_an_offset_counts_towards_approval(model):
    rows = X.assign(shift=-1.0)
    table = recourse(rows[:30], model, 0.5, CHANGE, background=rows, offset="shift")
    plain = recourse(X[:30], model, 1 / (1 + np.exp(-1)), CHANGE, background=X)
    assert table.proposed.equals(plain.proposed)


def test_our_own_trees_bring_their_background():
    model = sf.fit(X.assign(y=Y), "y", n_trees=10)
    assert recourse(X[:20], model, 0.5, CHANGE).probability.min() >= 0.5


def test_no_denials_and_no_actions_keep_the_columns(model):
    empty = recourse(X[:0], model, 0.5, CHANGE, background=X)
    stuck = recourse(X[:9], model, 0.99, {"debt": (50, None)}, background=X)
    assert (len(empty), len(stuck), list(empty)) == (0, 9, list(stuck))
    assert stuck.proposed.isna().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "must name"),
        ({"debt": "lower"}, "debt"),
        ({"debt": -1}, "debt"),
        ({"debt": (2, 1)}, "low, high"),
        ({"term": "up"}, "no order"),
        ({"term": ["tiny"]}, "tiny"),
        ({"years": [1.5]}, "whole"),
        (["salary"], "salary"),
        (list(range(50)), "1,000 combinations"),
    ],
)
def test_a_bad_change_is_refused_by_name(model, change, message):
    with pytest.raises((ValueError, KeyError), match=message):
        recourse(X, model, 0.5, change, background=X)


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("trees", [False, True])
def test_one_hot_columns_get_the_plans_of_their_category(trees, drop_first):
    wide = pd.get_dummies(X, drop_first=drop_first)
    terms = [name for name in wide if name.startswith("term_")]
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1) if trees else LogisticRegression()
    model.fit(wide, Y)

    def of_labels(rows):
        return model.predict_proba(pd.get_dummies(rows, drop_first=drop_first))[:, 1]

    table = recourse(wide[:60], model, 0.6, [*terms, "years"], background=wide)
    expected = recourse(X[:60], of_labels, 0.6, ["term", "years"], background=X)
    assert table.feature.isin(terms).any()
    for name, total in [("size", "sum"), ("probability", "first")]:
        np.testing.assert_allclose(*(t.groupby("row")[name].agg(total) for t in (table, expected)))
    assert applied(wide, table)[terms].sum(axis=1).between(1 - drop_first, 1).all()


@pytest.mark.parametrize(
    ("change", "best", "expected"),
    [
        ({"term_short": "up"}, "short", {"term_long": 0, "term_short": 1}),
        ({"term_long": "down"}, "short", {"term_long": 0, "term_short": 1}),
        ({"term_short": "any", "term_long": "up"}, "short", {}),
        ({"term_short": "any", "term_long": "any"}, "mid", {}),
        ({"term_short": "down"}, "short", {}),
    ],
)
def test_the_rules_of_one_hot_columns_limit_the_change_of_level(change, best, expected):
    wide = pd.get_dummies(X[["term"]], dtype=int)
    long = wide[wide.term_long == 1][:1]
    table = recourse(long, lambda d: 0.9 * d[f"term_{best}"], 0.5, change, background=wide)
    assert table.dropna(subset="feature").set_index("feature").proposed.to_dict() == expected


@pytest.mark.parametrize("called", [False, True])
@pytest.mark.parametrize(
    ("values", "good", "rule"),
    [
        (np.r_[np.arange(200) % 27, [999] * 100], 999, "up"),
        (np.r_[np.linspace(0, 5, 200), [-999] * 100], -999, "down"),
        (np.arange(300) % 30 * 500, 14_500, "up"),
        (np.repeat([36.0, 60.0], 150), 60, "any"),
        (np.repeat([0.5, 1.25, 4.0], 100), 4, (1, None)),
    ],
)
def test_nothing_is_proposed_in_a_gap(values, good, rule, called):
    past = pd.DataFrame({"x": values})
    model = RandomForestClassifier(1, bootstrap=False).fit(past, past.x == good)
    model = (lambda d, trees=model: trees.predict_proba(d)[:, 1]) if called else model
    assert set(recourse(past[::10], model, 0.5, {"x": rule}, background=past).proposed) == {good}


@pytest.mark.parametrize(("rule", "proposed"), [([40, 30], 30), ((29.5, None), 30)])
def test_values_that_the_caller_names_are_tried_beyond_the_background(rule, proposed):
    table = recourse(X[:5], lambda d: d.years / 50, 0.5, {"years": rule}, background=X)
    assert table.proposed.tolist() == [proposed] * 5


def test_a_wide_one_hot_set_counts_as_one_feature_towards_the_limit():
    states = pd.get_dummies(pd.DataFrame({"state": (np.arange(100) % 50).astype(str)}))
    table = recourse(
        states[:1], lambda rows: 0.2 + 0.6 * rows.state_7, 0.5, list(states), background=states
    )
    assert dict(zip(table.feature, table.proposed, strict=True)) == {"state_0": 0, "state_7": 1}


def test_a_function_that_depends_on_its_batch_is_refused():
    with pytest.raises(ValueError, match="batch"):
        recourse(X[:20], lambda d: d.debt.rank(pct=True), 0.5, ["debt"], background=X)


def test_a_cutoff_on_predicted_classes_is_pointed_out(model):
    with pytest.warns(sf.ShapframeWarning, match="only 0 and 1"):
        recourse(X[:5], lambda d: model.predict(d), 0.8, ["debt"], background=X)


def test_a_dask_frame_gives_the_same_plans_lazily(model):
    lazy = recourse(dd.from_pandas(X[:30], 3), model, 0.7, CHANGE, background=X)
    expected = recourse(X[:30], model, 0.7, CHANGE, background=X)
    assert set(expected.good_class) == {True}
    pd.testing.assert_frame_equal(lazy.compute().reset_index(drop=True), expected)
