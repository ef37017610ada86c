"""Conditional, joint marginal and uniform values, against closed forms and brute force."""

import warnings
from decimal import Decimal
from functools import partial
from itertools import product

import brute
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from libraries import table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import shapframe as sf
from shapframe.testing import assert_efficiency, ensembles, frames

MOVERS = pd.DataFrame([(0, 0)] + [(1, 0)] * 4 + [(1, 1)] * 5, columns=["male", "lift"])


def conditional(conditioner=None, **options):
    return sf.Method("conditional", conditioner=conditioner, **options)


def gaussian(n_rows, n_columns=8, rho=0.5, seed=0):
    covariance = rho ** abs(np.subtract.outer(*[np.arange(n_columns)] * 2))
    rows = np.random.default_rng(seed).multivariate_normal(np.zeros(n_columns), covariance, n_rows)
    return pd.DataFrame(rows), covariance


def linear_conditional(weights, covariance, rows):
    def worth(present):
        s = sorted(present)
        return rows[:, s] @ np.linalg.solve(covariance[np.ix_(s, s)], covariance[s] @ weights)

    players = list(range(len(weights)))
    return brute.shapley({s: worth(s) for s in brute.coalitions(players)}, players).T


@pytest.mark.parametrize("as_tree", [False, True])
@pytest.mark.parametrize(
    ("method", "only_male", "both"),
    [
        ("conditional", [0.9, 0.05, 0.05], [0.5, 1 / 36, 17 / 36]),
        ("interventional", [0.9, 0.1, 0], [0.5, 0.05, 0.45]),
        ("joint_marginal", [0.9, 0.1, 0], [0.45, 0.075, 0.475]),
        ("uniform", [0.5, 0.5, 0], [0.25, 0.375, 0.375]),
    ],
)
def test_merrick_and_talys_movers(as_tree, method, only_male, both):
    every = pd.DataFrame(product([0, 1], [0, 1]), columns=MOVERS.columns)
    for f, expected in ((lambda X: X.male, only_male), (lambda X: X.male * X.lift, both)):
        model = DecisionTreeRegressor().fit(every, f(every)) if as_tree else f
        phi = MOVERS[-1:].xai.explain(model, background=MOVERS, method=method)
        assert_allclose([phi.base.item(), *phi.values.ravel()], expected, atol=1e-12)


@pytest.mark.parametrize(
    "method",
    [
        *(sf.Method(name) for name in ["interventional", "path_dependent", "conditional"]),
        *(sf.Method(name) for name in ["joint_marginal", "uniform"]),
        *(conditional(name) for name in ["gaussian", "copula", "matching", "tree"]),
    ],
    ids=lambda method: method.conditioner or method.name,
)
@settings(max_examples=15)
@given(data=st.data(), algorithm=st.sampled_from(["auto", "permutation"]))
def test_every_method_adds_up_whatever_the_neighbours(method, data, algorithm):
    real = method.conditioner in ("gaussian", "copula")
    labels = () if real else ("colour",)
    model, rows = data.draw(ensembles(categorical=labels)), data.draw(frames(categorical=labels))
    background = data.draw(frames(categorical=labels, min_rows=10, max_rows=14, missing=not real))
    options = {"background": background, "method": method, "tol": 0, "budget": 500}
    options["algorithm"] = "auto" if method.name == "path_dependent" else algorithm
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*match no background row")
        explainer = sf.Explainer(model, **options)
        phi, last = explainer(rows), explainer(rows[-1:])
    assert_efficiency(phi, model.logit(rows))
    assert_allclose(last, phi[-1:], atol=1e-10)


def test_default_is_close_to_the_gaussian_closed_form():
    (background, covariance), rows = gaussian(5000), gaussian(40, seed=1)[0]
    weights = np.array([1, -2, 0.5, 0, 1.5, -1, 0.3, 2])
    phi = rows.xai.explain(lambda X: X @ weights, background=background, method="conditional")
    truth = linear_conditional(weights, covariance, rows.to_numpy())
    assert (phi.conditioner.item(), phi.algorithm.item()) == ("gaussian", "permutation")
    assert abs(phi[..., 0] - truth).mean() < 0.05 * abs(truth).mean()


def test_enumeration_equals_the_closed_form_of_the_sample():
    background, weights = gaussian(300, 4, rho=0.7)[0], np.array([1.0, 0, -2, 1])
    phi = background[:5].xai.explain(
        lambda X: X @ weights, background=background, method=conditional("gaussian")
    )
    centred = (background - background.mean())[:5].to_numpy()
    assert phi.algorithm.item() == "exact"
    assert_allclose(
        phi[..., 0], linear_conditional(weights, background.cov().values, centred), atol=1e-6
    )


