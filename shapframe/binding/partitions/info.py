"""What must be known of the partitions before a lazy result can be laid out."""

import zlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from shapframe.core import columns


class PartitionInfo(NamedTuple):
    """Of one partition."""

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


def _digest(partition: pd.DataFrame) -> int:
    """It changes with the rows' labels, values or order."""
    digest, labels = 0, pd.Series(partition.index.to_flat_index())
    for values in (labels, *(column for _, column in partition.items())):
        hashable = values.map(repr) if values.dtype == object else values
        hashes = pd.util.hash_pandas_object(hashable, index=False)
        digest = zlib.crc32(hashes.to_numpy().tobytes(), digest)
    return digest


def unchanged(digest: int, partition: pd.DataFrame) -> pd.DataFrame:
    """The partition, if it is the one inspected. Another would get the wrong row labels."""
    if _digest(partition) != digest:
        raise ValueError(
            "A partition holds other rows than when explain was called, or holds them in another "
            "order. If its files have changed, explain it again. If it comes from a shuffle, a "
            "merge or random numbers, first fix it with ddf.persist() or write it to Parquet."
        )
    return partition


def row_labels(infos: Sequence[PartitionInfo]) -> "pd.Index[Any]":
    return infos[0].labels.append([info.labels for info in infos[1:]])


def common_head(infos: Sequence[PartitionInfo]) -> pd.DataFrame:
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


def conformed(partition: pd.DataFrame, head: pd.DataFrame) -> pd.DataFrame:
    """The partition with each column of the same kind as the head's."""
    dtypes: dict[Hashable, Any] = {}
    for (name, values), (_, like) in zip(partition.items(), head.items(), strict=True):
        if columns.kind_of(values) == (kind := columns.kind_of(like)):
            continue
        levels = pd.Index(values.dropna().unique(), dtype=object)
        dtypes[name] = pd.CategoricalDtype(levels) if kind == "label" else like.dtype
    return partition.astype(dtypes) if dtypes else partition
