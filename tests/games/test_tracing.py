"""Steps of unknown inside: what they read is found by trial, and the values are brute force's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from brute import interventional
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import shapframe as sf
from shapframe.runtime.progress import silent

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SAMPLED = {"algorithm": "permutation"}


def table(n=400, gaps=False):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(size=(n, 5)), columns=list("abcde"))
    y = np.log(X.a / X.b) + (X.a > X.c) + np.sqrt(X.d) * (X.e > 1) + rng.normal(0, 0.2, n)
    if gaps:
        X.loc[::7, "b"], X.loc[3::11, "a"], X.loc[5::13, "b"] = 0, np.nan, np.nan
    return X, y


def ratios(rows):
    return rows.assign(ab=rows.a / rows.b, abc=rows.a / (rows.b + rows.c))


def trees(kind=LGBMRegressor, **options):
    options = {"n_estimators": 30, "num_leaves": 6, "min_child_samples": 5} | options
    return kind(verbose=-1, n_jobs=1, **options)


def behind(function, last):
    return make_pipeline(FunctionTransformer(function), last)


class Logs(TransformerMixin, BaseEstimator):
    """It records no columns, as most steps of users' own do not."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.log(np.asarray(X))[:, ::-1]


def assert_within_errors(phi, expected):
    phi = phi.squeeze("method")
    assert phi.algorithm == "permutation"
    assert (np.abs(phi - expected) <= 5 * phi.stderr + 1e-6).all()
    assert_allclose(phi.sum("feature") + phi.base, phi.prediction, atol=1e-6)


def test_ratios_have_honest_errors_with_gaps_and_zero_denominators():
    X, y = table(gaps=True)
    model, rows, background = behind(ratios, trees()).fit(X, y), X[:14], X[100:160]
    expected = interventional(model.predict, rows, background)
    assert_allclose(sf.explain(rows, model, background=background)[..., 0], expected, atol=1e-9)
    covered = []
    for seed in range(8):
        phi = sf.explain(rows, model, background=background, seed=seed, **SAMPLED)
        assert_within_errors(phi, expected)
        phi = phi.squeeze("method")
        covered += list((abs(phi - expected) <= 1.96 * phi.stderr).values[phi.stderr > 1e-7])
    assert 0.9 <= np.mean(covered) <= 0.99


def test_a_row_is_the_same_alone_and_on_threads():
    X, y = table()
    model = behind(ratios, trees()).fit(X, y)
    explainer = sf.Explainer(model, background=X[:50], **SAMPLED)
    phi = explainer(X[100:170])
    assert_allclose(pickle.loads(pickle.dumps(explainer))(X[103:104]), phi[3:4], atol=1e-12)
    single = sf.explain(X[100:170], model, background=X[:50], n_jobs=1, **SAMPLED)
    assert np.array_equal(single, phi)


def test_trees_that_test_no_ratio_stay_exact():
    X, y = table()
    apart = trees(interaction_constraints=[[0, 1, 2, 5, 6], [3, 4]])
    model = behind(ratios, apart).fit(X, y)
    phi = sf.explain(X[:6], model, background=X[50:90], **SAMPLED).squeeze("method")
    assert_allclose(phi[:, 3:], interventional(model.predict, X[:6], X[50:90])[:, 3:], atol=1e-9)
    assert (phi.stderr[:, 3:] == 0).all()
    assert phi[:, 3:].all()


