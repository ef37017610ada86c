"""The axioms on tiny models and frames that Hypothesis draws, with ties and missing values."""

import warnings
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import brute
import numpy as np
import pandas as pd
import pytest
from axiom_cases import NOISY_DUMMY, SAMPLERS
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, ndtr, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

import shapframe as sf
from shapframe.testing import (
    assert_dummy,
    assert_efficiency,
    assert_monotone_link,
    assert_symmetry,
    ensembles,
    frames,
    links,
)

# A surrogate would be fitted anew for every example.
QUICK_SAMPLERS = [name for name in SAMPLERS if name != "surrogate"]
MARGINAL = ["joint_marginal", "uniform"]
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_surrogate")]
SCALES = {
    "binary": ["raw", "response", "probability"],
    "multiclass": ["raw", "response", "probability"],
    "regression": ["raw", "response"],
}


@dataclass(frozen=True)
class Case:
    """An algorithm, and how the model reaches it: as "trees", as "linear" or as a "function"."""

    model: str
    method: str
    algorithm: str

    def __str__(self):
        return f"{self.model}-{self.method}-{self.algorithm}"

    def models(self, objective="binary"):
        return (linear_models if self.model == "linear" else ensembles)(objective=objective)

    def frames(self, **options):
        if self.model == "linear":
            return frames(categorical=(), missing=False, **options)
        return frames(**options)

    def explain(self, rows, model, background, scale="raw"):
        if self.model == "function":
            model, scale = BlackBox(model, scale), "raw"
        options = {"budget": 2000, "tol": 0} if self.algorithm in SAMPLERS else {}
        method = sf.Method(self.method, algorithm=self.algorithm, scale=scale, **options)
        phi = sf.explain(rows, model, background=background, method=method)
        assert phi.algorithm.item() == self.algorithm
        if self.model == "function":
            assert model.received == {tuple(rows.columns)}
        return phi


CASES = [
    Case("trees", "path_dependent", "tree"),
    *(Case("trees", method, "tree") for method in ["interventional", *MARGINAL]),
    *(Case("linear", method, "linear") for method in ["interventional", *MARGINAL]),
    *(
        Case(model, "interventional", algorithm)
        for model in ["trees", "linear", "function"]
        for algorithm in ["exact", *QUICK_SAMPLERS]
    ),
    Case("function", "interventional", "surrogate"),
    Case("function", "joint_marginal", "exact"),  # A uniform distribution cannot be enumerated.
    *(Case("function", method, algorithm) for method in MARGINAL for algorithm in QUICK_SAMPLERS),
]
EXACT = [case for case in CASES if case.algorithm not in SAMPLERS]

