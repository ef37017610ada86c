"""The features that count most against each row."""

import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Ints
from shapframe.analysis.collapse import collapse
from shapframe.core.players import Groups
from shapframe.decisions.ranking import Lines, Names, Ranking
from shapframe.decisions.wording import MISSING, Phrase
from shapframe.result import edits, schema
from shapframe.result.dtypes import as_numbers
from shapframe.result.features import columns_of
from shapframe.result.gathering import gathers


@gathers
def reasons(
    phi: xr.DataArray,
    *,
    top: int | None = 4,
    higher_is_worse: bool = False,
    groups: Groups | None = None,
    wording: Mapping[Any, Phrase] | None = None,
    missing: str | Mapping[Any, str] = MISSING,
    protected: Names = (),
    exclude: Names = (),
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
    groups : dict, optional
        `{name: [features]}` to sum first, such as one-hot columns.
    wording : dict, optional
        For each feature, a template such as "Income of {value:.0f}k", or a function of the value.
    missing : str or dict, default "{feature}: missing"
        The template for a missing value, or one for each feature.
    protected : label or list of labels, optional
        Features, or columns of groups, to flag. They are ranked like any other.
    exclude : label or list of labels, optional
        Features that are never cited. The next reason takes the place of one.
    method, output : label, optional
        The method and the output to read, where the result has several.

    Returns
    -------
    DataFrame
        The columns are `sample`, `rank`, `feature`, `value`, `contribution`, `reason`, `protected`,
        `stability`, `stderr`, `method`, `row`, the position in the result, and `omitted`, which
        marks each line of a row whose top reasons had an excluded one. A row with no adverse
        contribution gets one line without a feature. `stability` is NaN.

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
    selection = schema.Slice.of(phi, method, output)
    empty = selection.rows(slice(0)).phi
    features = {name: list(columns_of(empty, name)) for name in selection.features}
    worse = higher_is_worse or selection.higher_is_worse
    ranking = Ranking.of(features, groups, exclude, protected, wording, missing, worse, top)
    edits.warn_of_gaps(np.isnan(selection.values).all(axis=1), "Rows without values get no reason.")
    if "stderr" in selection.phi.coords and schema.is_sampled(selection.phi):
        edits.warn_if_rescaled(selection.phi)
    return as_table(ranked(selection, ranking)[1])


def ranked(selection: schema.Slice, ranking: Ranking) -> tuple[Lines, dict[str, Any]]:
    """The lines of a result's notices, and the columns of their table."""
    contributions = ranking.summed(selection.values)
    lines = ranking.lines(contributions)
    ranking.warn_of_unread(lines, json.loads(selection.phi.attrs.get("unread", "[]")))
    members = zip(ranking.reasons.members.items(), ranking.citable, strict=True)
    codes = {code: parts for (code, parts), citable in members if citable and parts != [code]}
    collapsed = schema.Slice.of(collapse(selection.phi, codes)) if codes else selection

    def worded(reason: Hashable, rows: Ints) -> tuple[Any, Any]:
        values = collapsed.feature_values(reason).iloc[rows]
        return as_numbers(values).to_numpy(dtype=object), ranking.wording(reason, values)

    return lines, {
        "sample": selection.index.to_flat_index()[lines.row],
        **ranking.columns(lines, contributions, ranking.summed(selection.stderr), worded),
        "method": selection.record("method"),
        "row": lines.row,
        "omitted": lines.omitted,
    }


def as_table(columns: dict[str, Any]) -> pd.DataFrame:
    """Names, values and sentences stay objects, whatever they happen to hold."""
    objects = {
        name: pd.Series(columns[name], dtype=object) for name in ("feature", "value", "reason")
    }
    return pd.DataFrame(columns | objects, copy=False)
