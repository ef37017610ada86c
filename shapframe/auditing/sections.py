"""What a section of an audit consists of, and how it writes numbers and lists."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe.plot.evaluate import SCORE_NAMES
from shapframe.plot.wording import is_percent, number
from shapframe.reports.page import Exhibit, Table
from shapframe.result import schema

Exhibits = list[Exhibit]
Block = str | Table | Exhibits
"""A paragraph, a table, or pictures and tables side by side."""
Amount = Callable[[float, bool], str]
"""Writes a number, with its sign if asked."""

POINTS = "percentage points"
_MOST_NAMED = 4


class Finding(NamedTuple):
    """A few plain sentences for the top of the page. They quote numbers that the section shows."""

    topic: str
    text: str
    concern: bool | None = None
    """Whether it is flagged, or None for a measurement that has no limit."""


class Section(NamedTuple):
    anchor: str
    findings: list[Finding]
    blocks: list[Block]


class NotApplicableError(Exception):
    """The model or the rows do not allow a section. The page gives the reason."""


def share(value: float) -> str:
    return "–" if np.isnan(value) else "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def score(value: float) -> str:
    return "–" if np.isnan(value) else number(value, False, size=max(abs(value), 0.1))


def ratio(value: float) -> str:
    """Write an impact ratio. One just under four fifths must not read as 0.80."""
    if not np.isfinite(value):
        return "–" if np.isnan(value) else "∞"
    return f"{min(value, 0.799):.3f}" if 0.795 <= value < 0.8 else f"{value:.2f}"


def between(low: float, high: float, written: Callable[[float], str]) -> str:
    return "–" if np.isnan(low) else f"{written(low)} to {written(high)}"


def points(change: float, signed: bool = True) -> str:
    """Write a difference of probabilities in percentage points."""
    if not signed and 0 < change < 0.0005:
        return "<0.1"
    text = f"{100 * change:{'+' * signed}.1f}".replace("-", "−")
    return "–" if np.isnan(change) else "0.0" if text.endswith(("+0.0", "−0.0")) else text


def amounts(result: schema.ShapValues, size: float) -> tuple[Amount, str]:
    """Return how to write a result's contributions, the largest being `size`, and their unit."""
    if is_percent(result):
        return points, POINTS

    def amount(value: float, signed: bool) -> str:
        return "–" if np.isnan(value) else number(value, False, signed=signed, size=size)

    return amount, str(result.record("unit"))


def with_margin(amount: Amount, value: float, margin: float) -> str:
    return amount(value, True) + ("" if np.isnan(margin) else f" ± {amount(margin, False)}")


def in_points(phi: xr.DataArray) -> xr.DataArray:
    """Return a result in percentage points, if it is in probabilities."""
    if schema.labels(phi, "unit") != ["probability"]:
        return phi
    scaled = {name: 100 * phi[name].variable for name in ("base", "prediction", "stderr")}
    return schema.with_values(phi, 100 * phi.variable, unit=POINTS, **scaled)


def score_rows(scores: pd.DataFrame) -> list[list[str]]:
    """Turn scores of `evaluate` into a row for each score, with a cell for each line of them."""
    rows = []
    for key, name in SCORE_NAMES.items():
        if key in scores:
            rows.append([name, *map(share if key == "accuracy" else score, scores[key])])
        if f"{key}_low" in scores:
            ends = zip(scores[f"{key}_low"], scores[f"{key}_high"], strict=True)
            rows.append([f"{name}, 95% interval", *(between(*pair, score) for pair in ends)])
    return rows


def series(names: Iterable[object]) -> str:
    """Join names as "a, b and c", with a count in place of the rest of a long list."""
    words = [str(name) for name in names]
    if len(words) > _MOST_NAMED + 1:
        words = [*words[:_MOST_NAMED], f"{len(words) - _MOST_NAMED} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
