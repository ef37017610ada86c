"""Collect the solvers' arrays into a result."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Variable
from shapframe._version import __version__
from shapframe.algorithms.value_function import Attribution
from shapframe.core.links import Link
from shapframe.core.players import Players
from shapframe.result.coordinates import (
    axis_coordinates,
    construct,
    label_index,
    unconverted_variable,
)
from shapframe.result.features import feature_coordinates
from shapframe.result.schema import DIM_ORDER, link_coordinates
from shapframe.runtime.memory import require_room


class MethodRecord(NamedTuple):
    """The coordinates along `method`."""

    explainer: str
    scale: str
    link: Link
    unit: str
    algorithm: str
    conditioner: str = ""
    background_size: int = 0
    background_fingerprint: str = ""
    seed: int = 0
    higher_is_worse: bool = False


class Outputs(NamedTuple):
    """The classes or targets that a result explains."""

    labels: Sequence[Hashable]
    axis: bool
    """Whether the result has an `output` dimension."""
    named: bool
    """Without one, whether a scalar `output` says which is meant."""


class Axis(NamedTuple):
    """A further dimension of the values."""

    name: str
    coordinates: xr.Coordinates

    @classmethod
    def of_partners(cls, names: Sequence[Hashable]) -> "Axis":
        return cls("partner", xr.Coordinates({"partner": label_index(names)}))

    @classmethod
    def of_references(cls, background: pd.DataFrame, weights: Floats | None = None) -> "Axis":
        coordinates = axis_coordinates(background.index, "reference")
        if weights is not None:
            coordinates = coordinates.assign(reference_weight=("reference", weights))
        return cls("reference", coordinates)

    @property
    def size(self) -> int:
        return self.coordinates.sizes[self.name]


_REMEDIES = {
    "partner": ", or fewer features with only=.",
    "reference": ", or pass a smaller background.",
}


def label_axes(players: Players, methods: list[MethodRecord], outputs: Outputs) -> xr.Coordinates:
    """The coordinates that are the same for any rows. They are slow to make."""
    axes: dict[Hashable, Any] = {
        "feature": label_index(players.names),
        "method": label_index(method.explainer for method in methods),
    }
    for name, per_method in zip(MethodRecord._fields, zip(*methods, strict=True), strict=True):
        if name == "link":
            axes |= link_coordinates(per_method)
        else:
            axes[name] = xr.Variable("method", np.array(per_method))
    if outputs.axis:
        axes["output"] = label_index(outputs.labels)
    elif outputs.named:
        axes["output"] = xr.Variable("output", label_index(outputs.labels))[0]
    return xr.Coordinates(axes)


class Assembly:
    """A result being filled. Rows are the fastest axis in memory, as the kernels write them."""

    def __init__(
        self,
        frame: pd.DataFrame,
        players: Players,
        methods: list[MethodRecord],
        outputs: Outputs,
        axis: Axis | None = None,
        labels: xr.Coordinates | None = None,
    ) -> None:
        self.labels = label_axes(players, methods, outputs) if labels is None else labels
        self.frame, self.players, self.outputs = frame, players, outputs
        leading = (len(outputs.labels), len(methods))
        self.axes = [axis] if axis else []
        shape = (*leading, *(axis.size for axis in self.axes), len(players), len(frame))
        remedy = "Explain fewer rows at a time" + (_REMEDIES[axis.name] if axis else ".")
        require_room(tuple(n for n in shape[::-1] if n != 1), "The result", remedy, copies=2)
        self.values = np.empty(shape)
        self.prediction = np.empty((*leading, len(frame)))
        self.base_axes = [axis for axis in self.axes if axis.name == "reference"]
        self.base = np.empty((*leading, *(axis.size for axis in self.base_axes), len(frame)))
        self.stderr: Floats | None = None
        self.converged = np.ones((len(methods), len(frame)), dtype=bool)
        self.attrs: dict[str, Any] = {"version": __version__, "n_features": len(players)}

    def put(self, method: int, rows: slice, solution: Attribution, copy: bool = True) -> None:
        """Fill in some rows. Without `copy`, values that fill the whole result are not copied."""
        if not copy and solution.values[:, None].shape == self.values.shape:
            self.values = solution.values[:, None]
        else:
            self.values[:, method, ..., rows] = solution.values
        self.base[:, method, ..., rows] = solution.base
        self.prediction[:, method, rows] = solution.prediction
        if solution.stderr is not None:
            if self.stderr is None:
                self.stderr = np.zeros(self.values.shape)
            self.stderr[:, method, ..., rows] = solution.stderr
        if solution.converged is not None:
            self.converged[method, rows] = solution.converged

    def _variable(self, dims: tuple[str, ...], array: Floats) -> Variable:
        dims, array = ((*dims, "output"), array.T) if self.outputs.axis else (dims, array[0].T)
        order = sorted(dims, key=DIM_ORDER.index)
        return xr.Variable(order, array.transpose([dims.index(dim) for dim in order]))

    def finish(self) -> xr.DataArray:
        dims = ("sample", "feature", *(axis.name for axis in self.axes), "method")
        by_row = ("sample", "method")
        base_dims = ("sample", *(axis.name for axis in self.base_axes), "method")
        stderr = np.broadcast_to(0.0, self.values.shape) if self.stderr is None else self.stderr
        coordinates: dict[Hashable, Variable] = {
            "base": self._variable(base_dims, self.base),
            "prediction": self._variable(by_row, self.prediction),
            "stderr": self._variable(dims, stderr),
            "converged": xr.Variable(by_row, self.converged.T),
        }
        # The labels serve every result of an explainer, so each result gets copies.
        coordinates |= {
            name: unconverted_variable(variable.dims, variable.values.copy())
            for name, variable in self.labels.variables.items()
            if variable.dims == ("method",) and name != "method"
        }
        if self.outputs.named and not self.outputs.axis:
            coordinates["output"] = self.labels.variables["output"].copy()
        coordinates |= feature_coordinates(self.frame, self.players)
        indexed = [axis_coordinates(self.frame.index), self.labels]
        indexed += [axis.coordinates for axis in self.axes]
        return construct(self._variable(dims, self.values), indexed, coordinates, self.attrs)
