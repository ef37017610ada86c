"""Accumulated local effects (Apley and Zhu, 2020)."""

from collections.abc import Hashable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.core.kinds import OneHot
from shapframe.core.weights import normalised
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Feature, Points, Values, points_at, values_in, with_values
from shapframe.inspection.varied_rows import VariedRows
from shapframe.runtime.progress import ProgressCallback, part_of

_CHECKED_ROWS = 32


class _Axis(NamedTuple):
    """A feature's grid, with what the whole column says of it."""

    name: Hashable
    one_hot: OneHot | None
    grid: Values
    is_discrete: bool
    is_category: bool
    apart: Floats
    """Special codes, and a value that most rows hold."""
    occupied: Ints
    """The steps that have a row inside them."""

    @classmethod
    def of(cls, feature: Feature, grid: Values) -> "_Axis":
        domain, occupied = feature.domain, np.empty(0, np.int64)
        if not (is_category := domain.kind == "category"):
            numbers, edges = columns.numbers(feature.values), columns.numbers(grid)
            if np.isnan(edges).any() or (np.diff(edges) <= 0).any():
                raise ValueError(
                    f"For accumulated effects, the grid of {grid.name!r} must increase."
                )
            between = (numbers > edges[0]) & (numbers < edges[-1]) & ~np.isin(numbers, edges)
            occupied = np.unique(np.searchsorted(edges, numbers[between]))
        apart, name = np.append(domain.special, domain.common), feature.values.name
        return cls(name, feature.one_hot, grid, domain.discrete, is_category, apart, occupied)

    def place(self, values: Values) -> tuple[Ints, Ints]:
        """Find the points of the grid below and above each row. The lower is -1 if it is outside.

        Both are the same for a row that lies on a point, and not within a step. That is so of a
        label, a value that stands apart, and the end of a step that has no row inside it.
        """
        if self.is_category:
            codes = columns.codes(values, self.grid.tolist())
            level = np.nan_to_num(codes, nan=-1).astype(np.int64)
            return level, level
        numbers, edges = columns.numbers(values), columns.numbers(self.grid)
        point = np.minimum(np.searchsorted(edges, numbers), len(edges) - 1)
        upper = np.minimum(np.maximum(point, 1), len(edges) - 1)
        inside, at_point = (numbers >= edges[0]) & (numbers <= edges[-1]), numbers == edges[point]
        on_point = at_point & (np.isin(numbers, self.apart) | ~np.isin(upper, self.occupied))
        lower = np.where(on_point, point, np.maximum(upper - 1, 0))
        return np.where(inside, lower, -1), np.where(on_point, point, upper)


def accumulated(
    rows: VariedRows,
    curves: Curves,
    features: list[Feature],
    grids: list[Values],
    of_grids: list[Points],
    advance: ProgressCallback,
) -> Floats:
    """Compute the effects, (points, …, outputs). `of_grids` has each grid as its columns' values.

    Their mean over the rows is 0. Those of two features are their interaction alone.
    """
    axes = list(map(_Axis.of, features, grids))
    places, inside = _inside(axes, [feature.values for feature in features], rows.weights)
    if not len(inside):
        raise ValueError("No row lies within the grid, and local effects are those of its rows.")
    parts, masses = rows.summaries(curves, partial(_moves, axes, of_grids), advance)
    sums, mass = (np.average(side, axis=0, weights=masses) for side in zip(*parts, strict=True))
    effects = _ratio(sums, mass)
    for axis in range(len(grids)):
        effects = effects.cumsum(axis)
    if len(grids) == 2:
        of_second = _main_effect(effects.swapaxes(0, 1), mass.T)
        effects = effects - _main_effect(effects, mass)[:, None] - of_second
    at_rows = np.mean([effects[corner] for corner in product(*places)], axis=0)
    return effects - np.average(at_rows, axis=0, weights=normalised(rows.weights)[inside])


def _inside(
    axes: list[_Axis], values: list[Values], weights: Floats
) -> tuple[list[tuple[Ints, Ints]], Ints]:
    """Return the places of the rows that count, and their positions."""
    places = list(map(_Axis.place, axes, values))
    inside = np.flatnonzero(np.all([lower >= 0 for lower, _ in places], axis=0) & (weights > 0))
    return [(lower[inside], upper[inside]) for lower, upper in places], inside


def _moves(
    axes: list[_Axis], of_grids: list[Points], curves: Curves, advance: ProgressCallback
) -> tuple[Floats, Floats]:
    """Return for each step the weighted sum of the rows' moves, and the weight that takes it."""
    values = [values_in(curves.rows, axis.name, axis.one_hot) for axis in axes]
    places, inside = _inside(axes, values, curves.weights)
    rows, weights = curves.rows.iloc[inside], curves.weights[inside]
    shape = tuple(len(axis.grid) for axis in axes)
    sums, mass = np.zeros((*shape, len(curves.output.labels))), np.zeros(shape)

    # A step is numbered by its upper point. A row on a point takes the steps to it and from it.
    options = [(upper, np.where(lower == upper, upper + 1, 0)) for lower, upper in places]
    choices = [np.array(steps) for steps in product(*options)]
    takers = [((steps > 0) & (steps < np.array(shape)[:, None])).all(axis=0) for steps in choices]
    corners = np.array(list(product((0, 1), repeat=len(axes))))
    has_labels = any(axis.is_discrete for axis in axes)
    for steps, taken in zip(choices, takers, strict=True):
        if not taken.any():
            continue
        cells, members = steps[:, taken], rows.iloc[np.flatnonzero(taken)].reset_index(drop=True)
        report = part_of(advance, len(members) / np.sum(takers) / len(corners))
        moves = np.zeros((len(members), sums.shape[-1]))
        for corner in corners:
            altered = with_values(members, points_at(of_grids, cells - corner[:, None]))
            if has_labels and not curves.compiled:  # A function may mind a batch that lacks one.
                curves.bound.check(columns.evenly_spaced(altered, _CHECKED_ROWS), "altered")
            moves += (-1) ** corner.sum() * curves.predict(altered, report)
        np.add.at(mass, tuple(cells), weights[taken])
        np.add.at(sums, tuple(cells), weights[taken, None] * moves)
    return sums, mass


def _ratio(sums: Floats, mass: Floats) -> Floats:
    """Return each step's mean move. A step that no row takes has no effect."""
    return sums / np.where(mass > 0, mass, 1)[..., None]


def _main_effect(surface: Floats, mass: Floats) -> Floats:
    """Return the surface's own accumulated effect along its first axis."""
    steps = np.diff(surface, axis=0, prepend=surface[:1])
    in_cells = (steps[:, 1:] + steps[:, :-1]) / 2
    return _ratio((mass[:, 1:, None] * in_cells).sum(axis=1), mass.sum(axis=1)).cumsum(axis=0)
