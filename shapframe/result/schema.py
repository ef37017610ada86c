"""Read a result, or any selection of one."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Variable
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, aligned, require_name
from shapframe.errors import EfficiencyError, listing, require_choice
from shapframe.result import features
from shapframe.result.dtypes import as_stored
from shapframe.result.rows import label_index, row_index
from shapframe.solvers import is_sampler

DIMS = ("sample", "feature", "method")
_ORDER = ("sample", "feature", "partner", "method", "reference", "output")


def ensure_dims(phi: xr.DataArray) -> xr.DataArray:
    """A result with all three dimensions in order, also after a selection has dropped some."""
    if not isinstance(phi, xr.DataArray):
        raise TypeError(f"Expected a result of `explain`, not {type(phi).__name__}.")
    if lost := [dim for dim in DIMS if dim not in phi.coords and dim not in phi.dims]:
        raise ValueError(
            f"This array has no {listing(lost)} coordinate, so it is not a result of `explain` or "
            "a selection of one. Apply the verb before reducing, and select without drop=True."
        )
    for dim in DIMS:
        if dim not in phi.dims:
            label: Any = phi[dim].values[()]
            attrs = phi[dim].attrs
            phi = phi.drop_vars(dim).expand_dims(dim).assign_coords({dim: label_index([label])})
            phi[dim].attrs.update(attrs)
    return phi.transpose(*(dim for dim in _ORDER if dim in phi.dims), ...)


def labels(phi: xr.DataArray, dim: str) -> list[Any]:
    """The labels along a dimension, or the one that a selection left, or none."""
    return np.ravel(phi[dim].values).tolist() if dim in phi.coords else []


def require_distinct(phi: xr.DataArray, dim: str) -> None:
    if repeats := columns.repeated(labels(phi, dim)):
        raise features.repeated_labels(dim, repeats)


def require_one_unit(phi: xr.DataArray) -> None:
    """Refuse to pool rows whose values measure different things."""
    if "unit" in phi.coords:
        _constant_along(phi, "unit", ("method", "output"))


def _constant_along(phi: xr.DataArray, name: str, dims: tuple[Hashable, ...]) -> Variable:
    """A coordinate without the dimensions, other than these, that `concat` has given it."""
    coordinate = phi.coords.variables[name]
    if not (others := [dim for dim in coordinate.dims if dim not in dims]):
        return coordinate
    first = coordinate.isel(dict.fromkeys(others, 0))
    if not first.broadcast_equals(coordinate):
        raise ValueError(
            f"This result's {name!r} differs along {listing(others)}, as after joining results of "
            "different models or scales. Apply the verb to each, or join them along 'method'."
        )
    return first


def select(phi: xr.DataArray, method: Any = None, output: Any = None) -> xr.DataArray:
    """Narrow to some methods and outputs. One named output leaves no `output` dimension."""
    phi = ensure_dims(phi)
    for dim, wanted in (("method", method), ("output", output)):
        if wanted is None:
            continue
        present = labels(phi, dim)
        chosen = wanted if isinstance(wanted, list) else [wanted]
        for label in chosen:
            require_choice(dim, label, present)
            if dim in phi.dims and present.count(label) > 1:
                raise features.repeated_labels(dim, [label])
        positions = [present.index(label) for label in chosen]
        if dim in phi.dims:
            keeps_dim = dim == "method" or isinstance(wanted, list)
            phi = phi.isel({dim: positions if keeps_dim else positions[0]})
        elif set(present) - set(chosen):
            raise ValueError(
                f"Each row holds its own {dim}, so {listing(chosen)} cannot be chosen for all. "
                f"Choose rows instead: phi.isel(sample=phi.{dim} == ...)."
            )
    return phi


def broadcast_coord(
    phi: xr.DataArray, name: str, dims: tuple[Hashable, ...] | None = None
) -> Variable:
    """A coordinate broadcast over some of the result's dimensions, by default all."""
    if (
        name == "stderr"
        and name not in phi.coords
        and not any(map(is_sampler, labels(phi, "algorithm")))
    ):
        phi = phi.assign_coords(stderr=0.0)  # Exact values stay exact when they are summed.
    if name not in phi.coords:
        raise ValueError(
            f"This result has lost its {name!r} coordinate. Arithmetic between results and "
            "reductions drop it: apply the verb first."
        )
    dims = dims or phi.dims
    return _constant_along(phi, name, dims).set_dims({dim: phi.sizes[dim] for dim in dims})


