"""Where a tree model's answer to a column can change, in the column's own units."""

import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.algorithms.combinations import CombinedTrees
from shapframe.algorithms.combinations.arrays import ABOVE
from shapframe.core import columns
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Values, default_grid, from_numbers
from shapframe.models.expressions import leaves_of, used_features
from shapframe.trees import Ensemble

_MARKS = 1025
_LARGEST = 1e37
"""Libraries put a threshold beyond this to set missing values apart."""


def thresholds(curves: Curves, name: Hashable) -> pd.DataFrame | None:
    """The neighbouring values, `below` and `above`, of each threshold of a column, in order.

    None unless trees alone read the column, as a quantity. Thresholds are found by closing in on
    where a test's outcome changes, so the column may be transformed on its way to the trees.
    """
    values = curves.column(name)
    if curves.output.model.replica is None or columns.kind_of(values) == "label":
        return None
    varied = curves.features_of([name])
    if (cuts := _encoded_thresholds(curves, varied)) is None:
        return None

    def held(numbers: Floats) -> Floats:
        return np.unique(columns.numbers(from_numbers(numbers, values)))

    def encode(numbers: Floats) -> Floats:
        rows = curves.at({name: from_numbers(numbers, values)}).reset_index(drop=True)
        return curves.problem.encode(rows)[list(cuts)]

    seen = columns.numbers(default_grid(values, _MARKS))
    try:
        marks = _first_marks(seen, list(cuts.values()), held, encode)
    except ValueError:  # An encoder that takes only the values that it was fitted on.
        return None
    if _is_one_hot(encode(marks)[:, 1:-1]):
        return None
    below = above = marks[:0]
    for _ in range(24 if cuts else 0):
        ranks = [
            np.where(np.isnan(row), -1, np.searchsorted(of_row, row))
            for of_row, row in zip(cuts.values(), encode(marks), strict=True)
        ]
        changes = np.diff(ranks).any(axis=0)
        below, above = marks[:-1][changes], marks[1:][changes]
        between = below[:, None] + (above - below)[:, None] * np.linspace(0, 1, 17)[1:-1]
        marks = held(np.concatenate([below, above, between.ravel()]))
        if len(marks) == len(np.union1d(below, above)):
            break
    return pd.DataFrame(
        {"below": from_numbers(below, values), "above": from_numbers(above, values)}
    )


def between_thresholds(values: Values, sides: pd.DataFrame) -> Values:
    """A value from each interval between thresholds: one of the column's, where it has any."""
    seen = columns.numbers(default_grid(values, max(2, len(values))))
    if not len(sides):
        return from_numbers(seen[:1], values)
    below, above = columns.numbers(sides["below"]), columns.numbers(sides["above"])
    points = np.concatenate([below[:1], (above[:-1] + below[1:]) / 2, above[-1:]])
    intervals, firsts, counts = np.unique(
        np.searchsorted(below, seen), return_index=True, return_counts=True
    )
    points[intervals] = seen[firsts + counts // 2]
    return from_numbers(points, values)


def _is_one_hot(encoded: Floats) -> bool:
    """Whether a feature marks one of many values: the numbers are codes, with none in between."""
    marks_one = ((encoded == 1).sum(axis=1) == 1) & ((encoded == 0).sum(axis=1) > 1)
    return bool((marks_one & np.isin(encoded, (0, 1)).all(axis=1)).any())


def _encoded_thresholds(curves: Curves, varied: Bools) -> dict[int, Floats] | None:
    """The sorted thresholds of each varied feature that the trees test."""
    cuts: dict[int, Floats] = {}
    for leaf, span in leaves_of(curves.problem.replica.expression):
        features = np.arange(len(varied))[span]
        used = np.unique(used_features(leaf, len(features)))
        for feature in used[varied[features[used]]]:
            if isinstance(leaf, Ensemble):
                tests = (leaf.feature == feature) & (leaf.left >= 0)
                of_labels, operands = leaf.category_set[tests] >= 0, leaf.threshold[tests]
            elif isinstance(leaf, CombinedTrees):
                tests = leaf.feature == feature
                of_labels, operands = leaf.kind[tests] != ABOVE, leaf.operand[tests]
            else:
                return None
            if of_labels.any():
                return None
            cuts[int(features[feature])] = np.unique(operands)
    return cuts


def _first_marks(
    seen: Floats,
    cuts: list[Floats],
    held: Callable[[Floats], Floats],
    encode: Callable[[Floats], Floats],
) -> Floats:
    """Values that span the thresholds. A transform is followed beyond the rows while monotone."""
    marks = held(np.append(seen, np.linspace(seen[0], seen[-1], _MARKS)))
    encoded = encode(marks)
    if np.allclose(encoded, marks, rtol=1e-6, atol=0):
        known = np.concatenate([seen[:0], *cuts])
        known = known[np.abs(known) < _LARGEST]
        step = 1 + 1e-3 * np.abs(known)
        sides = [known, np.nextafter(known, np.inf), known - step, known + step]
        with suppress(ValueError):  # Beyond the range of a time.
            return held(np.concatenate([marks, *sides]))
    reach = (np.abs(seen).max() or 1.0) * 2.0 ** np.arange(-10, 20)
    towards_zero = np.outer(seen[[0, -1]], 2.0 ** -np.arange(1, 40)).ravel()
    for further in (towards_zero, seen[-1] + reach, seen[0] - reach):
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            wider = held(np.append(marks, further))
            steps = np.diff(encode(wider))
            if ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)).all():
                marks = wider
    return marks
