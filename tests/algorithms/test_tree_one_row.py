"""A lone row takes kernels of its own, and gets what it would get in a batch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from shapframe.algorithms.enumeration import members
from shapframe.algorithms.tree import Background, TreeEngine, cover_game
from shapframe.algorithms.tree.coalitions import CoalitionMargins
from shapframe.core import columns
from shapframe.testing import ensembles, frames
from shapframe.trees import LEAF, Ensemble, Tree


def assert_alone_as_in_a_batch(engine, matrix):
    values, margins = engine(np.tile(matrix, 2))
    for row in range(matrix.shape[1]):
        row_values, row_margins = engine(matrix[:, [row]])
        assert_allclose(row_values, values[..., [row]], atol=1e-11)
        assert_array_equal(row_margins, margins[:, [row]])


@pytest.mark.parametrize("max_bits", [0, 3, 16], ids=["direct", "mixed", "tables"])
@settings(max_examples=20)
@given(ensembles(max_depth=6), frames(max_rows=3), frames())
def test_a_row_alone_is_as_in_a_batch(max_bits, model, rows, background):
    references = np.tile(columns.encode(background, model.columns), 150)
    pairs, (i, j) = np.full((4, 4), -1), np.tril_indices(4, -1)
    pairs[i, j] = pairs[j, i] = np.arange(6)
    for game in (cover_game(model.ensemble), Background(references)):
        engine = TreeEngine(model.ensemble, game, np.arange(4), 4, [0], max_bits=max_bits)
        for solve in (engine, engine.for_pairs(pairs)):
            assert_alone_as_in_a_batch(solve, columns.encode(rows, model.columns))


def test_a_path_of_more_players_than_one_vector_integrates():
    nodes = np.arange(81)
    left = np.where((nodes % 2 == 0) & (nodes < 80), nodes + 1, LEAF)
    cover = 0.9 ** (nodes // 2) * np.where(nodes % 2, 0.1, 1)
    tree = Tree(left, left + 1, nodes // 2, 0 * nodes, np.ones(81), np.sin(nodes), cover)
    ensemble = Ensemble.from_trees([tree], 0.0)
    engine = TreeEngine(ensemble, cover_game(ensemble), np.arange(40), 40, [0])
    assert_alone_as_in_a_batch(engine, np.random.default_rng(0).normal(1.5, size=(40, 5)))


def test_threads_get_the_same_bits_from_one_new_engine():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 20)))
    model = frame.assign(y=frame.sum(axis=1)).xai.fit("y", n_trees=10, depth=7, min_leaf=10)
    matrix = columns.encode(frame, model.columns)
    shared, serial = (
        TreeEngine(model.ensemble, Background(matrix), np.arange(20), 20, [0]) for _ in range(2)
    )
    rows = [matrix[:, [row]] for row in range(100)]
    with ThreadPoolExecutor(8) as pool:
        threaded = [values for values, _ in pool.map(shared, rows)]
    assert_array_equal(threaded, [serial(row)[0] for row in rows])
    assert_alone_as_in_a_batch(serial, matrix[:, :5])


@pytest.mark.parametrize("players", [[0, 1, 2, 3], [1, 0, 1, 1], [0, 8, 3, 7]])
@settings(max_examples=15)
@given(ensembles(max_depth=6), frames(max_rows=1), frames())
def test_coalition_margins_are_those_of_the_hybrids(players, model, row, background):
    row, matrix = (columns.encode(frame, model.columns) for frame in (row, background))
    matrix, n_players = np.resize(matrix.T, (70, 4)).T, max(players) + 1
    coalitions, references = np.divmod(np.arange(70 << n_players), 70)
    hybrids = np.where(members(coalitions, n_players).T[players], row, matrix[:, references])
    trees = model.ensemble.predictor.summable
    margins = CoalitionMargins(trees, np.array(players), n_players, matrix, coalitions, references)
    assert_array_equal(margins(row), trees(hybrids))
    assert_allclose(margins(row), model.ensemble.predict(hybrids), atol=1e-12)
