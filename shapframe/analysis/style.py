"""A result as a coloured table."""

from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe.result import schema
from shapframe.result.frames import to_frame

if TYPE_CHECKING:
    from pandas.io.formats.style import Styler

_RED, _GREEN = "213, 94, 0", "0, 158, 115"
"""Okabe and Ito's vermilion and bluish green, which colour-blind readers tell apart."""


def style(
    phi: xr.DataArray, *, max_rows: int = 200, method: Any = None, output: Any = None
) -> "Styler":
    """The values as a pandas Styler: signed, red below zero and green above.

    Probabilities show as percentages. Past `max_rows`, a caption says how many rows are left out.
    """
    one = schema.Slice.of(phi, method, output)
    table = to_frame(one.rows(slice(max_rows)).phi)
    names = [name if name is None else escape(str(name)) for name in table.index.names]
    table, values = table.rename_axis(names), np.nan_to_num(table.to_numpy())
    largest = np.abs(values).max(initial=0) or 1
    strength, zeros = np.abs(values) / largest, -int(np.floor(np.log10(largest)))
    percent = one.record("unit") == "probability"
    pattern = f"{{:+.{max(1, zeros - 1)}%}}" if percent else f"{{:+,.{max(0, 2 + zeros)}f}}"
    css = np.vectorize(_colour, otypes=[object])(values, strength)

    # A Styler colours only unique labels, so positions stand in for labels that repeat.
    shown = table if table.index.is_unique else table.reset_index(drop=True)
    styler = shown.style.apply(lambda _: css, axis=None).format(pattern, na_rep="")
    labels: Any = table.index
    styler = styler.format_index(_text if shown is table else lambda row: _text(labels[row]))
    styler = styler.format_index(_text, axis=1)
    if len(one) > len(table):
        styler = styler.set_caption(f"The first {len(table):,} of {len(one):,} rows")
    return styler.set_table_attributes('class="tex2jax_ignore mathjax_ignore"')


def _text(label: Any) -> str:
    return escape(str(label))


def _colour(value: float, strength: float) -> str:
    colour = _RED if value < 0 else _GREEN
    return f"background-color: rgba({colour}, {0.08 + 0.6 * strength:.2f})" if value else ""
