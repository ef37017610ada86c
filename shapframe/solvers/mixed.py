"""Prepare the compiled sampler for features that read several players."""

from collections.abc import Callable
from dataclasses import replace
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats, Ints
from shapframe.core import heads
from shapframe.core.leaves import Expression, Leaf
from shapframe.games.interventional import InterventionalGame
from shapframe.models.expressions import Composite, Linear
from shapframe.models.model import columns_of
from shapframe.trees import Ensemble
from shapframe.trees.validation import reached_part

if TYPE_CHECKING:
    from shapframe.algorithms.controlled.mixed import MixedWalker


def split(expression: Expression, mixed: Bools) -> tuple[Composite, int]:
    """Rewrite an expression so that its first leaves read no mixed feature, and count those."""
    pieces = [
        (is_mixed, number, piece, slice(*span.indices(len(mixed))[:2]))
        for number, (leaf, span) in enumerate(expression.parts)
        for is_mixed, piece in _pieces(leaf, mixed[span]).items()
    ]
    are_mixed, numbers, leaves, spans = zip(*sorted(pieces, key=lambda p: p[:2]), strict=True)
    widths = [leaf.n_outputs for leaf, _ in expression.parts]
    places = np.split(np.eye(sum(widths)), np.cumsum(widths)[:-1])
    head: heads.Head = heads.Affine(np.vstack([places[i] for i in numbers]), np.zeros(sum(widths)))
    if isinstance(expression, Composite):
        head = heads.chain(head, expression.head)
    return Composite(leaves, spans, head, expression.n_outputs), are_mixed.count(False)


def _pieces(leaf: Leaf, mixed: Bools) -> dict[bool, Leaf]:
    """Leaves that sum to this one, by whether they read a mixed feature."""
    if not mixed[leaf.used_features(len(mixed))].any():
        return {False: leaf}
    zero = np.zeros(leaf.n_outputs)
    if isinstance(leaf, Linear):
        return {
            False: Linear(leaf.coefficients * ~mixed[:, None], leaf.intercept),
            True: Linear(leaf.coefficients * mixed[:, None], zero),
        }
    if isinstance(leaf, Ensemble):
        tests_mixed = np.logical_or.reduceat(np.append(mixed, False)[leaf.feature], leaf.roots)
        if not tests_mixed.all():
            others = _trees(leaf, ~tests_mixed)
            return {False: others, True: replace(_trees(leaf, tests_mixed), intercept=zero)}
    return {True: leaf}


def _trees(ensemble: Ensemble, kept: Bools) -> Ensemble:
    return reached_part(replace(ensemble, roots=ensemble.roots[kept], output=ensemble.output[kept]))


def mixed_walker(game: InterventionalGame, parts: list[tuple[Leaf, slice]]) -> "MixedWalker":
    from shapframe.algorithms.controlled.mixed import MixedWalker

    reads = np.eye(len(game.active), dtype=bool)[game.slots]
    for feature in np.flatnonzero(game.problem.mixed):
        positions = list(columns_of(game.problem.replica.sources[feature]))
        reads[feature] = np.isin(range(len(game.active)), game.column_slots[positions])
    return MixedWalker(parts, reads, game.encoded)


def deriver(game: InterventionalGame, frame: pd.DataFrame) -> Callable[[Ints], Floats]:
    """Return the function from picks to the features of those hybrids, by the model's own steps."""
    pool, lock = game.pool(frame), Lock()

    def derive(picks: Ints) -> Floats:
        hybrids = pool.take(picks)
        with lock:  # The caller's steps may not be safe to run on several threads.
            return game.problem.replica.encode(hybrids)

    return derive
