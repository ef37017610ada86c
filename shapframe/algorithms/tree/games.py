"""The two kinds of game that the engine plays: what an absent player does at a split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapframe._types import Bytes, Floats, Ints, Records
from shapframe.algorithms.tree.paths import trace
from shapframe.runtime.jit import kernel
from shapframe.runtime.memory import padded
from shapframe.runtime.simd import broadcast, load, total, where
from shapframe.runtime.threads import spans
from shapframe.trees import Ensemble
from shapframe.trees.channels import passes


class Background(NamedTuple):
    """Absent players all take their values from one reference row."""

    matrix: Floats
    """(features, references)"""
    weights: Floats | None = None
    """(references,), not negative and summing to 1. None means equal."""


class Independent(NamedTuple):
    """Absent players pass their tests independently of each other."""

    ratios: Floats
    """For each edge in preorder, the chance of passing it, given the player's earlier tests."""


def _quotient(numerator: Floats, denominator: Floats, default: float) -> Floats:
    return np.divide(
        numerator, denominator, out=np.full(len(numerator), default), where=denominator > 0
    )


def cover_game(ensemble: Ensemble) -> Independent:
    """Path-dependent values: an absent player splits as the training rows did.

    Below a node that no training row reached, it splits evenly.
    """
    edges = ensemble.predictor.edges
    cover = ensemble.cover[edges["node"]]
    return Independent(_quotient(cover, cover[edges["parent"]], 0.5))


def marginal_game(
    ensemble: Ensemble, factors: Ints, samples: Sequence[tuple[Floats, Floats, Ints]]
) -> Independent:
    """Absent features are drawn factor by factor, each from weighted reference rows.

    `factors` gives each feature's factor, which must lie within one player. A sample is a
    (features, references) matrix, the references' weights, and the factors that it serves.
    """
    predictor = ensemble.predictor
    edges, steps = predictor.edges, trace(predictor, factors)
    passed, tested = np.zeros((2, len(edges)))
    for matrix, weights, sample_factors in samples:
        wanted = np.isin(steps["player"], sample_factors)
        for span in spans(len(weights), 2048):
            rows = predictor.channels.encode(matrix[:, span])
            weight = np.zeros((1, padded(span.stop - span.start)))
            weight[0, : span.stop - span.start] = weights[span]
            reach = np.full((edges["depth"].max(initial=0) + 1, weight.size // 64), ~np.uint64(0))
            _weigh(edges, steps, wanted, rows, weight, reach, passed, tested)
    return Independent(_quotient(passed, tested, 0.0))


@kernel
def _weigh(
    edges: Records,
    steps: Records,
    wanted: Records,
    rows: Bytes,
    weight: Floats,
    reach: Ints,
    passed: Floats,
    tested: Floats,
) -> None:
    """Add the weight that passes each edge's earlier tests on its factor, and this one too."""
    for e in range(len(edges)):
        if not wanted[e]:
            continue
        after = before = broadcast(0.0)
        for word in range(reach.shape[1]):
            earlier = reach[steps[e].earlier, word]
            reach[edges[e].depth, word] = passing = earlier & passes(rows, edges[e], 64 * word)
            for bit in range(0, 64, 8):
                lane_weights = load(weight, (0, 64 * word + bit))
                before += where(earlier >> np.uint64(bit), lane_weights, 0.0)
                after += where(passing >> np.uint64(bit), lane_weights, 0.0)
        passed[e] += total(after)
        tested[e] += total(before)
