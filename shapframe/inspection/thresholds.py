"""Where a tree model's answer to a column can change, in the column's own units."""

import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress

import numpy as np

from shapframe._types import Bools, Floats
from shapframe.core import columns
from shapframe.core.kinds import Domain
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Values, column, from_numbers, held
from shapframe.storage.fitting import is_monotone

_PROBES = 1025
_LARGEST = 1e37
"""Libraries put a threshold beyond this to set missing values apart."""


def thresholds(curves: Curves, name: Hashable, domain: Domain) -> tuple[Floats, Floats] | None:
    """Find the column's values just below each threshold, in order, and those just above.

    The answer is None unless only trees read the column, and read it as a quantity. A threshold is
    found by closing in on where a split's outcome changes, so a Pipeline may transform the column
    on its way to the trees. A transform that turns could cross a threshold and come back between
    two probes, so it gets no answer either.
    """
    values, varied = column(curves.rows, name), curves.features_of([name])
    if varied is None or columns.kind_of(values) == "label":
        return None
    if (cuts := _encoded_thresholds(curves, varied)) is None:
        return None

    def encode(numbers: Floats) -> Floats:
        return curves.encoded({name: from_numbers(numbers, values)}, check=False)[list(cuts)]

    try:
        probes = _first_probes(values, domain.quantiles(_PROBES), [*cuts.values()], encode)
    except ValueError:  # An encoder that takes only the values that it was fitted on.
        return None
    if _is_one_hot((encoded := encode(probes))[:, 1:-1]) or any(map(_turns, encoded)):
        return None
    below = above = probes[:0]
    for _ in range(24 if cuts else 0):
        ranks = [
            np.where(np.isnan(row), -1, np.searchsorted(of_row, row))
            for of_row, row in zip(cuts.values(), encoded, strict=True)
        ]
        changes = np.diff(ranks).any(axis=0)
        below, above = probes[:-1][changes], probes[1:][changes]
        between = below[:, None] + (above - below)[:, None] * np.linspace(0, 1, 17)[1:-1]
        probes = _representable(values, below, above, between.ravel())
        if len(probes) == len(np.union1d(below, above)):
            break
        encoded = encode(probes)
    return below, above


def _representable(values: Values, *numbers: Floats) -> Floats:
    """Join the numbers, in order and without repeats, as the column can hold them."""
    return np.unique(held(np.concatenate(numbers), values))


def _is_one_hot(encoded: Floats) -> bool:
    """Whether a feature is 1 at a single probe. The numbers are then codes, with none between."""
    has_single_one = ((encoded == 1).sum(axis=1) == 1) & ((encoded == 0).sum(axis=1) > 1)
    return bool((has_single_one & np.isin(encoded, (0, 1)).all(axis=1)).any())


def _turns(feature: Floats) -> bool:
    """Whether it both rises and falls, other than as the flag of one bin does."""
    values = feature[np.isfinite(feature)]
    is_bin = len(np.unique(values)) == 2 and np.count_nonzero(np.diff(values)) <= 2
    return not (is_bin or is_monotone(feature))


def _encoded_thresholds(curves: Curves, varied: Bools) -> dict[int, Floats] | None:
    """Return the sorted thresholds of each varied feature, if nothing else of them counts."""
    expression = curves.problem.replica.expression
    every, cuts = expression.thresholds(len(varied)), {}
    for feature in np.intersect1d(np.flatnonzero(varied), expression.used_features(len(varied))):
        if (of_feature := every[feature]) is None or feature in expression.coded_features():
            return None
        cuts[int(feature)] = of_feature
    return cuts


def _first_probes(
    values: Values, seen: Floats, cuts: list[Floats], encode: Callable[[Floats], Floats]
) -> Floats:
    """Choose values that lie on both sides of every threshold.

    Beyond the rows' range, a transform is followed only as far as it is defined and monotone.
    """
    probes = _representable(values, seen, np.linspace(seen[0], seen[-1], _PROBES))
    encoded = encode(probes)
    if np.allclose(encoded, probes, rtol=1e-6, atol=0):
        known = np.concatenate([seen[:0], *cuts])
        known = known[np.abs(known) < _LARGEST]
        step = 1 + 1e-3 * np.abs(known)
        sides = [known, np.nextafter(known, np.inf), known - step, known + step]
        with suppress(ValueError):  # Beyond the range of a time.
            return _representable(values, probes, *sides)
    reach = (np.abs(seen).max() or 1.0) * 2.0 ** np.arange(-10, 20)
    towards_zero = np.outer(seen[[0, -1]], 2.0 ** -np.arange(1, 40)).ravel()
    for further in (towards_zero, seen[-1] + reach, seen[0] - reach):
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            wider = _representable(values, probes, further)
            steps = np.diff(encode(wider))
            if ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)).all():
                probes = wider
    return probes