def test_a_ratio_within_a_group_is_exact():
    X, y = table(gaps=True)
    model, groups = behind(ratios, trees()).fit(X, y), {"abc": list("abc"), "d": ["d"], "e": ["e"]}
    phi = sf.explain(X[:6], model, background=X[50:90], groups=groups)
    assert phi.algorithm == "tree"
    assert_allclose(phi[..., 0], interventional(model.predict, X[:6], X[50:90], groups), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        behind(ratios, trees(LGBMClassifier)),
        behind(ratios, LogisticRegression(max_iter=500)),
        make_pipeline(PCA(), RandomForestClassifier(5, max_depth=6, random_state=0)),
        CalibratedClassifierCV(make_pipeline(Logs(), PCA(3), trees(LGBMClassifier)), cv=2),
    ],
    ids=["trees", "logistic", "PCA", "calibrated"],
)
def test_probabilities_against_a_weighted_background(model):
    X, y = table()
    model.fit(X, y > y.median())
    background, weights = X[50:80], 1 + 3 * (np.arange(30) % 5 == 0)
    phi = sf.explain(
        X[:5], model, background=background, weights=weights, scale="probability", **SAMPLED
    )
    repeated = background.iloc[np.arange(30).repeat(weights)]
    expected = interventional(lambda rows: model.predict_proba(rows)[:, 1], X[:5], repeated)
    assert_within_errors(phi, expected)


