"""A model's score in each group of rows."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe.errors import require_choice
from shapframe.plot import drawing, selection, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCORE_NAMES = {
    "auc": "AUC",
    "concordance": "Concordance",
    "deviance": "Mean deviance",
    "r2": "R²",
    "gini": "Gini",
    "ks": "KS",
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "rmse": "Root mean squared error",
}
"""What each score of `evaluate` is called. The first that a table has is its main one."""


def evaluate(table: pd.DataFrame, score: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """A point for each group's score, with its 95% interval if the table has one.

    Parameters
    ----------
    table
        A result of `shapframe.evaluate` with `by=`.
    score
        One of its columns. By default "auc", "concordance", "deviance" or "r2".
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(500, seed=0)
    >>> table = sf.evaluate(df, lambda rows: rows.p_true, "repaid", by="group")
    >>> sf.plot.evaluate(table).get_title()
    'AUC by group'
    """
    rows = selection.table_columns(table, ["rows"], "evaluate with by=")["rows"]
    choices = [name for name in SCORE_NAMES if name in table.columns]
    score = next(iter(choices), "auc") if score is None else score
    require_choice("score", score, choices)
    values, lows, highs = (
        table.get(score + end, table[score]).to_numpy(float) for end in ("", "_low", "_high")
    )
    names = zip(wording.level_names(table.index.tolist()), rows, strict=True)
    ax = drawing.row_axes(ax, [f"{name} ({count:,.0f})" for name, count in names])
    drawing.intervals(ax, values, lows, highs, drawing.UP)
    for y in np.flatnonzero(np.isnan(values)).tolist():
        drawing.annotate_point(ax, "undefined", np.nan_to_num(np.fmin.reduce(lows)), y)
    drawing.label_axis(ax.xaxis, SCORE_NAMES[score], score == "accuracy")
    title = f"{SCORE_NAMES[score]} by {'group' if table.index.name is None else table.index.name}"
    note = "95% intervals" * (f"{score}_low" in table.columns)
    return drawing.add_titles(ax, title, "rows in brackets", note)
