"""Find the link, and the base, that lead from summed Shapley values to given probabilities.

Arrays are (rows, outputs).
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from shapframe._types import Floats
from shapframe.core import links
from shapframe.errors import warn

UNKNOWN = links.UNKNOWN.name
_TOLERANCE = 1e-3
"""A link fits if it is within this share of the probabilities' range. Files round them."""

_FLOAT32_TOLERANCE = 1e-6
_ROWS_FOR_A_SLOPE = 5
_TINY = 1e-15


def establish_link(
    sums: Floats, base: Floats | None, p: Floats, link: str | None
) -> tuple[str, Floats]:
    """The link and the base. A given link must fit, and one that is not found is unknown."""
    fallback_base = np.zeros(sums.shape) if base is None else base
    if link == UNKNOWN or not len(sums):
        return link or UNKNOWN, fallback_base
    tolerance = _TOLERANCE * np.ptp(p, axis=0).max() + _FLOAT32_TOLERANCE
    if link is not None:
        fitted_base = _best_base(link, sums, p) if base is None else base
        if (gap := _max_error(link, fitted_base + sums, p)) > tolerance:
            raise ValueError(
                f"With link={link!r} the values miss the probabilities by up to {gap:.3g}. Are "
                "both for the same model, class and rows? Leave out link= to have it found."
            )
        return link, fitted_base
    for name, fitted_base in _candidates(sums, base, p, tolerance):
        if _max_error(name, fitted_base + sums, p) <= tolerance:
            return name, fitted_base
    warn(
        "These values and probabilities establish no link"
        + (", and no base, which is set to 0" if base is None else "")
        + ". Name it with link=, or interpolate one: phi.xai.delta_probability("
        "link=sf.fit_link(phi.prediction, probabilities)). link='unknown' silences this."
    )
    return UNKNOWN, fallback_base


def _candidates(
    sums: Floats, base: Floats | None, p: Floats, tolerance: float
) -> Iterator[tuple[str, Floats]]:
    """Links with their bases, the likeliest first."""
    if base is None and np.ptp(p, axis=0).max() <= tolerance:
        return  # Any link reaches a single probability from some base.
    names = ["logistic", "identity", *["softmax"] * (sums.shape[1] > 1)]
    standard_links = [(name, _best_base(name, sums, p) if base is None else base) for name in names]
    yield min(standard_links, key=lambda pair: _max_error(pair[0], pair[1] + sums, p))

    if sums.shape[1] == 1 and len(np.unique(p)) >= _ROWS_FOR_A_SLOPE and np.ptp(sums) > 0:
        scores = sums if base is None else base + sums
        slope, intercept = np.polyfit(
            scores[:, 0], _clipped_logit(p[:, 0]), 1, w=_logit_weight(p[:, 0])
        )
        if slope > 0:
            fitted_base = np.full(sums.shape, intercept / slope) if base is None else base
            yield f"logistic({slope:.10g})", fitted_base
        elif np.corrcoef(scores[:, 0], p[:, 0])[0, 1] < -0.5:
            raise ValueError(
                "The probabilities fall as the values rise, so they are those of the other class. "
                "Pass 1 - probabilities."
            )


def _best_base(link: str, sums: Floats, p: Floats) -> Floats:
    """The constant base that fits best. That of softmax is found up to a shift, and centred."""
    if link == "identity":
        gaps, weights = p - sums, np.ones(p.shape)
    elif link == "logistic":
        gaps, weights = _clipped_logit(p) - sums, _logit_weight(p) ** 2
    elif link == "softmax":
        gaps = np.log(np.maximum(p, _TINY)) - sums
        gaps -= gaps.mean(axis=1, keepdims=True)
        weights = np.broadcast_to(_logit_weight(p).min(axis=1, keepdims=True) ** 2, p.shape)
    else:
        raise ValueError(f"With link={link!r}, pass base= too.")
    return np.broadcast_to(np.average(gaps, axis=0, weights=weights), sums.shape)


def _max_error(link: str, scores: Floats, p: Floats) -> float:
    return float(np.abs(links.named(link)(scores) - p).max())


def _clipped_logit(p: Floats) -> Floats:
    return special.logit(np.clip(p, _TINY, 1 - _TINY))


def _logit_weight(p: Floats) -> Floats:
    """The inverse of the logit's slope. Near 0 and 1, rounding moves the log-odds a long way."""
    return np.maximum(p * (1 - p), _TINY)
