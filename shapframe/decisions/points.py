"""Log-odds as a scorecard's points."""

from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from shapframe._types import Variable
from shapframe.core import links
from shapframe.result import edits, schema


def points(
    phi: xr.DataArray,
    score: float = 600,
    odds: float = 50,
    pdo: float = 20,
    *,
    method: Any = None,
    output: Any = None,
) -> xr.DataArray:
    """Log-odds as scorecard points that add up. Higher is better, whatever the model predicts.

    A row's points are `score + pdo * log2(its odds / odds)`, where odds are good to bad. The
    explained outcome is the good one, unless the result has `higher_is_worse`.

    Parameters
    ----------
    phi : xarray.DataArray
        A result with a logistic link, or a selection of one.
    score : float, default 600
        The points of a row whose odds are `odds`.
    odds : float, default 50
        The odds of good to bad at `score`.
    pdo : float, default 20
        The points that double the odds.
    method, output : label or list of labels, optional
        The methods and outputs to keep. The default is all.

    Returns
    -------
    xarray.DataArray
        A result whose values, `base`, `prediction` and `stderr` are in unrounded points. Its
        `link` still leads to the probability of the explained outcome.

    Examples
    --------
    >>> import numpy as np
    >>> import shapframe as sf
    >>> values = np.log([[4, 1 / 2]])
    >>> phi = sf.from_values(values, ["income", "debt"], base=np.log(50), link="logistic")
    >>> card = sf.points(phi)
    >>> sf.to_frame(card).round(1)
       income  debt
    0    40.0 -20.0
    >>> round(card.prediction.item())
    620
    """
    for name, number, floor in (("score", score, -np.inf), ("odds", odds, 0), ("pdo", pdo, 0)):
        if not (isinstance(number, Real) and floor < float(number) < np.inf):
            kind = "positive" if floor == 0 else "finite"
            raise ValueError(f"{name} must be a {kind} number, not {number!r}.")
    phi = schema.select(phi, method, output)
    factor = pdo / np.log(2)
    offset = score - factor * np.log(odds)
    slopes, shifts, to_probability = [], [], []
    for position, link in enumerate(schema.links_of(phi)):
        result = schema.ShapValues(phi.isel(method=position))
        if (line := links.log_odds_line(link)) is None:
            raise _refusal(result, link)
        slope, shift = line
        is_bad = slope < 0 if result.record("unit") == "points" else result.higher_is_worse
        per_log_odds = -factor if is_bad else factor
        slopes.append(per_log_odds * slope)
        shifts.append(per_log_odds * shift + offset)
        to_probability.append(
            links.scaled(links.LOGISTIC, 1 / per_log_odds, -offset / per_log_odds)
        )
    scaling, origin = xr.Variable("method", slopes), xr.Variable("method", shifts)

    def total(name: str) -> Variable:
        along = phi[name].dims if name in phi.coords else ()
        dims = tuple(dim for dim in phi.dims if dim in (*along, "sample", "method"))
        return schema.broadcast_coord(phi, name, dims) * scaling + origin

    changes = {"base": total("base"), "prediction": total("prediction")}
    if schema.is_sampled(phi):
        changes["stderr"] = schema.broadcast_coord(phi, "stderr") * abs(scaling)
    return schema.with_values(
        phi,
        edits.checked_values(phi) * scaling + 0.0,  # Adding 0 turns −0 into 0.
        unit="points",
        link=to_probability,
        higher_is_worse=xr.Variable("method", np.zeros(len(slopes), dtype=bool)),
        **changes,
    )


def _refusal(result: schema.ShapValues, link: links.Link) -> ValueError:
    """Why these values are no log-odds, with a way out that the caller has not just taken."""
    scale = result.record("scale")
    if scale == "delta":
        remedy = "Apply points to the result from before delta_probability."
    elif link.unscaled == links.SOFTMAX:
        remedy = "Explain a function that returns the log-odds of one class against the rest."
    elif scale == "link":
        remedy = (
            "No logistic curve leads from this score to a probability. A CalibratedClassifierCV "
            "has one with method='sigmoid' and ensemble=False, if it is fed log-odds. For any "
            "classifier, explain a function that returns the log-odds of its probability."
        )
    elif link == links.UNKNOWN:
        remedy = "If they are log-odds, import them with link='logistic'."
    else:
        scales = "scale='link'" if scale == "raw" else "scale='raw' or scale='link'"
        remedy = f"Explain a classifier that has a logistic link on {scales}."
    if scale != "delta":
        remedy += (
            " Where a function returns log-odds, say so with "
            "phi.assign_coords(link=('method', ['logistic']))."
        )
    return ValueError(
        f"Points need log-odds, but method {result.record('method')!r} has the unit "
        f"{result.record('unit')!r} and the link {result.record('link')!r}. {remedy}"
    )
