"""How many rows break each feature's expected direction."""

from typing import TYPE_CHECKING

import pandas as pd

from shapframe.plot import drawing, panel, selection
from shapframe.plot.wording import number, row_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def monotonicity(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """A bar for each feature's share of rows with a violation, and beside it the worst step.

    Parameters
    ----------
    table
        A result of `shapframe.monotonicity`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> table = sf.monotonicity(df, sf.true_logit, {"income": +1})
    >>> sf.plot.monotonicity(table).get_title()
    'Monotonicity'
    """
    shown = ["direction", "violations", "worst_step", "exact"]
    table = selection.table_columns(table, shown, "monotonicity")
    names = [f"{row_name(k)} {'↑' if sign > 0 else '↓'}" for k, sign in table["direction"].items()]
    ax = drawing.row_axes(ax, names)
    ax.barh(range(len(table)), table["violations"], 0.62, color=drawing.DOWN)
    space = "\n" if panel.is_narrow(ax) else " "
    for y, (_, share, step, exact) in enumerate(table.itertuples(index=False)):
        label = "none" if exact else "none on a grid"
        if share:
            label = f"{number(share, True)},{space}worst step {number(step, False)}"
        inside = share > 0.5
        colour = "white" if inside else drawing.INK
        drawing.annotate_point(ax, label, share, y, left=inside, color=colour)
    drawing.label_axis(ax.xaxis, "Rows whose prediction ever moves the wrong way", True)
    ax.set_xlim(0, 1)
    return drawing.add_titles(ax, "Monotonicity", "↑ should never fall", "↓ should never rise")
