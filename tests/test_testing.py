"""The test kit itself: its assertions can fail, and its strategies shrink."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import expit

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

ROWS = pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": [1.0, 2.0, 4.0], "c": [0.0, 5.0, 7.0], "d": 1.0})
SEARCH = settings(max_examples=500, derandomize=True, phases=[Phase.generate, Phase.shrink])


def two_outputs(frame):
    return np.column_stack([frame.a * frame.b, frame.a + frame.b])


@pytest.fixture(scope="module")
def phi():
    methods = ["interventional", "joint_marginal"]
    return sf.explain(ROWS, two_outputs, background=ROWS, method=methods)


def spoiled(phi, feature, error):
    """With an error in one cell only: that of the last row, method and output."""
    phi = phi.copy(deep=True)
    phi.values[-1, list(ROWS).index(feature), -1, -1] += error
    return phi


ASSERTIONS = {
    "efficiency": (assert_efficiency, (), "a", "is not the prediction"),
    "efficiency-given": (assert_efficiency, (two_outputs(ROWS),), "a", "is not the prediction"),
    "dummy": (assert_dummy, ("c",), "c", "The ignored 'c' has a value"),
    "dummies": (assert_dummy, (["c", "d"],), "d", "The ignored 'd' has a value"),
    "symmetry": (assert_symmetry, ("a", "b"), "b", "'a' and 'b' differ"),
}
every_assertion = pytest.mark.parametrize(
    ("assertion", "arguments", "feature", "message"), ASSERTIONS.values(), ids=ASSERTIONS
)


@every_assertion
@pytest.mark.parametrize("error", [1e-8, -1e-8, np.nan, np.inf])
def test_one_wrong_value_fails_an_assertion(phi, assertion, arguments, feature, message, error):
    assertion(phi, *arguments)
    with pytest.raises(AssertionError, match=message):
        assertion(spoiled(phi, feature, error), *arguments)


@every_assertion
def test_atol_is_the_largest_error_that_passes(phi, assertion, arguments, feature, message):
    assertion(spoiled(phi, feature, 0.009), *arguments, atol=0.01)
    with pytest.raises(AssertionError, match=message):
        assertion(spoiled(phi, feature, 0.011), *arguments, atol=0.01)


def test_efficiency_fails_on_another_prediction_though_the_result_is_consistent(phi):
    with pytest.raises(AssertionError, match="is not the prediction"):
        assert_efficiency(phi, two_outputs(ROWS)[:, ::-1])


def test_a_misspelt_feature_is_refused(phi):
    with pytest.raises(ValueError, match="'e'"):
        assert_dummy(phi, "e")
    with pytest.raises(ValueError, match="'e'"):
        assert_symmetry(phi, "a", "e")


@pytest.mark.parametrize(
    ("link", "message"),
    [
        (lambda score: expit(-score), "falls"),
        (lambda score: np.where(score > 1e5, 0.5, expit(score)), "falls"),
        (lambda score: 1.001 * expit(score), "leaves"),
        (lambda score: expit(score) - 0.001, "leaves"),
        (lambda score: np.where(score > 700, np.nan, expit(score)), "leaves"),
    ],
    ids=["falling", "falling-far-out", "above-1", "below-0", "nan"],
)
def test_an_unsound_link_fails(link, message):
    with pytest.raises(AssertionError, match=message):
        assert_monotone_link(link)


def test_a_link_is_checked_at_the_given_scores_in_any_order():
    assert_monotone_link(np.square, [1, 0, 0.5])
    with pytest.raises(AssertionError, match="falls"):
        assert_monotone_link(np.square, [1, 0, -0.5])


@given(links())
def test_drawn_links_are_monotone(link):
    assert_monotone_link(link)


@given(frames(["x"], ["y", "z"], min_rows=2, max_rows=3, missing=False))
def test_frames_follow_their_options(frame):
    assert frame.dtypes.to_dict() == {"x": float, "y": object, "z": object}
    assert len(frame) in (2, 3)
    assert frame.notna().all(axis=None)


def depth(model):
    trees = model.ensemble

    def below(node):
        children = trees.left[node], trees.right[node]
        return 0 if children[0] < 0 else 1 + max(map(below, children))

    return max(map(below, trees.roots))


@pytest.mark.parametrize("objective", ["binary", "multiclass", "regression"])
@settings(max_examples=15)
@given(st.data(), frames())
def test_ensembles_follow_their_options_and_are_sound(tmp_path_factory, objective, data, rows):
    model = data.draw(ensembles(max_trees=2, max_depth=3, objective=objective))
    assert model.objective == objective
    assert len(model.ensemble.roots) <= 2
    assert depth(model) <= 3
    path = tmp_path_factory.getbasetemp() / "drawn.json"
    model.save(path)
    assert_array_equal(sf.load_model(path).logit(rows), model.logit(rows))


@settings(max_examples=15)
@given(ensembles(max_trees=50, max_depth=30))
def test_generous_limits_give_models_that_hypothesis_can_hold(model):
    assert model.used_features().sum() <= 100


def test_an_unknown_objective_is_refused():
    with pytest.raises(ValueError, match="objective"):
        ensembles(objective="ranking")


def test_a_failure_shrinks_to_the_one_split_that_causes_it():
    model = find(ensembles(), lambda model: "colour" in model.used_features(), settings=SEARCH)
    assert model.used_features().to_dict() == {"colour": 1}
    assert len(model.ensemble.roots) == 1
    assert not model.ensemble.value.any()


def test_a_failure_that_needs_depth_shrinks_to_one_path():
    model = find(ensembles(), lambda model: depth(model) >= 3, settings=SEARCH)
    assert model.used_features().to_dict() == {"a": 3}
    assert len(model.ensemble.roots) == 1
