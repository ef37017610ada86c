"""How far some rows' values against each part of a background lie from those against all of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from shapframe._types import Floats, Ints
from shapframe.runtime.progress import ProgressCallback, part_of
from shapframe.runtime.threads import run, spans
from shapframe.solvers.controlled import CompiledSolver
from shapframe.solvers.exact import InterventionalEnumerator
from shapframe.solvers.registry import with_background
from shapframe.solvers.sampled import SamplingSolver
from shapframe.solvers.solver import Batch, Solver

if TYPE_CHECKING:
    from shapframe.algorithms.controlled.walkers import Scores

_FEWEST_WALKS = 192
_WALKED_IN_A_PART = 5


class Deviations(ABC):
    """Those of a solver's one output. Each of the parts holds positions in its background."""

    @abstractmethod
    def __call__(self, batch: Batch, values: Floats, advance: ProgressCallback) -> Floats:
        """(rows, parts, players), given the values against all. `advance` gets numbers of rows."""


def deviations(solver: Solver, parts: Sequence[Ints], seed: int) -> Deviations:
    """The quickest way for this solver. Draws follow from the seed."""
    if isinstance(solver, CompiledSolver):
        return _Walked(solver, parts, seed)
    if isinstance(solver, InterventionalEnumerator):
        return _Enumerated(solver, parts, seed)
    return _Solved(solver, parts, seed)


class _Solved(Deviations):
    """Each part has a solver of its own."""

    def __init__(self, solver: Solver, parts: Sequence[Ints], seed: int) -> None:
        self.solvers = [_part_solver(solver, p, len(parts), seed + i) for i, p in enumerate(parts)]

    def __call__(self, batch: Batch, values: Floats, advance: ProgressCallback) -> Floats:
        share = part_of(advance, 1 / len(self.solvers))
        by_part = [solver.values_of(batch, share) for solver in self.solvers]
        return np.stack(by_part, axis=1) - values[:, None]


class _Enumerated(_Solved):
    """For a few rows, the hybrids that gave their values serve all the parts.

    Many rows share more hybrids with each other, which the parts' own solvers make use of.
    """

    def __init__(self, solver: InterventionalEnumerator, parts: Sequence[Ints], seed: int) -> None:
        super().__init__(solver, parts, seed)
        self.solver, places = solver, solver.references.places
        self.shares = _shares([places[p] for p in parts], [solver.weights[p] for p in parts])

    def __call__(self, batch: Batch, values: Floats, advance: ProgressCallback) -> Floats:
        if not self.solver.is_few(batch):
            return super().__call__(batch, values, advance)
        row_by_row = self.solver.row_by_row
        by_row = row_by_row.outputs(batch)[..., 0]
        worth = np.array([self.shares @ outputs[row_by_row.hybrids.of.T] for outputs in by_row])
        advance(len(batch))
        return self.solver.of_worth(worth).values.swapaxes(1, 2) - values[:, None]


class _Walked(Deviations):
    """The whole background's walkers take an order and its reverse from each reference.

    What sets parts apart is their references, far more than the orders, so few walks serve. Of a
    large part only some references are walked, and its deviation shrinks to that of the whole part.
    """

    def __init__(self, solver: CompiledSolver, parts: Sequence[Ints], seed: int) -> None:
        self.solver, weights = solver, solver.game.weights
        walked = [part[:_WALKED_IN_A_PART] for part in parts]  # The parts are shuffled.
        repeats = -(-_FEWEST_WALKS // sum(map(len, walked)))
        references = [part.repeat(repeats) for part in walked]
        rng, n_players = np.random.default_rng(seed), len(solver.game.active)
        self.draws = solver.strata.against(np.concatenate(references), rng, n_players)
        ends = np.cumsum(list(map(len, references)))
        places = np.split(np.arange(ends[-1]), ends[:-1])
        self.shares = _shares(places, [weights[part] for part in references]).toarray()
        self.shrinkage = np.array(
            [_spread(weights[p]) / _spread(weights[w]) for p, w in zip(parts, walked, strict=True)]
        )

    def __call__(self, batch: Batch, values: Floats, advance: ProgressCallback) -> Floats:
        solver = self.solver
        by_part = np.zeros((len(batch), len(self.shares), values.shape[1]))
        for rows, chunk in batch.chunks(solver.problem, solver.chunk):
            scores = solver.scores(solver.walkers, chunk)
            blocks = [np.arange(len(chunk))[span] for span in spans(len(chunk), scores.most_rows)]
            means = run(partial(self._means, scores), blocks, solver.threads)
            for block, mean in zip(blocks, means, strict=True):
                by_part[rows.start + block[:, None], :, solver.game.active] = mean.T
                advance(len(block))
        return (by_part - values[:, None]) * self.shrinkage[:, None]

    def _means(self, scores: "Scores", rows: Ints) -> Floats:
        """Each player's mean step in each part: (parts, players, rows)."""
        n_draws, n_players = self.draws.ranks.shape
        means = np.zeros((len(self.shares), n_players * len(rows)))
        for span in spans(n_draws, scores.batch(len(rows))):
            draws = self.draws.part(span)
            path = np.moveaxis(scores.path(draws, rows), 0, -1)
            steps = np.diff(self.solver.link(path, fast=True)[..., 0], axis=2)
            each = np.arange(len(draws.ranks))[:, None]
            both = steps[each, 0, draws.ranks] + steps[each, 1, n_players - 1 - draws.ranks]
            means += self.shares[:, span] @ both.reshape(len(both), -1) / 2
        return means.reshape(-1, n_players, len(rows))


def _shares(places: list[Ints], weights: list[Floats]) -> sparse.csr_array:
    """(parts, places): the matrix that takes each part's weighted mean over its places."""
    part = np.repeat(np.arange(len(places)), list(map(len, places)))
    shares = np.concatenate([each / each.sum() for each in weights])
    return sparse.csr_array((shares, (part, np.concatenate(places))))


def _spread(weights: Floats) -> float:
    """The standard deviation of a weighted mean, over that of one of its terms."""
    return float(np.linalg.norm(weights) / weights.sum())


def _part_solver(solver: Solver, part: Ints, n_parts: int, seed: int) -> Solver:
    """A solver whose background is one part. Samplers split the budget, each with its own seed."""
    options, background = solver.problem.options, solver.problem.background.iloc[part]
    weights = solver.problem.given_weights[part]
    if not isinstance(solver, SamplingSolver):
        return with_background(solver, background, weights=weights)
    n_draws = int(solver.model_rows) // max(solver.draw_size, 1) // n_parts
    return with_background(
        solver,
        background,
        weights=weights,
        algorithm=solver.algorithm,
        tol=options.tol * n_parts**0.5,
        budget=max(n_draws, solver.fewest_draws) * solver.draw_size + 1,
        seed=seed,
    )
