"""Probability effects: how far the response moves when one feature's contribution is removed."""

from contextlib import suppress
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import xarray as xr

from shapframe._types import Floats, Variable
from shapframe.analysis.fitted_link import FittedLink
from shapframe.core import links
from shapframe.core.links import Function, Link, LinkName
from shapframe.result import edits, schema

LinkOption = Function | LinkName | str | None
"""A function, a name, or None for the model's own link."""

_REACHES = (1e9, 30.0, 1.0)
"""The largest scores to try. A function that refuses one range gets the next."""
_ROUNDING = 1e-6


def delta_probability(
    phi: xr.DataArray, link: LinkOption = None, *, method: Any = None, output: Any = None
) -> xr.DataArray:
    """Each feature's effect Δ = f(s) − f(s − φ), where s is the row's score and f the link.

    Under softmax a feature leaves all the classes' margins at once. Effects do not add up to the
    prediction; `explain(..., scale="probability")` gives values that do.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    link : {"identity", "logistic", "softmax", "exp", "softplus"} or callable, optional
        A name, or a function such as `fit_link` returns. The default is the model's link. A
        function gets a vector of scores or, with several outputs, a (rows, outputs) matrix. It may
        fall, and may mix a row's outputs. The unit is "probability" if it stays within [0, 1].
    method, output : label or list of labels, optional
        The methods and outputs to keep. The default is all.

    Returns
    -------
    xarray.DataArray
        A result with `scale="delta"`. Its `base` and `prediction` are linked too.

    See Also
    --------
    fit_link : Interpolate a link that is unknown.

    Examples
    --------
    >>> import shapframe as sf
    >>> phi = sf.from_values([[2.0, -1.0]], ["income", "debt"], base=0.0, link="logistic")
    >>> sf.to_frame(sf.delta_probability(phi)).round(3)
       income  debt
    0   0.462 -0.15
    """
    phi = schema.select(phi, method)
    schema.require_shapley(phi)
    if "delta" in schema.per_method(phi, "scale"):
        raise ValueError("These values are probability effects already (scale 'delta').")
    parts = [_effects(phi.isel({"method": [i]}), link) for i in range(phi.sizes["method"])]
    return schema.select(schema.join_methods(parts), output=output)


def link_of(phi: xr.DataArray, link: LinkOption) -> Link:
    """The link to apply to one method's scores, which have any `output` axis last."""
    if callable(link):
        is_probability = schema.labels(phi, "unit")[:1] == ["probability"]
        chosen = _given_link(link, phi.sizes.get("output"), is_probability)
    else:
        is_own = link is None or str(link) == schema.labels(phi, "link")[0]
        chosen = schema.links_of(phi)[0] if is_own else links.from_option(link)
    if chosen == links.UNKNOWN:
        raise ValueError(
            "The link of these values is unknown. Pass link='logistic' for log-odds, or "
            "link=sf.fit_link(scores, probabilities)."
        )
    if not chosen.elementwise:
        if "output" in phi.dims:
            schema.require_distinct(phi, "output")
        if phi.sizes.get("output", 1) < phi.attrs.get("n_classes", 2):
            raise ValueError(
                f"{'Softmax' if chosen == links.SOFTMAX else 'This link'} needs the margins of "
                "every class. Explain without output=, and pass output= to this verb."
            )
    return chosen


def _effects(phi: xr.DataArray, link: LinkOption) -> xr.DataArray:
    f = link_of(phi, link)
    if f == links.IDENTITY:
        return schema.with_values(phi, edits.checked_values(phi).copy(), scale="delta")

    def link_values(scores: Floats) -> Floats:
        return f(scores)  # Dask names tasks after the function, and cannot parse a link's repr.

    def linked(scores: Variable) -> Variable:
        if scores.chunks is not None and "output" in scores.dims:
            scores = scores.chunk({"output": -1})
        return xr.apply_ufunc(link_values, scores, dask="parallelized", output_dtypes=[float])

    base, score = (
        schema.broadcast_coord(phi, key, schema.row_dims(phi)) for key in ("base", "prediction")
    )
    without = (score - edits.checked_values(phi)).transpose(*phi.dims)
    error = schema.broadcast_coord(phi, "stderr")
    delta = (linked(score) - linked(without)).transpose(*phi.dims)
    if f.elementwise and f.rising:  # Rounding in f must not give an effect the wrong sign.
        delta = abs(delta) * np.sign(phi.variable)
    if schema.is_sampled(phi):
        if f == links.SOFTMAX:
            error = _softmax_error(linked(without), error)
        else:
            # Each output's error in turn: their sum is a bound, as they come from the same draws.
            steps = [error] if f.elementwise else _each_output(error)
            changes = (abs(linked(without + step) - linked(without - step)) / 2 for step in steps)
            error = reduce(add, changes)
        error.attrs = {}
    if link is None and not f.rising and schema.labels(phi, "unit") == ["points"]:
        # Points that fall as the probability rises are those of a bad outcome.
        phi = phi.assign_coords(higher_is_worse=("method", [True]))
    return schema.with_values(
        phi,
        values=delta,
        base=linked(base),
        prediction=linked(score),
        stderr=error,
        scale="delta",
        link=[links.IDENTITY],
        unit=f.response_unit,
    )


def _each_output(error: Variable) -> list[Variable]:
    return [error * xr.Variable("output", row) for row in np.eye(error.sizes["output"])]


def _softmax_error(p: Variable, error: Variable) -> Variable:
    """A first-order bound: the classes' errors come from the same draws, and may line up."""
    return p * ((p * error).sum("output") + (1 - 2 * p) * error)


def _given_link(function: Function, n_outputs: int | None, of_probabilities: bool) -> Link:
    """A user's function as a link. What is true of it is found by trying it on a range of scores.

    The explained rows have no say, so a batch cannot change the unit, and lazy values stay lazy.
    `n_outputs` is None without an output axis. `of_probabilities` keeps the scores in [0, 1].
    """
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
    is_bounded = not ((responses < -_ROUNDING) | (responses > 1 + _ROUNDING)).any()
    return Link("given", apply, gives_probability=is_bounded, rising=False, elementwise=elementwise)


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
