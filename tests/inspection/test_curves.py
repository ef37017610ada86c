import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import inspection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import shapframe as sf
from shapframe.inspection.monotonicity import monotonicity
from shapframe.inspection.partial_dependence import partial_dependence

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
score = X.a + X.a * X.b + X.c + rng.normal(size=300)
y = score > 0
MIXED = X.assign(
    a=X.a.mask(X.c > 1),
    n=rng.integers(0, 40, 300),
    grade=pd.Categorical.from_codes(np.digitize(score, [-1, 1]), ["low", "mid", "high"], True),
).set_axis([f"r{i}" for i in range(300)])


def boosted():
    return GradientBoostingClassifier(n_estimators=10, random_state=0)


MODELS = {
    "xgboost": lambda: XGBClassifier(n_estimators=10),
    "forest": lambda: RandomForestClassifier(5, random_state=0),
    "pipeline": lambda: make_pipeline(StandardScaler(), boosted()),
    "calibrated": lambda: CalibratedClassifierCV(boosted(), cv=2),
    "linear": LogisticRegression,
    "neighbours": KNeighborsClassifier,
}


def scanned(predict, df, name, grid):
    dtype = df[name].dtype
    return np.stack([predict(df.assign(**{name: pd.Series(v, df.index, dtype)})) for v in grid], 1)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("feature", [["a"], ["a", "b"]])
def test_curves_equal_scikit_learns_brute_force(name, feature):
    model = MODELS[name]().fit(X, y)
    size = 70 if len(feature) == 1 else 5
    expected = inspection.partial_dependence(
        model, X[:100], feature, method="brute", kind="both", grid_resolution=size
    )
    grid = dict(zip(feature, expected["grid_values"], strict=True))
    for kind in ("average", "individual"):
        curve = partial_dependence(X[:100], model, feature, grid, kind, "probability")
        np.testing.assert_allclose(curve, expected[kind][0], atol=1e-6)


@pytest.mark.parametrize("feature", ["a", "n", "grade"])
@pytest.mark.parametrize("weights", [None, np.arange(300)])
def test_the_mean_margin_of_each_class_follows_numbers_and_labels(feature, weights):
    model = LGBMClassifier(n_estimators=5, verbose=-1).fit(MIXED, np.digitize(X.a, [-0.5, 0.5]))
    curve = partial_dependence(MIXED, model, feature, 12, weights=weights)
    direct = scanned(
        lambda d: model.predict(d, raw_score=True), MIXED, feature, curve[feature].data
    )
    assert curve.dims == (feature, "output")
    np.testing.assert_allclose(curve, np.average(direct, 0, weights), atol=1e-12)


def test_a_function_gets_the_frames_dtypes():
    df = MIXED.assign(day=pd.date_range("2020", periods=300, tz="Europe/Oslo"), flag=y.to_numpy())

    def model(rows):
        assert rows.dtypes.equals(df.dtypes)
        return rows.day.dt.year + rows.grade.cat.codes + rows.n + rows.flag

    for name, grid in {"day": ["2020", "2021"], "grade": None, "n": [1.0, 2], "flag": None}.items():
        np.testing.assert_allclose(partial_dependence(df, model, name, grid).diff(name), 1)
        assert monotonicity(df, model, {name: 1}).violations.item() == 0


def test_accumulated_effects_equal_a_direct_computation():
    model = LGBMRegressor(n_estimators=10, verbose=-1).fit(X, score)
    curve = partial_dependence(X, model, "a", 8, "accumulated")
    edges = curve.a.to_numpy()
    bins = pd.cut(X.a, edges, labels=False, include_lowest=True).to_numpy()
    moves = model.predict(X.assign(a=edges[bins + 1])) - model.predict(X.assign(a=edges[bins]))
    effect = np.append(0, pd.Series(moves).groupby(bins).mean().cumsum())
    np.testing.assert_allclose(curve, effect - (effect[bins] + effect[bins + 1]).mean() / 2)


def test_accumulated_effects_of_labels_and_pairs_have_their_closed_forms():
    curve = partial_dependence(MIXED, lambda d: d.grade.cat.codes**2, "grade", kind="accumulated")
    np.testing.assert_allclose(curve, np.array([0, 1, 4]) - (MIXED.grade.cat.codes**2).mean())
    df = pd.MultiIndex.from_product([[-1.5, -0.5, 0.5, 1.5]] * 2, names=["a", "b"]).to_frame(False)
    edges = np.arange(-2.0, 3)
    pair = partial_dependence(
        df, lambda d: d.a * d.b + d.a**2, ["a", "b"], [edges] * 2, "accumulated"
    )
    np.testing.assert_allclose(pair, np.outer(edges, edges), atol=1e-12)


@pytest.mark.parametrize("name", ["plain", "pipeline", "calibrated"])
def test_violations_equal_a_scan_of_every_threshold(name):
    model = MODELS.get(name, boosted)().fit(X, y)
    members = [model[-1] if name == "pipeline" else model]
    if name == "calibrated":
        members = [fold.estimator for fold in model.calibrated_classifiers_]
    trees = [tree.tree_ for member in members for tree in member.estimators_.ravel()]
    cuts = np.unique(np.concatenate([t.threshold[t.feature == 0] for t in trees]))
    cuts = cuts * model[0].scale_[0] + model[0].mean_[0] if name == "pipeline" else cuts
    grid = [cuts[0] - 1, *(cuts[1:] + cuts[:-1]) / 2, cuts[-1] + 1]
    rows = X[X.a.abs() < 0.3]  # Most thresholds lie outside these rows' range.
    falls = -np.diff(scanned(lambda d: model.predict_proba(d)[:, 1], rows, "a", grid)).min(axis=1)
    found = monotonicity(rows, model, {"a": 1}, scale="probability").loc["a"]
    assert found.exact
    assert found.violations == pytest.approx((falls > 1e-12).mean())
    assert found.worst_step == pytest.approx(falls.max())
    shown = model.predict_proba(X.loc[[found.row] * 2].assign(a=[found.from_value, found.to_value]))
    assert shown[0, 1] - shown[1, 1] == pytest.approx(falls.max())


