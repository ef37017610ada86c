"""Between ratios, which multiply, and their logarithms, which add up as any other values do.

Ratios have the scale "ratio" and a unit such as "odds ratio". Their logarithms have the scale
"link" and the unit "log odds ratio", by which a plot knows to draw them on a logarithmic axis.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from shapframe._types import Floats, Variable
from shapframe.core import links

_SCALE = "ratio"
_LARGEST_LOG = 700
_LOG_UNIT = re.compile(r"log ((?:\w+ )?ratio\b.*)", re.DOTALL)
_LINKS_OF_LOGS = {links.IDENTITY.name: links.EXP.name, links.ODDS.name: links.LOGISTIC.name}
_LINKS_OF_RATIOS = {of_logs: of_ratios for of_ratios, of_logs in _LINKS_OF_LOGS.items()}


def _distinct(phi: xr.DataArray, name: str) -> set[Any]:
    coordinate = phi.coords.variables.get(name)
    return set() if coordinate is None else set(coordinate.values.ravel().tolist())


def holds_ratios(phi: xr.DataArray) -> bool:
    """Whether the values are ratios. A result in which only some are is refused."""
    scales = _distinct(phi, "scale")
    if _SCALE in scales and len(scales) > 1:
        raise ValueError(
            "This result joins ratios, which multiply, with values that add up. Choose one kind "
            "with method=, or join the results first and apply `ratios` to the whole."
        )
    return _SCALE in scales


def ratio_unit(phi: xr.DataArray) -> str | None:
    """What the values are the logarithms of, such as "odds ratio", if that is ratios."""
    matches = [_LOG_UNIT.fullmatch(str(unit)) for unit in _distinct(phi, "unit")]
    units = [match[1] for match in matches if match]
    if not units or len(units) < len(matches):
        return None
    return units[0] if len(units) == 1 else "ratio"


def of(phi: xr.DataArray) -> xr.DataArray:
    """The logarithms of a result of `ratios`. Any other result stays as it is."""
    if not holds_ratios(phi):
        return phi
    return _converted(
        phi,
        _logarithm,
        lambda stderr, _: stderr / phi.variable,
        scale=lambda _: "link",
        unit="log {}".format,
        link=lambda name: _LINKS_OF_LOGS.get(name, links.UNKNOWN.name),
    )


def exponentiated(logs: xr.DataArray) -> xr.DataArray:
    """The ratios of which these are the logarithms."""
    return _converted(
        logs,
        _exponential,
        lambda stderr, ratios: stderr * ratios,
        scale=lambda _: _SCALE,
        unit=lambda unit: unit.removeprefix("log "),
        link=lambda name: _LINKS_OF_RATIOS.get(name, links.UNKNOWN.name),
    )


def _converted(
    phi: xr.DataArray,
    function: Callable[[Floats], Floats],
    first_order_error: Callable[[Variable, Variable], Variable],
    **renamings: Callable[[str], str],
) -> xr.DataArray:
    """Apply a function to the values and the totals. The error is given the new values too."""

    def applied(numbers: Variable) -> Variable:
        return xr.apply_ufunc(function, numbers, dask="parallelized", output_dtypes=[float])

    known, values = phi.coords.variables, applied(phi.variable)
    changes = {name: applied(known[name]) for name in ("base", "prediction") if name in known}
    if "stderr" in known and (known["stderr"].chunks is not None or known["stderr"].values.any()):
        changes["stderr"] = first_order_error(known["stderr"], values).transpose(*phi.dims)
    for name in renamings.keys() & known.keys():
        texts = [renamings[name](str(text)) for text in known[name].values.flat]
        changes[name] = xr.Variable(known[name].dims, np.reshape(texts, known[name].shape))
    return phi.copy(deep=False, data=values.data).assign_coords(changes)


def _exponential(logs: Floats) -> Floats:
    if (np.abs(logs) > _LARGEST_LOG).any():
        raise ValueError(
            f"These values reach {np.nanmax(np.abs(logs)):.3g}, and the ratio of one beyond "
            f"±{_LARGEST_LOG} is too extreme for a float. Are they logarithms or log-odds?"
        )
    return np.exp(logs)


def _logarithm(ratios: Floats) -> Floats:
    if (ratios < 0).any():
        raise ValueError(
            "These ratios hold negative values, as after arithmetic such as np.log(phi) or "
            "phi - 1. Apply verbs first, and arithmetic last."
        )
    return np.log(ratios)
