"""Lazy results, whose rows lie in the blocks of Dask arrays."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from shapframe._types import Variable
from shapframe.core.players import Players
from shapframe.errors import import_extra
from shapframe.result import features
from shapframe.result.coordinates import (
    axis_coordinates,
    construct,
    label_index,
    unconverted_variable,
)
from shapframe.result.schema import ShapValues
from shapframe.runtime.progress import progress_bar

Verb = TypeVar("Verb", bound=Callable[..., Any])
Block = dict[Hashable, NDArray[Any]]
"""Some rows' arrays, by the names of their coordinates."""

_VALUES = "phi"
_SOLVED = ("base", "prediction", "stderr", "converged")


def gathers(verb: Verb) -> Verb:
    """Compute a lazy result before the verb reads it, or each array would explain the rows anew."""

    @wraps(verb)
    def gathering(phi: xr.DataArray, *args: Any, **kwargs: Any) -> Any:
        if isinstance(phi, xr.DataArray) and phi.chunks is not None:
            with progress_bar(None, "Computing"):
                phi = phi.compute()
        return verb(phi, *args, **kwargs)

    return cast(Verb, gathering)


def solved_block(phi: xr.DataArray) -> Block:
    """The arrays of a partition's result that take a solver to compute."""
    return {_VALUES: phi.data} | {name: phi.coords.variables[name].data for name in _SOLVED}


def described_block(frame: pd.DataFrame, players: Players) -> Block:
    """The feature values of a partition, which can be read without explaining it."""
    coordinates = features.feature_coordinates(frame, players)
    return {name: variable.data for name, variable in coordinates.items()}


def assemble(
    template: xr.DataArray, index: "pd.Index[Any]", solved: Any, described: Any
) -> xr.DataArray:
    """A result like `template`, which has no rows, from Dask arrays of the two kinds of block."""
    axes = {dim: template.get_index(dim) for dim in template.dims if dim != "sample"}
    coordinates = {
        name: _stacked(solved if name in _SOLVED else described, name, variable)
        if "sample" in variable.dims
        else variable
        for name, variable in template.coords.variables.items()
        if name not in template.xindexes
    }
    indexed = [axis_coordinates(index), xr.Coordinates(axes)]
    values = _stacked(solved, _VALUES, template.variable)
    return construct(values, indexed, coordinates, template.attrs)


def _stacked(blocks: Any, name: Hashable, like: Variable) -> Variable:
    data = blocks.map_blocks(
        partial(_take, name, like.dtype),
        new_axis=list(range(1, like.ndim)),
        chunks=(*blocks.chunks, *((size,) for size in like.shape[1:])),
        meta=np.empty((0,) * like.ndim, like.dtype),
    )
    return xr.Variable(like.dims, data, like.attrs)


def _take(name: Hashable, dtype: np.dtype[Any], block: Block) -> NDArray[Any]:
    return block[name].astype(dtype, copy=False)


def block_sizes(selection: ShapValues) -> tuple[int, ...]:
    """The rows in each block. A result in memory is one block."""
    return selection.phi.variable.chunksizes.get("sample", (len(selection),))


def contribution_blocks(selection: ShapValues, feature: Hashable) -> list[Any]:
    """`selection.column(feature)` of each block, delayed."""
    return delayed_blocks(selection, selection.phi.variable[:, selection.position(feature)])


def value_blocks(selection: ShapValues, feature: Hashable) -> list[Any]:
    """`selection.feature_values(feature)` of each block, delayed."""
    import dask

    coordinates = selection.phi.isel(feature=selection.position(feature)).coords.variables
    names = ["value", *features.keys(selection.phi, feature)]
    attrs = {name: coordinates[name].attrs for name in names if name in coordinates}
    stored_as = features.stored_as(selection.phi, feature)
    read = dask.delayed(partial(_values, feature, stored_as, attrs))
    parts = [delayed_blocks(selection, coordinates[name]) for name in attrs]
    return [read(*block) for block in zip(block_sizes(selection), *parts, strict=True)]


def delayed_blocks(selection: ShapValues, variable: Variable) -> list[Any]:
    """The variable's part for each block of rows, delayed."""
    by_row = variable.set_dims({"sample": len(selection), **variable.sizes})
    chunks = dict.fromkeys(by_row.dims, -1) | {"sample": block_sizes(selection)}
    chunked: Any = by_row.chunk(chunks).data
    # Optimising each array apart would fuse, and so repeat, the tasks that they share.
    return chunked.to_delayed(optimize_graph=False).ravel().tolist()


def map_blocks(function: Callable[..., Any], *blocks: Sequence[Any]) -> list[Any]:
    """The function of each block's parts, computed now."""
    dask = import_extra("dask", "dask")
    return list(dask.compute(*map(dask.delayed(function), *blocks)))


def _values(
    feature: Hashable, stored_as: str, attrs: dict[str, Any], size: int, *arrays: NDArray[Any]
) -> "pd.Series[Any]":
    coordinates: dict[Hashable, Variable] = {
        name: unconverted_variable(("sample",), array, attrs[name])
        for name, array in zip(attrs, arrays, strict=True)
    }
    coordinates["stored_as"] = xr.Variable("feature", [stored_as])
    blank = xr.Variable(("sample", "feature"), np.broadcast_to(0.0, (size, 1)))
    axis = xr.Coordinates({"feature": label_index([feature])})
    return features.values_of(construct(blank, [axis], coordinates, {}), feature)
