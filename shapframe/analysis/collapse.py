"""Sum the values of columns that belong together, such as one-hot columns."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from shapframe._types import Variable
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.kinds import one_hot_sets
from shapframe.core.players import Groups, Players
from shapframe.errors import require_type
from shapframe.result import features, log_ratios, schema


def collapse(
    phi: xr.DataArray, groups: Groups, *, method: Any = None, output: Any = None
) -> xr.DataArray:
    """Sum the features of each group into one. The others stay.

    The sum still adds up, but is not the value that the group gets as one player, which is
    `explain(..., groups=)`. `ratios` are multiplied.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    groups : dict
        `{name: [features]}`.
    method, output : label or list of labels, optional
        The methods and outputs to keep. The default is all.

    Returns
    -------
    xarray.DataArray
        A result with a feature for each group. Standard errors are summed too, which bounds the
        sum's from above.

    See Also
    --------
    dummy_groups : Find the groups of one-hot columns.

    Examples
    --------
    >>> import shapframe as sf
    >>> phi = sf.from_values([[0.5, 0.25, -1.0]], ["income", "assets", "debt"], base=0.0)
    >>> sf.to_frame(sf.collapse(phi, {"means": ["income", "assets"]}))
       means  debt
    0   0.75  -1.0
    """
    require_type("groups", groups, Mapping | None, "a dict from each name to a list of features")
    given = schema.select_as_stored(phi, method, output)
    phi = log_ratios.of(given)
    if "partner" in phi.dims:
        raise ValueError("Interactions cannot be collapsed. Use interactions(..., groups=).")
    if "delta" in schema.per_method(phi, "scale"):
        raise ValueError("Probability effects do not add. Collapse first, then delta_probability.")
    schema.require_distinct(phi, "feature")
    names = phi.get_index("feature").tolist()
    players = Players.of(names, groups)
    positions = [[names.index(name) for name in group] for group in players.members.values()]

    def summed(values: Variable) -> Variable:
        sums = [values.isel(feature=group).sum("feature", skipna=False) for group in positions]
        return xr.concat(map(xr.DataArray, sums), "feature").variable.transpose(*phi.dims)

    collapsed = schema.with_values(features.regrouped(phi, players), summed(phi.variable))
    if schema.is_sampled(phi):
        collapsed = collapsed.assign_coords(stderr=summed(schema.broadcast_coord(phi, "stderr")))
    return log_ratios.exponentiated(collapsed) if log_ratios.holds_ratios(given) else collapsed


@takes_any_frame
def dummy_groups(df: pd.DataFrame, *, sep: str = "_") -> dict[str, list[Hashable]]:
    """The groups of `pd.get_dummies` columns in a frame, for `groups=` or `collapse`.

    A group is a set of 0/1 columns named `<group><sep><level>`, of which no row has more than one
    set. Where levels contain `sep` too, the group takes the longest common name.

    Parameters
    ----------
    df : DataFrame
        The encoded frame.
    sep : str, default "_"
        What stands between a group's name and a level.

    Returns
    -------
    dict
        `{group: [columns]}`.

    See Also
    --------
    collapse : Sum each group's values.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50], "home": ["rent", "owner"]})
    >>> sf.dummy_groups(pd.get_dummies(df))
    {'home': ['home_owner', 'home_rent']}
    """
    columns.require_frame(df)
    require_type("sep", sep, str, "a text, such as '_'")
    return {one_hot.name: one_hot.columns for one_hot in one_hot_sets(df, sep)}
