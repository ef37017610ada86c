"""How closely each pair of columns goes together."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from shapframe.core.boundary import takes_any_frame
from shapframe.inspection.correlation import Linkage, clustered
from shapframe.plot import drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@takes_any_frame
def correlated_groups(
    df: pd.DataFrame,
    threshold: float = 0.7,
    *,
    features: Sequence[Hashable] | None = None,
    linkage: Linkage = "complete",
    ax: "Axes | None" = None,
) -> "Axes":
    """A map of the columns' associations, with like ones side by side and each group outlined.

    Parameters
    ----------
    df, threshold, features, linkage
        See `shapframe.correlated_groups`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes drawn on.

    Examples
    --------
    >>> import shapframe as sf
    >>> sf.plot.correlated_groups(sf.make_credit(500, seed=0), features=sf.FORM).get_title()
    'Correlated columns'
    """
    from matplotlib.patches import Rectangle

    groups, matrix = clustered(df, threshold, features, linkage)
    names = matrix.index.tolist()
    ax = drawing.axes(ax, 6)
    drawing.name_rows(ax, names)
    image = ax.imshow(matrix.to_numpy(), "Blues", vmin=0, vmax=1, origin="lower", **drawing.CELLS)
    ax.grid(False)
    drawing.colour_bar(ax, image, "Association")
    drawing.name_columns(ax, names)
    for members in groups.values():
        corner, side = min(map(names.index, members)) - 0.5, len(members)
        style = {"fill": False, "edgecolor": drawing.PALETTE[1], "linewidth": 2, "clip_on": False}
        ax.add_patch(Rectangle((corner, corner), side, side, **style))  # type: ignore[arg-type]
    return drawing.add_titles(ax, "Correlated columns", f"outlined: groups at {threshold:g}")
