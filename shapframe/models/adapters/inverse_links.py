"""Recognize a library's function of a score as one of our links, by what it returns."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from shapframe._types import Floats
from shapframe.core import links
from shapframe.core.heads import Affine
from shapframe.core.links import Function, Link

_NAMED = ("identity", "exp", "expm1", "square", "reciprocal", "logistic", "probit", "cloglog")
_SIZES = np.array([0.25, 0.5, 1, 1.5, 3, 7, 30, 90, 1e3, 1e5, 1e7, 1e9])
"""Of the made-up scores. A clip far from 0 must not pass for the identity."""
_TOLERANCE = 1e-11


def _try_scores(function: Function, scores: Floats) -> Floats | None:
    """The function of made-up scores, or None if it refuses them. It need take only real ones."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return np.asarray(function(scores.copy()), dtype=np.float64)
    except (ValueError, ArithmeticError, LookupError, AssertionError):
        return None


def _first_equal(candidates: Sequence[Function], function: Function, width: int) -> int | None:
    """The position of the first candidate that equals the function of (rows, width) scores.

    They are compared on the widest range that the function accepts.
    """
    for count in (len(_SIZES), 8, 5, 3):
        column = np.concatenate([-_SIZES[:count], _SIZES[:count]])
        scores = np.column_stack([np.roll(column, shift) for shift in range(width)])
        if (responses := _try_scores(function, scores)) is not None:
            break
    else:
        return None
    finite = np.isfinite(responses)
    if finite.mean() < 0.4:
        return None
    # Terms may cancel, and so rounding goes by the size of an ordinary response too.
    ordinary = np.sort(np.abs(responses[finite]))[finite.sum() // 2]
    slack = _TOLERANCE * (np.abs(responses) + ordinary / 1e4)
    with np.errstate(all="ignore"):
        for position, candidate in enumerate(candidates):
            ours = candidate(scores)
            if ours.shape == responses.shape and (np.abs(ours - responses) <= slack)[finite].all():
                return position
    return None


def recognized_link(function: Function, width: int = 1, *hints: Link) -> Link | None:
    """The link that equals the function, however that was written, if we or the hints have one."""
    candidates = [*map(links.named, _NAMED), links.mirrored(links.named("cloglog")), *hints]
    if (position := _first_equal(candidates, function, width)) is not None:
        return candidates[position]
    anchors = _try_scores(function, np.tile([[0.0], [1.0], [2.0]], width))
    if anchors is None or not np.isfinite(anchors).all():
        return None
    candidates = list(_through(*anchors[:, 0]))
    position = _first_equal(candidates, function, width)
    return None if position is None else candidates[position]


def recognized_affine(function: Function, width: int) -> Affine | None:
    """The affine map that equals the function of (rows, width) scores, if one does."""
    anchors = _try_scores(function, np.eye(width + 1, width))
    if anchors is None or not np.isfinite(anchors).all():
        return None
    affine = Affine(anchors[:-1] - anchors[-1], anchors[-1])
    return None if _first_equal([affine], function, width) is None else affine


def _through(at_0: float, at_1: float, at_2: float) -> Iterator[Link]:
    """The straight line and the exponentials that have these values."""
    yield links.scaled(links.IDENTITY, at_1 - at_0, at_0)
    if at_0 * at_1 > 0:
        yield links.scaled(links.EXP, np.log(at_1 / at_0), 0, at_0)
    if (at_1 - at_0) * (at_2 - at_1) > 0 and (growth := (at_2 - at_1) / (at_1 - at_0)) != 1:
        height = (at_1 - at_0) / (growth - 1)
        yield links.scaled(links.EXP, np.log(growth), 0, height, at_0 - height)


def tabulated_link(function: Function, bounds: tuple[float, float] | None) -> Link:
    """A table of the function between the bounds, for a result to record. Else it is unknown."""
    responses = bounds and _try_scores(function, np.linspace(*bounds, 65)[:, None])
    if bounds is None or responses is None or np.isfinite(responses).sum() < 2:
        return links.UNKNOWN
    with warnings.catch_warnings(action="ignore"):
        return links.tabulated(function, *bounds)
