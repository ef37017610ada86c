"""The graph of a lazy result.

Feature values have tasks of their own, so reading them explains nothing.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.highlevelgraph import HighLevelGraph

from shapframe.binding.partitions.info import (
    PartitionInfo,
    common_head,
    conformed,
    row_labels,
    unchanged,
)
from shapframe.binding.partitions.text import with_objects_restored
from shapframe.binding.solving import Setup
from shapframe.core import columns
from shapframe.core.players import Players
from shapframe.result import lazy
from shapframe.runtime.threads import one_thread

_OPAQUE = np.empty(0, dtype=object)
"""The `meta` of a Dask array along the rows whose blocks are frames or dicts."""


def explain_lazily(frame: Any, setup: Setup, n_jobs: int | None) -> xr.DataArray:
    """A result with a chunk for each partition that has rows."""
    for validator in setup.validators:
        frame = validator.completed(frame)
        columns.select(frame._meta, validator.problem.columns)
        validator.check_order(frame._meta)
        frame = with_objects_restored(frame, validator.problem.background)
    partitions = frame[list(setup.columns)].to_delayed()
    infos = dask.compute(*map(dask.delayed(PartitionInfo.of, name="inspect"), partitions))
    kept = [i for i, info in enumerate(infos) if len(info.labels)] or [0]
    partitions, infos = [partitions[i] for i in kept], [infos[i] for i in kept]

    rows, head = _as_blocks(partitions, infos), common_head(infos)
    # One node of the graph, which every task refers to. Naming it spares hashing the model.
    shared = dask.delayed(setup, name=_key("explainer"), traverse=False)
    solved = _map(partial(_solve, threaded=n_jobs is not None), "explain", rows, shared)
    described = _map(partial(_describe, head=head, players=setup.players), "describe", rows)
    template = setup.assembly(head).finish()
    return lazy.assemble(template, row_labels(infos), solved, described)


def _key(label: str) -> str:
    return f"{label}-{uuid4().hex}"


def _as_blocks(partitions: Sequence[Any], infos: Sequence[PartitionInfo]) -> Any:
    """The partitions as the blocks of one array, each checked against its info."""
    name = _key("rows")
    layer = {
        (name, i): (partial(unchanged, info.digest), partition.key)
        for i, (partition, info) in enumerate(zip(partitions, infos, strict=True))
    }
    graph = HighLevelGraph.from_collections(name, layer, dependencies=partitions)
    return da.Array(graph, name, (tuple(len(info.labels) for info in infos),), meta=_OPAQUE)


def _map(function: Callable[..., lazy.Block], label: str, rows: Any, *others: Any) -> Any:
    return rows.map_blocks(function, *others, name=_key(label), meta=_OPAQUE)


def _solve(partition: pd.DataFrame, setup: Setup, *, threaded: bool) -> lazy.Block:
    """Dask already runs a task on each core, so one takes more threads only if asked to."""
    with nullcontext() if threaded else one_thread():
        return lazy.solved_block(setup.explain(partition, progress=False))


def _describe(partition: pd.DataFrame, *, head: pd.DataFrame, players: Players) -> lazy.Block:
    return lazy.described_block(conformed(partition, head), players)