@pytest.mark.parametrize("feature", ["a", "b", "grade", "unused"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_many_rows_show_the_violations_that_a_few_do(feature, n_classes):
    """Many rows are walked through pruned trees."""
    df = MIXED.assign(unused=pd.Categorical(["no"] * 300, ["no", "yes"], ordered=True))
    target = pd.qcut(score + X.b**2, n_classes, labels=False)
    model = LGBMClassifier(n_estimators=10, min_child_samples=5, verbose=-1).fit(df, target)
    many = pd.concat([df] * 30, ignore_index=True)
    shown = ["violations", "worst_step", "exact"]
    for direction in (1, -1):
        found, expected = (monotonicity(rows, model, {feature: direction}) for rows in (many, df))
        pd.testing.assert_frame_equal(found[shown], expected[shown], rtol=1e-9)


def test_a_constrained_model_has_no_violations_even_as_a_black_box():
    model = XGBRegressor(n_estimators=50, monotone_constraints={"a": 1}).fit(X, score)
    for given in (model, lambda rows: model.predict(rows)):
        table = monotonicity(X, given, {"a": 1, "b": 1})
        assert table.violations["a"] == table.worst_step["a"] == 0 < table.violations["b"]


def test_whole_numbers_and_ordered_categories_are_scanned_exactly():
    model = LGBMRegressor(n_estimators=20, verbose=-1).fit(MIXED, score)
    table = monotonicity(MIXED, model, {"n": -1, "grade": -1})
    for name, grid in {"n": range(-1, 42), "grade": ["low", "mid", "high"]}.items():
        rises = np.diff(scanned(model.predict, MIXED, name, grid)).max(axis=1)
        assert table.violations[name] == pytest.approx((rises > 1e-12).mean())
        assert table.worst_step[name] == pytest.approx(rises.max())


def test_trees_are_scanned_along_times():
    df = pd.DataFrame({"day": pd.date_range("2020", periods=300, tz="UTC")})
    model = sf.fit(df.assign(y=1.0 * (df.day.dt.month < 6)), "y", n_trees=5)
    found = monotonicity(df, model, {"day": 1}).loc["day"]
    assert found.exact
    assert found.from_value < pd.Timestamp("2020-06-01", tz="UTC") <= found.to_value


def test_what_has_no_answer_is_refused():
    df = X.assign(town="Oslo")
    with pytest.raises(ValueError, match="no order"):
        monotonicity(df, lambda d: d.a, {"town": 1})
    with pytest.raises(ValueError, match="must be"):
        monotonicity(df, lambda d: d.a, {"a": 0})
    with pytest.raises(sf.ModelMismatchError):
        partial_dependence(df, lambda d: d.a - d.a.mean(), "a")


@pytest.mark.parametrize("unknown", ["error", "ignore"])
def test_no_value_is_invented_between_one_hot_codes(unknown):
    df = pd.DataFrame({"term": [12, 36, 60] * 20})
    encoder = OneHotEncoder(handle_unknown=unknown, sparse_output=False)
    model = make_pipeline(encoder, XGBRegressor(n_estimators=5)).fit(df, df.term**2)
    assert monotonicity(df, model, {"term": 1}).violations.item() == 0


def test_a_feature_without_effect_has_a_flat_accumulated_curve():
    assert not partial_dependence(X, lambda d: d.b, "a", kind="accumulated").any()


@pytest.mark.parametrize("kind", ["average", "individual", "accumulated"])
def test_a_huge_grid_is_refused_before_it_is_made(kind):
    with pytest.raises(ValueError, match="100,000 × 100,000 points"):
        partial_dependence(X, lambda d: d.a, ["a", "b"], [np.arange(1e5)] * 2, kind)


def test_a_function_that_makes_dummies_of_its_batch_is_refused():
    def model(rows):
        dummies = pd.get_dummies(rows.town, drop_first=True)
        return rows.a + dummies.reindex(columns=["Oslo"], fill_value=0).Oslo

    df = X.assign(town=["Bergen", "Oslo", "Bodø"] * 100)
    with pytest.raises(sf.ModelMismatchError):
        partial_dependence(df, model, "town", kind="accumulated")


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: partial_dependence(X, lambda d: d.a, "a", kind="accumulated", **options),
        lambda **options: monotonicity(X, lambda d: d.a, {"a": 1}, **options),
    ],
)
def test_curves_report_their_progress(call, capsys):
    call(progress=True)
    assert "Varying" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "takes"),
    [
        (lambda: partial_dependence(X, sum, X.a), "feature takes"),
        (lambda: partial_dependence(X, lambda d: d.a, ["a", "b"], 2.5), "grid takes"),
        (lambda: partial_dependence(X, lambda d: d.a, "a", X), "a count or a list"),
        (lambda: monotonicity(X, sum, ["a"]), "directions takes"),
        (lambda: monotonicity(X, sum, {"a": X.a}), "not a Series"),
    ],
)
def test_an_option_of_the_wrong_type_says_what_it_takes(call, takes):
    with pytest.raises(ValueError, match=takes):
        call()
