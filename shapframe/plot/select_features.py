"""Each feature's evidence, beside that of the best shadow."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe.errors import require_count
from shapframe.plot import drawing, selection, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def select_features(
    table: pd.DataFrame, *, max_features: int | None = 25, ax: "Axes | None" = None
) -> "Axes":
    """A bar for each feature's `z`, blue if it is kept, and a dashed line for the best shadow.

    Parameters
    ----------
    table
        A result of `shapframe.select_features`.
    max_features
        The most bars. Past it, the first lines of the table are drawn. None shows all.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    Examples
    --------
    >>> import shapframe as sf
    >>> from sklearn.linear_model import Ridge
    >>> df = sf.make_credit(300, seed=0)[["income", "history", "p_true"]]
    >>> sf.plot.select_features(sf.select_features(df, Ridge(), "p_true")).get_title()
    '2 of 2 features are kept'
    """
    table = selection.table_columns(table, ["keep", "z", "shadow_z"], "select_features")
    if max_features is not None:
        require_count("max_features", max_features, 1)
    shown, best = table.iloc[:max_features], table["shadow_z"].max()
    ax = drawing.row_axes(ax, [wording.row_name(feature) for feature in shown.index], 0.24)
    colours = [drawing.UP if is_kept else drawing.GREY for is_kept in shown["keep"]]
    ax.barh(range(len(shown)), shown["z"], 0.62, color=colours)
    drawing.zero_line(ax, vertical=True)
    notes = ["blue: kept"]
    if not np.isnan(best):
        ax.axvline(best, color=drawing.DOWN, linewidth=1, linestyle="--")
        notes.append("dashed: the best shadow")
    if len(table) > len(shown):
        notes.append(f"{len(table) - len(shown):,} more not shown")
    drawing.label_axis(ax.xaxis, "Evidence on held-out rows (z)")
    n_kept = table["keep"].sum()
    title = f"{n_kept:,} of {len(table):,} features {'is' if n_kept == 1 else 'are'} kept"
    return drawing.add_titles(ax, title, *notes)
