"""An argument that is a column's name, or a Series in its place."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import pandas as pd

from shapframe.core import columns
from shapframe.core.boundary import POSITION, came_without_labels
from shapframe.errors import listing

NameOrSeries: TypeAlias = "Hashable | pd.Series[Any]"


def column_or_series(frame: pd.DataFrame, given: NameOrSeries, role: str) -> "pd.Series[Any]":
    """The named column, or the Series on the frame's rows. `role` is a word such as "target"."""
    columns.require_frame(frame)
    if isinstance(given, pd.Series):
        return aligned(given, frame.index, role)
    require_name(given, role)
    return columns.select(frame, [given]).iloc[:, 0]


def is_column(frame: pd.DataFrame, values: "pd.Series[Any]") -> bool:
    """Whether the Series is one of the frame's columns, and does not only share its name."""
    return any(name == values.name and column.equals(values) for name, column in frame.items())


def require_name(given: object, role: str) -> None:
    """Refuse an array, a list or a frame, which name no column."""
    if not isinstance(given, Hashable):
        raise TypeError(
            f"The {role} must be a column's name or a Series, not {type(given).__name__}. For "
            "values in the order of the rows, use pd.Series(values, index=df.index)."
        )


def aligned(values: "pd.Series[Any]", index: "pd.Index[Any]", role: str) -> "pd.Series[Any]":
    """The value for each row label. The Series may have further rows, and another order."""
    if values.index.name == POSITION:
        if len(values) != len(index):
            raise ValueError(
                f"The {role} has {len(values):,} values for {len(index):,} rows. A polars or Arrow "
                "column is matched by position."
            )
        return values.set_axis(index)
    if values.index.equals(index):
        return values.set_axis(index)
    if came_without_labels(index):
        return _beside_unlabelled_rows(values, index, role)
    remedy = "If it is in the order of the rows, relabel it with .set_axis(df.index)."
    labels, wanted = values.index.to_flat_index(), index.to_flat_index()
    if not labels.is_unique:
        repeats = labels[labels.duplicated()].unique()[:3].tolist()
        raise ValueError(
            f"The {role} is a Series whose index is not the rows' and repeats labels, such as "
            f"{listing(repeats)}, so it cannot be aligned. {remedy}"
        )
    positions = labels.get_indexer(wanted)
    if (absent := positions < 0).any():
        raise ValueError(
            f"The {role} is a Series whose index lacks {absent.sum():,} of the {len(index):,} row "
            f"labels, such as {listing(wanted[absent][:3].tolist())}. {remedy}"
        )
    if len(labels) == len(wanted) and not wanted.is_unique:
        raise ValueError(
            f"The {role} is a Series with a value for each row, but the rows repeat labels and it "
            f"does not, so aligning would leave values out. {remedy}"
        )
    return values.iloc[positions].set_axis(index)


def _beside_unlabelled_rows(
    values: "pd.Series[Any]", index: "pd.Index[Any]", role: str
) -> "pd.Series[Any]":
    """A pandas Series for polars or Arrow rows, by position, unless its labels say otherwise."""
    head = values.iloc[: len(index)]
    are_positions = index.isin(values.index.to_flat_index()).all()
    if head.index.equals(index) or (len(values) == len(index) and not are_positions):
        return head.set_axis(index)
    raise ValueError(
        f"The {role} is a pandas Series of {len(values):,} values with an index of its own, but "
        f"the {len(index):,} rows are polars or Arrow, which have none. Give one value for each "
        "row, in their order, and drop the index with .reset_index(drop=True)."
    )
