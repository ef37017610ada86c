"""Models with RBF kernels, against brute force through the library's own predictions."""

from functools import partial

import brute
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

import shapframe as sf
from shapframe.algorithms.radial import RadialBasis
from shapframe.models import describe

pytestmark = pytest.mark.filterwarnings("ignore:.*`probability`:FutureWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 5)), columns=list("abcde"))
NUMBER = X.a * X.b + np.sin(2 * X.c) + X.d + RNG.normal(size=len(X)) / 4
TARGETS = {
    "number": 50 + 10 * NUMBER,
    "numbers": np.column_stack([NUMBER, X.e**2]),
    "binary": np.where(NUMBER > 0, "yes", "no"),
    "classes": np.digitize(NUMBER, [-1, 0, 1]),
}
ROWS, BACKGROUND = X[:3] + 0.1, X[-12:]
process = partial(GaussianProcessRegressor, optimizer=None, alpha=0.01)
platt = partial(SVC, probability=True, random_state=0)


def margin(model):
    return getattr(model, "decision_function", None) or model.predict


def assert_exact(phi, truth):
    assert phi.algorithm == "quadrature"
    errors = np.abs(phi.isel(method=0).values - truth).max(axis=1)
    assert (errors <= 1e-6 * np.ptp(truth, axis=1)).all()


def assert_sampled(phi, truth):
    assert phi.algorithm == "permutation"
    phi = phi.isel(method=0)
    assert_array_less(np.abs(phi.values - truth), 5 * phi.stderr.values + 1e-9)
    assert phi.stderr.max() < 0.02 * np.ptp(truth)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (SVC(), "binary"),
        (platt(), "binary"),
        (NuSVC(gamma="auto"), "binary"),
        (SVC(decision_function_shape="ovo"), "classes"),
        (SVR(C=10), "number"),
        (NuSVR(gamma=3), "number"),
        (OneClassSVM(), "number"),
        (KernelRidge(kernel="rbf"), "number"),
        (KernelRidge(kernel="rbf", gamma=0.5), "numbers"),
        (BaggingRegressor(SVR(), 2, max_features=3, random_state=0), "number"),
        (process(), "number"),
        (process(alpha=1e-10, kernel=RBF(4.0)), "number"),
        (process(3 * RBF([1, 2, 3, 4, 5]) + WhiteKernel(0.1) + 2, normalize_y=True), "numbers"),
        (process((RBF(3.0) + 1) * Matern(2.0, nu=np.inf) + 0.1 * RBF(0.5)), "number"),
    ],
    ids=str,
)
def test_margins_are_exact(model, target):
    model.fit(X, TARGETS[target])
    phi = sf.explain(ROWS, model, background=BACKGROUND)
    assert_exact(phi, brute.interventional(margin(model), ROWS, BACKGROUND))


@pytest.mark.parametrize("gamma", [1e-4, 0.08, 1.0, 20.0])
def test_many_players_with_wide_and_narrow_kernels_and_outlying_rows(gamma):
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 13))).add_prefix("x")
    model = KernelRidge(kernel="rbf", gamma=gamma).fit(wide[:30], wide.x0[:30] * wide.x1[:30])
    rows = pd.concat([wide[:1], wide[30:31], wide[31:32] * 6, wide[1:2].assign(x3=1e6)])
    explainer = sf.Explainer(model, background=wide[-2:])
    phi = explainer(rows)
    assert_exact(phi, brute.interventional(model.predict, rows, wide[-2:]))
    assert_array_equal(explainer(rows[1:2]), phi[1:2])
    assert_array_equal(sf.explain(rows, model, background=wide[-2:], n_jobs=3), phi)


