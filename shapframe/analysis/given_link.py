"""A user's function as a link. What is true of it is found by trying it on a range of scores.

The explained rows have no say, so a batch cannot change the unit, and lazy values stay lazy.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from shapframe._types import Floats
from shapframe.analysis.fitted_link import FittedLink
from shapframe.core.links import Link

Function = Callable[[Floats], Floats]

_REACHES = (1e9, 30.0, 1.0)
"""The largest scores to try. A function that refuses one range gets the next."""
_ROUNDING = 1e-6


def given_link(function: Function, n_outputs: int | None, of_probabilities: bool) -> Link:
    """`n_outputs` is None without an output axis. `of_probabilities` keeps scores in [0, 1]."""
    if isinstance(function, FittedLink):
        return Link("given", function, gives_probability=True)
    apply = partial(_apply, function, n_outputs)
    for reach in _REACHES:
        with suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
            scores = _trial_scores(reach, n_outputs or 1, of_probabilities)
            apply(scores)
            break
    else:
        return Link("given", apply, rising=False, elementwise=(n_outputs or 1) == 1)
    with np.errstate(all="ignore"):
        responses, half = apply(scores), len(scores) // 2
        if not _close(np.concatenate([apply(scores[:half]), apply(scores[half:])]), responses):
            raise ValueError(
                "This link's answer for one row depends on the other rows. For a softmax, pass "
                "link='softmax' or use axis=-1, on a result with every class."
            )
        elementwise = all(
            _close(apply(_others_shuffled(scores, k))[:, k], responses[:, k])
            for k in range(scores.shape[1])
        )
    outside = (responses < -_ROUNDING) | (responses > 1 + _ROUNDING)
    return Link(
        "given", apply, gives_probability=not outside.any(), rising=False, elementwise=elementwise
    )


def _apply(function: Function, n_outputs: int | None, scores: Floats) -> Floats:
    rows = scores.reshape(-1) if n_outputs is None else scores.reshape(-1, n_outputs)
    responses = np.asarray(function(rows) if rows.size else rows, dtype=np.float64)
    if responses.size != rows.size:
        raise ValueError(
            f"A link must give a response for each score, but this one gives shape "
            f"{responses.shape} for {rows.shape}."
        )
    return responses.reshape(scores.shape)


def _trial_scores(reach: float, n_outputs: int, of_probabilities: bool) -> Floats:
    """(rows, outputs), with each output's scores in an order of its own."""
    sizes = np.concatenate([np.geomspace(1e-3, reach, 30), np.linspace(0.03, min(reach, 4), 30)])
    grid = np.linspace(0, 1, 120) if of_probabilities else np.concatenate([-sizes, sizes])
    return np.random.default_rng(0).permuted(np.tile(grid[:, None], n_outputs), axis=0)


def _others_shuffled(scores: Floats, output: int) -> Floats:
    return np.where(np.arange(scores.shape[1]) == output, scores, scores[::-1])


def _close(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first, second, rtol=_ROUNDING, atol=1e-9, equal_nan=True))