def row_dims(phi: xr.DataArray) -> tuple[Hashable, ...]:
    """The dimensions along which `base` and `prediction` vary."""
    return tuple(dim for dim in phi.dims if dim not in ("feature", "partner"))


def per_method(phi: xr.DataArray, name: str) -> list[Any]:
    """A coordinate along `method`, as a list."""
    return broadcast_coord(phi, name, ("method",)).values.tolist()


def require_shapley(phi: xr.DataArray) -> None:
    """Refuse interaction values and contrasts where plain values are needed."""
    for dim, remedy in (("partner", ".sum('partner')"), ("reference", "`explain`")):
        if dim in phi.dims:
            raise ValueError(
                f"This needs Shapley values, but the result has a {dim!r} dimension. "
                f"Select one, or use {remedy}."
            )


def contrasts(phi: xr.DataArray, method: Any = None, output: Any = None) -> xr.DataArray:
    """One method's and output's contrasts, as (sample, feature, reference)."""
    phi = select_one(phi, method, output)
    if not phi.sizes.get("reference"):
        raise ValueError("This needs a result of `contrast`, with its 'reference' dimension.")
    return phi


def select_one(phi: xr.DataArray, method: Any = None, output: Any = None) -> xr.DataArray:
    """The result for a single method and output, without those dimensions."""
    phi = select(phi, method, output)
    for dim in ("method", "output"):
        if phi.sizes.get(dim, 1) != 1:
            require_distinct(phi, dim)
            raise ValueError(
                f"This needs one {dim}, but the result has {listing(labels(phi, dim))}. "
                f"Choose one with {dim}=."
            )
    return phi.isel({dim: 0 for dim in ("method", "output") if dim in phi.dims})


@dataclass(frozen=True)
class Slice:
    """One method's values for one output, as plain arrays and pandas objects."""

    phi: xr.DataArray

    @classmethod
    def of(cls, phi: xr.DataArray, method: Any = None, output: Any = None) -> "Slice":
        phi = select_one(phi, method, output)
        require_shapley(phi)
        return cls(phi)

    def __len__(self) -> int:
        return self.phi.sizes["sample"]

    @property
    def values(self) -> Floats:
        """(rows, features)"""
        return self.phi.values

    @property
    def stderr(self) -> Floats:
        """(rows, features)"""
        return broadcast_coord(self.phi, "stderr").values

    @property
    def base(self) -> Floats:
        return broadcast_coord(self.phi, "base", ("sample",)).values

    @property
    def prediction(self) -> Floats:
        return broadcast_coord(self.phi, "prediction", ("sample",)).values

    @property
    def index(self) -> "pd.Index[Any]":
        return row_index(self.phi)

    @property
    def features(self) -> list[Hashable]:
        return self.phi.get_index("feature").tolist()

    @property
    def higher_is_worse(self) -> bool:
        """Whether positive values are adverse. A result that does not say counts as False."""
        if "higher_is_worse" not in self.phi.coords or not len(self):
            return any(labels(self.phi, "higher_is_worse"))
        return bool(_constant_along(self.phi, "higher_is_worse", ()).values)

    def record(self, name: str) -> Any:
        """A scalar coordinate, such as "method", "scale", "unit" or "output"; None if absent.

        What differs between rows is listed as text, but a unit or a scale is refused.
        """
        if name in ("unit", "scale") and name in self.phi.coords:
            _constant_along(self.phi, name, ())
        distinct = list(dict.fromkeys(labels(self.phi, name)))
        return " or ".join(map(str, distinct)) if len(distinct) > 1 else next(iter(distinct), None)

    def rows(self, positions: Any) -> "Slice":
        """The rows at these positions."""
        return Slice(self.phi.isel(sample=positions))

    def position(self, feature: Hashable) -> int:
        return features.position(self.phi, feature)

    def column(self, feature: Hashable) -> Floats:
        """A feature's contribution in each row. Of a lazy result, nothing else is gathered."""
        return self.phi.variable[:, self.position(feature)].values

    def feature_values(self, feature: Hashable) -> "pd.Series[Any]":
        """A feature's value in each row, on a plain index."""
        return features.values_of(self.phi, feature)

    def feature_or_series(self, given: NameOrSeries, role: str) -> "pd.Series[Any]":
        """A feature's values, or those of a Series for these rows, on a plain index."""
        if not isinstance(given, pd.Series):
            require_name(given, role)
            return self.feature_values(given)
        values = aligned(given, self.index, role).reset_index(drop=True)
        return pd.Series(as_stored(values), name=role if given.name is None else given.name)