@pytest.mark.parametrize("gamma", [0.01, 0.05, 0.5])
def test_the_bound_holds_for_every_number_of_points(gamma):
    from shapframe.algorithms.radial.quadrature import Quadrature

    rng, n = np.random.default_rng(2), 24
    # One centre, and a row that is nearer to it in every feature, leave nothing to cancel.
    leaf = RadialBasis(np.zeros((1, n)), np.full(n, gamma), np.ones((1, 1)), np.zeros(1))
    quadrature = Quadrature(leaf.factors(np.arange(n), n), np.full((n, 1), 2.0), np.ones(1), 1)
    rows = np.vstack([np.zeros(n), rng.normal(size=(5, n)), 4 * rng.normal(size=(5, n))])
    truth, majorants = quadrature.values(rows, n // 2), quadrature.majorants(rows)
    assert_allclose(truth[0], -np.expm1(-4 * gamma * n) / n)
    for n_points in range(1, n // 2):
        errors = np.abs(quadrature.values(rows, n_points) - truth).max(axis=2)
        assert_array_less(errors, quadrature.error_bounds(majorants, n_points) + 1e-15)


def test_groups_weights_encoders_and_the_other_class():
    frame = X.assign(town=pd.cut(X.e, 6, labels=list("uvwxyz")), constant=1.0).drop(columns="e")
    encoder = make_column_transformer(
        (OneHotEncoder(), ["town"]), remainder=StandardScaler(), sparse_threshold=1
    )
    model = make_pipeline(encoder, SVC()).fit(frame, TARGETS["binary"])
    assert sparse.issparse(model[-1].support_vectors_)
    groups = {"ac": ["a", "c"]} | {name: [name] for name in ["b", "d", "town", "constant"]}
    options = {"background": frame[-3:], "weights": [1, 3, 2], "groups": {"ac": ["a", "c"]}}
    phi = sf.explain(frame[:3], model, output="no", **options)
    repeated = frame.iloc[[-3, -2, -2, -2, -1, -1]]
    assert_exact(phi, -brute.interventional(model.decision_function, frame[:3], repeated, groups))
    assert not phi.sel(feature="constant").any()


@pytest.mark.parametrize(
    ("model", "target", "method"),
    [
        (platt(), "binary", "predict_proba"),
        (platt(C=100), "classes", "predict_proba"),
        (SVC(), "classes", "decision_function"),
        (CalibratedClassifierCV(SVC(), cv=2), "binary", "predict_proba"),
        (CalibratedClassifierCV(NuSVC(nu=0.3), cv=2), "classes", "predict_proba"),
    ],
    ids=str,
)
def test_probabilities_and_votes_are_sampled_in_compiled_code(model, target, method, tmp_path):
    function = getattr(model.fit(X, TARGETS[target]), method)
    scale = "probability" if method == "predict_proba" else "raw"
    options = {"background": BACKGROUND, "scale": scale, "algorithm": "permutation"}
    explainer = sf.Explainer(model, tol=0, budget=20_000, **options)
    phi, truth = explainer(ROWS), brute.interventional(function, ROWS, BACKGROUND)
    assert_sampled(phi, truth[..., 1] if target == "binary" else truth)

    described = describe(model)
    ours = described.replica.predict(X)
    ours = described.link(ours) if scale == "probability" else ours
    assert_allclose(ours, function(X)[:, -ours.shape[1] :], atol=1e-11)

    explainer.save(tmp_path / "explainer.json")
    assert_allclose(sf.load_explainer(tmp_path / "explainer.json")(ROWS), phi, atol=1e-9)


def test_a_large_background_is_sampled_without_a_control():
    model = platt().fit(X, TARGETS["binary"])
    background = pd.concat([BACKGROUND] * 100)
    phi = sf.explain(
        ROWS, model, background=background, scale="probability", algorithm="permutation"
    )
    assert_sampled(phi, brute.interventional(model.predict_proba, ROWS, BACKGROUND)[..., 1])


def test_interactions_are_enumerated():
    model = SVR().fit(X, NUMBER)
    pairs = sf.interactions(ROWS[:1], model, background=BACKGROUND)
    worth = brute.interventional_worth(model.predict, ROWS[:1], BACKGROUND)
    assert_allclose(pairs[0, ..., 0], brute.shapley_interactions(worth, list(X)), atol=1e-10)


@pytest.mark.parametrize("model", [SVR(), process(RBF(2.0) + RBF(0.5))], ids=str)
def test_a_saved_explainer_gives_the_same_values(model, tmp_path):
    model = make_pipeline(StandardScaler(), model).fit(X, NUMBER)
    explainer = sf.Explainer(model, background=BACKGROUND)
    explainer.save(tmp_path / "explainer.json")
    phi = sf.load_explainer(tmp_path / "explainer.json")(ROWS)
    assert_exact(phi, explainer(ROWS).isel(method=0).values)


@pytest.mark.parametrize(
    ("model", "frame"),
    [
        (KernelRidge(kernel="rbf"), X.astype("float32")),
        (KernelRidge(kernel="rbf"), X + 1e4),
        (process(RBF(1.3)), X.astype("float32")),
        (process(RBF(1.0) + 1e6), X),
        (SVR(epsilon=100), X),
    ],
    ids=["float32", "far from 0", "float32 process", "a large constant", "no support vectors"],
)
def test_the_guard_allows_for_the_librarys_rounding(model, frame):
    phi = sf.explain(frame[:3], model.fit(frame, NUMBER), background=frame[-5:])
    truth = brute.interventional(model.predict, frame[:3], frame[-5:])
    assert_allclose(phi.isel(method=0), truth, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [SVR(kernel="poly"), KernelRidge(), process(Matern()), process(RBF() + DotProduct())],
    ids=str,
)
def test_other_kernels_are_black_boxes(model):
    assert sf.explain(ROWS, model.fit(X, NUMBER), background=BACKGROUND).algorithm == "exact"
    with pytest.raises(ValueError, match="needs the margin of a model with an RBF kernel"):
        sf.explain(ROWS, model, background=BACKGROUND, algorithm="quadrature")


def test_a_missing_value_is_refused_by_its_column():
    with pytest.raises(ValueError, match="does not accept NaN or infinity.*'c'"):
        sf.explain(ROWS.assign(c=np.nan), SVR().fit(X, NUMBER), background=BACKGROUND)
