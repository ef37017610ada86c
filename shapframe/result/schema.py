"""Read a result, or any selection of one."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Variable
from shapframe.core import columns, links
from shapframe.core.links import Link
from shapframe.errors import EfficiencyError, listing, require_choice
from shapframe.result import features, log_ratios
from shapframe.result.coordinates import label_index, row_index, unconverted_variable
from shapframe.solvers import is_sampler

DIMS = ("sample", "feature", "method")
DIM_ORDER = ("sample", "feature", "partner", "method", "reference", "output")


def ensure_dims(phi: xr.DataArray) -> xr.DataArray:
    """A result with all three dimensions in order, also after a selection has dropped some."""
    if not isinstance(phi, xr.DataArray):
        is_in_spark = columns.partitioned_by(phi) == "Spark"
        remedy = " Bring it from Spark into memory with from_spark." * is_in_spark
        raise TypeError(f"Expected a result of `explain`, not {type(phi).__name__}.{remedy}")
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
    order = [*(d for d in DIM_ORDER if d in phi.dims), *(d for d in phi.dims if d not in DIM_ORDER)]
    layouts = {phi.dims, *(coordinate.dims for coordinate in phi.coords.variables.values())}
    if all(list(dims) == sorted(dims, key=order.index) for dims in layouts):
        return phi.copy(deep=False)  # `transpose` takes a millisecond to change nothing.
    return phi.transpose(*order)


def labels(phi: xr.DataArray, dim: str) -> list[Any]:
    """The labels along a dimension, or the one that a selection left, or none."""
    return np.ravel(phi[dim].values).tolist() if dim in phi.coords else []


def require_distinct(phi: xr.DataArray, dim: str) -> None:
    """Refuse a result whose labels along this dimension repeat."""
    if repeats := columns.repeated(labels(phi, dim)):
        raise features.repeated_labels(dim, repeats)


def require_one_unit(phi: xr.DataArray) -> None:
    """Refuse to pool rows whose values measure different things."""
    if "unit" in phi.coords:
        _constant_along(phi, "unit", ("method", "output"))


def _constant_along(phi: xr.DataArray, name: str, dims: tuple[Hashable, ...]) -> Variable:
    """A coordinate along these dimensions only.

    `concat` may have spread it along others. If it varies along those, it is refused.
    """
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
    """As `select_as_stored`, but ratios come as their logarithms, so any verb may add values."""
    return log_ratios.of(select_as_stored(phi, method, output))


def select_as_stored(phi: xr.DataArray, method: Any = None, output: Any = None) -> xr.DataArray:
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
    is_lost_error = name == "stderr" and name not in phi.coords
    if is_lost_error and not any(map(is_sampler, labels(phi, "algorithm"))):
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


def link_coordinates(method_links: Sequence[Link]) -> dict[Any, Variable]:
    """The coordinates that record each method's link: its short name, and any parameters as JSON.

    The JSON is held as objects, so joining results along `sample` repeats a pointer, not a table.
    """
    texts = [json.dumps(links.to_json(link)) if link.parameters else "" for link in method_links]
    return {
        "link": xr.Variable("method", np.array([link.name for link in method_links])),
        "link_parameters": unconverted_variable(("method",), np.array(texts, dtype=object)),
    }


def links_of(phi: xr.DataArray) -> list[Link]:
    """Each method's link."""
    names = per_method(phi, "link")
    has_parameters = "link_parameters" in phi.coords
    texts = per_method(phi, "link_parameters") if has_parameters else [""] * len(names)
    return list(map(_recorded_link, names, texts))


def _recorded_link(name: object, parameters: object) -> Link:
    """The link of these two coordinates. A name that the user has assigned outranks the JSON."""
    if parameters and isinstance(parameters, str):
        link = links.from_json(json.loads(parameters))
        if link.name == name:
            return link
    return links.named(str(name))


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
    return _only_slice(select(phi, method, output))


def _only_slice(phi: xr.DataArray) -> xr.DataArray:
    for dim in ("method", "output"):
        if phi.sizes.get(dim, 1) != 1:
            require_distinct(phi, dim)
            raise ValueError(
                f"This needs one {dim}, but the result has {listing(labels(phi, dim))}. "
                f"Choose one with {dim}=."
            )
    return phi.isel({dim: 0 for dim in ("method", "output") if dim in phi.dims})