def residuals(phi: xr.DataArray) -> tuple[Variable, Variable]:
    """|base + Σφ − prediction| for each row, and the size of the terms in it."""
    summed = [dim for dim in ("feature", "partner") if dim in phi.dims]
    base, prediction = (
        broadcast_coord(phi, name, row_dims(phi)) for name in ("base", "prediction")
    )
    gap = abs(phi.variable.sum(summed, skipna=False) + base - prediction)
    return gap, abs(phi.variable).sum(summed) + abs(base) + abs(prediction)


def require_additive(phi: xr.DataArray, tol: float = 1e-6) -> None:
    """Raise unless base + Σφ is the prediction, to within `tol` of the size of the terms."""
    if "delta" in labels(phi, "scale"):
        raise EfficiencyError(
            "Probability effects (scale 'delta') do not add up to the prediction. For values "
            "that do, use explain(..., scale='probability')."
        )
    gap, size = residuals(phi)
    if not (gap <= tol * size).all():
        raise EfficiencyError(
            f"base + Σφ misses the prediction by up to {float(gap.max(skipna=False)):.3g}. Were "
            "features left out, or the values changed by arithmetic or masked? This needs "
            "all of them."
        )


def is_sampled(phi: xr.DataArray) -> bool:
    """Whether any value has a standard error. A lazy result is not computed to find out."""
    error = broadcast_coord(phi, "stderr")
    return error.chunks is not None or bool(any(error.values.strides) and error.values.any())


def with_values(phi: xr.DataArray, values: Variable | None = None, **changes: Any) -> xr.DataArray:
    """A result with new values or coordinates. A text holds for every method."""
    for name, change in changes.items():
        if isinstance(change, str):
            changes[name] = xr.Variable("method", np.array([change] * phi.sizes["method"]))
    data = phi.data.copy() if values is None else values.transpose(*phi.dims).data
    return phi.copy(deep=False, data=data).assign_coords(changes)


def with_polarity(phi: xr.DataArray) -> xr.DataArray:
    """A result with `higher_is_worse`, which older ones lack, so that all of them concatenate."""
    if "higher_is_worse" in phi.coords or not {"method", "unit"} <= set(phi.coords):
        return phi
    methods = phi.coords.variables["method"]
    return phi.assign_coords(higher_is_worse=(methods.dims, np.zeros(methods.shape, dtype=bool)))


def join_methods(parts: list[xr.DataArray]) -> xr.DataArray:
    """Results for the same rows and features, side by side."""
    if len(parts) == 1:
        return parts[0]
    return xr.concat(parts, "method", coords="minimal", compat="override", join="override")
