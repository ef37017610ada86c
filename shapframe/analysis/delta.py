"""Probability effects: how far the response moves when one feature's contribution is removed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from shapframe._types import Floats, Variable
from shapframe.errors import require_choice
from shapframe.links import link_function
from shapframe.result import schema

Link = Callable[[Floats], Floats]


def delta_probability(
    phi: xr.DataArray, link: Link | str | None = None, *, method: Any = None, output: Any = None
) -> xr.DataArray:
    """Each feature's effect Δ = f(s) − f(s − φ), where s is the row's score and f the link.

    The link is the model's own unless one is given: a name such as "logistic", or a function such
    as `fit_link` returns. Under softmax a feature leaves all the classes' margins at once.

    The result has `scale="delta"`, and its `base` and `prediction` are linked too. Effects do not
    add up to the prediction; `explain(..., scale="probability")` gives values that do.
    """
    phi = schema.select(phi, method)
    schema.require_shapley(phi)
    if "delta" in schema.per_method(phi, "scale"):
        raise ValueError("These values are probability effects already (scale 'delta').")
    parts = [_effects(phi.isel({"method": [i]}), link) for i in range(phi.sizes["method"])]
    return schema.select(schema.join_methods(parts), output=output)


def link_of(phi: xr.DataArray, link: Link | str | None) -> Link:
    """The link to apply to one method's scores, which have any `output` axis last."""
    if callable(link):
        return link
    name = link or schema.labels(phi, "link")[0]
    if name == "softmax" and phi.sizes.get("output", 1) < phi.attrs.get("n_classes", 2):
        raise ValueError(
            "Softmax needs the margins of every class. Explain without output=, and pass "
            "output= to this verb."
        )
    function = link_function(name)
    if function is None and link is not None:
        require_choice("link", link, ["identity", "logistic", "softmax", "exp", "softplus"])
    if function is None:
        raise ValueError(
            "The link of these values is unknown. Pass link='logistic' for log-odds, or "
            "link=sf.fit_link(scores, probabilities)."
        )
    return function


def _effects(phi: xr.DataArray, link: Link | str | None) -> xr.DataArray:
    f, name = link_of(phi, link), link or schema.labels(phi, "link")[0]
    if name == "identity":
        return schema.revised(phi, scale="delta")

    def linked(scores: Variable) -> Variable:
        return xr.apply_ufunc(f, scores, dask="parallelized", output_dtypes=[float])

    base, score = (schema.spread(phi, key, schema.row_dims(phi)) for key in ("base", "prediction"))
    without, error = (score - phi.variable).transpose(*phi.dims), schema.spread(phi, "stderr")
    delta = (linked(score) - linked(without)).transpose(*phi.dims)
    if name != "softmax":  # Rounding in f must not give an effect the wrong sign.
        delta = abs(delta) * np.sign(phi.variable)
    if schema.is_sampled(phi):
        error = (
            _softmax_error(linked(without), error)
            if name == "softmax"
            else (abs(linked(without + error) - linked(without - error)) / 2)
        )
        error.attrs = {}
    counts = name in ("exp", "softplus", "signed_square")
    return schema.revised(
        phi,
        values=delta,
        base=linked(base),
        prediction=linked(score),
        stderr=error,
        scale="delta",
        link="identity",
        unit="prediction" if counts else "probability",
    )


def _softmax_error(p: Variable, error: Variable) -> Variable:
    """A first-order bound: the classes' errors come from the same draws, and may line up."""
    return p * ((p * error).sum("output") + (1 - 2 * p) * error)
