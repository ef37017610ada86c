"""From applicants, a model and a cutoff to a table of what each could change."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.binding import BoundModel, partitions
from shapframe.binding.bound import gathered_background
from shapframe.binding.tasks import Keys
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.records import Records
from shapframe.core.weights import Weights
from shapframe.decisions.recourse.actions import Actions, Rule, allowed_actions, changing_sets
from shapframe.decisions.recourse.search import Search
from shapframe.decisions.recourse.ties import warn_of_ties
from shapframe.errors import require_count
from shapframe.games.options import Options
from shapframe.inspection.curves import Curves
from shapframe.inspection.grids import Values
from shapframe.inspection.policy import Policy, bind_to_background
from shapframe.models.offsets import Offset
from shapframe.runtime.progress import Progress, progress_bar
from shapframe.runtime.threads import spans

_APPLICANTS = 256
_MOST_SETS = 1000
_MOST_COMPILED_PAIRS = 10**9
_MOST_CALLED_PAIRS = 10**7
_COLUMNS = ["feature", "value", "proposed"]
_NUMBERS = {"probability": float, "size": float, "row": np.int64}


class TooManyPlansError(ValueError):
    """The search would take too long with so many changes in a plan."""


@takes_any_frame
def recourse(
    df: pd.DataFrame,
    model: object,
    cutoff: float,
    change: Mapping[Any, Rule] | Sequence[Hashable],
    *,
    background: pd.DataFrame | None = None,
    keys: Keys = None,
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
    prediction confirms each plan. It describes the model, not the world. A warning says if a column
    that may change is tied exactly to others, as a loan is to its ratios, which `derive` mends.

    Parameters
    ----------
    df
        The applicants, approved or not. A Dask or Spark DataFrame gives a lazy table.
    model
        A fitted classifier, or a function of a DataFrame that returns a probability.
    cutoff
        Applicants whose probability is below it are declined. With `higher_is_worse`, the
        probability is that of the bad outcome, and those above it are.
    change
        For each feature that may change: "up", "down", "any", a `(low, high)` tuple of bounds with
        None for an open end, or a list of allowed labels or values. A list of names means "any".
        The columns of a one-hot set move together, as one change.
    background
        Past applicants, such as the training data. Proposals are values that can occur among them,
        unless `change` asks for others. `BoostedTrees` brings its own.
    keys
        The columns that identify an applicant, as in `denial_reasons`.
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
        whether the search was `exact`, and the `good_class`, which is the outcome that was taken as
        good. An applicant with no way has one line, whose feature, proposal and probability are
        missing.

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
    rules = _rules(change)
    require_count("max_changes", max_changes, 1)
    options = Options(
        background=gathered_background(background, model),
        weights=weights,
        scale="response",
        output=output,
        higher_is_worse=higher_is_worse,
        features=features,
        offset=offset,
        n_jobs=n_jobs,
        progress=progress,
    )
    bound, past = bind_to_background(model, options)
    policy = Policy.of(bound, cutoff, options.higher_is_worse)
    plans = prepare_recourse(bound, past, policy, rules, max_changes)
    table: pd.DataFrame = partitions.table(df, plans, bound.schema, "row", n_jobs, keys)
    return table


def prepare_recourse(
    bound: BoundModel,
    past: pd.DataFrame,
    policy: Policy,
    rules: Mapping[Hashable, Any],
    max_changes: int,
) -> Callable[[Records], pd.DataFrame]:
    """The function from applicants to their table of `recourse`. `past` is the background."""
    with progress_bar(None, "Preparing", bound.options.progress and "auto"):
        sets = changing_sets(bound.output.select(past), rules)
        encoded = {name for one_hot in sets for name in one_hot.columns}
        _require_few_sets(len(sets) + len(rules.keys() - encoded), max_changes)
        curves = Curves(bound, past, list(rules))
        actions = allowed_actions(curves, rules, sets, bound.weights)
        warn_of_ties(bound, past, rules, sets)
    if max_changes > 1:
        are_swept = all(curves.features_of(action.values) is not None for action in actions)
        _require_few_pairs(actions, curves.compiled and are_swept)
    return partial(_plans, curves, actions, policy, max_changes)


def _plans(
    curves: Curves, actions: list[Actions], policy: Policy, max_changes: int, applicants: Records
) -> pd.DataFrame:
    """The table of `recourse` for a frame or a partition."""
    rows = curves.bound.check(applicants)
    declined = np.flatnonzero(policy.declined(policy.probability(rows)))
    lines: list[tuple[Any, ...]] = []
    with progress_bar(len(declined), "Searching", curves.bound.options.progress) as advance:
        for span in spans(len(declined), _APPLICANTS):
            search = Search(curves, rows.iloc[declined[span]], actions, policy)
            search.run(max_changes)
            lines += _lines(search, declined[span])
            advance(len(search.rows))
    table = pd.DataFrame(lines, columns=[*_COLUMNS, *_NUMBERS], dtype=object).astype(_NUMBERS)
    table.insert(0, "sample", rows.index.to_flat_index()[table["row"].to_numpy()])
    return table.assign(
        exact=min(max_changes, len(actions)) <= 2 and all(action.exact for action in actions),
        good_class=pd.Series([policy.good_class] * len(table), dtype=object),
    )


def _rules(change: Any) -> Mapping[Hashable, Any]:
    if not isinstance(change, Mapping | pd.Series):
        change = dict.fromkeys([] if change is None else columns.name_list(change), "any")
    if not len(change):
        raise ValueError("change must name some features, as in {'debt_ratio': 'down'}.")
    return dict(change)


def _require_few_sets(n_features: int, max_changes: int) -> None:
    if sum(comb(n_features, k) for k in range(2, min(max_changes, n_features) + 1)) > _MOST_SETS:
        raise TooManyPlansError(
            f"Up to {max_changes} changes among {n_features} features make more than "
            f"{_MOST_SETS:,} combinations. Lower max_changes, or let fewer features change."
        )


def _require_few_pairs(actions: list[Actions], compiled: bool) -> None:
    pairs = sum(len(a) * len(b) for a, b in combinations(actions, 2))
    if pairs > (most := _MOST_COMPILED_PAIRS if compiled else _MOST_CALLED_PAIRS):
        raise TooManyPlansError(
            f"Each applicant has {pairs:,} pairs of changes to try, and the limit is {most:,}. "
            "Pass max_changes=1, fewer features, or bounds or lists of allowed values."
        )


def _cells(values: Values) -> list[Any]:
    """Python's own scalars, except where widening would show 0.44 as 0.4399999976."""
    return list(values.to_numpy()) if values.dtype == np.float32 else values.tolist()


def _lines(search: Search, positions: Ints) -> Iterator[tuple[Any, ...]]:
    """A line for each column that a plan changes. Those of a one-hot set share its size."""
    current = {name: _cells(search.rows[name]) for a in search.actions for name in a.values}
    proposed = {name: _cells(values) for a in search.actions for name, values in a.values.items()}
    for row, (position, choices) in enumerate(zip(positions, search.choices, strict=True)):
        if not (choices >= 0).any():
            yield None, np.nan, np.nan, np.nan, np.nan, position
        for feature in np.flatnonzero(choices >= 0):
            action, choice = search.actions[feature], choices[feature]
            changes = [(name, current[name][row], proposed[name][choice]) for name in action.values]
            changes = [(name, old, new) for name, old, new in changes if pd.isna(old) or old != new]
            size = search.sizes[feature][row, choice] / action.unit
            for change in changes:
                yield *change, search.probability[row], size / len(changes), position