def test_copula_is_chosen_for_skewed_columns_and_sees_through_them():
    (scores, covariance), weights = gaussian(4000, 3, rho=0.7), np.array([1.0, 0, -1])
    background = np.exp(scores)
    phi = background[:30].xai.explain(
        lambda X: np.log(X) @ weights, background=background, method="conditional"
    )
    truth = linear_conditional(weights, covariance, scores[:30].to_numpy())
    assert phi.conditioner.item() == "copula"
    assert abs(phi[..., 0] - truth).mean() < 0.05 * abs(truth).mean()


@pytest.mark.parametrize("conditioner", [None, "copula", "tree"])
def test_independent_features_get_their_interventional_values(conditioner):
    background = gaussian(2000, 6, rho=0)[0]
    methods = {"moved": conditional(conditioner), "kept": "interventional"}
    phi = background[:5].xai.explain(
        lambda X: X[0] * X[1] * X[2] + X[3], background=background, method=methods, tol=0.03
    )
    assert_allclose(phi[..., 0], phi[..., 1], atol=1e-9)


def mixed(
    rng,
    n,
):
    """A chain: region → age → spend, and age → plan. Neither link from age is monotone."""
    region = rng.integers(3, size=n)
    age = rng.normal(np.array([-1.0, 1.2, 0.0])[region], 0.6)
    return pd.DataFrame(
        {
            "region": np.array(["north", "south", "west"])[region],
            "age": age,
            "spend": age**2 + rng.exponential(0.4, n),
            "plan": np.where(rng.random(n) < 1 / (1 + np.exp(4 - 5 * abs(age))), "gold", None),
            "noise": rng.random(n),
        }
    )


def test_default_more_than_halves_the_error_of_ignoring_dependence():
    def f(X):
        return X.spend + 2 * X.plan.notna() + X.age * (X.region == "south") + X.noise

    rng = np.random.default_rng(0)
    rows, background, world = mixed(rng, 12), mixed(rng, 4000), mixed(rng, 400_000)
    truth = []
    for i in range(len(rows)):  # By rejection: the world's rows that nearly equal this one.
        row = rows.iloc[i]
        near = {
            "region": (world.region == row.region).values,
            "age": (abs(world.age - row.age) < 0.06).values,
            "spend": (abs(world.spend - row.spend) < 0.06).values,
            "plan": world.plan.isna().values == pd.isna(row.plan),
            "noise": np.ones(len(world), dtype=bool),
        }
        worth = {}
        for s in brute.coalitions(list(rows)):
            kept = np.flatnonzero(np.all([near["noise"], *(near[name] for name in s)], axis=0))
            worth[s] = f(world.iloc[kept[:10_000]].assign(**row[list(s)])).mean()
        truth.append(brute.shapley(worth, list(rows)))
    methods = ["conditional", "interventional"]
    phi = rows.xai.explain(f, background=background, method=methods, tol=0.02)
    ours, ignoring = abs(phi.values - np.array(truth)[..., None]).mean(axis=(0, 1))
    assert phi.conditioner.values.tolist() == ["tree", ""]
    assert ours < 0.3 * ignoring


@pytest.mark.parametrize("groups", [None, {"pair": ["a", "c"], "b": ["b"]}])
def test_matching_equals_group_means_and_its_sampler_agrees(groups):
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=400)
    frame = pd.DataFrame(
        {"a": a, "b": a + rng.integers(2, size=400), "c": rng.choice(["x", None], 400)}
    )
    members = groups or {name: [name] for name in frame}

    def f(X):
        return X.a * X.b + X.c.isna() * X.b

    def worth(s):
        keys = [frame[name] for player in s for name in members[player]] or [0 * a]
        return f(frame).groupby(keys, dropna=False).transform("mean")[:9].to_numpy()

    players = list(members)
    expected = brute.shapley({s: worth(s) for s in brute.coalitions(players)}, players).T
    methods = {"exact": "conditional", "sampled": conditional(algorithm="permutation")}
    phi = frame[:9].xai.explain(f, background=frame, method=methods, groups=groups)
    assert phi.conditioner.values.tolist() == ["matching"] * 2
    assert_allclose(phi[..., 0], expected, atol=1e-12)
    assert_allclose(phi[..., 1], expected, atol=0.06)


