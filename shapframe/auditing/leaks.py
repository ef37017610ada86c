"""The audit's section on features that may be a record of the outcome, and not a cause of it.

A leak that is in the audited rows too only makes the model look good, so no score or loss shows
it. What shows it is that one feature tells the outcome too well, and far better than the rest.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import Finding, NotApplicableError, Section, score, series
from shapframe.core import columns
from shapframe.core.fingerprints import row_digests
from shapframe.core.kinds import MOST_LEVELS
from shapframe.core.weights import effective_size
from shapframe.inspection import metrics
from shapframe.inspection.variables import variables_of
from shapframe.reports.page import Table
from shapframe.result.coordinates import label_index

_SUSPECT = {"KS": 0.65, "R²": 0.9}
_NEARLY_PERFECT = {"KS": 0.95, "R²": 0.99}
_LEAST = 0.8
"""The interval of a suspect's AUC or R² must lie above this, which spares small tables."""
_SHORTFALL = 0.8
"""A suspect falls short of a perfect score by at most this share of what the others together do."""
_MOST_SUSPECTS = 2
"""More features than this that each tell the outcome well make an easy problem, not a leak."""
_SHOWN = 5


def main_effects(scope: Scope) -> pd.DataFrame:
    """Return each feature's mean contribution at the row's value, which says nothing of others."""
    effects, weights = {}, pd.Series(scope.explained.weights)
    for position, (name, members) in enumerate(scope.bound.players.members.items()):
        levels = row_digests(columns.select(scope.explained.rows, members)).to_numpy()
        totals = (weights * scope.values.column(name)).groupby(levels).transform("sum")
        effects[position] = totals / weights.groupby(levels).transform("sum")
    table = pd.DataFrame(effects).set_axis(label_index(scope.bound.players.names), axis=1)
    # Rounding must not rank the rows that a feature treats alike.
    return (table / (float(np.abs(table.to_numpy()).max()) or 1)).round(9)


def _alone(scope: Scope, effect: Floats) -> dict[str, float]:
    """Score one column as if it were the model. `low` is the low end of its AUC or R²."""
    observed, weights = scope.scorer.observed[scope.positions], scope.explained.weights
    if not scope.scorer.classifies:
        correlation = min(abs(_correlation(effect, observed, weights)), 1 - 1e-12)
        low = np.tanh(max(np.arctanh(correlation) - metrics.Z * _fisher_stderr(weights), 0))
        return {"R²": correlation**2, "low": low**2}
    area = metrics.auc_interval(effect, observed, weights)
    distance = metrics.ks(effect, observed == 1, weights)
    return {"AUC": area.value, "KS": distance, "low": max(area.low, 1 - area.high)}


def _correlation(first: Floats, second: Floats, weights: Floats) -> float:
    if not (np.ptp(first) and np.ptp(second)):
        return 0.0
    matrix = np.cov(first, second, aweights=weights)
    return float(matrix[0, 1] / np.sqrt(matrix[0, 0] * matrix[1, 1]))


def _fisher_stderr(weights: Floats) -> float:
    return float(1 / np.sqrt(max(effective_size(weights) - 4, 1e-9)))


def _predicted_without(scope: Scope, suspects: list[int]) -> Floats:
    """Predict each row's outcome from the other features, by a ridge regression on the other rows.

    Their contributions would not do, since a model that has a leak learns little else.
    """
    observed = scope.scorer.observed[scope.positions]
    terms: list[Any] = [np.empty((len(observed), 0))]
    for variable in variables_of(scope.bound):
        if variable.feature in suspects:
            continue
        values = variable.values(scope.explained.rows)
        if variable.is_label:
            codes = columns.distinct(values)[0]
            terms += [codes == code for code in pd.Series(codes).value_counts().index[:MOST_LEVELS]]
        else:
            ranks = pd.Series(columns.numbers(values)).rank(pct=True)
            terms += [ranks.fillna(0.5), ranks.isna()]
    design = np.column_stack(terms)
    design = design[:, np.ptp(design, axis=0) > 0]
    standardised = (design - design.mean(axis=0)) / design.std(axis=0)
    basis, sizes, _ = np.linalg.svd(standardised, full_matrices=False)
    kept, centred = sizes**2 / (sizes**2 + len(sizes)), observed - observed.mean()
    leverage = basis**2 @ kept
    return np.asarray((basis @ (kept * (centred @ basis)) - leverage * centred) / (1 - leverage))


