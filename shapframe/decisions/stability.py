"""How often a reason stays among the top when the background is resampled.

Interventional values are a mean over background rows. So the background is dealt into parts, each
part is explained once, and a resample's values are a weighted mean of the parts' values.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.decisions.reasons import worst
from shapframe.runtime.progress import Progress, ProgressCallback, progress_bar
from shapframe.runtime.threads import spans
from shapframe.solvers import Solver, against
from shapframe.solvers.sampled import SamplingSolver

PARTS = 50
"""A background of at most this many rows gets the plain bootstrap."""

_HELD_VALUES = 1 << 24
_RANKED_VALUES = 1 << 20


def stability(
    solver: Solver,
    frame: pd.DataFrame,
    values: Floats,
    *,
    sign: float,
    top: int | None,
    resamples: int,
    progress: Progress,
) -> Floats:
    """(rows, players): the share of resamples in which each player is among a row's reasons.

    `values` are the frame's against the whole background, and `sign` makes the adverse positive.
    """
    problem = solver.problem
    rng, size = np.random.default_rng(problem.options.seed), len(problem.background)
    parts = np.array_split(rng.permutation(size), min(size, PARTS))
    shifts = _weight_shifts(
        np.array([problem.weights[part].sum() for part in parts]), resamples, rng
    )
    shares = np.empty(values.shape)
    with progress_bar(len(frame) * len(parts), "Resampling", progress) as advance:
        for rows in spans(len(frame), max(1, _HELD_VALUES // (len(parts) * values.shape[1]))):
            solvers = (_part_solver(solver, parts, i) for i in range(len(parts)))
            by_part = np.stack([_solve(part, frame.iloc[rows], advance) for part in solvers])
            shares[rows] = _shares(sign * values[rows], sign * by_part, shifts, top)
    return shares


def _weight_shifts(sizes: Floats, resamples: int, rng: np.random.Generator) -> Floats:
    """(resamples, parts): each part's weight in a resample, less its weight in the whole."""
    drawn = sizes * rng.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), resamples)
    return drawn / drawn.sum(axis=1, keepdims=True) - sizes / sizes.sum()


def _part_solver(solver: Solver, parts: Sequence[Ints], i: int) -> Solver:
    """Against one part. Sampled parts share the work, and err independently."""
    options, background = solver.problem.options, solver.problem.background.iloc[parts[i]]
    weights = solver.problem.given_weights[parts[i]]
    if not isinstance(solver, SamplingSolver):
        return against(solver, background, weights=weights)
    n_draws = max(solver.n_draws // len(parts), solver.fewest_draws)
    return against(
        solver,
        background,
        weights=weights,
        algorithm=solver.algorithm,
        tol=options.tol * len(parts) ** 0.5,
        budget=n_draws * solver.draw_size + 1,
        seed=options.seed + 1 + i,
    )


def _solve(solver: Solver, frame: pd.DataFrame, advance: ProgressCallback) -> Floats:
    """(rows, players)"""
    return np.vstack([part.values[0].T for _, part in solver.in_chunks(frame, advance)])


def _shares(harm: Floats, by_part: Floats, shifts: Floats, top: int | None) -> Floats:
    """`harm` is (rows, players), and `by_part` (parts, rows, players)."""
    shares = np.empty(harm.shape)
    for rows in spans(len(harm), max(1, _RANKED_VALUES // (len(shifts) * harm.shape[1]))):
        resampled = harm[rows] + np.tensordot(shifts, by_part[:, rows], 1)
        order, adverse = worst(resampled, top)
        among = np.zeros(resampled.shape, dtype=bool)
        np.put_along_axis(among, order, adverse, axis=-1)
        shares[rows] = among.mean(axis=0)
    return shares