# These tests run once for each case, so each takes a share of the profile's examples.
per_case = settings(max_examples=settings().max_examples // 5)
per_costly_case = settings(max_examples=settings().max_examples // 10)


def for_each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


class BlackBox:
    """A model's output as a plain function, which notes the columns that it is given."""

    def __init__(self, model, scale):
        self.model, self.scale, self.received = model, scale, set()

    def __call__(self, frame):
        self.received.add(tuple(frame.columns))
        return output(self.model, frame, self.scale)


@st.composite
def linear_models(draw, objective):
    """scikit-learn's models of the columns a, b and c, with drawn coefficients."""
    model = LinearRegression() if objective == "regression" else LogisticRegression()
    target = [0, 1, 2 if objective == "multiclass" else 1]
    model.fit(pd.DataFrame(np.eye(3), columns=list("abc")), target)
    tenths = st.lists(st.integers(-20, 20), min_size=model.coef_.size, max_size=model.coef_.size)
    model.coef_ = np.reshape(draw(tenths), model.coef_.shape) / 10
    return model


def output(model, frame, scale="raw"):
    """What the model itself returns: (rows,), or (rows, classes) for more than two."""
    if isinstance(model, sf.BoostedTrees):
        linked = scale != "raw" and model.objective != "regression"
        return (model.proba if linked else model.logit)(frame).to_numpy()
    if isinstance(model, LinearRegression):
        return model.predict(frame)
    if scale == "raw":
        return model.decision_function(frame)
    probabilities = model.predict_proba(frame)
    return probabilities[:, 1] if len(model.classes_) == 2 else probabilities


def joined(first, second):
    """The model whose logit is the sum of two."""
    a, b = first.ensemble, second.ensemble
    shifts = {"roots": len(a.left), "left": len(a.left), "right": len(a.left)}
    shifts |= {"category_set": len(a.category_sets)}
    parts = {
        name: np.concatenate([getattr(a, name), indices + (indices >= 0) * np.int32(shifts[name])])
        for name in shifts
        for indices in [getattr(b, name)]
    } | {
        name: np.concatenate([getattr(a, name), getattr(b, name)])
        for name in ["output", "feature", "threshold", "missing_left", "value", "cover"]
    }
    sets = a.category_sets + b.category_sets
    both = replace(a, intercept=a.intercept + b.intercept, category_sets=sets, **parts)
    return replace(first, ensemble=both)


def with_trees(model, **arrays):
    return replace(model, ensemble=replace(model.ensemble, **arrays))


def with_coefficients(model, coefficients):
    model = copy(model)
    model.coef_ = coefficients
    return model


def ignoring_c(model):
    """A model that takes the column c, and whose output does not depend on it.

    Its trees do split on c, in pairs that cancel, so no algorithm can skip the column as unused.
    """
    if not isinstance(model, sf.BoostedTrees):
        return with_coefficients(model, model.coef_ * [1, 1, 0])
    feature = model.ensemble.feature
    without_c = with_trees(model, feature=np.where(feature == 2, 0, feature))
    with_c = with_trees(model, feature=np.where(feature == 0, 2, feature))
    return joined(joined(without_c, with_c), with_trees(with_c, value=-with_c.ensemble.value))


def symmetric_in_a_and_b(model):
    if not isinstance(model, sf.BoostedTrees):
        return with_coefficients(model, model.coef_[..., [0, 0, 2]])
    feature = model.ensemble.feature
    swapped = np.where(np.isin(feature, [0, 1]), 1 - feature, feature)
    return joined(model, with_trees(model, feature=swapped))


@for_each(CASES)
@pytest.mark.parametrize("objective", SCALES)
@per_costly_case
@given(st.data())
def test_values_add_up_to_the_output_on_every_scale(case, objective, data):
    model = data.draw(case.models(objective))
    rows, background = data.draw(case.frames(max_rows=3)), data.draw(case.frames(max_rows=4))
    for scale in ["raw"] if case.algorithm in ("tree", "linear") else SCALES[objective]:
        phi = case.explain(rows, model, background, scale)
        assert_efficiency(phi, output(model, rows, scale))
        if case.method == "interventional":
            mean = output(model, background, scale).mean(axis=0)
            assert_allclose(phi.base.squeeze() - mean, 0, atol=1e-10)


@pytest.mark.parametrize("algorithm", ["exact", *QUICK_SAMPLERS])
@pytest.mark.parametrize("objective", SCALES)
@per_costly_case
@given(st.data())
def test_conditional_values_add_up_to_the_output_on_every_scale(algorithm, objective, data):
    model, rows = data.draw(ensembles(objective=objective)), data.draw(frames(max_rows=2))
    background = data.draw(frames(min_rows=10, max_rows=12))
    for scale in SCALES[objective]:
        phi = Case("trees", "conditional", algorithm).explain(rows, model, background, scale)
        assert_efficiency(phi, output(model, rows, scale))


@for_each(CASES)
@per_case
@given(st.data(), st.sampled_from(list(SCALES)))
def test_a_column_that_the_model_receives_and_ignores_gets_zero(case, data, objective):
    model = ignoring_c(data.draw(case.models(objective)))
    rows, background = data.draw(case.frames(max_rows=3)), data.draw(case.frames(max_rows=4))
    # The column differs between the rows and the background, so that swapping it could matter.
    phi = case.explain(rows.assign(c=4.5), model, background)
    if case.algorithm in NOISY_DUMMY:
        dummy = phi.sel(feature="c")
        assert (abs(dummy) <= 5 * dummy.stderr + 1e-10).all()
    else:
        assert_dummy(phi, "c", atol=1e-10)


@for_each([case for case in CASES if case.model == "trees"])
@per_costly_case
@given(ensembles(numeric="ab"), frames(), frames(max_rows=4))
def test_a_column_that_the_model_never_receives_gets_exactly_zero(case, model, rows, background):
    options = {"method": case.method, "algorithm": case.algorithm, "features": list(rows)}
    if case.algorithm in SAMPLERS:
        options |= {"budget": 2000, "tol": 0}
    assert_dummy(sf.explain(rows, model, background=background, **options), "c")


@for_each(EXACT)
@per_case
@given(st.data(), st.sampled_from(list(SCALES)))
def test_interchangeable_features_get_the_same(case, data, objective):
    model = symmetric_in_a_and_b(data.draw(case.models(objective)))
    rows, background = data.draw(case.frames(max_rows=3)), data.draw(case.frames(max_rows=3))
    background = pd.concat([background, background.rename(columns={"a": "b", "b": "a"})])
    assert_symmetry(case.explain(rows.assign(b=rows.a), model, background), "a", "b")


@for_each([case for case in EXACT if case.model != "linear"])
@per_costly_case
@given(ensembles(), ensembles(), frames(max_rows=3), frames(max_rows=4))
def test_values_of_a_sum_are_the_sum_of_values(case, first, second, rows, background):
    of_first, of_second, of_sum = (
        case.explain(rows, model, background).values
        for model in (first, second, joined(first, second))
    )
    assert_allclose(of_first + of_second, of_sum, atol=1e-10)


@given(ensembles(), frames(), frames(), st.sampled_from([None, {"pair": ["a", "colour"]}]))
def test_tree_engine_equals_enumeration(model, rows, background, groups):
    options = {"background": background, "groups": groups}
    tree = rows.xai.explain(model, **options)
    exact = rows.xai.explain(partial(model.logit), algorithm="exact", **options)
    assert (tree.algorithm.item(), exact.algorithm.item()) == ("tree", "exact")
    assert_allclose(tree, exact, atol=1e-10)
    assert_allclose(tree.base, exact.base, atol=1e-10)


@given(ensembles(), frames(max_rows=2), frames())
def test_enumeration_equals_the_definition(model, rows, background):
    phi = rows.xai.explain(partial(model.logit), background=background, algorithm="exact")
    assert_allclose(phi[..., 0], brute.interventional(model.logit, rows, background), atol=1e-10)


@given(ensembles(), frames(max_rows=1))
def test_path_dependent_values_equal_the_definition(model, rows):
    worth, phi = brute.path_worth(model, rows.iloc[0]), rows.xai.explain(model)
    assert_allclose(phi[0, :, 0], brute.shapley(worth, model.features), atol=1e-10)
    assert phi.base.item() == pytest.approx(worth[frozenset()], abs=1e-10)


@for_each(CASES)
@per_costly_case
@given(st.data())
def test_neighbours_do_not_matter(case, data):
    model = data.draw(case.models())
    rows, background = data.draw(case.frames(min_rows=2)), data.draw(case.frames(max_rows=4))
    subset = data.draw(st.permutations(range(len(rows))))[: len(rows) // 2]
    whole, part = (case.explain(frame, model, background) for frame in (rows, rows.iloc[subset]))
    assert_allclose(part, whole[subset], atol=1e-10)


@pytest.mark.parametrize("method", ["interventional", "path_dependent"])
def test_threads_change_no_bit_and_batch_size_next_to_none(credit_model, method):
    rows = sf.make_credit(20_000, seed=1)
    one, three = (rows.xai.explain(credit_model, method=method, n_jobs=n) for n in (1, 3))
    assert_array_equal(one, three)
    assert_allclose(rows[-1:].xai.explain(credit_model, method=method), one[-1:], atol=1e-12)


@given(
    st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(0, 1)), min_size=2).filter(
        lambda points: len({score for score, _ in points}) > 1
    ),
    st.sampled_from(["linear", "nearest", "pchip"]),
)
def test_fitted_link_is_monotone_and_bounded_for_any_points(points, kind):
    scores, probabilities = np.transpose(points)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sf.ShapframeWarning)
        link = sf.fit_link(scores, probabilities, kind)
    between = np.linspace(scores.min(), scores.max(), 500)
    assert_monotone_link(link)
    assert_monotone_link(link, [*scores, *between, -np.inf, np.inf])