def _partial(both: float, first: float, second: float) -> float:
    """Return two variables' correlation given a third, from theirs with each other and with it."""
    return float((both - first * second) / np.sqrt(max((1 - first**2) * (1 - second**2), 1e-12)))


def _acts_as_a_record(scope: Scope, suspect: Floats, others: Floats) -> bool:
    """Whether it goes with the other features as a record of the outcome would, and no cause.

    A record goes with them only as far as the outcome does. Among rows of one outcome, a cause
    makes up for what the other causes lack (Berkson's paradox), or still follows those that act
    through it. A strong score is so common that it is taken for a cause unless the rows show
    otherwise, and a strong flag so rare that it is not.
    """
    observed, weights = scope.scorer.observed[scope.positions], scope.explained.weights
    pairs = ((suspect, others), (suspect, observed), (others, observed))
    both, of_suspect, of_others = (_correlation(first, second, weights) for first, second in pairs)
    given_outcome, clear = _partial(both, of_suspect, of_others), 3 * _fisher_stderr(weights)
    if of_others > 0 and given_outcome < -clear:
        return False
    is_flag = np.unique(suspect, return_counts=True)[1].max() >= len(suspect) / 2
    is_mediator = given_outcome > max(clear, _partial(of_others, of_suspect, both))
    return bool(is_flag or (min(both, of_others) > clear and not is_mediator))


def leak_table(scope: Scope) -> pd.DataFrame:
    """Return how well each feature tells the outcome alone, best first, and if it is a `leak`."""
    effects, measure = main_effects(scope), "KS" if scope.scorer.classifies else "R²"
    table = pd.DataFrame([_alone(scope, effect) for effect in effects.to_numpy().T])
    table = table.sort_values(measure, ascending=False, kind="stable")
    is_suspect = (table[measure] >= _SUSPECT[measure]) & (table["low"] > _LEAST)
    table["leak"] = is_suspect & (table[measure] >= _NEARLY_PERFECT[measure])
    if len(suspects := table.index[is_suspect][:_MOST_SUSPECTS]):
        others = _predicted_without(scope, list(suspects))
        shortfall = 1 - _alone(scope, others)[measure]
        for suspect in suspects[1 - table[measure][suspects] <= _SHORTFALL * shortfall]:
            if _acts_as_a_record(scope, effects.to_numpy()[:, suspect], others):
                table.loc[suspect, "leak"] = True
    return table.set_axis(effects.columns[table.index])


def leaks(scope: Scope) -> Section:
    if not np.ptp(scope.scorer.observed[scope.positions]):
        raise NotApplicableError("Every explained row has the same outcome.")
    table = leak_table(scope)
    shown = ["AUC", "KS"] if scope.scorer.classifies else ["R²"]
    measure = shown[-1]

    def described(name: Hashable, *values: float) -> str:
        figures = (f"{key} {score(value)}" for key, value in zip(shown, values, strict=True))
        return f"{name} ({', '.join(figures)})"

    names = [described(*line) for line in table[shown].itertuples(name=None)]
    leaking = [name for name, leak in zip(names, table["leak"], strict=True) if leak]
    verdict = f"No feature looks like a copy of the outcome. The nearest is {names[0]}."
    if leaking:
        verb = "tells" if len(leaking) == 1 else "each tell"
        verdict = (
            f"The outcome may have leaked into the features: {series(leaking)} {verb} it almost "
            "alone. Check that this is known when the decision is made. If it is not, every "
            "score on this page flatters the model."
        )
    text = (
        "A field that is filled in after the outcome makes a model look better than it will be in "
        "use. Here each feature's contribution is scored as if it were the whole model. It is "
        f"flagged if its {measure} is {_NEARLY_PERFECT[measure]:g} or more; or if it is "
        f"{_SUSPECT[measure]:g} or more, well above that of the other features together, and "
        "the feature goes with them as a record of the outcome would. A weaker leak passes, so "
        "check when each of the leading features is recorded."
    )
    listed = table[shown][: max(_SHOWN, table["leak"].sum())]
    rows = [[name, *map(score, values)] for name, *values in listed.itertuples(name=None)]
    head = ["Feature", *(f"{key} alone" for key in shown)]
    finding = Finding("Leaks", verdict, bool(leaking))
    return Section("leaks", [finding], [text, Table(head, rows, len(table) - len(rows))])
