"""Tables and the two direct kernels agree with each other and with the definition."""

import brute
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import shapframe as sf
from shapframe.algorithms.tree import Background, TreeEngine, cover_game, engine
from shapframe.core import columns
from shapframe.testing import assert_efficiency, ensembles, frames
from shapframe.trees import LEAF, Ensemble, Tree


def as_model(trees, n_features):
    features = tuple(columns.Column(i) for i in range(n_features))
    return sf.BoostedTrees(
        columns=features,
        ensemble=Ensemble.from_trees(trees, 0.0),
        objective="regression",
        classes_=None,
        target="y",
        background=None,
    )


def chain(features, thresholds, last_value):
    """A tree that is `last_value` where every feature exceeds its threshold, and else 0."""
    size = 2 * len(features) + 1
    left, feature, threshold = np.full(size, LEAF), np.zeros(size), np.zeros(size)
    left[:-1:2], feature[:-1:2], threshold[:-1:2] = np.arange(1, size, 2), features, thresholds
    cover = 0.9 ** (np.arange(size) // 2) * np.where(np.arange(size) % 2, 0.1, 1)
    value = (np.arange(size) == size - 1) * last_value
    return Tree(left, left + 1, feature, threshold, np.ones(size), value, cover)


@pytest.mark.parametrize("max_bits", [0, 3, 16], ids=["direct", "mixed", "tables"])
@given(ensembles(max_depth=6), frames(max_rows=1), frames())
def test_every_kernel_equals_the_definition(max_bits, model, row, background):
    many = np.tile(columns.encode(row, model.columns), 4099)  # Enough rows for tables to pay.
    references = np.tile(columns.encode(background, model.columns), 100)
    pairs, (i, j) = np.full((4, 4), -1), np.tril_indices(4, -1)
    pairs[i, j] = pairs[j, i] = np.arange(6)
    for game, worth in [
        (cover_game(model.ensemble), brute.path_worth(model, row.iloc[0])),
        (Background(references), brute.interventional_worth(model.logit, row, background)),
    ]:
        arguments = model.ensemble, game, np.arange(4), 4, [0]
        values = TreeEngine(*arguments, max_bits=max_bits)(many)[0][0]
        assert_allclose(values.T - brute.shapley(worth, model.features), 0, atol=1e-10)
        values = TreeEngine(*arguments, max_bits=max_bits, pairs=pairs)(many)[0][0]
        expected = brute.shapley_interactions(worth, model.features)[i, j]
        assert_allclose(values.T - expected, 0, atol=1e-10)


@pytest.mark.parametrize("method", ["interventional", "path_dependent"])
def test_wide_tables_equal_direct_work(method):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(6000, 20)))
    model = frame.assign(y=frame.sum(axis=1)).xai.fit("y", n_trees=2, depth=12, min_leaf=10)
    matrix = columns.encode(frame, model.columns)
    game = (
        Background(matrix[:, :1500]) if method == "interventional" else cover_game(model.ensemble)
    )
    tables, direct = (
        TreeEngine(model.ensemble, game, np.arange(20), 20, [0], max_bits=bits)(matrix)[0]
        for bits in (16, 0)
    )
    assert_allclose(tables, direct, atol=1e-11)


@pytest.mark.parametrize("max_bits", [0, 16], ids=["direct", "tables"])
@pytest.mark.parametrize("interactions", [False, True])
def test_weights_equal_repeated_rows(credit_model, applicants, max_bits, interactions):
    matrix = columns.encode(applicants, credit_model.columns)
    n_players, rng = len(matrix), np.random.default_rng(0)
    references, counts = matrix[:, rng.integers(matrix.shape[1], size=600)], rng.poisson(1, 600)
    pairs, (i, j) = np.full((n_players, n_players), -1), np.tril_indices(n_players, -1)
    pairs[i, j] = pairs[j, i] = np.arange(len(i))
    options = {"max_bits": max_bits} | ({"pairs": pairs} if interactions else {})
    weighted, repeated = (
        TreeEngine(credit_model.ensemble, game, np.arange(n_players), n_players, [0], **options)
        for game in (
            Background(references, counts / counts.sum()),
            Background(np.repeat(references, counts, axis=1)),
        )
    )
    assert_allclose(weighted.base, repeated.base, atol=1e-12)
    assert_allclose(weighted(matrix[:, :20])[0], repeated(matrix[:, :20])[0], atol=1e-12)


def test_tables_too_large_to_keep_give_the_same_bits(credit_model, applicants, monkeypatch):
    kept = applicants.xai.explain(credit_model)
    monkeypatch.setattr(engine, "_KEPT_LINES", 0)
    assert_array_equal(applicants.xai.explain(credit_model), kept)
    monkeypatch.setattr(engine, "_BATCH_LINES", 64)
    assert_allclose(applicants.xai.explain(credit_model), kept, atol=1e-13)


