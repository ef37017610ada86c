"""How well each feature tells a group, beside its part of the gap."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe.analysis.importance import Z_95
from shapframe.errors import require_count
from shapframe.plot import drawing, selection, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def proxies(
    table: pd.DataFrame, *, max_features: int | None = 15, ax: "Axes | None" = None
) -> "Axes":
    """A bar for each feature's part of the gap, with its AUC beside it and as its colour.

    Parameters
    ----------
    table
        A result of `shapframe.proxies`. With several groups, each bar names its own.
    max_features
        The most bars. Past it, those with the highest AUC are drawn. None shows all.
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
    >>> model = sf.fit(df, "repaid", features=sf.LEGIT, n_trees=20)
    >>> sf.plot.proxies(sf.proxies(df, model, by="group", baseline=0)).get_title()
    'Proxies for group 1'
    """
    from matplotlib import cm, colors

    names = ["group", "baseline", "auc", "gap", "stderr"]
    table = selection.table_columns(table, names, "proxies")
    if max_features is not None:
        require_count("max_features", max_features, 1)
    shown = table.sort_values("auc", ascending=False, kind="stable").iloc[:max_features]
    groups, baseline = (wording.group_names(shown[name].tolist()) for name in names[:2])
    has_several = table["group"].nunique() > 1
    labels = [wording.row_name(feature) for feature in shown.index]
    if has_several:
        labels = [wording.row_name(pair) for pair in zip(labels, groups, strict=True)]
    aucs, parts, errors = shown[names[2:]].to_numpy(float).T
    margins, rows = Z_95 * np.nan_to_num(errors), range(len(shown))

    ax = drawing.row_axes(ax, labels, width=8)
    key = cm.ScalarMappable(colors.Normalize(0.5, 1), "Oranges")
    ax.barh(rows, parts, 0.62, color=key.to_rgba(aucs), edgecolor=drawing.GREY, linewidth=0.6)
    drawing.error_bars(ax, parts, rows, xerr=margins)
    drawing.zero_line(ax, vertical=True)
    for y, (auc, end) in enumerate(zip(aucs, parts + margins, strict=True)):
        drawing.annotate_point(ax, "no AUC" if np.isnan(auc) else f"AUC {auc:.2f}", max(end, 0), y)
    drawing.label_axis(ax.xaxis, f"Part of the gap to {baseline[0]}")
    title = f"Proxies for {'each group' if has_several else groups[0]}"
    rest = f"{len(table) - len(shown):,} more not shown" if len(table) > len(shown) else None
    meaning = "AUC: how well the feature alone tells the group"
    return drawing.add_titles(ax, title, meaning, wording.ERROR_NOTE, rest)
