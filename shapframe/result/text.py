"""Feature values as a reader would write them."""

from collections.abc import Hashable
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from shapframe.core import bidi

SECONDS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def value_text(value: Any) -> str:
    """A feature's value as a reader would write it."""
    if pd.isna(value) is True:
        return "missing"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, timedelta):
        seconds = value / timedelta(seconds=1)
        unit = duration_unit(seconds)
        count = value_text(seconds / SECONDS[unit])
        return f"{count} {unit}{'s' * (count.lstrip('-') != '1')}"
    return str(value).removesuffix(" 00:00:00")


def duration_unit(seconds: float) -> str:
    """The largest unit that fits in so many seconds."""
    return next((unit for unit, size in SECONDS.items() if abs(seconds) >= size), "second")


def group_text(group: Hashable, row: dict[Hashable, Any]) -> Any:
    """A group's value in one row: the level of one-hot columns, or else each column's value."""
    if all(pd.isna(value) for value in row.values()):
        return np.nan
    set_columns = [str(name) for name, value in row.items() if value == 1]
    if len(set_columns) <= 1 and all(value in (0, 1) for value in row.values()):
        return _level(str(group), set_columns[0]) if set_columns else "(none)"
    pairs = ((str(name), value_text(value)) for name, value in row.items())
    return ", ".join("=".join(map(bidi.isolate_if_needed, pair)) for pair in pairs)


def _level(group: str, column: str) -> Any:
    """The level that a dummy column stands for: "rent" for "home_rent"."""
    level = column[len(group) :].lstrip("_=:.- ") if column.startswith(group) else column
    return np.nan if level == "nan" else level or column
