"""A result as a Spark DataFrame, and back. Importing this loads PySpark.

A row of the result is a line of the frame. Each further dimension is a level of nested structs,
with a field for each label, except that references are a list. What does not depend on the rows is
in the metadata of the column `phi`, which Spark keeps through selections, joins and Parquet files.
"""

import json
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from numpy.typing import NDArray

from shapframe.binding import arrow_batches
from shapframe.binding.prepared import PreparedExplainer
from shapframe.binding.spark_frames import BATCH_ROWS, Selection, empty_batch, mapped, reduced
from shapframe.binding.tasks import Answer, Task, keyed
from shapframe.core import links
from shapframe.core.files import labels as codec
from shapframe.core.players import Players
from shapframe.errors import listing
from shapframe.result import schema
from shapframe.result.assembly import Assembly, Axis, MethodRecord, Outputs
from shapframe.result.coordinates import row_index

_METADATA, _VERSION = "shapframe", 1
_BATCH_VALUES = 1 << 22
_EXACT, _SAMPLED = ("base", "prediction", "phi"), ("stderr", "converged")


def explain_lazily(
    frame: Any,
    prepared: PreparedExplainer,
    n_jobs: int | None,
    keys: Sequence[Hashable],
    example: pd.DataFrame | None,
) -> Any:
    """A lazy frame of the keys, the result's arrays, and the features' values.

    `example` shows the dtypes, if there is no background to do so.
    """
    selection = Selection.for_schema(frame, prepared.schema, (), example)
    is_exact = all(solver.exact for solver in prepared.solvers.values())
    names = [*_EXACT, *(() if is_exact else _SAMPLED)]
    template = prepared.assembly(pd.DataFrame(columns=prepared.players.columns)).finish()
    layout = Layout.of(template, prepared.players, selection.example, [*keys], names)
    batch_rows = min(BATCH_ROWS, _BATCH_VALUES // int(np.prod(template.shape[1:])) + 1)
    task = Task(partial(_explained, prepared, selection, names), n_jobs)
    result = mapped(frame, selection, keys, task, batch_rows)
    return result.withMetadata("phi", {_METADATA: layout.text})


def _explained(
    prepared: PreparedExplainer, selection: Selection, names: list[str], batch: Any
) -> tuple[dict[str, Any], None]:
    rows = prepared.schema.frame(selection.rows(batch))
    # The result's algorithm was laid out before any partition was read.
    phi = prepared.solve(rows, progress=False, may_fall_back=False)
    arrays = {}
    for name in names:
        variable = phi.variable if name == "phi" else phi.coords.variables[name]
        arrays[name] = _nested(variable.values, _levels(phi, variable.dims))
    features = prepared.players.columns
    values = [batch[selection.names.index(name)].combine_chunks() for name in features]
    return arrays | {"value": pa.StructArray.from_arrays(values, features)}, None


Level = list[str] | int | None
"""The fields of a struct, the length of a list, or None for a lone method, which has no level."""


def _levels(phi: xr.DataArray, dims: Sequence[Hashable]) -> list[Level]:
    levels: dict[Hashable, Level] = {dim: list(map(str, phi.get_index(dim))) for dim in dims[1:]}
    if "reference" in levels:
        levels["reference"] = phi.sizes["reference"]
    if phi.sizes["method"] == 1:
        levels["method"] = None
    return list(levels.values())


def _nested(values: NDArray[Any], levels: list[Level]) -> Any:
    if not levels:
        return pa.array(values)
    level, *rest = levels
    if level is None:
        return _nested(values[:, 0], rest)
    if isinstance(level, int):
        entries = _nested(values.reshape(len(values) * level, *values.shape[2:]), rest)
        return pa.ListArray.from_arrays(np.arange(len(values) + 1, dtype=np.int32) * level, entries)
    return pa.StructArray.from_arrays(
        [_nested(part, rest) for part in values.swapaxes(0, 1)], level
    )


def _unnested(array: Any, levels: list[Level]) -> NDArray[Any]:
    if not levels:
        return array.to_numpy(zero_copy_only=False)
    level, *rest = levels
    if level is None:
        return _unnested(array, rest)[:, None]
    if isinstance(level, int):
        entries = _unnested(pc.list_flatten(array), rest)
        return entries.reshape(len(array), level, *entries.shape[1:])
    return np.stack([_unnested(part, rest) for part in _fields(array, level)], axis=1)


def _fields(array: Any, names: Sequence[Any]) -> list[Any]:
    present = [field.name for field in array.type] if pa.types.is_struct(array.type) else []
    if lost := [name for name in names if name not in present]:
        raise ValueError(
            f"This result has lost the fields {listing(lost, 8)}. Keep its structs as they are, "
            "and select features after from_spark."
        )
    return [pc.struct_field(array, [present.index(name)]) for name in names]


@dataclass(frozen=True)
class Layout:
    """All of a result but its rows, as JSON."""

    text: str

    @classmethod
    def of(
        cls,
        template: xr.DataArray,
        players: Players,
        example: pd.DataFrame,
        keys: list[Hashable],
        arrays: list[str],
    ) -> "Layout":
        methods = {name: schema.per_method(template, name) for name in MethodRecord._fields}
        methods["link"] = [json.dumps(links.to_json(link)) for link in schema.links_of(template)]
        content = {
            "keys": keys,
            "arrays": arrays,
            "players": players.members,
            "methods": methods,
            "outputs": schema.labels(template, "output"),
            "has_output_axis": "output" in template.dims,
            "partners": schema.labels(template, "partner"),
            "dtypes": {name: _described(dtype) for name, dtype in example.dtypes.items()},
            "attrs": dict(template.attrs),
        }
        if "reference" in template.dims:
            index = row_index(template, "reference")
            weights = schema.labels(template, "reference_weight")
            content["references"] = (index.tolist(), list(index.names), weights)
        return cls(json.dumps({"version": _VERSION, "content": codec.to_json(content)}))

    @classmethod
    def read(cls, result: Any) -> "Layout":
        texts = [field.metadata.get(_METADATA) for field in result.schema if field.name == "phi"]
        if len(texts) != 1 or texts[0] is None:
            raise ValueError(
                "This Spark DataFrame is not a result of `explain`, or it has lost the metadata of "
                "its column 'phi', as after renaming or rebuilding that column, or in a CSV file."
            )
        if json.loads(texts[0])["version"] > _VERSION:
            raise ValueError("This result was written by a newer shapframe. Upgrade to read it.")
        return cls(texts[0])

    @property
    def content(self) -> dict[str, Any]:
        return codec.from_json(json.loads(self.text)["content"])

    def selection(self, result: Any, also: Sequence[Hashable] = ()) -> Selection:
        """The result's columns, with the keys and the features' values if it still has them."""
        content = self.content
        keys = content["keys"] if set(content["keys"]) <= set(result.columns) else []
        values = ["value"] * ("value" in result.columns)
        further = [name for name in also if name in result.columns and name != "value"]
        return Selection.of(
            result, [*dict.fromkeys([*content["arrays"], *values, *keys, *further])]
        )

    def result(self, selection: Selection, batch: Any) -> xr.DataArray:
        """The rows of a batch as a DataArray. Any columns beside the result's own are its index."""
        content, arrays = self.content, dict(zip(selection.names, batch.columns, strict=True))
        players, n_rows = Players(content["players"]), batch.num_rows
        own = {name: arrays.pop(name) for name in content["arrays"]}
        if "value" in arrays:
            example = pd.DataFrame({k: _example(*v) for k, v in content["dtypes"].items() if v})
            values = _fields(arrays.pop("value"), players.columns)
            rows = arrow_batches.as_frame(values, players.columns, example, n_rows)
        else:
            rows = pd.DataFrame(np.nan, range(n_rows), players.columns)
        if arrays:
            keys = arrow_batches.as_frame([*arrays.values()], [*arrays], pd.DataFrame(), n_rows)
            rows.index = keyed(keys, [*arrays]).index
        phi = _assembly(content, rows, players).finish()
        filled = {}
        for name, array in own.items():
            dims = phi.dims if name == "phi" else phi[name].dims
            filled[name] = xr.Variable(dims, _unnested(array, _levels(phi, dims)))
        return phi.copy(deep=False, data=filled.pop("phi").data).assign_coords(filled)


def _assembly(content: dict[str, Any], rows: pd.DataFrame, players: Players) -> Assembly:
    methods = content["methods"]
    methods["link"] = [links.from_json(json.loads(text)) for text in methods["link"]]
    by_method = zip(*methods.values(), strict=True)
    records = [MethodRecord(**dict(zip(methods, record, strict=True))) for record in by_method]
    labels = content["outputs"]
    outputs = Outputs(labels or [None], content["has_output_axis"], bool(labels))
    axis = Axis.of_partners(content["partners"]) if content["partners"] else None
    if "references" in content:
        labels, names, weights = content["references"]
        references = pd.DataFrame(index=pd.Index(labels, tupleize_cols=len(names) > 1))
        axis = Axis.of_references(
            references.rename_axis(names), np.array(weights) if weights else None
        )
    assembly = Assembly(rows, players, records, outputs, axis)
    assembly.attrs.update(content["attrs"])
    return assembly


def _described(dtype: Any) -> tuple[str, Any] | None:
    """What a result keeps of a feature's dtype, and Spark does not."""
    if isinstance(dtype, pd.CategoricalDtype):
        return "order", dtype.categories.tolist() if dtype.ordered else []
    return ("zone", codec.zone_name(dtype.tz)) if isinstance(dtype, pd.DatetimeTZDtype) else None


def _example(kind: str, detail: Any) -> "pd.Series[Any]":
    if kind == "zone":
        return pd.Series(dtype=pd.DatetimeTZDtype("us", detail))
    return pd.Series(dtype=pd.CategoricalDtype(detail, ordered=bool(detail)))


def head(result: Any) -> xr.DataArray:
    """The result without rows. Nothing is read."""
    layout = Layout.read(result)
    selection = layout.selection(result)
    return layout.result(selection, empty_batch(selection.applied_to(result)))


def collected(result: Any) -> xr.DataArray:
    """The whole result, in memory."""
    layout = Layout.read(result)
    selection = layout.selection(result)
    return layout.result(selection, selection.applied_to(result).toArrow())


def summaries(
    result: Any, function: Callable[[xr.DataArray], Answer], also: Sequence[Hashable] = ()
) -> list[Answer]:
    """The function's answer for each batch of a result. Columns in `also` join its index."""
    layout = Layout.read(result)
    selection = layout.selection(result, also)
    task = Task(partial(_summary, function, layout, selection), None)
    return reduced(selection.applied_to(result), task)


def _summary(
    function: Callable[[xr.DataArray], Answer], layout: Layout, selection: Selection, batch: Any
) -> Answer:
    return function(layout.result(selection, batch))