def test_a_row_that_matches_nothing_falls_back_with_a_warning():
    row = pd.DataFrame({"male": [7], "lift": [1]})
    with pytest.warns(sf.ShapframeWarning, match="1 of 1 rows match no background row"):
        phi = row.xai.explain(lambda X: X.male * X.lift, background=MOVERS, method="conditional")
    # v(male) = 7 × mean(lift) = 3.5 by the fallback, and v(lift) = 1 by matching.
    assert_allclose(phi.values.ravel(), [4.5, 2.0])


@pytest.mark.parametrize("conditioner", [None, "gaussian", "copula", "tree"])
def test_constant_and_collinear_columns(conditioner):
    x = gaussian(1000, 2, rho=0)[0]
    frame = pd.DataFrame({"a": x[0], "twin": 3 * x[0] + 1, "flat": 0.1, "b": x[1]})
    phi = frame[:20].xai.explain(
        lambda X: X.a + X.flat, background=frame, method=conditional(conditioner)
    )
    half = (frame.a[:20] - frame.a.mean()) / 2
    assert_allclose(phi[:, :2, 0], np.c_[half, half], atol=0.15 if conditioner == "tree" else 1e-6)
    assert_allclose(phi[:, 2:], 0, atol=1e-9)


def test_a_missing_value_tells_a_gaussian_conditioner_nothing():
    background = gaussian(500, 2, rho=0.8)[0]
    row = pd.DataFrame([[1.0, np.nan]])
    phi = row.xai.explain(lambda X: X[0], background=background, method="conditional")
    assert_allclose(phi.values.ravel(), [1 - background[0].mean(), 0], atol=1e-12)


def test_real_credit_data_as_it_comes(real_credit):
    model, rows = real_credit.xai.fit("Status", n_trees=30), real_credit.iloc[[0, 29, 143]]
    one, two = (rows.xai.explain(model, method="conditional", tol=0.03, n_jobs=n) for n in (1, 2))
    assert one.conditioner.item() == "tree"
    assert_efficiency(one, model.logit(rows))
    assert_array_equal(one, two)


def test_conditional_bad_input(real_credit):
    def explain(background, method):
        background[:1].xai.explain(lambda X: X.Age, background=background, method=method)

    with pytest.raises(ValueError, match="too small to condition on: it has 4 rows"):
        explain(real_credit[["Age", "Price"]][:4], "conditional")
    with pytest.raises(ValueError, match="text, times or missing values in 'Job'.*'tree'"):
        explain(real_credit[["Age", "Job"]], conditional("gaussian"))
    with pytest.raises(ValueError, match="Unknown conditioner 'ctree'"):
        conditional("ctree")


@given(ensembles(), frames(max_rows=2), frames(max_rows=3), st.booleans())
def test_joint_marginal_is_interventional_on_the_product(model, rows, background, grouped):
    parts = [["a", "colour"], ["b"], ["c"]] if grouped else [[name] for name in rows]
    every = background[parts[0]]
    for names in parts[1:]:
        every = every.merge(background[names], how="cross")
    options = {"groups": {"pair": parts[0]} if grouped else None}
    expected = rows.xai.explain(model, background=every, **options)
    for explained in (model, partial(model.logit)):
        phi = rows.xai.explain(explained, background=background, method="joint_marginal", **options)
        assert_allclose(phi, expected, atol=1e-10)
        assert_allclose(phi.base, expected.base, atol=1e-10)


@pytest.mark.parametrize("scaled", [False, True])
def test_uniform_weighs_a_split_by_its_share_of_the_range(scaled):
    frame = pd.DataFrame({"x": [0.5, 2.5, 3.5, 10.5], "n": [0, 39, 40, 99]})
    background = pd.concat([frame, pd.DataFrame({"x": 1.0, "n": np.arange(30)})])
    for name, below in (("x", 0.25), ("n", 0.4)):
        tree = DecisionTreeRegressor()
        model = make_pipeline(StandardScaler(), tree) if scaled else tree
        model.fit(frame[[name]], [0, 0, 1, 1])
        phi = frame[-1:].xai.explain(model, background=background, method="uniform")
        assert phi.algorithm.item() == "tree"
        assert phi.item() == pytest.approx(below, abs=1e-7)


