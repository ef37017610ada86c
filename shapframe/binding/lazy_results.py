"""The Shapley values of a Dask DataFrame, as a lazy result. Importing this loads Dask.

The frame is read once for the shape of the result. Feature values have tasks of their own, so
reading them explains nothing.
"""

import zlib
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.highlevelgraph import HighLevelGraph

from shapframe.binding.dask_frames import selected, shared
from shapframe.binding.prepared import PreparedExplainer
from shapframe.binding.tasks import Task, keyed
from shapframe.core import columns
from shapframe.core.players import Players
from shapframe.result import lazy

_OPAQUE = np.empty(0, dtype=object)
"""The `meta` of a Dask array along the rows whose blocks are frames or dicts."""


class PartitionInfo(NamedTuple):
    """What must be known of a partition before the result can be laid out."""

    labels: "pd.Index[Any]"
    head: pd.DataFrame
    """No rows, only the dtypes."""
    examples: dict[Hashable, list[Any]]
    """For each object column, a value of each type in it."""
    digest: int

    @classmethod
    def of(cls, partition: pd.DataFrame) -> "PartitionInfo":
        examples = {
            name: list({type(value): value for value in values.dropna()}.values())
            for name, values in partition.items()
            if values.dtype == object
        }
        return cls(partition.index, partition.iloc[:0].copy(), examples, _digest(partition))


def explain_lazily(
    frame: Any, prepared: PreparedExplainer, n_jobs: int | None, keys: Sequence[Hashable] = ()
) -> xr.DataArray:
    """A result with a chunk for each partition that has rows."""
    partitions = selected(frame, prepared.schema, keys).to_delayed()
    if keys:
        partitions = list(map(dask.delayed(partial(keyed, keys=keys)), partitions))
    infos = dask.compute(*map(dask.delayed(PartitionInfo.of, name="inspect"), partitions))
    kept = [i for i, info in enumerate(infos) if len(info.labels)] or [0]
    partitions, infos = [partitions[i] for i in kept], [infos[i] for i in kept]

    rows, head = _as_blocks(partitions, infos), _common_head(infos)
    solved = _map(Task.__call__, "explain", shared(Task(partial(_solve, prepared), n_jobs)), rows)
    described = _map(partial(_describe, head=head, players=prepared.players), "describe", rows)
    template = prepared.assembly(head).finish()
    return lazy.assemble(template, _row_labels(infos), solved, described)


def _key(label: str) -> str:
    return f"{label}-{uuid4().hex}"


def _as_blocks(partitions: Sequence[Any], infos: Sequence[PartitionInfo]) -> Any:
    """The partitions as the blocks of one array, each checked against its info."""
    name = _key("rows")
    layer = {
        (name, i): (partial(_unchanged, info.digest), partition.key)
        for i, (partition, info) in enumerate(zip(partitions, infos, strict=True))
    }
    graph = HighLevelGraph.from_collections(name, layer, dependencies=partitions)
    return da.Array(graph, name, (tuple(len(info.labels) for info in infos),), meta=_OPAQUE)


def _map(function: Callable[..., lazy.Block], label: str, *arguments: Any) -> Any:
    return da.map_blocks(function, *arguments, name=_key(label), meta=_OPAQUE)


def _solve(prepared: PreparedExplainer, partition: pd.DataFrame) -> lazy.Block:
    rows = prepared.schema.frame(partition)
    # The result's algorithm was laid out before any partition was read.
    return lazy.solved_block(prepared.solve(rows, progress=False, may_fall_back=False))


def _describe(partition: pd.DataFrame, *, head: pd.DataFrame, players: Players) -> lazy.Block:
    return lazy.described_block(_conformed(partition, head), players)


def _digest(partition: pd.DataFrame) -> int:
    """It changes with the rows' labels, values or order."""
    digest, labels = 0, pd.Series(partition.index.to_flat_index())
    for values in (labels, *(column for _, column in partition.items())):
        hashable = values.map(repr) if values.dtype == object else values
        hashes = pd.util.hash_pandas_object(hashable, index=False)
        digest = zlib.crc32(hashes.to_numpy().tobytes(), digest)
    return digest


def _unchanged(digest: int, partition: pd.DataFrame) -> pd.DataFrame:
    """The partition, if it is the one inspected. Another would get the wrong row labels."""
    if _digest(partition) != digest:
        raise ValueError(
            "A partition holds other rows than when explain was called, or holds them in another "
            "order. If its files have changed, explain it again. If it comes from a shuffle, a "
            "merge or random numbers, first fix it with ddf.persist() or write it to Parquet."
        )
    return partition


def _row_labels(infos: Sequence[PartitionInfo]) -> "pd.Index[Any]":
    return infos[0].labels.append([info.labels for info in infos[1:]])


def _common_head(infos: Sequence[PartitionInfo]) -> pd.DataFrame:
    """A frame without rows, each of whose columns has the kind of the whole column.

    An object column's kind depends on its values, and a partition may have only missing ones.
    """
    head = infos[0].head.copy()
    for name in infos[0].examples:
        present = [value for info in infos for value in info.examples.get(name, [])]
        examples = pd.Series(present, dtype=object)
        kind = columns.kind_of(examples)
        if kind == "time":
            head[name] = pd.to_datetime(examples, utc=True).dt.tz_localize(None).array[:0]
        elif kind == "label":
            head[name] = pd.Categorical([])
        elif pd.api.types.infer_dtype(examples) == "boolean":
            head[name] = pd.array([], "boolean")
    return head


def _conformed(partition: pd.DataFrame, head: pd.DataFrame) -> pd.DataFrame:
    """The partition with each column of the same kind as the head's."""
    dtypes: dict[Hashable, Any] = {}
    for (name, values), (_, like) in zip(partition.items(), head.items(), strict=True):
        if columns.kind_of(values) == (kind := columns.kind_of(like)):
            continue
        levels = pd.Index(values.dropna().unique(), dtype=object)
        dtypes[name] = pd.CategoricalDtype(levels) if kind == "label" else like.dtype
    return partition.astype(dtypes) if dtypes else partition