def test_many_thresholds_and_category_sets_are_routed():
    cuts = np.arange(700.0)
    stumps = [chain([0], [cut], 1.0) for cut in cuts]
    values = np.concatenate([cuts, cuts + 0.5, [-np.inf, np.inf]])
    assert_array_equal(
        Ensemble.from_trees(stumps, 0).predict(np.append(values, np.nan)[None])[:, 0],
        [*np.searchsorted(cuts, values), 0],
    )
    sets = [Tree(**{**vars(stumps[0]), "categories": {0: range(k)}}) for k in range(1, 301)]
    codes = np.array([[0, 7, 299, 300, 5000, np.nan]])
    assert_array_equal(Ensemble.from_trees(sets, 0).predict(codes)[:, 0], [0, 7, 299, 300, 300, 0])


@pytest.mark.parametrize("n_rows", [3, 70, 2500])
def test_trees_of_every_size_are_routed_in_any_mix(n_rows):
    sizes = [1, 127, 128, 5, 6, 7, 8, 9, 2047, 2048, 3, 300]
    trees = [chain([0] * size, np.arange(size), 2.0**k) for k, size in enumerate(sizes)]
    values = np.random.default_rng(0).choice([0, 4.5, 126.5, 127.5, 2046.5, 3000], n_rows)
    expected = sum(2.0**k * (values > size - 1) for k, size in enumerate(sizes))
    assert_array_equal(Ensemble.from_trees(trees, 0).predict(values[None])[:, 0], expected)


@pytest.mark.parametrize("max_bits", [0, 5, 16], ids=["direct", "mixed", "tables"])
def test_threads_change_no_bit(max_bits):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(5000, 12)))
    model = frame.assign(y=frame.sum(axis=1)).xai.fit("y", n_trees=6, depth=9, min_leaf=10)
    matrix = columns.encode(frame, model.columns)
    for game in cover_game(model.ensemble), Background(matrix[:, :20]):
        arguments = model.ensemble, game, np.arange(12), 12, [0]
        serial, threaded = (
            TreeEngine(*arguments, n_jobs=n_jobs, max_bits=max_bits)(matrix) for n_jobs in (1, 3)
        )
        assert_array_equal(serial[0], threaded[0])
        assert_array_equal(serial[1], threaded[1])


def test_depth_150_with_100_players_has_its_closed_form():
    model = as_model([chain(np.arange(150) % 100, np.arange(150) // 100 - 1.0, 5.0)], 100)
    row, reference = pd.DataFrame(np.ones((1, 100))), pd.DataFrame(np.full((1, 100), -2.0))
    assert_allclose(row.xai.explain(model, background=reference), 5 / 100, rtol=1e-12)

    from scipy.integrate import quad

    def owen(pass_chance, twice, once):
        """Players tested twice pass with chance 0.81 when absent, and the others with 0.9."""
        product = quad(lambda t: (0.81 + 0.19 * t) ** twice * (0.9 + 0.1 * t) ** once, 0, 1)
        return 5 * (1 - pass_chance) * product[0]

    expected = np.repeat([owen(0.81, 49, 50), owen(0.9, 50, 49)], 50)
    assert_allclose(row.xai.explain(model)[0, :, 0], expected, rtol=1e-10)


def test_tree_of_131_071_nodes_has_its_closed_form():
    """A full tree of depth 16 that tests column d at depth d, and whose leaves are additive."""
    node = np.arange(2**17 - 1)
    depth = np.log2(node + 1).astype(int)
    weights = np.linspace(1, 2, 16)
    value = ((node[:, None] + 1 >> np.arange(15, -1, -1)) & 1) @ weights
    left = np.where(depth < 16, 2 * node + 1, LEAF)
    tree = Tree(left, left + 1, depth, 0 * node + 0.5, 0 * node, value, 0.5**depth)
    model = as_model([tree], 16)
    rows = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (70, 16)))
    phi = rows.xai.explain(model, background=rows[:20], method=["interventional", "path_dependent"])
    assert_allclose(phi[..., 0], (rows - rows[:20].mean()) * weights, atol=1e-9)
    assert_allclose(phi[..., 1], (rows - 0.5) * weights, atol=1e-9)
    assert_efficiency(phi, rows @ weights)


@pytest.mark.parametrize("n_rows", [3, 200])
def test_predictor_tells_oblivious_trees_from_nearly_oblivious_ones(n_rows):
    rng = np.random.default_rng(0)
    x, node = rng.normal(size=(4, n_rows)), np.arange(15)
    for odd in range(8):  # The last one is a leaf, so that tree is oblivious.
        feature = np.where(node == odd, 3, np.log2(node + 1).astype(int))
        left = np.where(node < 7, 2 * node + 1, -1)
        tree = Tree(left, left + 1, feature, 0 * node, node < 0, node, node + 1)
        position = np.zeros(n_rows, dtype=int)
        for _ in range(3):
            position = 2 * position + 1 + (x[feature[position], np.arange(n_rows)] > 0)
        assert Ensemble.from_trees([tree], 0).predict(x)[:, 0].tolist() == position.tolist()