@pytest.mark.parametrize("method", ["joint_marginal", "uniform"])
def test_black_boxes_agree_with_the_tree_engine_within_their_errors(method):
    X, y = table(town=True)
    X = X.assign(when=pd.Timestamp("2020-01-01") + pd.to_timedelta(y, unit="D"))
    model = X.assign(y=y).xai.fit("y", n_trees=20, min_leaf=10)
    exact = X[:10].xai.explain(model, background=X, method=method)
    sampled = X[:10].xai.explain(
        partial(model.logit), background=X, method=method, tol=0, budget=50_000
    )
    assert (exact.algorithm.item(), sampled.algorithm.item()) == ("tree", "permutation")
    assert (abs(sampled.values - exact.values) <= 4 * sampled.stderr.values + 1e-4).all()


def test_a_linear_model_under_every_method():
    X, y = table()
    model = LinearRegression().fit(X, y)
    phi = X[:3].xai.explain(
        model, background=X, method=["joint_marginal", "uniform", "conditional"]
    )
    assert_allclose(phi[..., 0], model.coef_ * (X[:3] - X.mean()))
    assert_allclose(phi[..., 1], model.coef_ * (X[:3] - (X.min() + X.max()) / 2))
    assert_efficiency(phi, model.predict(X[:3]))


def test_conditional_interactions_sum_to_the_values():
    X, y = table(n=100)
    options = {"background": X.assign(b=X.a + X.b), "method": "conditional"}
    model = RandomForestRegressor(3, max_depth=3, random_state=0).fit(X, y)
    pairs = X[:3].xai.interactions(model, **options)
    assert_allclose(pairs.sum("partner"), X[:3].xai.explain(model, **options), atol=1e-12)


@pytest.fixture
def twins():
    frame = gaussian(2000, 2, rho=0.95)[0].set_axis(["a", "b"], axis=1)
    return frame.assign(word=np.tile(["u", "v"], 1000))


def test_a_missing_value_that_the_background_lacks_tells_the_trees_nothing(twins):
    rows = twins[:2].assign(a=[np.nan, 2.0], b=0.0)
    phi = rows.xai.explain(lambda X: X.b, background=twins, method="conditional")
    assert phi.conditioner.item() == "tree"
    assert abs(phi[0]).max() < 0.05
    assert phi[1, 0] > 0.7


@pytest.mark.parametrize(
    "convert", [lambda a: pd.to_timedelta(a, unit="D"), lambda a: (20 * a).astype(int)]
)
def test_the_default_conditioner_keeps_durations_and_integers(twins, convert):
    frame = twins[["a", "b"]].assign(a=convert(twins.a))

    def f(X):
        assert X.a.dtype == frame.a.dtype
        return X.b

    assert frame[:1].xai.explain(f, background=frame, method="conditional").conditioner == "copula"


@pytest.mark.parametrize(("n_levels", "as_dummies"), [(300, False), (12, True)])
def test_a_label_that_decides_a_number_shares_its_effect(n_levels, as_dummies):
    rng = np.random.default_rng(0)
    level, worth = rng.integers(n_levels, size=6000), rng.normal(size=n_levels)
    frame = pd.DataFrame({"zip": level.astype(str), "x": worth[level] + rng.normal(0, 0.05, 6000)})
    frame = pd.get_dummies(frame) if as_dummies else frame

    def f(X):
        assert not as_dummies or (X.filter(like="zip_").sum(axis=1) == 1).all()
        return X.x

    options = {"method": conditional("tree"), "groups": sf.dummy_groups(frame)}
    phi = frame[:20].xai.explain(f, background=frame, **options)
    half = (worth[level[:20]] - frame.x.mean()) / 2
    assert abs(phi.xai.to_frame()["zip"] - half).mean() < 0.1 * abs(half).mean()


@pytest.mark.parametrize("kind", ["date", "arrow", "decimal"])
def test_uniform_over_dates_and_decimals(kind):
    days = pd.Series(pd.date_range("2020-01-01", periods=10).date)
    values = {"date": days, "arrow": days.astype("date32[pyarrow]")}.get(kind)
    values = (
        pd.Series([Decimal(i) + Decimal("0.5") for i in range(10)]) if values is None else values
    )
    frame = pd.DataFrame({"x": values, "y": [0.0] * 3 + [1.0] * 7})
    model = frame.xai.fit("y", objective="regression", min_leaf=1, n_trees=1, depth=1)
    tree, box = (
        frame[-1:].xai.explain(f, background=frame[["x"]], method="uniform")
        for f in (model, partial(model.logit))
    )
    assert box.item() == pytest.approx(tree.item(), rel=1e-3)
    if kind != "decimal":
        assert tree.item() == pytest.approx(0.3 * np.ptp(model.logit(frame)))
