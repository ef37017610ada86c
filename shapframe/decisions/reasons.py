"""The features that count most against each row of a result."""

import json
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Ints
from shapframe.analysis.collapse import collapse
from shapframe.core.kinds import FEW_ROWS
from shapframe.core.players import Groups
from shapframe.decisions.extents import Extent, Extents
from shapframe.decisions.ranking import Contributions, Names, Ranking, as_table
from shapframe.decisions.wording import MISSING, Cells, Phrases
from shapframe.errors import require_choice, warn
from shapframe.result import edits, schema
from shapframe.result.features import columns_of, group_name
from shapframe.result.lazy import gathers


@gathers
def reasons(
    phi: xr.DataArray,
    *,
    top: int | None = 4,
    higher_is_worse: bool = False,
    codes: Groups | None = None,
    groups: Groups | None = None,
    wording: Phrases | None = None,
    missing: str | Mapping[Any, str] = MISSING,
    protected: Names = (),
    exclude: Names = (),
    min_contribution: float | None = None,
    background: xr.DataArray | None = None,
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
        A result that records it needs no telling.
    codes : dict, optional
        `{code: [features]}`: reason codes, or one-hot columns. Each sums its features'
        contributions, is cited at most once, and has its own `wording`.
    groups : dict, optional
        Another name for `codes`.
    wording : dict, optional
        For each feature, a template such as "Income of {value:.0f}k", or a function of the value.
        `{"low": ..., "high": ...}` gives two. A value is low if the rows that fare better on its
        feature hold higher ones. In a code, the feature that does the most harm decides.
    missing : str or dict, default "{feature}: missing"
        The template for a missing value, or one for each feature.
    protected : label or list of labels, optional
        Features, or columns of groups, to flag. They are ranked like any other.
    exclude : label or list of labels, optional
        Features that are never cited. The next reason takes the place of one.
    min_contribution : float, optional
        The least size of a contribution that is cited, in the result's unit. A code counts whole.
    background : xarray.DataArray, optional
        The result of the background's own rows, against which values are low, high or unusual.
        Without it, low and high are judged among the rows of `phi`.
    method, output : label, optional
        The method and the output to read, where the result has several.

    Returns
    -------
    DataFrame
        The columns are `sample`, `rank`, `feature`, `value`, `contribution`, `reason`, `protected`,
        `stability`, `stderr`, `method`, `row`, the position in the result, and `omitted`, which
        marks each line of a row whose top reasons had an excluded one. A row with no adverse
        contribution gets one line without a feature. `stability` is NaN. With a `background`, a
        last column `unusual` marks the values that lie outside what it holds.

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
    if codes is not None and groups is not None:
        raise ValueError("In reasons, groups= is another name for codes=. Pass only codes=.")
    selection = schema.ShapValues.of(phi, method, output)
    empty = selection.rows(slice(0)).phi
    ranking = Ranking(
        {name: list(columns_of(empty, name)) for name in selection.features},
        top=top,
        higher_is_worse=higher_is_worse or selection.higher_is_worse,
        codes=groups if codes is None else codes,
        wording=wording,
        missing=missing,
        protected=protected,
        exclude=exclude,
        min_contribution=min_contribution,
    )
    if ranking.codes:
        collapse(empty, ranking.codes)  # It refuses values that do not add up.
    edits.warn_of_gaps(np.isnan(selection.values).all(axis=1), "Rows without values get no reason.")
    if "stderr" in selection.phi.coords and schema.is_sampled(selection.phi):
        edits.warn_if_rescaled(selection.phi)
    compared, extents = selection, None
    if background is not None:
        compared = schema.ShapValues.of(_computed(background, selection.features), method, output)
        held = {name: columns_of(compared.phi, name).values() for name in selection.features}
        extents = Extents({name: list(map(Extent.of, held[name])) for name in held}, is_whole=True)
    if ranking.wording.two_sided:
        if len(selection) and len(compared) < FEW_ROWS:
            warn(
                f"Only {len(compared)} of the {FEW_ROWS} rows that it takes to tell low from high "
                "are at hand. Pass the result of the background's rows as background=."
            )
        ranking.compare_with(compared)
    group_names = {name: group_name(empty, name) for name in selection.features}
    contributions = contributions_of(selection)._replace(group_names=group_names)
    return as_table(ranking.table(contributions, extents)[1])


def _computed(background: xr.DataArray, features: list[Hashable]) -> xr.DataArray:
    """The background in memory, if it is a result that has rows and these features."""
    if not isinstance(background, xr.DataArray) or not background.size:
        raise TypeError(
            "Here background must be a result that has rows, such as that of "
            "background.xai.explain(model, background=background)."
        )
    for name in features:
        require_choice("feature", name, schema.labels(background, "feature"))
    return background.compute()


def contributions_of(selection: schema.ShapValues) -> Contributions:
    """What a ranking reads of one method's result."""
    return Contributions(
        selection.values,
        selection.stderr,
        partial(_fields, selection.phi),
        selection.index.to_flat_index(),
        selection.record("method"),
        json.loads(selection.phi.attrs.get("unread", "[]")),
    )


def _fields(phi: xr.DataArray, feature: Hashable, rows: Ints) -> dict[Hashable, Cells]:
    return {name: _cells(values.iloc[rows]) for name, values in columns_of(phi, feature).items()}


def _cells(values: "pd.Series[Any]") -> Cells:
    if values.dtype == np.float64:
        return values.to_numpy()
    return np.where(values.isna(), np.nan, values.to_numpy(dtype=object))
