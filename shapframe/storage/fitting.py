"""A feature of a numeric column as a curve or as steps, from its values at many points."""

from collections.abc import Generator, Iterable, Sequence

import numpy as np

from shapframe._types import Bools, Floats, Ints
from shapframe.storage.encoders import POWERED, TRANSFORMS, Curve, Steps

_MOST_EXCEPTIONS = 4
_MOST_STEPS = 20_000
"""A feature that has no thresholds and changes more often is taken to be continuous."""


def fit_curve(
    points: Floats, values: Floats, typical: Bools, tolerance: float, powers: Iterable[float]
) -> Curve | None:
    """Find a curve through all the points, if there is one. The `typical` ones give its slope."""
    if np.array_equal(points, values):
        return Curve("identity", 1.0, 0.0, -np.inf, np.inf, {})
    if not tolerance or not np.isfinite(values).any():
        return None
    low, high = np.nanmin(values), np.nanmax(values)
    bounds = [
        float(end) if np.count_nonzero(values == end) > 2 else unbounded
        for end, unbounded in ((low, -np.inf), (high, np.inf))
    ]
    plain = [(name, 1.0) for name in TRANSFORMS if name not in POWERED]
    for name, power in plain + [(name, float(power)) for power in powers for name in POWERED]:
        inner = TRANSFORMS[name](points, power)
        usable = np.flatnonzero(typical & np.isfinite(inner) & (values > low) & (values < high))
        for trim in (8, 3, 5) if len(usable) > 8 else ():  # An end may be an exception.
            first, last = usable[len(usable) // trim], usable[-len(usable) // trim]
            slope = (values[last] - values[first]) / (inner[last] - inner[first])
            shift = values[first] - slope * inner[first]
            numbers = float(slope), float(shift), bounds[0], bounds[1]
            fitted = Curve(name, *numbers, {}, power)(points)
            slack = tolerance * (abs(shift) + abs(values[first]) + abs(values[last]))
            wrong = ~np.isclose(fitted, values, rtol=tolerance, atol=slack, equal_nan=True)
            if np.count_nonzero(wrong) <= _MOST_EXCEPTIONS:
                exceptions = zip(points[wrong].tolist(), values[wrong].tolist(), strict=True)
                return Curve(name, *numbers, dict(exceptions), power)
    return None


def is_monotone(values: Floats) -> bool:
    """Whether they only rise or only fall, apart from lone values such as a code for missing."""
    values = values[np.isfinite(values)]
    smooth = np.median([values[:-2], values[1:-1], values[2:]], axis=0)
    changes, noise = np.diff(smooth), 1e-6 * np.abs(smooth[1:]) + 1e-12
    return bool((changes >= -noise).all() or (changes <= noise).all())


def fit_steps(
    points: Floats, values: Floats, thresholds: Sequence[Floats | None]
) -> Generator[Floats, Floats, list[Steps] | None]:
    """Narrow each change of a feature down to two neighbouring floats, by bisection.

    `values` is (features, points). It yields further points, and is sent their values. A feature
    with thresholds changes only where it crosses one. It returns None if the changes never end.
    """
    most = _MOST_STEPS + sum(len(cuts) for cuts in thresholds if cuts is not None)
    ranks = _flip(points.view(np.int64))
    while True:
        changes = np.array([_changes(*pair) for pair in zip(values, thresholds, strict=True)])
        changing = changes.any(axis=0)
        wide = changing & (ranks[:-1] + 1 < ranks[1:])
        if not wide.any():
            break
        if np.count_nonzero(changing) > most:
            return None
        starts, stops = ranks[:-1][wide], ranks[1:][wide]
        parts = int(np.clip(2048 // len(starts), 2, 64))
        strides = np.maximum(stops // parts - starts // parts - 1, 1)
        between = np.minimum(starts + np.arange(1, parts)[:, None] * strides, stops - 1)
        added = np.unique(between)
        kept = np.r_[True, changing] | np.r_[changing, True]
        order = np.argsort(ranks := np.r_[ranks[kept], added])
        values = np.hstack([values[:, kept], (yield _flip(added).view(np.float64))])[:, order]
        ranks = ranks[order]
    points = _flip(ranks).view(np.float64)
    return [
        Steps(points[:-1][changed], row[np.r_[True, changed]])
        for row, changed in zip(values, changes, strict=True)
    ]


def _flip(integers: Ints) -> Ints:
    """Turn the bits of floats into integers that sort as the floats do, or turn those back."""
    return np.where(integers < 0, np.iinfo(np.int64).min - integers, integers)


def _changes(values: Floats, thresholds: Floats | None) -> Bools:
    missing = np.isnan(values)
    cells = values if thresholds is None else np.searchsorted(thresholds, values)
    beside_missing = missing[1:] | missing[:-1]
    return np.where(beside_missing, np.diff(missing), cells[1:] != cells[:-1])