@dataclass(frozen=True)
class ShapValues:
    """One method's values for one output, as plain arrays and pandas objects."""

    phi: xr.DataArray

    @classmethod
    def of(cls, phi: xr.DataArray, method: Any = None, output: Any = None) -> "ShapValues":
        """Select the method and the output. Each may be left out if the result has only one."""
        phi = select_one(phi, method, output)
        require_shapley(phi)
        return cls(phi)

    @classmethod
    def as_stored(cls, phi: xr.DataArray, method: Any = None, output: Any = None) -> "ShapValues":
        """As `of`, but ratios stay ratios."""
        phi = _only_slice(select_as_stored(phi, method, output))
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

    @property
    def link(self) -> Link:
        """What leads from these values to the response. It is unknown if the rows disagree."""
        names, texts = (set(labels(self.phi, name)) for name in ("link", "link_parameters"))
        if len(names) != 1 or len(texts) > 1:
            return links.UNKNOWN
        return _recorded_link(names.pop(), next(iter(texts), ""))

    def record(self, name: str) -> Any:
        """A scalar coordinate, such as "method", "scale", "unit" or "output"; None if absent.

        What differs between rows is listed as text, but a unit or a scale is refused.
        """
        if name in ("unit", "scale") and name in self.phi.coords:
            _constant_along(self.phi, name, ())
        distinct = list(dict.fromkeys(labels(self.phi, name)))
        return " or ".join(map(str, distinct)) if len(distinct) > 1 else next(iter(distinct), None)

    def rows(self, positions: Any) -> "ShapValues":
        """The rows at these positions."""
        return ShapValues(self.phi.isel(sample=positions))

    def position(self, feature: Hashable) -> int:
        return features.position(self.phi, feature)

    def column(self, feature: Hashable) -> Floats:
        """A feature's contribution in each row. Of a lazy result, nothing else is gathered."""
        return self.phi.variable[:, self.position(feature)].values

    def feature_values(self, feature: Hashable) -> "pd.Series[Any]":
        """A feature's value in each row, on a plain index."""
        return features.values_of(self.phi, feature)


def residuals(phi: xr.DataArray) -> tuple[Variable, Variable]:
    """|base + Σφ − prediction| for each row, and the size of the terms in it."""
    summed = [dim for dim in ("feature", "partner") if dim in phi.dims]
    base = broadcast_coord(phi, "base", row_dims(phi))
    prediction = broadcast_coord(phi, "prediction", row_dims(phi))
    gap = abs(phi.variable.sum(summed, skipna=False) + base - prediction)
    size = abs(phi.variable).sum(summed) + abs(base) + abs(prediction)
    # A ratio near 1 is rounded as 1 is, however small its logarithm.
    return gap, size + 1 if log_ratios.ratio_unit(phi) else size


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
    """A result with new values or coordinates. A string is repeated for every method.

    `link` takes a `Link` for each method.
    """
    if "link" in changes:
        changes |= link_coordinates(changes["link"])
    for name, change in changes.items():
        if isinstance(change, str):
            changes[name] = xr.Variable("method", np.array([change] * phi.sizes["method"]))
    data = phi.data.copy() if values is None else values.transpose(*phi.dims).data
    return phi.copy(deep=False, data=data).assign_coords(changes)


def upgraded(phi: xr.DataArray) -> xr.DataArray:
    """A loaded result with the coordinates that earlier versions lacked, so that all concatenate.

    Those versions spelt out a link's parameters in its name.
    """
    phi = features.with_stored_as(phi)
    if not {"method", "unit"} <= set(phi.coords):
        return phi
    added: dict[Hashable, Variable] = {}
    if "higher_is_worse" not in phi.coords:
        methods = phi.coords.variables["method"]
        added["higher_is_worse"] = xr.Variable(methods.dims, np.zeros(methods.shape, dtype=bool))
    if "link" in phi.coords and "link_parameters" not in phi.coords:
        names = phi.coords.variables["link"]
        positions, distinct = pd.factorize(names.values.ravel(), use_na_sentinel=False)
        known = list(map(_spelt_out, map(str, distinct)))
        for key, variable in link_coordinates(known).items():
            values = variable.values[positions].reshape(names.shape)
            added[key] = unconverted_variable(names.dims, values)
    return phi.assign_coords(added) if added else phi


def _spelt_out(name: str) -> Link:
    """The link of a released name. One that cannot be restored keeps its name."""
    link = links.named(name)
    return replace(link, kind=name) if link == links.UNKNOWN else link


def join_methods(parts: list[xr.DataArray]) -> xr.DataArray:
    """Results for the same rows and features, side by side."""
    if len(parts) == 1:
        return parts[0]
    return xr.concat(parts, "method", coords="minimal", compat="override", join="override")
