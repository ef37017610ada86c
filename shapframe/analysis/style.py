"""A result as a coloured table."""

from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from shapframe.errors import require_count
from shapframe.result import edits, log_ratios, schema
from shapframe.result.frames import to_frame

if TYPE_CHECKING:
    from pandas.io.formats.style import Styler

_RED, _GREEN = "213, 94, 0", "0, 158, 115"
"""Okabe and Ito's vermilion and bluish green, which colour-blind readers tell apart."""


def style(
    phi: xr.DataArray, *, max_rows: int | None = 200, method: Any = None, output: Any = None
) -> "Styler":
    """The values as a coloured table: signed, red where adverse and green where favourable.

    Negative values are adverse, or positive ones where the result has `higher_is_worse`.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    max_rows : int, default 200
        The most rows to show. Past that, a caption says how many are left out.
    method, output : label, optional
        The method and the output to read, where the result has several.

    Returns
    -------
    pandas.io.formats.style.Styler
        Probabilities show as percentages, and ratios as factors.

    See Also
    --------
    to_frame : The plain table.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50, 70], "debt": [9, 1, 2]})
    >>> phi = sf.explain(df, lambda X: 0.1 * X.income - 0.5 * X.debt, background=df)
    >>> print(sf.style(phi, max_rows=2).to_string(), end="")
     income debt
    0 -2.00 -2.50
    1 +0.00 +1.50
    """
    if max_rows is not None:
        require_count("max_rows", max_rows, 0)
    selection = schema.ShapValues.as_stored(phi, method, output)
    first_rows = selection.rows(slice(max_rows)).phi.compute()
    table = to_frame(first_rows)
    names = [name if name is None else escape(str(name)) for name in table.index.names]
    table, values = table.rename_axis(names), np.nan_to_num(log_ratios.of(first_rows).values)
    largest = np.abs(values).max(initial=0) or 1
    strength, zeros = np.abs(values) / largest, -int(np.floor(np.log10(largest)))
    percent = selection.record("unit") == "probability"
    if percent:
        edits.warn_if_rescaled(selection.phi)
    pattern = f"{{:+.{max(1, zeros - 1)}%}}" if percent else f"{{:+,.{max(0, 2 + zeros)}f}}"
    if log_ratios.holds_ratios(first_rows):
        pattern = f"×{{:,.{max(2, 2 + zeros)}f}}"
    benefits = -values if selection.higher_is_worse else values
    css = np.vectorize(_colour, otypes=[object])(benefits, strength)

    # A Styler colours only unique labels, so positions stand in for labels that repeat.
    shown = table if table.index.is_unique else table.reset_index(drop=True)
    styler = shown.style.apply(lambda _: css, axis=None).format(pattern, na_rep="")
    labels: Any = table.index
    styler = styler.format_index(_text if shown is table else lambda row: _text(labels[row]))
    styler = styler.format_index(_text, axis=1)
    if len(selection) > len(table):
        styler = styler.set_caption(f"The first {len(table):,} of {len(selection):,} rows")
    return styler.set_table_attributes('class="tex2jax_ignore mathjax_ignore"')


def _text(label: Any) -> str:
    return escape(str(label))


def _colour(value: float, strength: float) -> str:
    colour = _RED if value < 0 else _GREEN
    return f"background-color: rgba({colour}, {0.08 + 0.6 * strength:.2f})" if value else ""
