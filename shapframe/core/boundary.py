"""polars and Arrow data become pandas here, once, as a public function is entered."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import pandas as pd

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

Schema = Mapping[str, Any]
"""The polars dtype of each column."""
POSITION = "(position)"
"""Names the index of a Series that came without one, and so is matched to rows by position."""

_CONVERTED = {
    ("polars", "DataFrame"),
    ("polars", "LazyFrame"),
    ("polars", "Series"),
    ("pyarrow", "Table"),
    ("pyarrow", "ChunkedArray"),
}
_UNKNOWN_TYPE = (ValueError, TypeError, NotImplementedError)


class _Converted(NamedTuple):
    """What is remembered of the frames that a public function was given."""

    schema: dict[str, Any]
    indexes: list["pd.Index[Any]"]


_GIVEN: ContextVar[_Converted | None] = ContextVar("converted", default=None)


@cache
def _is_converted(kind: type) -> bool:
    """Neither library is imported to find out."""
    return any((c.__module__.partition(".")[0], c.__name__) in _CONVERTED for c in kind.__mro__)


def _needs_converting(value: Any) -> bool:
    kind: type = type(value)
    if kind is list:
        return any(map(_is_converted, set(map(type, value))))
    return _is_converted(kind)


def to_pandas(value: Any, given: _Converted | None = None) -> Any:
    """A polars or Arrow frame or column, or a list of them, in pandas. Anything else stays."""
    if not _needs_converting(value):
        return value
    if isinstance(value, list):
        return [to_pandas(entry, given) for entry in value]
    import narwhals as nw

    data = nw.from_native(value, allow_series=True)
    if isinstance(data, nw.LazyFrame):
        data = data.collect()
    is_polars = data.implementation.is_polars()
    if isinstance(data, nw.Series):
        values = _with_sorted_categories(_column(data)) if is_polars else _column(data)
        return values.rename(data.name or None).rename_axis(POSITION)
    try:
        frame = data.to_pandas()
    except _UNKNOWN_TYPE:
        frame = pd.DataFrame({column.name: _column(column) for column in data.iter_columns()})
    if is_polars:
        for name in frame.select_dtypes("category"):
            frame[name] = _with_sorted_categories(frame[name])
    if given is not None:
        given.indexes.append(frame.index)
        given.schema.update(data.to_native().schema if is_polars else {})
    return frame


def _column(values: Any) -> "pd.Series[Any]":
    """A type that Arrow or pandas lacks, such as a 128-bit integer, becomes Python's objects."""
    try:
        return pd.Series(values.to_pandas())
    except _UNKNOWN_TYPE:
        return pd.Series(values.to_list())


def _with_sorted_categories(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """polars lists a Categorical's labels as it meets them, where pandas sorts them."""
    if not isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.ordered:
        return values
    return values.cat.reorder_categories(values.dtype.categories.sort_values())


def takes_any_frame(function: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """Let a function of pandas data take polars and Arrow data in any argument."""

    @wraps(function)
    def converting(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Answer:
        if not any(map(_needs_converting, (*args, *kwargs.values()))):
            return function(*args, **kwargs)
        given = _Converted({}, [])
        positional: Any = [to_pandas(value, given) for value in args]
        named: Any = {name: to_pandas(value, given) for name, value in kwargs.items()}
        token = _GIVEN.set(given)
        try:
            return function(*positional, **named)
        finally:
            _GIVEN.reset(token)

    return converting


def given_schema() -> Schema | None:
    """The dtypes of the polars frames that the running public function was given, if any."""
    given = _GIVEN.get()
    return (given and given.schema) or None


def came_without_labels(index: "pd.Index[Any]") -> bool:
    """Whether it is the index of a polars or Arrow frame that the running function was given."""
    given = _GIVEN.get()
    return given is not None and any(index.is_(other) for other in given.indexes)
