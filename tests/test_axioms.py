"""What makes the values Shapley values, on generated ensembles and frames."""

import warnings
from dataclasses import replace

import brute
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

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

EXACT = {
    "tree": sf.Method("interventional"),
    "path": sf.Method("path_dependent"),
    "exact": sf.Method("interventional", algorithm="exact"),
}
EXACT |= {"joint_marginal": sf.Method("joint_marginal"), "uniform": sf.Method("uniform")}
SAMPLED = {"permutation": sf.Method("interventional", algorithm="permutation", budget=800, tol=0)}
exact_ways = pytest.mark.parametrize("way", EXACT.values(), ids=EXACT)
WAYS = EXACT | SAMPLED
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def joined(first, second):
    """The model whose logit is the sum of two."""
    a, b = first.ensemble, second.ensemble
    shifts = {"roots": len(a.left), "left": len(a.left), "right": len(a.left)}
    shifts |= {"category_set": len(a.category_sets)}
    parts = {
        name: np.concatenate([getattr(a, name), own + (own >= 0) * np.int32(shifts[name])])
        for name in shifts
        for own in [getattr(b, name)]
    } | {
        name: np.concatenate([getattr(a, name), getattr(b, name)])
        for name in ["output", "feature", "threshold", "missing_left", "value", "cover"]
    }
    sets = a.category_sets + b.category_sets
    both = replace(a, intercept=a.intercept + b.intercept, category_sets=sets, **parts)
    return replace(first, ensemble=both)


@every_way
@given(ensembles(), frames(), frames())
def test_values_add_up_to_the_logit(way, model, rows, background):
    assert_efficiency(rows.xai.explain(model, background=background, method=way), model.logit(rows))


@every_way
@given(ensembles(numeric="ab"), frames(), frames())
def test_unread_feature_gets_exactly_zero(way, model, rows, background):
    phi = rows.xai.explain(model, background=background, method=way, features=list(rows))
    assert_dummy(phi, "c")


@exact_ways
@given(ensembles(), frames(), frames())
def test_interchangeable_features_get_the_same(way, model, rows, background):
    feature = model.ensemble.feature
    swapped = replace(
        model.ensemble, feature=np.where(np.isin(feature, [0, 1]), 1 - feature, feature)
    )
    model = joined(model, replace(model, ensemble=swapped))
    background = pd.concat([background, background.rename(columns={"a": "b", "b": "a"})])
    phi = rows.assign(b=rows.a).xai.explain(model, background=background, method=way)
    assert_symmetry(phi, "a", "b")


@exact_ways
@given(ensembles(), ensembles(), frames(), frames())
def test_values_of_a_sum_are_the_sum_of_values(way, first, second, rows, background):
    one, other, both = (
        rows.xai.explain(model, background=background, method=way).values
        for model in (first, second, joined(first, second))
    )
    assert_allclose(one + other, both, atol=1e-10)


@given(ensembles(), frames(), frames(), st.sampled_from([None, {"pair": ["a", "colour"]}]))
def test_tree_engine_equals_enumeration(model, rows, background, groups):
    options = {"background": background, "groups": groups}
    tree = rows.xai.explain(model, **options)
    exact = rows.xai.explain(model.logit, algorithm="exact", **options)
    assert (tree.algorithm.item(), exact.algorithm.item()) == ("tree", "exact")
    assert_allclose(tree, exact, atol=1e-10)
    assert_allclose(tree.base, exact.base, atol=1e-10)


@given(ensembles(), frames(max_rows=2), frames())
def test_enumeration_equals_the_definition(model, rows, background):
    phi = rows.xai.explain(model.logit, background=background, algorithm="exact")
    assert_allclose(phi[..., 0], brute.interventional(model.logit, rows, background), atol=1e-10)


@given(ensembles(), frames(max_rows=1))
def test_path_dependent_values_equal_the_definition(model, rows):
    worth, phi = brute.path_worth(model, rows.iloc[0]), rows.xai.explain(model)
    assert_allclose(phi[0, :, 0], brute.shapley(worth, model.features), atol=1e-10)
    assert phi.base.item() == pytest.approx(worth[frozenset()], abs=1e-10)


@every_way
@given(ensembles(), frames(min_rows=2), frames(), st.randoms(use_true_random=False))
def test_neighbours_do_not_matter(way, model, rows, background, random):
    some = random.sample(range(len(rows)), len(rows) // 2)
    everyone, few = (
        part.xai.explain(model, background=background, method=way)
        for part in (rows, rows.iloc[some])
    )
    assert_allclose(few, everyone[some], atol=1e-10)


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


@given(ensembles(), frames(), st.none() | links())
def test_effect_has_the_sign_of_the_value(model, rows, link):
    phi = rows.xai.explain(model)
    delta = phi.xai.delta_probability(link)
    assert (delta * phi >= 0).all()
    if link is None:
        assert (delta.values[abs(phi.values) > 1e-6] != 0).all()
