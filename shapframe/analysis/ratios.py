"""Contributions as factors: rate ratios, odds ratios and hazard ratios."""

from collections.abc import Hashable
from typing import Any

import xarray as xr

from shapframe._types import Variable
from shapframe.core import links
from shapframe.core.links import Link, LinkName
from shapframe.errors import listing, require_choice
from shapframe.result import edits, log_ratios, schema


def ratios(
    phi: xr.DataArray,
    link: LinkName | str | None = None,
    *,
    against: Hashable = None,
    method: Any = None,
    output: Any = None,
) -> xr.DataArray:
    """Each feature's contribution as a factor, for a model with a log link or a logit link.

    `base` times the product over the features is `prediction`. Under a log link that is the model's
    prediction, such as an expected count, or a Cox model's relative hazard. Under a logit link it
    is the odds. A ratio compares the row with the background's geometric mean, and an offset has
    one as any feature does.

    Parameters
    ----------
    phi : xarray.DataArray
        A result on the scale of the model's margin, which is "raw" or, for a wrapper or a
        statsmodels model, "link".
    link : {"exp", "logistic", "softmax"}, optional
        What leads from the values to the prediction, where the result does not say: "exp" for a
        model of a logarithm, and "logistic" for a function that returns log-odds.
    against : label, optional
        Under softmax, the class that the odds are against. The result has the other classes.
    method, output : label or list of labels, optional
        The methods and outputs to keep. The default is all.

    Returns
    -------
    xarray.DataArray
        A result with `scale="ratio"`, whose unit is "ratio", "odds ratio" or "hazard ratio". Its
        `stderr` is each ratio's, to first order. The plots draw it on a logarithmic axis, and the
        verbs that sum or average values do so with its logarithms.

    See Also
    --------
    delta_probability : Each feature's effect as a difference, under any link.

    Examples
    --------
    >>> import numpy as np
    >>> import shapframe as sf
    >>> phi = sf.from_values(np.log([[2, 0.75]]), ["age", "area"], base=np.log(4), link="exp")
    >>> factors = sf.ratios(phi)
    >>> sf.to_frame(factors).round(2)
       age  area
    0  2.0  0.75
    >>> round(factors.base.item(), 2), round(factors.prediction.item(), 2)
    (4.0, 6.0)
    """
    phi = schema.select(phi, method)
    schema.require_shapley(phi)
    schema.require_one_unit(phi)
    parts = [_logs(phi.isel(method=[i]), link, against) for i in range(phi.sizes["method"])]
    logs = schema.select(schema.join_methods(parts), output=output)
    return log_ratios.exponentiated(logs)


def _logs(phi: xr.DataArray, option: str | None, against: Hashable) -> xr.DataArray:
    """One method's values as the logarithms of ratios."""
    scale, unit = (schema.per_method(phi, name)[0] for name in ("scale", "unit"))
    link = schema.links_of(phi)[0]
    if option is not None and str(option) != link.name:
        link = links.from_option(option)
    elif unit == links.LOG_HAZARD:  # Some libraries predict the logarithm itself.
        link = links.EXP
    if scale in ("delta", "loss"):
        raise _refusal(phi, link)
    if link == links.SOFTMAX:
        return _against_class(phi, against)
    if against is not None:
        raise ValueError(
            f"against= is for the classes of a softmax, but the link here is {link.name!r}. Leave "
            "it out, and choose a class with explain(..., output=)."
        )
    if line := links.log_odds_line(link):
        name, link = "odds ratio", links.LOGISTIC
    elif line := links.log_line(link):
        name, link = "hazard ratio" if unit == links.LOG_HAZARD else "ratio", links.EXP
    else:
        raise _refusal(phi, link)
    slope, shift = line
    changes = {key: slope * total + shift for key, total in _totals(phi).items()}
    if schema.is_sampled(phi):
        changes["stderr"] = abs(slope) * schema.broadcast_coord(phi, "stderr")
    if unit == "points":  # Points that fall as the odds rise are those of a bad outcome.
        changes["higher_is_worse"] = xr.Variable("method", [slope < 0])
    unit = f"log {log_ratios.ratio_unit(phi) or name}"
    values = slope * edits.checked_values(phi)
    return schema.with_values(phi, values, unit=unit, link=[link], **changes)


def _totals(phi: xr.DataArray) -> dict[str, Variable]:
    dims = schema.row_dims(phi)
    return {key: schema.broadcast_coord(phi, key, dims) for key in ("base", "prediction")}


def _against_class(phi: xr.DataArray, against: Hashable) -> xr.DataArray:
    """The log-odds of one class against another are the difference of their margins."""
    classes = schema.labels(phi, "output") if "output" in phi.dims else []
    if len(classes) < 2:
        raise ValueError(
            "Odds under softmax need the margins of two classes. Explain without output=, and "
            "pass against= and output= to this verb."
        )
    if against is None:
        raise ValueError(
            "Under softmax, a class's odds are a product of ratios only against one other class. "
            f"Choose that with against=, from {listing(classes)}."
        )
    require_choice("against", against, classes)
    schema.require_distinct(phi, "output")
    position = classes.index(against)
    values = edits.checked_values(phi)
    changes = {key: total - total.isel(output=position) for key, total in _totals(phi).items()}
    if schema.is_sampled(phi):  # The sum is a bound, as the two come from the same draws.
        errors = schema.broadcast_coord(phi, "stderr")
        changes["stderr"] = errors + errors.isel(output=position)
    unit = f"log odds ratio against {classes[position]}"
    values = values - values.isel(output=position)
    logs = schema.with_values(phi, values, unit=unit, link=[links.EXP], **changes)
    return logs.isel(output=[i for i in range(len(classes)) if i != position])


def _refusal(phi: xr.DataArray, link: Link) -> ValueError:
    method, scale, unit = (schema.per_method(phi, key)[0] for key in ("method", "scale", "unit"))
    if scale == "delta":
        remedy = "Apply ratios to the result from before delta_probability."
    elif scale not in ("raw", "link"):
        remedy = "Explain on scale='link'."
    elif link in (links.IDENTITY, links.UNKNOWN):
        remedy = "If the values are logarithms or log-odds, pass link='exp' or link='logistic'."
        if scale == "raw":
            remedy = f"For a model that applies such a link, explain on scale='link'. {remedy}"
    else:
        remedy = "delta_probability gives each feature's effect under any link."
    return ValueError(
        f"Ratios need the margin of a log link or a logit link, but method {method!r} has the "
        f"scale {scale!r}, the unit {unit!r} and the link {link.name!r}. {remedy}"
    )
