"""Walks through a dense network, and its linearisation as their control."""

from dataclasses import replace

import numpy as np

from shapframe._types import Floats, Ints, Singles
from shapframe.algorithms.controlled.draws import Draws, Strata
from shapframe.algorithms.controlled.walkers import Control, RowScores, Walker
from shapframe.algorithms.dense import Dense, rescale, walks
from shapframe.algorithms.dense.layers import Network, Points, forward, in_vectors
from shapframe.runtime.sums import contracted
from shapframe.runtime.threads import run, spans

_OUTLYING = 2.0**14
"""After an input of so many times the usual size, float32 would have lost the others' digits."""
_LARGEST = 1e12
"""The kernels' features are clipped here, so that they stay finite."""
_MOST_LINEARISED = 4096
"""Against more references, the network is linearised towards the mean of each one's band."""
_MOST_SHALLOW = 8
"""With more scores, it is faster to store the units once than to find them anew for each."""
_ROUNDING = 2.0**-30
"""With this precision, `Dense.rounding` is about the kernels' error."""


class NetworkWalker(Walker):
    """It walks features that are centred, and scaled to their effect on the first layer."""

    exact, has_control = False, True
    fewest_draws, most_rows, chunk = 24, 64, 1024

    def __init__(
        self, network: Dense, players: Ints, n_players: int, matrix: Floats, n_jobs: int | None
    ) -> None:
        self.n_players, self.n_jobs = n_players, n_jobs
        first, used = network.layers[0], network.used_features(len(players))
        self.used = used[np.argsort(players[used], kind="stable")]
        self.players, weights = players[self.used], first.weights[self.used]
        self.centres = np.quantile(matrix[self.used], 0.5, axis=1, method="lower", keepdims=True)
        self.scales = np.abs(weights).max(axis=1, keepdims=True)
        bias = first.bias + self.centres[:, 0] @ weights
        first = replace(first, weights=weights / self.scales, bias=bias)
        self.network = Dense((first, *network.layers[1:]))
        self.compiled = Network.of(self.network.layers, self.players, n_players)
        self.is_shallow = (
            len(network.layers) == 2
            and first.activation == "relu"
            and network.n_outputs <= _MOST_SHALLOW
        )
        self.references = self._scaled(matrix)
        self.of_references = self.network.predict(self.references).T
        usual_size = np.median(np.abs(self.references), axis=1).sum()
        self.outlying_size = min(_OUTLYING * max(usual_size, 1), _LARGEST)
        some = slice(None, None, matrix.shape[1] // 64 + 1)
        *hidden, last = self.network.layers  # The last bias is added in float64.
        roundings = Dense((*hidden, replace(last, bias=0 * last.bias))).rounding(
            self.references[:, some], self.of_references.T[some], _ROUNDING
        )
        self.rounding = float(np.median(roundings))

    def _scaled(self, matrix: Floats) -> Floats:
        return (matrix[self.used] - self.centres) * self.scales

    def singles(self, encoded: Floats) -> Singles:
        """Turn scaled (features, rows) into the kernels' (rows, features)."""
        features = np.zeros((encoded.shape[1], in_vectors(len(self.used))), np.float32)
        features[:, : len(self.used)] = encoded[: len(self.used)].clip(-_LARGEST, _LARGEST).T
        return features

    def points(self, encoded: Floats) -> Points:
        return forward(self.compiled, self.singles(encoded))

    def control(self, strata: Strata) -> "Linearisation":
        return Linearisation(self, strata)

    def solve(self, matrix: Floats) -> RowScores:
        scores = self.network.predict(features := self._scaled(matrix)).T
        values = np.zeros((len(scores), self.n_players, matrix.shape[1]))
        return RowScores(values, scores, np.vstack([features, scores]))

    def walk(self, encoded: Floats, draws: Draws, path: Floats) -> None:
        rows, of_rows = encoded[: len(self.used)], encoded[len(self.used) :]
        references = self.references[:, draws.references]
        given = self.compiled, self.points(rows), self.points(references), np.argsort(draws.ranks)
        if self.is_shallow:
            walks.walk_shallow(*given, path)
        else:
            walks.walk(*given, (of_rows, self.of_references.take(draws.references, axis=1)), path)
        sizes = np.abs(rows).sum(axis=0)[:, None] + np.abs(references).sum(axis=0)
        for row, draw in zip(*np.nonzero(sizes >= self.outlying_size), strict=True):
            ranks = draws.ranks[draw, self.players]
            path[:, draw, :, :, row] = self._in_float64(rows[:, row], references[:, draw], ranks)

    def _in_float64(self, row: Floats, reference: Floats, ranks: Ints) -> Floats:
        """Return one walk and its reverse, (scores, 2, players + 1), given the features' ranks."""
        both = np.column_stack([ranks, self.n_players - 1 - ranks])
        taken = both[..., None] < np.arange(self.n_players + 1)
        hybrids = np.where(taken, row[:, None, None], reference[:, None, None])
        return self.network.predict(hybrids.reshape(len(row), -1)).T.reshape(-1, *taken.shape[1:])


class Linearisation(Control):
    """The network as a linear function between each row and each reference."""

    def __init__(self, walker: NetworkWalker, strata: Strata) -> None:
        self.walker, anchors = walker, walker.references
        self.bands, self.shares = strata.bands, strata.shares
        self.anchor_of = np.arange(len(strata.bands))
        if len(strata.bands) > _MOST_LINEARISED:
            anchors = strata.band_means(walker.references.clip(-_LARGEST, _LARGEST)).T
            self.anchor_of, n_bands = strata.bands, len(strata.masses)
            self.bands, self.shares = np.arange(n_bands), np.ones(n_bands)
        self.anchors = walker.points(anchors)
        """The points towards which the network is linearised."""

    def _sums(self, encoded: Floats, references: Points, slots: Ints, weights: Floats) -> Floats:
        """Return the weighted sum of the steps in each slot, (scores, slots, players, rows)."""
        network, rows = self.walker.compiled, self.walker.points(encoded)
        shape = len(network.last), slots.max() + 1, self.walker.n_players
        out = np.zeros((*shape, in_vectors(len(rows.sums))))
        rescale.add_steps(network, rows, references, slots, weights, out)
        return out

    def mean(self, encoded: Floats, slopes: Floats) -> Floats:
        def of_rows(rows: slice) -> Floats:
            means = self._sums(encoded[:, rows], self.anchors, self.bands, self.shares)
            return contracted(
                "bosr,sbpr->opr", slopes[..., rows], means[..., : rows.stop - rows.start]
            )

        blocks = spans(encoded.shape[1], 16)
        return np.concatenate(list(run(of_rows, blocks, self.walker.n_jobs)), axis=-1)

    def steps(self, encoded: Floats, draws: Draws) -> Floats:
        walker, n_draws = self.walker, len(draws.references)
        at = self.anchor_of[draws.references]
        features = walker.singles(walker.references[:, draws.references])
        references = Points(features, self.anchors.sums[at], self.anchors.units[at])
        return self._sums(encoded, references, np.arange(n_draws), np.ones(n_draws))
