"""Arrow batches as the pandas frames that a model knows, and tables as Arrow batches."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shapframe.core import columns

_EXACT_INTEGERS = 2**53


def joined(batches: Iterable[Any], n_rows: int) -> Iterator[Any]:
    """Tables of at least so many rows, and a last one of the rest. None is empty."""
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        size += batch.num_rows
        if size >= n_rows:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if size:
        yield pa.Table.from_batches(waiting)


def as_frame(
    arrays: Sequence[Any],
    names: Sequence[Hashable],
    example: pd.DataFrame,
    n_rows: int,
    learned_none: bool = False,
) -> pd.DataFrame:
    """The columns in the example's dtypes, where those hold the same values.

    An encoder tells None from NaN. A missing label is the one that the example shows, or else the
    one that the model has learned.
    """
    known, null = dict(example.items()), None if learned_none else np.nan
    series = [_series(a, known.get(name), null) for a, name in zip(arrays, names, strict=True)]
    return pd.DataFrame(dict(enumerate(series)), pd.RangeIndex(n_rows)).set_axis([*names], axis=1)


def _series(array: Any, like: "pd.Series[Any] | None", null: Any) -> "pd.Series[Any]":
    values: pd.Series[Any] = array.to_pandas()
    kind, dtype = array.type, None if like is None else like.dtype
    if pa.types.is_integer(kind) and array.null_count:
        ends = pc.min_max(array).as_py().values()
        if max(abs(end or 0) for end in ends) > _EXACT_INTEGERS:  # Floats would merge neighbours.
            values = array.to_pandas(types_mapper={kind: pd.Int64Dtype()}.get)
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    if dtype is None:
        dtype = np.dtype(object) if is_text and null is None else values.dtype
    if values.dtype == dtype and dtype != np.dtype(object):
        return values
    if isinstance(dtype, pd.CategoricalDtype):
        return _categorical(values, dtype)
    if isinstance(dtype, pd.DatetimeTZDtype) and isinstance(values.dtype, pd.DatetimeTZDtype):
        return values.dt.tz_convert(dtype.tz)
    if pa.types.is_date(kind) and isinstance(dtype, np.dtype) and dtype.kind == "M":
        return array.to_pandas(date_as_object=False)
    if dtype == np.dtype(object) and (is_text or pa.types.is_boolean(kind)):
        marker = next(iter(() if like is None else like[like.isna()]), null)
        return pd.Series(values.to_numpy(dtype=object, na_value=marker), dtype=object)
    is_extension = not isinstance(dtype, np.dtype)
    is_alike = (
        (is_text and isinstance(dtype, pd.StringDtype))
        or (pa.types.is_boolean(kind) and dtype.kind == "b" and is_extension)
        or (pa.types.is_integer(kind) and dtype in (pd.Int64Dtype(), pd.Float64Dtype()))
        or (pa.types.is_float64(kind) and dtype == pd.Float64Dtype())
        or (pa.types.is_integer(kind) and dtype == np.float64)
    )
    return values.astype(dtype) if is_alike else values


def _categorical(values: "pd.Series[Any]", dtype: pd.CategoricalDtype) -> "pd.Series[Any]":
    """New labels follow the known ones, so that none is lost and the known keep their codes."""
    known = dtype.categories.tolist()
    new = columns.sorted_labels(set(columns.distinct(values)[1]) - set(known))
    wider = pd.CategoricalDtype([*known, *new], dtype.ordered) if new else dtype
    codes = np.nan_to_num(columns.codes(values, [*known, *new]), nan=-1).astype(np.int64)
    return pd.Series(pd.Categorical.from_codes(codes, dtype=wider))


def as_array(values: "pd.Series[Any]") -> Any:
    """Numbers and booleans as they are, and anything else as text, since a column has one type."""
    if values.dtype.kind in "biuf":
        return pa.array(values, from_pandas=True)
    cells = zip(values.tolist(), values.isna().tolist(), strict=True)
    return pa.array([None if is_missing else str(cell) for cell, is_missing in cells], pa.string())
