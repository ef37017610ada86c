"""From applicants, a model and a cutoff to a table of what each could change."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.weights import Weights, row_weights, weight_columns
from shapframe.decisions.policy import Policy
from shapframe.decisions.recourse.actions import Actions, Rule, actions_of
from shapframe.decisions.recourse.search import Search
from shapframe.errors import require_count
from shapframe.games.options import Options
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Values
from shapframe.models import describe
from shapframe.models.offsets import Offset
from shapframe.runtime.progress import Progress, progress_bar
from shapframe.runtime.threads import spans

_APPLICANTS = 256
_MOST_SETS = 1000
_MOST_COMPILED_PAIRS = 10**9
_MOST_CALLED_PAIRS = 10**7
_COLUMNS = {"feature": object, "value": object, "proposed": object}
_NUMBERS = {"probability": float, "size": float, "row": np.int64}


@takes_any_frame
def recourse(
    df: pd.DataFrame,
    model: object,
    cutoff: float,
    change: Mapping[Any, Rule] | Sequence[Hashable],
    *,
    background: pd.DataFrame | None = None,
    max_changes: int = 2,
    higher_is_worse: bool = False,
    output: Hashable = None,
    features: Sequence[Hashable] | None = None,
    weights: Weights = None,
    offset: Offset = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """For each declined applicant, the smallest allowed change that the model approves.

    A change's size is how far it moves in the background's quantiles, and a plan's is their sum.
    Changing a label that has no order, or filling a missing value, has size 1. The model's own
    prediction confirms each plan. It describes the model, not the world.

    Parameters
    ----------
    df
        The applicants, approved or not.
    model
        A fitted classifier, or a function of a DataFrame that returns a probability.
    cutoff
        Applicants whose probability is below it are declined. With `higher_is_worse`, the
        probability is that of the bad outcome, and those above it are.
    change
        For each feature that may change: "up", "down", "any", a `(low, high)` tuple of bounds with
        None for an open end, or a list of allowed labels or values. A list of names means "any".
    background
        Past applicants, such as the training data. Proposals stay within their range.
        `BoostedTrees` brings its own.
    max_changes
        The most features in one plan. For trees, the search is exact for one and two, and a
        heuristic beyond. Other models are tried on a grid.
    higher_is_worse
        Whether the model predicts the bad outcome.
    output, features, weights, offset, n_jobs, progress
        See `explain`.

    Returns
    -------
    pandas.DataFrame
        A line for each change: the `sample`, the `feature`, its `value` and the `proposed` one, the
        `probability` after the whole plan, this change's `size`, the applicant's position in `row`,
        and whether the search was `exact`. An applicant with no way has one line, whose feature,
        proposal and probability are missing.

    See Also
    --------
    denial_reasons : Why they were declined.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [20, 40, 60, 80], "debt": [9, 7, 2, 1]})
    >>> def model(rows):
    ...     return rows.income / (rows.income + 10 * rows.debt)
    >>> table = sf.recourse(df, model, 0.5, {"debt": "down"}, background=df)
    >>> table[["sample", "feature", "value", "proposed", "probability"]].round(2)
       sample feature value proposed  probability
    0       0    debt     9        2         0.50
    1       1    debt     7        2         0.67
    """
    columns.require_frame(df)
    rules = _rules(change)
    _require_options(cutoff, max_changes, len(rules))
    past, masses = _population(model, background, weights)
    options = Options(
        background=past,
        weights=weights if weight_columns(past, weights) else None,
        scale="response",
        output=output,
        features=features,
        offset=offset,
        n_jobs=n_jobs,
    )
    curves = Curves(past, model, list(rules), options)
    actions = [actions_of(curves, name, rule, masses) for name, rule in rules.items()]
    actions = [a for a in actions if len(a.values) and a.name in curves.output.inputs]
    if max_changes > 1:
        _require_few_pairs(actions, curves.compiled)

    policy = Policy(curves.output, cutoff, higher_is_worse)
    room = policy.margin
    rows = curves.output.select(df)
    declined = np.flatnonzero(room(policy.probability(rows)) < 0)
    lines: list[tuple[Any, ...]] = []
    with progress_bar(len(declined), "Searching", progress) as advance:
        for span in spans(len(declined), _APPLICANTS):
            search = Search(curves, rows.iloc[declined[span]], actions, room)
            search.run(max_changes)
            lines += _lines(search, declined[span])
            advance(len(search.rows))
    table = pd.DataFrame(lines, columns=[*_COLUMNS, *_NUMBERS], dtype=object).astype(_NUMBERS)
    table.insert(0, "sample", df.index.to_flat_index()[table["row"].to_numpy()])
    exact = min(max_changes, len(actions)) <= 2 and all(action.exact for action in actions)
    return table.assign(exact=exact)


def _rules(change: Any) -> Mapping[Hashable, Any]:
    if not isinstance(change, Mapping | pd.Series):
        change = dict.fromkeys([] if change is None else columns.name_list(change), "any")
    if not len(change):
        raise ValueError("change must name some features, as in {'debt_ratio': 'down'}.")
    return dict(change)


def _require_options(cutoff: Any, max_changes: int, n_features: int) -> None:
    require_count("max_changes", max_changes, 1)
    if sum(comb(n_features, k) for k in range(2, min(max_changes, n_features) + 1)) > _MOST_SETS:
        raise ValueError(
            f"Up to {max_changes} changes among {n_features} features make more than "
            f"{_MOST_SETS:,} combinations. Lower max_changes, or let fewer features change."
        )


def _require_few_pairs(actions: list[Actions], compiled: bool) -> None:
    pairs = sum(len(a.values) * len(b.values) for a, b in combinations(actions, 2))
    if pairs > (most := _MOST_COMPILED_PAIRS if compiled else _MOST_CALLED_PAIRS):
        raise ValueError(
            f"Each applicant has {pairs:,} pairs of changes to try, and the limit is {most:,}. "
            "Pass max_changes=1, fewer features, or bounds or lists of allowed values."
        )


def _population(
    model: object, background: pd.DataFrame | None, weights: Weights
) -> tuple[pd.DataFrame, Floats]:
    """The background's rows that have weight, and their weights."""
    past = describe(model).background if background is None else background
    if past is None:
        raise ValueError(
            "Changes are measured in a background: pass background=, a frame of past applicants "
            "such as the training data."
        )
    columns.require_frame(past, "background")
    if not len(past):
        raise ValueError("The background is empty. Pass at least one row.")
    masses = np.ones(len(past)) if weights is None else row_weights(past, weights)
    return past.iloc[np.flatnonzero(masses)], masses[masses > 0]


def _cells(values: Values) -> list[Any]:
    """Python's own scalars, except where widening would show 0.44 as 0.4399999976."""
    return list(values.to_numpy()) if values.dtype == np.float32 else values.tolist()


def _lines(search: Search, positions: Ints) -> Iterator[tuple[Any, ...]]:
    current = [_cells(search.rows[action.name]) for action in search.actions]
    proposed = [_cells(action.values) for action in search.actions]
    for row, (position, choices) in enumerate(zip(positions, search.choices, strict=True)):
        if not (choices >= 0).any():
            yield None, np.nan, np.nan, np.nan, np.nan, position
        for feature in np.flatnonzero(choices >= 0):
            action, choice = search.actions[feature], choices[feature]
            size = search.sizes[feature][row, choice] / action.quantiles.total
            change = action.name, current[feature][row], proposed[feature][choice]
            yield *change, search.probability[row], size, position
