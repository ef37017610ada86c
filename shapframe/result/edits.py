"""Notice that xarray's arithmetic, masks or joins have left a result's coordinates behind."""

import numpy as np
import xarray as xr

from shapframe._types import Floats, Variable
from shapframe.errors import warn
from shapframe.result import schema

_TOLERANCE = 1e-4
"""The residual allowed, relative to the terms. A cast to float32 stays within it."""
_CHECKED_ROWS = 1_000
_RESCALED = (
    "as after arithmetic such as phi * 2, -phi or abs(phi). The result's unit, link, base, "
    "prediction and stderr are those from before. Apply verbs first, and arithmetic last."
)
_NO_LONGER_ADDITIVE = f"The base and the values no longer add up to the prediction, {_RESCALED}"


def rescaled_rows(phi: xr.DataArray) -> Variable | None:
    """Whether each row has stopped adding up, or None where its values never had to."""
    feature_count = phi.sizes["feature"]
    if (
        phi.attrs.get("n_features") != feature_count
        or not {"base", "prediction"} <= set(phi.coords)
        or ("partner" in phi.coords and phi.sizes.get("partner") != feature_count)
        or "delta" in schema.labels(phi, "scale")
    ):
        return None
    gap, size = schema.residuals(phi)
    return gap > _TOLERANCE * size


def is_rescaled(phi: xr.DataArray) -> bool:
    """Whether evenly spaced rows have stopped adding up. A lazy result is not computed."""
    if phi.chunks is not None:
        return False
    rows = rescaled_rows(phi.isel(sample=slice(None, None, len(phi) // _CHECKED_ROWS + 1)))
    return rows is not None and bool(rows.any())


def warn_if_rescaled(phi: xr.DataArray) -> None:
    """Warn of edited values, in a verb that shows them with their unit, base or standard error."""
    if is_rescaled(phi):
        warn(_NO_LONGER_ADDITIVE)
    elif (
        phi.chunks is None
        and schema.labels(phi, "scale") == ["delta"]
        and schema.labels(phi, "unit") == ["probability"]
        and (abs(phi.variable) > 1 + _TOLERANCE).any()
    ):
        warn(f"These changes in probability exceed 1, {_RESCALED}")


def checked_values(phi: xr.DataArray) -> Variable:
    """The values, with a warning if any row has stopped adding up. Lazy ones warn when computed."""
    if (rows := rescaled_rows(phi)) is None:
        return phi.variable
    return xr.apply_ufunc(_checked, phi.variable, rows, dask="parallelized", output_dtypes=[float])


def _checked(values: Floats, rescaled: Floats) -> Floats:
    if rescaled.any():
        warn(_NO_LONGER_ADDITIVE)
    return values


def warn_of_gaps(gaps: object, consequence: str) -> None:
    """Warn if any of these flags of a missing value is set."""
    if np.any(np.asarray(gaps)):
        warn(
            "The result holds NaN, as after `where`, `reindex` or joining results whose labels "
            f"differ. {consequence}"
        )
