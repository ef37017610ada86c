"""Dense networks of any layers, against plain arithmetic in float64."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapframe.algorithms.controlled.draws import Strata
from shapframe.algorithms.controlled.networks import NetworkWalker
from shapframe.algorithms.dense import ACTIVATIONS, Dense, Layer
from shapframe.core.files import arrays
from shapframe.models.expressions import Linear, network

ALPHA = 0.3
DEFINITIONS = {
    "identity": lambda x: x,
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x: x if x > 0 else ALPHA * x,
    "elu": lambda x: x if x > 0 else ALPHA * (math.exp(x) - 1),
    "tanh": math.tanh,
    "logistic": lambda x: 1 / (1 + math.exp(-x)),
    "gelu": lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + math.tanh((x + 0.044715 * x**3) * (2 / math.pi) ** 0.5)) / 2,
    "silu": lambda x: x / (1 + math.exp(-x)),
    "softplus": lambda x: math.log(1 + math.exp(x)),
}
PLAYERS = np.array([3, 0, 1, 1, 4, 3, 1])
"""Player 2 has no feature."""


def random_network(widths, activation="relu", n_features=7):
    rng, sizes = np.random.default_rng(0), [n_features, *widths]
    activations = [activation] * (len(widths) - 1) + ["identity"]
    return Dense.of(
        Layer(rng.normal(size=(n, m)) / n**0.5, rng.normal(size=m) / 3, name, ALPHA)
        for n, m, name in zip(sizes, widths, activations, strict=False)
    )


def matrix(n_rows, seed):
    """Some features are flags, so that rows often agree with references."""
    values = np.random.default_rng(seed).normal(size=(len(PLAYERS), n_rows))
    values[1:4] = values[1:4] > 0
    return values


def prepared(dense, references, players=PLAYERS):
    walker = NetworkWalker(dense, players, players.max() + 1, references, 1)
    n = references.shape[1]
    strata = Strata(walker.of_references.T, np.full(n, 1 / n), np.zeros(n), 4)
    return walker, strata, strata.draw(np.random.default_rng(0), 30, players.max() + 1)


def walked(walker, rows, draws):
    path = np.full((len(walker.of_references), 30, 2, walker.n_players + 1, rows.shape[1]), np.nan)
    walker.walk(walker.solve(rows).encoded, draws, path)
    return path


def true_path(dense, rows, references, draws, players=PLAYERS):
    n_players = draws.ranks.shape[1]
    ranks = np.stack([draws.ranks, n_players - 1 - draws.ranks], axis=1)[..., players]
    taken = np.moveaxis(ranks, 2, 0)[..., None, None] < np.arange(n_players + 1)[:, None]
    starts = references[:, draws.references, None, None, None]
    hybrids = np.where(taken, rows[:, None, None, None], starts)
    return dense.predict(hybrids.reshape(len(rows), -1)).T.reshape(-1, *hybrids.shape[1:])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_is_its_definition_in_both_precisions(activation):
    x = np.concatenate([np.linspace(-12, 12, 61), [-300, -50, 1e-9, 50, 300]])
    expected = np.array([DEFINITIONS[activation](value) for value in x])
    layers = Layer(np.ones((2, 1)), np.zeros(1), activation, ALPHA), Layer(np.eye(1), np.zeros(1))
    dense, rows = Dense(layers), np.stack([x, 0 * x])
    assert_allclose(dense.predict(rows)[:, 0], expected, atol=1e-14)
    walker = NetworkWalker(dense, np.arange(2), 2, np.zeros((2, 1)), 1)
    units = walker.points(rows).units[:, 0]
    assert_allclose(units, expected, rtol=3e-7, atol=4e-7)


@pytest.mark.parametrize(
    ("widths", "activation"),
    [
        ([21, 1], "relu"),
        ([1, 3], "relu"),
        ([21, 11], "relu"),
        ([70, 33, 2], "relu"),
        ([5, 130, 3, 1], "relu"),
        *(([18, 7, 2], name) for name in list(ACTIVATIONS)[2:]),
    ],
)
def test_walks_meet_the_networks_own_scores(widths, activation):
    dense, rows, references = random_network(widths, activation), matrix(19, 1), matrix(9, 2)
    walker, _, draws = prepared(dense, references)
    path = walked(walker, rows, draws)
    assert_allclose(path, true_path(dense, rows, references, draws), atol=5e-6)
    assert_allclose(walked(walker, rows[:, -1:], draws), path[..., -1:], atol=1e-14, rtol=0)
    gains = np.diff(path[:, :, 0], axis=2)[:, np.arange(30), draws.ranks[:, 0]]
    agrees = references[1, draws.references, None] == rows[1]
    assert agrees.any()
    assert not gains[:, agrees].any()


@pytest.mark.parametrize("widths", [[21, 1], [21, 9, 1]])
@pytest.mark.parametrize("size", [999_999_999, 1e200])
def test_an_outlier_costs_the_rest_of_its_walk_no_digits(widths, size):
    dense, rows, references = random_network(widths), matrix(3, 1), matrix(9, 2)
    rows[0, 0], references[4, 0] = size, -size
    walker, _, draws = prepared(dense, references)
    truth = true_path(dense, rows, references, draws)
    assert_allclose(walked(walker, rows, draws), truth, atol=5e-6, rtol=1e-9)


def test_a_large_offset_costs_no_digits():
    first, last = random_network([21, 1]).layers
    dense = Dense.of([Layer(np.eye(7), np.full(7, -1e6)), first, last])
    rows, references = matrix(3, 1) + 1e6, matrix(9, 2) + 1e6
    walker, _, draws = prepared(dense, references)
    assert_allclose(
        walked(walker, rows, draws), true_path(dense, rows, references, draws), atol=5e-6
    )


@pytest.mark.parametrize(("widths", "activation"), [([21, 2], "relu"), ([9, 20, 4, 1], "gelu")])
def test_the_linearised_steps_lead_from_the_reference_to_the_row(widths, activation):
    dense, rows, references = random_network(widths, activation), matrix(19, 1), matrix(9, 2)
    walker, strata, draws = prepared(dense, references)
    steps = walker.control(strata).steps(walker.solve(rows).encoded, draws)[..., :19]
    gaps = dense.predict(rows).T[:, None] - dense.predict(references).T[:, draws.references, None]
    assert_allclose(steps.sum(axis=2), gaps, atol=1e-4)


@pytest.mark.parametrize("n_references", [40, 5000])
def test_the_controls_mean_is_that_of_its_steps(n_references):
    walker, strata, draws = prepared(random_network([9, 5, 2]), matrix(n_references, 2))
    encoded, every = walker.solve(matrix(3, 1)).encoded, np.arange(n_references)
    ranks = draws.ranks[:1].repeat(n_references, axis=0)
    control = walker.control(strata)
    steps = control.steps(
        encoded, draws._replace(ranks=ranks, references=every, bands=strata.bands)
    )
    slopes = np.random.default_rng(0).normal(size=(len(strata.masses), 1, 2, 3))
    expected = np.einsum("dosr,sdpr->opr", slopes[strata.bands], steps[..., :3]) / n_references
    mean = control.mean(encoded, strata.masses[:, None, None, None] * slopes)
    assert_allclose(mean, expected, atol=1e-7)


def test_layers_without_an_activation_are_folded():
    rng, x = np.random.default_rng(0), matrix(4, 0)
    first, second = (Layer(rng.normal(size=(7, 7)), rng.normal(size=7)) for _ in range(2))
    tanh = Layer.of_activation("tanh", 7)
    line, dense = network([first, second]), network([first, second, tanh, tanh])
    assert isinstance(line, Linear)
    assert_allclose(line.predict(x), second(first(x.T)))
    assert [layer.activation for layer in dense.layers] == ["tanh", "tanh", "identity"]
    assert_allclose(dense.predict(x), np.tanh(np.tanh(line.predict(x))))


def test_rounding_covers_float32_and_little_more():
    dense, x = random_network([200, 200, 200, 2], "tanh"), matrix(200, 0)
    units = x.T.astype(np.float32)
    for layer in dense.layers:
        sums = units @ layer.weights.astype(np.float32) + layer.bias.astype(np.float32)
        units = np.tanh(sums)
    slack = dense.rounding(x, sums, 2.0**-23)
    assert (abs(sums - dense.predict(x)) < slack).all()
    assert slack.max() < 1e-3 * np.ptp(sums)


def test_json_gives_the_same_network():
    dense, x = random_network([4, 3, 2], "elu"), matrix(5, 0)
    loaded = Dense.from_json(dense.to_json(arrays.to_list), arrays.from_list, 7)
    assert_array_equal(loaded.predict(x), dense.predict(x))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"activation": "sine"}, "no activation 'sine'"),
        ({"activation": "identity"}, "no hidden layer"),
        ({"weights": [], "bias": []}, "without units|reshape"),
        ({"bias": [0.0]}, "reshape"),
        ({"alpha": float("inf")}, "not finite"),
    ],
)
def test_damaged_json_is_refused(change, message):
    document = random_network([4, 2]).to_json(arrays.to_list)
    document["layers"][0] |= change
    with pytest.raises(ValueError, match=message):
        Dense.from_json(document, arrays.from_list, 7)
