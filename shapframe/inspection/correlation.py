"""Columns that say much the same, be they numbers or labels."""

from collections.abc import Hashable, Sequence
from itertools import combinations, compress
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.binding import partitions
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.kinds import FEW_ROWS, one_hot_sets
from shapframe.core.players import Players
from shapframe.errors import OptionTypeError, require_choice, shown
from shapframe.inspection.curves import require_rows
from shapframe.result.coordinates import label_index

Linkage = Literal["complete", "average", "single"]
_MOST_NAMED = 3


@takes_any_frame
def correlated_groups(
    df: pd.DataFrame,
    threshold: float = 0.7,
    *,
    features: Sequence[Hashable] | None = None,
    linkage: Linkage = "complete",
) -> dict[Hashable, list[Hashable]]:
    """Group the columns that go together, in the form that `groups=` takes.

    Two numbers or times are compared by the size of Spearman's correlation, a number and a label by
    the correlation ratio of the ranks, and two labels by Cramér's V. The last two are corrected
    for chance, so that an identifier goes with nothing. A pair is compared on the rows that have
    both values. A set of one-hot columns counts as one column of labels, and is always a group.

    Parameters
    ----------
    df
        The rows, such as the training data. A Dask or Spark frame is gathered.
    threshold
        The least association that joins columns, above 0 and at most 1.
    features
        The columns to group. By default all, so leave out the target here or in the frame.
    linkage
        With "complete", every pair in a group reaches the threshold. With "single", no pair from
        two groups does. With "average", groups join if their pairs reach it on average.

    Returns
    -------
    dict
        From a name, such as "height + weight", to the group's columns. Lone columns are left out.

    See Also
    --------
    plot.correlated_groups : The associations, with the groups outlined.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"area": range(30), "floor": [1, 2, 3] * 10})
    >>> df["size"] = pd.cut(df.area, 3, labels=["small", "medium", "large"])
    >>> sf.correlated_groups(df)
    {'area + size': ['area', 'size']}
    """
    return clustered(df, threshold, features, linkage)[0]


def clustered(
    df: pd.DataFrame, threshold: float, features: Sequence[Hashable] | None, linkage: Linkage
) -> tuple[dict[Hashable, list[Hashable]], pd.DataFrame]:
    """Return the groups, and the associations of all the columns, with like ones side by side."""
    from scipy.cluster import hierarchy

    require_choice("linkage", linkage, get_args(Linkage))
    if not (isinstance(threshold, Real) and 0 < threshold <= 1):
        raise ValueError(f"threshold must be above 0 and at most 1, not {shown(threshold)}.")
    if not (features is None or isinstance(features, Sequence) or np.ndim(features) == 1):
        raise OptionTypeError(f"features takes a list of columns, not {shown(features)}.")
    require_rows(df := partitions.gathered(df))
    names = Players.of(columns.name_list(df.columns if features is None else features)).columns
    rows = columns.select(df, names)
    sets = one_hot_sets(rows) if len(rows) >= FEW_ROWS else []
    players = Players.of(names, {one_hot.columns[0]: one_hot.columns for one_hot in sets})
    variables = dict(rows.items())
    for one_hot in sets:
        variables[one_hot.columns[0]] = pd.Series(one_hot.codes(rows), dtype="category")
    matrix = _associations([variables[name] for name in players.names])

    cluster_of = order = np.zeros(1, np.int64)
    if len(matrix) > 1:
        tree = hierarchy.linkage(1 - matrix[np.triu_indices(len(matrix), 1)], linkage)
        cluster_of = hierarchy.fcluster(tree, 1 - threshold + 1e-9, "distance")
        order = hierarchy.leaves_list(tree)
    player_of = players.positions(names)
    shown_as = {one_hot.columns[0]: one_hot.name for one_hot in sets}
    groups: dict[Hashable, list[Hashable]] = {}
    for cluster in pd.unique(cluster_of):
        members = list(compress(names, cluster_of[player_of] == cluster))
        parts = [str(shown_as.get(n, n)) for n in compress(players.names, cluster_of == cluster)]
        if len(members) > 1:
            groups[_group_name(parts, [*names, *groups])] = members
    side_by_side = np.argsort(np.argsort(order)[player_of], kind="stable")
    index, at = label_index(names)[side_by_side], player_of[side_by_side]
    return groups, pd.DataFrame(matrix[np.ix_(at, at)], index, index)


def _group_name(parts: list[str], taken: list[Hashable]) -> Hashable:
    if len(parts) > _MOST_NAMED:
        parts = [*parts[: _MOST_NAMED - 1], f"{len(parts) - _MOST_NAMED + 1} more"]
    name = " + ".join(parts)
    while name in taken:
        name += " (group)"
    return name


def _associations(variables: list["pd.Series[Any]"]) -> Floats:
    """Return how closely each pair goes together, from 0 to 1. Too few common rows give 0."""
    fewest = min(FEW_ROWS, max(len(variables[0]) // 2, 3))
    codes = {
        j: columns.distinct(x)[0] for j, x in enumerate(variables) if columns.kind_of(x) == "label"
    }
    numbers = {j: columns.numbers(x) for j, x in enumerate(variables) if j not in codes}
    ranks = pd.DataFrame(numbers).rank()
    matrix = np.zeros((len(variables), len(variables)))
    # Where rows are missing, the others are ranked anew for each pair, which takes far longer.
    correlations = ranks.corr("spearman" if ranks.isna().any(axis=None) else "pearson", fewest)
    matrix[np.ix_(list(numbers), list(numbers))] = correlations.abs().fillna(0)
    for j, k in combinations(range(len(variables)), 2):
        label, other = (j, k) if j in codes else (k, j)
        if label not in codes:
            continue
        values = codes[other] if other in codes else ranks[other].fillna(-1).to_numpy()
        if (has_both := (codes[label] >= 0) & (values >= 0)).sum() >= fewest:
            measure: Any = _cramers_v if other in codes else _correlation_ratio
            levels = pd.factorize(codes[label][has_both])[0]
            matrix[j, k] = matrix[k, j] = np.sqrt(max(measure(levels, values[has_both]), 0))
    np.fill_diagonal(matrix, 1)
    return matrix.clip(0, 1)


def _correlation_ratio(levels: Ints, ranks: Floats) -> float:
    """Return its square, as Kelley's ε², which is 0 on average for an unrelated label."""
    counts = np.bincount(levels)
    if 2 * len(counts) > len(levels) or not np.ptp(ranks):
        return 0
    residuals = ranks - (np.bincount(levels, ranks) / counts)[levels]
    return float(1 - residuals @ residuals / (len(levels) - len(counts)) / ranks.var(ddof=1))


def _cramers_v(first: Ints, other: Ints) -> float:
    """Return its square, with Bergsma's correction for chance."""
    n, second = len(first), pd.factorize(other)[0]
    heights, widths = np.bincount(first), np.bincount(second)
    freedoms = np.array([len(heights), len(widths)]) - 1
    if not freedoms.all() or 2 * (freedoms.max() + 1) > n:
        return 0
    cells, counts = np.unique(first * len(widths) + second, return_counts=True)
    phi_squared = (
        counts**2 / (heights[cells // len(widths)] * widths[cells % len(widths)])
    ).sum() - 1
    return float(
        (phi_squared - freedoms.prod() / (n - 1)) / (freedoms - freedoms**2 / (n - 1)).min()
    )