def effect_by_formula(link, model, rows, phi):
    """Δ = f(s) − f(s − φ), (rows, features) or (rows, features, classes)."""
    score = output(model, rows)[:, None]
    return link(score) - link(score - phi.isel(method=0).values)


@pytest.mark.parametrize(
    ("objective", "link"),
    [("binary", expit), ("multiclass", partial(softmax, axis=-1)), ("regression", np.positive)],
)
@given(st.data(), frames())
def test_effect_equals_its_formula_under_the_link_of_the_model(objective, link, data, rows):
    model = data.draw(ensembles(objective=objective))
    phi = sf.explain(rows, model)
    delta = sf.delta_probability(phi).isel(method=0)
    assert_allclose(delta, effect_by_formula(link, model, rows, phi), atol=1e-12)


@given(ensembles(), frames(), links() | st.just(ndtr))
def test_effect_equals_its_formula_under_a_given_link(model, rows, link):
    phi = sf.explain(rows, model)
    # A link may jump, so both sides must read it at the same score, to the last bit.
    score = phi.prediction.values.reshape(-1, 1)
    assert_allclose(score[:, 0], model.logit(rows), atol=1e-12)
    delta = sf.delta_probability(phi, link).isel(method=0)
    assert_allclose(delta, link(score) - link(score - phi.isel(method=0).values), atol=1e-12)


def test_effect_equals_its_formula_under_a_falling_link():
    rows = pd.DataFrame({"a": [1.0]})
    phi = sf.explain(rows, lambda frame: frame.a, background=rows * 0)
    delta = sf.delta_probability(phi, lambda score: expit(-score))
    assert delta.item() == pytest.approx(expit(-1) - expit(0))
