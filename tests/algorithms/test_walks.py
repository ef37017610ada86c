"""The compiled walks, against predictions of the hybrids that they pass through."""

import numba
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor

from shapframe.algorithms.controlled.draws import Strata
from shapframe.algorithms.controlled.trees import TreeWalker
from shapframe.algorithms.controlled.walkers import Scores
from shapframe.algorithms.tree import Background
from shapframe.core.columns import encode
from shapframe.models import describe
from shapframe.runtime.logistic import fast_expit
from shapframe.runtime.lookup import lookup, lookup_tables
from shapframe.runtime.simd import REGISTER_BYTES, load, store
from shapframe.testing import ensembles, frames
from shapframe.trees import LEAF, Ensemble, Tree

X = np.random.default_rng(0).normal(size=(40, 1500))


def walk(ensemble, rows, references, n_draws=6):
    n_players, n_references = references.shape
    walker = TreeWalker(ensemble, np.arange(n_players), n_players, Background(references), 1)
    weights = np.full(n_references, 1 / n_references)
    strata = Strata(walker.of_references.T, weights, 0 * weights, 1)
    draws = strata.draw(np.random.default_rng(0), n_draws, n_players)
    return draws, Scores([walker], [rows]).path(draws, np.arange(rows.shape[1]))


def assert_walks(ensemble, rows, references, n_draws=6):
    draws, path = walk(ensemble, rows, references, n_draws)
    for draw, backward, step in np.ndindex(path.shape[1:4]):
        ranks = len(rows) - 1 - draws.ranks[draw] if backward else draws.ranks[draw]
        hybrids = np.where(ranks[:, None] < step, rows, references[:, [draws.references[draw]]])
        expected = ensemble.predict(hybrids).T
        assert_allclose(path[:, draw, backward, step], expected, rtol=0, atol=1e-6)


@pytest.fixture(scope="module")
def forest():
    targets = np.c_[X[0] * X[1] + X[2], X[3] > 1]
    model = RandomForestRegressor(3, max_features=4, random_state=0).fit(X.T, targets)
    return describe(model).replica.expression


@given(ensembles(), frames(), frames())
def test_a_walk_passes_through_the_margins_of_its_hybrids(model, rows, background):
    rows, background = (encode(part, model.columns) for part in (rows, background))
    assert_walks(model.ensemble, rows[:, :3], background)
    assert_walks(model.ensemble, np.tile(rows, 70)[:, :70], background, 2)


@pytest.mark.parametrize(("n_rows", "n_draws"), [(1, 70), (5, 2), (33, 66), (256, 2)])
def test_walks_through_fully_grown_trees_with_several_outputs(forest, n_rows, n_draws):
    assert_walks(forest, X[:, :n_rows], X[:, -9:], n_draws)


def test_rows_as_lanes_and_draws_as_lanes_give_the_same_bits(forest):
    together, alone = (walk(forest, X[:, :n], X[:, -50:], 80)[1] for n in (100, 2))
    assert_array_equal(together[..., :2], alone)


def test_the_sums_are_the_same_on_every_processor():
    """Each step is a whole number of units, which plain integer arithmetic gives too."""
    leaves = np.random.default_rng(1).normal(size=(len(X), 2))
    trees = [
        Tree([1, LEAF, LEAF], [2, LEAF, LEAF], [i, 0, 0], [0] * 3, [0] * 3, [0, *v], [2, 1, 1])
        for i, v in enumerate(leaves)
    ]
    ensemble, unit = Ensemble.from_trees(trees, 0), abs(leaves).max(axis=1).sum() / (2**30 - 40)
    for rows in (X[:, :1], X[:, :64]):
        _, path = walk(ensemble, rows, X[:, -1:])
        of_rows = np.take_along_axis(np.round(leaves / unit), 1 * (np.c_[rows, X[:, -1]] > 0), 1)
        totals = of_rows.sum(axis=0)
        assert_array_equal(path[0, 0, 0, -1], path[0, 0, 0, 0] + unit * (totals[:-1] - totals[-1]))


def test_a_lookup_finds_the_value_of_each_bit_in_each_lane():
    @numba.njit
    def look_up(table, words, out):
        for first in range(0, len(words), REGISTER_BYTES):
            store(out, (first,), lookup(load(table, (0, 0)), load(words, (first,), REGISTER_BYTES)))

    values = np.random.default_rng(0).integers(-(2**31), 2**31, 16)
    bits = np.arange(64 * 17) % 17  # The 17th is past the word, which is then empty.
    out = np.empty(len(bits), np.uint32)
    look_up(lookup_tables(values[None]), (1 << bits).astype(np.uint16), out)
    assert_array_equal(out.view(np.int32), np.append(values, 0)[bits])


def test_the_fast_logistic_function_is_scipys():
    margins = np.linspace(-39, 39, 3003).reshape(3, 7, 143).transpose(2, 0, 1)
    assert_allclose(fast_expit(margins), expit(margins), rtol=1e-10)
    assert_allclose(fast_expit(np.array([-1e300, 1e300])), [0, 1], atol=1e-17)
