"""The features that count most against each row."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Bools, Floats, Ints
from shapframe.analysis.collapse import collapse
from shapframe.core import columns
from shapframe.core.players import Groups
from shapframe.decisions.wording import MISSING, Phrase, Wording
from shapframe.errors import NotFoundError, listing, require_count
from shapframe.result import edits, schema
from shapframe.result.dtypes import as_numbers
from shapframe.result.features import columns_of
from shapframe.result.gathering import gathers

NO_REASON = "no adverse contribution"

_ROUNDING = 1e-12
"""A contribution below this share of its row's largest is a zero that was rounded."""


@gathers
def reasons(
    phi: xr.DataArray,
    *,
    top: int | None = 4,
    higher_is_worse: bool = False,
    groups: Groups | None = None,
    wording: Mapping[Any, Phrase] | None = None,
    missing: str | Mapping[Any, str] = MISSING,
    protected: Hashable | Iterable[Hashable] = (),
    method: Any = None,
    output: Any = None,
) -> pd.DataFrame:
    """Each row's adverse contributions, the worst first, as a long table.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    top : int or None, default 4
        The most reasons for one row. None gives all.
    higher_is_worse : bool, default False
        Whether the explained output is the bad outcome, so that positive values are adverse.
    groups : dict, optional
        `{name: [features]}` to sum first, such as one-hot columns.
    wording : dict, optional
        For each feature, a template such as "Income of {value:.0f}k", or a function of the value.
    missing : str or dict, default "{feature}: missing"
        The template for a missing value, or one for each feature.
    protected : label or list of labels, optional
        Features, or columns of groups, to flag. They are ranked like any other.
    method, output : label, optional
        The method and the output to read, where the result has several.

    Returns
    -------
    DataFrame
        The columns are `sample`, `rank`, `feature`, `value`, `contribution`, `reason`, `protected`,
        `stability`, `stderr`, `method`, and `row`, the position in the result. A row with no
        adverse contribution gets one line without a feature. `stability` is NaN.

    See Also
    --------
    denial_reasons : Reasons from a model and a threshold, with `stability` measured.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50, 70], "debt": [9, 1, 2]})
    >>> phi = sf.explain(df, lambda X: 0.1 * X.income - 0.5 * X.debt, background=df)
    >>> table = sf.reasons(phi[:1], wording={"income": "Income of {value:.0f}k"})
    >>> table[["sample", "rank", "reason", "contribution"]].round(2)
       sample  rank         reason  contribution
    0       0     1        debt: 9          -2.5
    1       0     2  Income of 30k          -2.0
    """
    require_top(top)
    if groups:
        phi = collapse(phi, groups, method=method, output=output)
    selection = schema.Slice.of(phi, method, output)
    phrases, flags = Wording.of(selection.features, wording, missing), _flags(selection, protected)
    contributions = selection.values
    edits.warn_of_gaps(np.isnan(contributions).all(axis=1), "Rows without values get no reason.")
    if "stderr" in selection.phi.coords and schema.is_sampled(selection.phi):
        edits.warn_if_rescaled(selection.phi)
    row, rank, position = _ranked(contributions if higher_is_worse else -contributions, top)

    value, reason = np.full(len(row), np.nan, dtype=object), np.empty(len(row), dtype=object)
    reason[:] = NO_REASON
    for i, feature in enumerate(selection.features):
        if len(lines := np.flatnonzero(position == i)):
            cited_values = selection.feature_values(feature).iloc[row[lines]]
            value[lines], reason[lines] = (
                as_numbers(cited_values).to_numpy(dtype=object),
                phrases(feature, cited_values),
            )

    def cited(matrix: Floats) -> Floats:
        return np.where(position < 0, np.nan, matrix[row, position])

    names = np.fromiter([*selection.features, None], dtype=object)
    table = {
        "sample": selection.index.to_flat_index()[row],
        "rank": rank,
        "feature": pd.Series(names[position], dtype=object),
        "value": pd.Series(value, dtype=object),
        "contribution": cited(contributions),
        "reason": pd.Series(reason, dtype=object),
        "protected": np.append(flags, False)[position],
        "stability": np.nan,
        "stderr": cited(selection.stderr),
        "method": selection.record("method"),
        "row": row,
    }
    return pd.DataFrame(table, copy=False)


def require_top(top: object) -> None:
    if top is not None:
        require_count("top", top, 1)


def worst(harm: Floats, top: int | None) -> tuple[Ints, Bools]:
    """The positions of the largest values along the last axis, and whether each is adverse.

    Ties go to the earlier feature.
    """
    order = np.argsort(-harm, axis=-1, kind="stable")[..., :top]
    floor = _ROUNDING * np.fmax.reduce(np.abs(harm), axis=-1, keepdims=True)
    return order, np.take_along_axis(harm, order, axis=-1) > floor


def _ranked(harm: Floats, top: int | None) -> tuple[Ints, Ints, Ints]:
    """The row, rank and feature of each line. The feature is -1 where a row has no reason."""
    order, adverse = worst(harm, top)
    row, place = np.nonzero(adverse | (np.arange(order.shape[1]) == 0))
    return row, place + 1, np.where(adverse, order, -1)[row, place]


def _flags(selection: schema.Slice, protected: Hashable | Iterable[Hashable]) -> Bools:
    """Whether each feature is protected, or is a group with a protected column."""
    empty = selection.rows(slice(0)).phi
    return flagged({name: list(columns_of(empty, name)) for name in selection.features}, protected)


def flagged(
    members: Mapping[Hashable, list[Hashable]], protected: Hashable | Iterable[Hashable]
) -> Bools:
    """Whether each player is named, or has a column that is. Results keep these names as text."""
    names_by_player = [
        {str(name) for name in [player, *parts]} for player, parts in members.items()
    ]
    wanted = [] if protected is None else columns.name_list(protected)
    if unknown := [
        name for name in wanted if not any(str(name) in names for names in names_by_player)
    ]:
        raise NotFoundError(
            f"protected names {listing(unknown)}, but the features are {listing(members)}."
        )
    return np.array(
        [not names.isdisjoint(map(str, wanted)) for names in names_by_player], dtype=bool
    )
