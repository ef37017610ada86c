"""Accumulated local effects (Apley and Zhu, 2020), of one column or of a pair."""

from itertools import product

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Values, with_values


def accumulated(curves: Curves, grids: list[Values]) -> Floats:
    """(points, …, outputs), with a mean of 0 over the rows. A pair's is their interaction alone."""
    places = [_place(curves.column(grid.name), grid) for grid in grids]
    inside = np.all([lower >= 0 for lower, _ in places], axis=0) & (curves.weights > 0)
    if not inside.any():
        raise ValueError("No row lies within the grid, and local effects are those of its rows.")
    rows, weights = curves.rows.iloc[np.flatnonzero(inside)], curves.weights[inside]
    places = [(lower[inside], upper[inside]) for lower, upper in places]
    shape = tuple(len(grid) for grid in grids)
    sums, mass = np.zeros((*shape, len(curves.output.labels))), np.zeros(shape)

    # A step is named by its upper point. A label takes part in the steps to it and from it.
    choices = [[up, up + 1] if (low == up).all() else [up] for low, up in places]
    for steps in product(*choices):
        taken = np.all([(s > 0) & (s < n) for s, n in zip(steps, shape, strict=True)], axis=0)
        if not taken.any():
            continue
        cell, members = tuple(step[taken] for step in steps), rows.iloc[np.flatnonzero(taken)]
        np.add.at(mass, cell, weights[taken])
        moves = np.zeros((len(members), sums.shape[-1]))
        for corner in product((0, 1), repeat=len(grids)):
            values = {
                g.name: g.iloc[s - back] for g, s, back in zip(grids, cell, corner, strict=True)
            }
            predicted = curves.predict(with_values(members, values).reset_index(drop=True))
            moves += (-1) ** sum(corner) * predicted
        np.add.at(sums, cell, weights[taken, None] * moves)
    effects = _ratio(sums, mass)
    for axis in range(len(grids)):
        effects = effects.cumsum(axis)
    if len(grids) == 2:
        of_second = _main_effect(effects.swapaxes(0, 1), mass.T)
        effects = effects - _main_effect(effects, mass)[:, None] - of_second
    at_rows = np.mean([effects[corner] for corner in product(*places)], axis=0)
    return effects - np.average(at_rows, axis=0, weights=weights)


def _place(values: Values, grid: Values) -> tuple[Ints, Ints]:
    """The points below and above each row, or -1. A label lies on its point."""
    if columns.kind_of(values) == "label":
        level = np.nan_to_num(columns.codes(values, grid.tolist()), nan=-1).astype(np.int64)
        return level, level
    numbers, edges = columns.numbers(values), columns.numbers(grid)
    if np.isnan(edges).any() or (np.diff(edges) <= 0).any():
        raise ValueError(f"For accumulated effects, the grid of {grid.name!r} must increase.")
    upper = np.minimum(np.maximum(np.searchsorted(edges, numbers), 1), len(edges) - 1)
    inside = (numbers >= edges[0]) & (numbers <= edges[-1])
    return np.where(inside, np.maximum(upper - 1, 0), -1), upper


def _ratio(sums: Floats, mass: Floats) -> Floats:
    """A step that no row takes has no effect."""
    return sums / np.where(mass > 0, mass, 1)[..., None]


def _main_effect(surface: Floats, mass: Floats) -> Floats:
    """The surface's own accumulated effect along its first axis."""
    steps = np.diff(surface, axis=0, prepend=surface[:1])
    in_cells = (steps[:, 1:] + steps[:, :-1]) / 2
    return _ratio((mass[:, 1:, None] * in_cells).sum(axis=1), mass.sum(axis=1)).cumsum(axis=0)
