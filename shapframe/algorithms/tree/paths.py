"""Which players each path from a root has tested, and how likely an absent one is to pass."""

from typing import NamedTuple

import numpy as np

from shapframe._types import Floats, Ints, Records
from shapframe.runtime.jit import helper, kernel
from shapframe.trees.predict import Predictor

STEP = np.dtype(
    [
        ("player", "i4"),  # The player that the edge into this node tests.
        ("slot", "i4"),  # Its position among the path's distinct players.
        ("earlier", "i4"),  # The depth of the path's previous test of it, or 0.
        ("width", "i4"),  # The number of distinct players so far.
        ("ratio", "f8"),  # The chance that it passes this test, given its earlier ones.
        ("share", "f8"),  # The chance that it passes all of its tests so far.
        ("mass", "f8"),  # The chance that every player does.
    ],
    align=True,
)


class Paths(NamedTuple):
    """Three arrays with an entry for each node, in preorder."""

    edges: Records
    steps: Records
    values: Floats
    """A leaf's value, and 0 at a split."""


def trace(predictor: Predictor, players: Ints, ratios: Floats | None = None) -> Records:
    """The steps of an ensemble, given each feature's player and each edge's ratio."""
    edges, ensemble = predictor.edges, predictor.ensemble
    steps = np.zeros(len(edges), dtype=STEP)
    has_parent = edges["parent"] >= 0
    steps["player"][has_parent] = players[
        ensemble.feature[edges["node"][edges["parent"][has_parent]]]
    ]
    steps["ratio"] = 1.0 if ratios is None else ratios
    _fill_steps(edges, steps)
    return steps


@kernel
def _fill_steps(edges: Records, steps: Records) -> None:
    for e in range(len(edges)):
        step, parent = steps[e], edges[e].parent
        if parent < 0:
            step.player, step.share, step.mass = -1, 1.0, 1.0
            continue
        ancestor = parent
        while edges[ancestor].depth and steps[ancestor].player != step.player:
            ancestor = edges[ancestor].parent
        step.earlier = edges[ancestor].depth
        step.slot = steps[ancestor].slot if step.earlier else steps[parent].width
        step.width = steps[parent].width + (step.earlier == 0)
        step.share = steps[ancestor].share * step.ratio
        step.mass = steps[parent].mass * step.ratio


@helper
def list_targets(paths: Paths, leaf: int, pairs: Ints, players: Ints, targets: Ints) -> int:
    """List the result rows that a leaf adds to, and count them.

    They are its players, slot by slot. Where `pairs` is not empty, they are its entries for the
    slots (1, 0), (2, 0), (2, 1), …, and -1 marks a pair that is not wanted.
    """
    e = leaf
    while paths.edges[e].depth:
        players[paths.steps[e].slot] = paths.steps[e].player
        e = paths.edges[e].parent
    count = 0
    for i in range(paths.steps[leaf].width):
        for j in range(i if len(pairs) else 1):
            targets[count] = pairs[players[i], players[j]] if len(pairs) else players[i]
            count += 1
    return count