def test_several_classes_and_a_loss():
    X, y = table()
    model = behind(ratios, trees(LGBMClassifier, n_estimators=8)).fit(X, pd.qcut(y, 3, False))
    phi = sf.explain(X[:5], model, background=X[50:80], **SAMPLED)
    expected = interventional(lambda rows: model.predict(rows, raw_score=True), X[:5], X[50:80])
    assert_within_errors(phi.transpose("sample", "feature", ...), expected)

    model = behind(ratios, trees()).fit(X, y)
    options = {"background": X[50:80], "scale": "loss", "target": "y"}
    phi = sf.explain(X.assign(y=y)[:1], model, **options, **SAMPLED)
    assert_within_errors(
        phi, interventional(lambda rows: (model.predict(rows) - y[0]) ** 2, X[:1], X[50:80])
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_pca_before_a_linear_model_is_exact(dtype):
    X, y = table()
    X = X.astype(dtype)
    model = make_pipeline(StandardScaler(), PCA(3), Ridge()).fit(X, y)
    phi = sf.explain(X[:5], model, background=X)
    slopes = model[-1].coef_ @ model[1].components_ / model[0].scale_
    assert phi.algorithm == "linear"
    assert_allclose(phi[..., 0], (X[:5] - X.mean()) * slopes, atol=1e4 * np.finfo(dtype).eps)


def test_a_step_without_names_takes_the_engine_in_wrappers_and_on_paths():
    X, y = table()
    model = make_pipeline(Logs(), trees()).fit(X, y)
    vote = VotingRegressor([("a", model), ("b", make_pipeline(Logs(), Ridge()))]).fit(X, y)
    for each in (model, vote):
        phi = sf.explain(X[:4], each, background=X[50:80])
        assert phi.algorithm == "tree"
        assert_allclose(phi[..., 0], interventional(each.predict, X[:4], X[50:80]), atol=1e-9)
    native = model[-1].predict(model[0].transform(X), pred_contrib=True)[:, -2::-1]
    assert_allclose(sf.explain(X, model)[..., 0], native, atol=1e-9)
    for rows, unknown in ((X[:1], model), (X, behind(ratios, trees()).fit(X, y))):
        with pytest.raises(ValueError, match="several columns.*background="):
            sf.explain(rows, unknown)


def branching(rows):
    """The last feature is `a`, but for a huge `b`, where it tells whether `c` is large."""
    return rows[["d", "e"]].assign(f=np.where(rows.b > 100, 9.0 * (rows.c > 2), rows.a))


@pytest.mark.parametrize("last", [trees(), Ridge(), KNeighborsRegressor()], ids=type)
@pytest.mark.parametrize("place", ["rows", "background"])
@pytest.mark.filterwarnings("ignore:For some of these rows")
def test_a_branch_that_one_row_of_thousands_takes_is_found(last, place):
    X, y = table(3000)
    model = behind(branching, last).fit(X[:300], y[:300])
    rare, few = X.assign(b=X.b.mask(X.index == 1234, 500.0)), X[:8].assign(c=[0.5, 3] * 4)
    if place == "rows":
        explainer = sf.Explainer(model, background=few, **SAMPLED, tol=0.2)
        (solver,) = explainer._prepared.traced_for(rare).solvers.values()
        rows, background = rare[1234:1235], few
    else:
        (solver,) = sf.Explainer(model, background=rare)._prepared.solvers.values()
        rows, background = few[:2], rare[1230:1240]
    traced = solver.problem.model_output.model
    assert {0, 1, 2} <= (traced.replica or traced.calls.raw).sources[-1]
    expected = interventional(model.predict, rows, background)
    assert_allclose(sf.explain(rows, model, background=background)[..., 0], expected, atol=1e-6)


def test_a_new_branch_falls_back_aloud_and_is_refused_where_the_result_is_laid_out():
    dask = pytest.importorskip("dask.dataframe")
    X, y = table()
    model, rows = behind(branching, trees()).fit(X, y), X[:4].assign(b=[1, 500, 1, 1])
    explainer = sf.Explainer(model, background=X[50:80])
    with pytest.warns(sf.ShapframeWarning, match="reads columns together.*'exact'"):
        phi = explainer(rows)
    assert_allclose(phi[..., 0], interventional(model.predict, rows, X[50:80]), atol=1e-9)
    assert explainer(X[:4]).algorithm == "tree"
    with pytest.raises(sf.ModelMismatchError, match="Put such rows in the background"):
        explainer(dask.from_pandas(rows, 2)).compute(scheduler="synchronous")


def test_a_branch_that_only_hybrids_take_is_found():
    X, y = table()
    X["b"] = X.a * 1.01

    def step(rows):
        return rows.assign(d=rows.d.where((rows.a < 8) | (rows.b > 0.2), rows.e))

    model = behind(step, trees()).fit(X, y)
    rows, background = X.nlargest(2, "a"), X.nsmallest(30, "b")
    with pytest.warns(sf.ShapframeWarning, match="reads columns together"):
        phi = sf.explain(rows, model, background=background)
    assert_allclose(phi[..., 0], interventional(model.predict, rows, background), atol=1e-9)


@pytest.mark.parametrize("last", [trees(), Ridge(), KNeighborsRegressor()], ids=type)
@pytest.mark.parametrize(("of_row", "of_reference"), [("a", "b"), ("a", "bc"), ("ae", "bc")])
@pytest.mark.filterwarnings("ignore:For some of these rows")
def test_a_branch_that_needs_one_row_and_one_reference_is_found(last, of_row, of_reference):
    X, y = table()
    needed = pd.concat([X.loc[7, list(of_row)], X.loc[77, list(of_reference)]])

    def step(rows):
        return rows.assign(d=rows.d.mask((rows[needed.index] == needed).all(axis=1), 50))

    model = behind(step, last).fit(X, y)
    phi = sf.explain(X[:20], model, background=X[50:100])
    assert_allclose(phi[7:8, :, 0], interventional(model.predict, X[7:8], X[50:100]), atol=1e-9)


def test_a_branch_in_four_tails_is_found_among_more_pairs_than_can_be_tried():
    X, y = table(3000)
    highest = X.max()

    def step(rows):
        return rows.assign(d=rows.d.mask((rows >= highest).drop(columns="d").all(axis=1), 50))

    explainer = sf.Explainer(behind(step, trees()).fit(X, y), background=X)
    (solver,) = explainer._prepared.solvers.values()
    assert {0, 1, 2, 3, 4} in solver.problem.replica.sources


@pytest.mark.parametrize("last", [trees(), Ridge(), KNeighborsRegressor()], ids=type)
@pytest.mark.parametrize(
    "step",
    [
        lambda rows: rows.fillna(rows.mean()).fillna(0),
        lambda rows: rows.ffill().fillna(0),
        lambda rows: rows.fillna(0).rank(pct=True),
    ],
    ids=["mean", "neighbour", "rank"],
)
def test_a_step_that_minds_its_batch_is_refused_though_the_background_has_no_gap(step, last):
    X, y = table(gaps=True)
    with pytest.raises(sf.ModelMismatchError, match="other rows in its batch"):
        sf.explain(X[:5], behind(step, last).fit(X, y), background=X.dropna()[:30])


def test_a_flag_that_the_background_never_raises_stays_exact():
    X, y = table(gaps=True)
    model = behind(lambda rows: rows.fillna(1).assign(gap=rows.a.isna()), trees())
    model.fit(X, y + 3 * X.a.isna())
    phi = sf.explain(X[:6], model, background=X.dropna()[:30])
    assert phi.algorithm == "tree"
    assert_allclose(phi[..., 0], interventional(model.predict, X[:6], X.dropna()[:30]), atol=1e-9)


class OfBlocks(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return X.prod(axis=2).sum(axis=1)


@pytest.mark.parametrize("groups", [None, {"all": list("abcd")}])
def test_a_step_that_returns_three_axes_leaves_a_black_box(groups):
    X, y = table()
    X = X.drop(columns="e")
    model = behind(lambda rows: rows.to_numpy().reshape(-1, 2, 2), OfBlocks()).fit(X, y)
    phi = sf.explain(X[:3], model, background=X[50:60], groups=groups)
    assert_allclose(phi[..., 0], interventional(model.predict, X[:3], X[50:60], groups))


class Recording(KNeighborsRegressor):
    def predict(self, X):
        self.given_ = {*getattr(self, "given_", ()), type(X)}
        return super().predict(X)


@pytest.mark.parametrize("form", ["array", "sparse", "pandas"])
def test_a_black_box_is_given_mixed_encodings(form):
    X, y = table()
    X["e"], counts = np.where(X.e > 1, "high", "low"), []

    def root(rows):
        counts.append(len(rows))
        return np.sqrt(rows)

    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=form == "sparse"), ["e"]),
        (FunctionTransformer(root), ["c"]),
        (StandardScaler(), ["b", "d"]),
        sparse_threshold=1,
    )
    encode = encode.set_output(transform="pandas") if form == "pandas" else encode
    model = make_pipeline(encode, Recording()).fit(X, y)
    rows, background = X[:6].drop(columns="a"), X[50:90].drop(columns="a")
    expected = interventional(model.predict, rows, background)
    counts.clear()
    assert_allclose(sf.explain(rows, model, background=background)[..., 0], expected, atol=1e-9)
    assert max(counts) <= 46
    assert len(model[-1].given_) == 1


@pytest.mark.parametrize("step", [np.sqrt, lambda rows: np.sqrt(rows)], ids=["known", "traced"])
@pytest.mark.parametrize("kind", ["method", "vote"])
def test_a_method_and_a_member_of_a_vote_are_given_mixed_encodings(kind, step):
    X, y = table()
    counts = []
    counting = FunctionTransformer(lambda rows: counts.append(len(rows)) or rows)
    encode = make_column_transformer((counting, ["c"]), (FunctionTransformer(step), ["b", "d"]))
    last = KNeighborsRegressor()
    last = VotingRegressor([("a", last), ("b", trees())]) if kind == "vote" else last
    model = make_pipeline(encode, last).fit(X, y)
    rows, background = X.loc[:5, "b":"d"], X.loc[50:89, "b":"d"]
    explainer = sf.Explainer(model.predict if kind == "method" else model, background=background)
    expected = interventional(model.predict, rows, background)
    assert_allclose(explainer(rows)[..., 0], expected, atol=1e-9)
    (solver,) = explainer._prepared.solvers.values()
    counts.clear()
    list(solver.in_chunks(rows, silent))
    assert max(counts) == 46
