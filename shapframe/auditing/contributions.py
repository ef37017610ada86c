"""The audit's sections that read Shapley values: importance, effects and the loss."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shapframe._types import Floats, Ints
from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import (
    POINTS,
    Block,
    Finding,
    NotApplicableError,
    Section,
    between,
    in_points,
    series,
    share,
)
from shapframe.binding import PreparedExplainer, bind
from shapframe.core import columns
from shapframe.core.kinds import FEW_ROWS
from shapframe.core.weights import normalised
from shapframe.inspection.grids import with_values
from shapframe.inspection.metrics import variance_of_mean
from shapframe.inspection.scorer import Scorer
from shapframe.plot import drawing
from shapframe.plot.wording import is_percent, number
from shapframe.reports.page import MAX_TABLE_ROWS, Exhibit, picture, short_table
from shapframe.reports.report import effects as effect_exhibits
from shapframe.result.coordinates import label_index
from shapframe.result.schema import ShapValues

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RESAMPLES = 500
_HARM = 0.01
"""A rise in loss that is worth a look, as a share of what all features do to the loss."""
_TARGET = "(target)"
_DRAWS = 30


def importance_table(scope: Scope) -> pd.DataFrame:
    """Return mean absolute values and their ranks, with 95% intervals from a bootstrap of rows."""
    sizes, weights = np.abs(scope.values.values), scope.explained.weights
    rng, n = np.random.default_rng(scope.options.seed), len(sizes)
    draws = (weights * np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(_RESAMPLES))
    means = pd.DataFrame([drawn @ sizes / drawn.sum() for drawn in draws])
    ranks = means.rank(axis=1, ascending=False, method="min")
    table = pd.DataFrame(
        {
            "importance": np.average(sizes, axis=0, weights=weights),
            "low": means.quantile(0.025),
            "high": means.quantile(0.975),
            "best_rank": ranks.quantile(0.025, interpolation="lower").astype(int),
            "worst_rank": ranks.quantile(0.975, interpolation="higher").astype(int),
            "first": (ranks == 1).mean(),
        }
    ).set_axis(label_index(scope.values.features))
    return table.sort_values("importance", ascending=False, kind="stable")


def importance(scope: Scope) -> Section:
    table, unit = importance_table(scope), scope.values.record("unit")
    if is_percent(scope.values):
        table[["importance", "low", "high"]] *= 100
        unit = POINTS
    size, total = table["importance"].max(), table["importance"].sum() or np.nan
    rows = [
        [
            name,
            number(row["importance"], False, size=size),
            share(row["importance"] / total),
            " to ".join(dict.fromkeys(f"{row[end]:.0f}" for end in ("best_rank", "worst_rank"))),
            share(row["first"]),
        ]
        for name, row in table.iterrows()
    ]
    label = f"Mean absolute contribution ({unit})"
    chart = picture(_draw_intervals, table[:MAX_TABLE_ROWS], "importance", label)
    head = ["Feature", "Importance", "Share", "Rank (95%)", "First"]
    blocks: list[Block] = [
        "A feature's importance is the mean size of its contributions. Intervals, ranks and how "
        f"often it comes first are from {_RESAMPLES} resamples of the explained rows. "
        "They do not cover another background, or a model trained again.",
        [
            Exhibit("Importance, with 95% intervals", chart),
            Exhibit("Stability of the ranking", table=short_table(head, rows)),
        ],
    ]
    if np.isnan(total):
        finding = Finding("Importance", "No feature changes the prediction in these rows.", True)
    else:
        leading = table["importance"][table["importance"] > 0].head(3)
        names = series(f"{name} ({share(part / total)})" for name, part in leading.items())
        text = (
            f"By share of all contributions, the model relies most on {names}. {table.index[0]} "
            f"comes first in {share(table['first'].iloc[0])} of resamples of the rows."
        )
        if len(unused := table.index[table["importance"] == 0]):
            text += f" Nothing is contributed by {series(unused)}."
        finding = Finding("Importance", text)
    return Section("importance", [finding], blocks)


def effects(scope: Scope, count: int) -> Section:
    exhibits = effect_exhibits(scope.phi, scope.values.record("method"), None, count, in_points)
    text = (
        "What the leading features add to the prediction at each of their levels. A curve can "
        "wobble in a monotone model, since each level holds different rows."
    )
    text += " Here each row counts once, without weights." * bool(np.ptp(scope.explained.weights))
    return Section("effects", [], [text, exhibits] if exhibits else [])


def loss_tables(scope: Scope) -> dict[str, pd.DataFrame]:
    """Return each feature's mean contribution to the loss: in all rows, and then in each class.

    A leak that has become constant harms only one class. Over all rows, a constant still beats a
    value that is drawn at random from the background.
    """
    (rows, target, weights), classes = scope.explained, scope.classes or ()
    if scope.scorer.classifies and not (classes and scope.bound.gives_probabilities):
        raise NotApplicableError("The model gives no probabilities of classes, and so no log loss.")
    options = replace(
        scope.options,
        scale="loss",
        algorithm="auto",
        output=None if classes else scope.options.output,
        target=_TARGET,
    )
    # Given the audited outcomes, a function that predicts shares is not taken for a classifier.
    labels = scope.audited.target.unique().tolist()
    problem = replace(bind(scope.bound, None, options).problem, target_labels=labels)
    labelled = rows.assign(**{_TARGET: target.array})
    result = ShapValues.of(PreparedExplainer({"loss": problem}).solve(labelled, options.progress))
    subsets: dict[str, Ints] = {"all rows": np.arange(len(rows))}
    for code, label in enumerate(classes):
        if len(members := np.flatnonzero(columns.codes(target, classes) == code)) >= FEW_ROWS:
            subsets[f"rows with {target.name or 'the outcome'} = {label}"] = members
    return {
        name: _mean_contributions(result.rows(members), weights[members], len(classes) + 1)
        for name, members in subsets.items()
    }


def _is_better_without(scope: Scope, feature: Hashable) -> bool:
    """Whether the loss clearly falls if predictions are averaged over a feature's background.

    A useful feature that offsets a correlated one can have a positive contribution to the loss,
    since most coalitions lack the other. This test keeps all the others in place, and a model that
    predicts the true mean outcome cannot gain by it.
    """
    rows, target, weights = scope.explained
    response = scope.bound.on("response", None if scope.classes else scope.options.output)
    values = columns.select(scope.background, scope.bound.players.members[feature])
    rng, shares = np.random.default_rng(scope.options.seed), normalised(scope.bound.weights)
    hybrids = (
        with_values(rows, dict(values.iloc[donors].items()))
        for donors in rng.choice(len(values), (_DRAWS, len(rows)), p=shares)
    )
    averaged = np.mean([response.output.predict(hybrid) for hybrid in hybrids], axis=0)
    scorer = Scorer(response, rows, target, weights)
    gains = scorer.losses(response.output.predict(rows)) - scorer.losses(averaged)
    margin = ndtri(1 - 0.025 / len(scope.bound.players)) * np.sqrt(variance_of_mean(gains, weights))
    return bool(np.average(gains, weights=weights) > margin)


def _mean_contributions(result: ShapValues, weights: Floats, n_tables: int) -> pd.DataFrame:
    """Return each feature's mean, largest first, with 95% intervals.

    The intervals of `n_tables` such tables hold all together (Bonferroni). All rows see the same
    draws, so a sampler's error is taken not to shrink with their number.
    """
    mean, sampling = (np.average(x, 0, weights) for x in (result.values, result.stderr))
    stderr = np.sqrt(variance_of_mean(result.values.T, weights) + sampling**2)
    margin = ndtri(1 - 0.025 / (n_tables * len(mean))) * stderr
    table = pd.DataFrame({"mean": mean, "low": mean - margin, "high": mean + margin})
    table = table.set_axis(label_index(result.features))
    return table.sort_values("mean", ascending=False, kind="stable")


def loss(scope: Scope) -> Section:
    tables, measure = loss_tables(scope), "log loss" if scope.classes else "squared error"
    size = tables["all rows"]["mean"].abs().max()
    signed = partial(number, percent=False, signed=True, size=size)
    text = (
        f"Each row's {measure} is split among the features. A negative mean helps the predictions, "
        "beside a value drawn from the background, and a positive one harms them. The 95% "
        "intervals hold all together. The loss is held out only if the model was not trained on "
        "these rows. A useful feature can have a positive mean if it offsets a correlated one, so "
        "a feature is flagged only if the loss of all rows also clearly falls when it alone is "
        "averaged out."
    )
    if len(tables) > 1:
        text += " A feature can help over all rows and still harm those of one outcome."
    exhibits, label = [], f"Mean contribution to the {measure} (negative helps)"
    for covered, table in tables.items():
        rows = [
            [name, signed(mean), between(low, high, signed)]
            for name, mean, low, high in table.itertuples(name=None)
        ]
        chart = picture(_draw_intervals, table[:MAX_TABLE_ROWS], "mean", label, is_harm=True)
        exhibits += [
            Exhibit(f"In {covered}", chart),
            Exhibit("Most harmful first", table=short_table(["Feature", "Mean", "Interval"], rows)),
        ]
    findings, named = [], tables["all rows"].index[:0]
    for covered, table in tables.items():
        means = table["mean"].drop(named)
        is_clear = (table["low"].drop(named) > 0) & (means > _HARM * table["mean"].abs().sum())
        is_confirmed = [
            clear and _is_better_without(scope, name) for name, clear in is_clear.items()
        ]
        if (harmful := means[np.array(is_confirmed, bool)]).empty:
            continue
        named = named.append(harmful.index)
        names = series(f"{name} ({signed(mean)})" for name, mean in harmful.items())
        harm = (
            f"{names} {'raises' if len(harmful) == 1 else 'raise'} the held-out {measure} in "
            f"{covered}: what the model has learned there makes those predictions worse. A leak in "
            "the training data, overfitting or a change in the population can do that."
        )
        findings.append(Finding("Held-out loss", harm, True))
    harmless = f"No feature clearly raises the {measure} on these rows."
    return Section(
        "loss", findings or [Finding("Held-out loss", harmless, False)], [text, exhibits]
    )


def _draw_intervals(
    table: pd.DataFrame, column: str, label: str, *, is_harm: bool = False, ax: "Axes"
) -> "Axes":
    """Draw a bar for each row, with whiskers from its `low` to its `high`."""
    ax = drawing.row_axes(ax, table.index.tolist(), 0.24, width=6)
    values, rows = table[column].to_numpy(), range(len(table))
    colours = [drawing.DOWN if is_harm and value > 0 else drawing.UP for value in values]
    ax.barh(rows, values, 0.7, color=colours)
    ax.hlines(rows, table["low"], table["high"], color=drawing.INK, linewidth=1)
    drawing.zero_line(ax, vertical=True)
    drawing.label_axis(ax.xaxis, label)
    return ax
