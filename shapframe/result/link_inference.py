"""Find the link, and the base, that lead from summed Shapley values to given probabilities.

Arrays are (rows, outputs).
"""

from collections.abc import Iterator

import numpy as np

from shapframe._types import Floats
from shapframe.core import links
from shapframe.errors import warn

UNKNOWN = links.UNKNOWN.name
_SLACK = 1e-3
"""A link fits if it is within this share of the probabilities' range. Files round them."""

_FLOAT32_SLACK = 1e-6
_ROWS_FOR_A_SLOPE = 5
_TINY = 1e-15


def establish_link(
    sums: Floats, base: Floats | None, p: Floats, link: str | None
) -> tuple[str, Floats]:
    """The link and the base. A given link must fit, and one that is not found is unknown."""
    given = np.zeros(sums.shape) if base is None else base
    if link == UNKNOWN or not len(sums):
        return link or UNKNOWN, given
    slack = _SLACK * np.ptp(p, axis=0).max() + _FLOAT32_SLACK
    if link is not None:
        found = _offset(link, sums, p) if base is None else base
        if (gap := _gap(link, found + sums, p)) > slack:
            raise ValueError(
                f"With link={link!r} the values miss the probabilities by up to {gap:.3g}. Are "
                "both for the same model, class and rows? Leave out link= to have it found."
            )
        return link, found
    for name, found in _candidates(sums, base, p, slack):
        if _gap(name, found + sums, p) <= slack:
            return name, found
    warn(
        "These values and probabilities establish no link"
        + (", and no base, which is set to 0" if base is None else "")
        + ". Name it with link=, or interpolate one: phi.xai.delta_probability("
        "link=sf.fit_link(phi.prediction, probabilities)). link='unknown' silences this."
    )
    return UNKNOWN, given


def _candidates(
    sums: Floats, base: Floats | None, p: Floats, slack: float
) -> Iterator[tuple[str, Floats]]:
    """Links with their bases, the likeliest first."""
    if base is None and np.ptp(p, axis=0).max() <= slack:
        return  # Any link reaches a single probability from some base.
    names = ["logistic", "identity", *["softmax"] * (sums.shape[1] > 1)]
    plain = [(name, _offset(name, sums, p) if base is None else base) for name in names]
    yield min(plain, key=lambda pair: _gap(pair[0], pair[1] + sums, p))

    if sums.shape[1] == 1 and len(np.unique(p)) >= _ROWS_FOR_A_SLOPE and np.ptp(sums) > 0:
        scores = sums if base is None else base + sums
        slope, intercept = np.polyfit(scores[:, 0], _log_odds(p[:, 0]), 1, w=_firmness(p[:, 0]))
        if slope > 0:
            found = np.full(sums.shape, intercept / slope) if base is None else base
            yield f"logistic({slope:.10g})", found
        elif np.corrcoef(scores[:, 0], p[:, 0])[0, 1] < -0.5:
            raise ValueError(
                "The probabilities fall as the values rise, so they are those of the other class. "
                "Pass 1 - probabilities."
            )


def _offset(link: str, sums: Floats, p: Floats) -> Floats:
    """The constant base that fits best. That of softmax is found up to a shift, and centred."""
    if link == "identity":
        gaps, weights = p - sums, np.ones(p.shape)
    elif link == "logistic":
        gaps, weights = _log_odds(p) - sums, _firmness(p) ** 2
    elif link == "softmax":
        gaps = np.log(np.maximum(p, _TINY)) - sums
        gaps -= gaps.mean(axis=1, keepdims=True)
        weights = np.broadcast_to(_firmness(p).min(axis=1, keepdims=True) ** 2, p.shape)
    else:
        raise ValueError(f"With link={link!r}, pass base= too.")
    return np.broadcast_to(np.average(gaps, axis=0, weights=weights), sums.shape)


def _gap(link: str, scores: Floats, p: Floats) -> float:
    return float(np.abs(links.named(link)(scores) - p).max())


def _log_odds(p: Floats) -> Floats:
    p = np.clip(p, _TINY, 1 - _TINY)
    return np.log(p) - np.log1p(-p)


def _firmness(p: Floats) -> Floats:
    """How little rounding moves a probability's log-odds. Those near 0 and 1 say little."""
    return np.maximum(p * (1 - p), _TINY)
