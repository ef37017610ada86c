"""The audit's sections that read Shapley values: importance, effects, the loss, and gaps."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shapframe import plot
from shapframe._types import Floats, Ints
from shapframe.analysis.bins import By
from shapframe.analysis.importance import Z_95
from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import Block, Finding, NotApplicableError, Section, series, share
from shapframe.binding import PreparedExplainer, bind
from shapframe.core import columns
from shapframe.core.kinds import FEW_ROWS
from shapframe.inspection.gaps import compared_groups, split, variance_of_mean
from shapframe.plot import drawing
from shapframe.plot.wording import is_percent, level_names, number
from shapframe.reports.page import MAX_TABLE_ROWS, Exhibit, Table, picture, short_table
from shapframe.reports.report import effects as effect_exhibits
from shapframe.result.coordinates import label_index
from shapframe.result.schema import ShapValues

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RESAMPLES = 500
_HARM = 0.01
"""A rise in loss that is worth a look, as a share of what all features do to the loss."""
_TARGET = "(target)"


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
    table = importance_table(scope)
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
    label = f"Mean absolute contribution ({scope.values.record('unit')})"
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
        finding = Finding("No feature changes the prediction in these rows.", concern=True)
    else:
        leading = table["importance"][table["importance"] > 0].head(3)
        names = series(f"{name} ({share(part / total)})" for name, part in leading.items())
        finding = Finding(
            f"By share of all contributions, the model relies most on {names}. {table.index[0]} "
            f"comes first in {share(table['first'].iloc[0])} of resamples of the rows."
        )
    return Section("importance", [finding], blocks)


def effects(scope: Scope, count: int) -> Section:
    exhibits = effect_exhibits(scope.phi, scope.values.record("method"), None, count)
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
        "these rows."
    )
    if len(tables) > 1:
        text += " A feature can help over all rows and still harm those of one outcome."
    exhibits, label = [], f"Mean contribution to the {measure} (negative helps)"
    for covered, table in tables.items():
        rows = [
            [name, signed(mean), f"{signed(low)} to {signed(high)}"]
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
        if (harmful := means[is_clear]).empty:
            continue
        named = named.append(harmful.index)
        names = series(f"{name} ({signed(mean)})" for name, mean in harmful.items())
        harm = (
            f"{names} {'raises' if len(harmful) == 1 else 'raise'} the held-out {measure} in "
            f"{covered}: what the model has learned there makes those predictions worse. A leak in "
            "the training data, overfitting or a change in the population can do that."
        )
        findings.append(Finding(harm, concern=True))
    harmless = Finding(f"No feature clearly raises the {measure} on these rows.")
    return Section("loss", findings or [harmless], [text, exhibits])


def gaps(scope: Scope, df: pd.DataFrame, by: By) -> Section:
    if by is None:
        raise NotApplicableError("No groups were named (by=).")
    labels, members = split(df, by, scope.positions)
    if len(members) < 2:
        raise NotApplicableError("All the explained rows are in one group.")
    audited, _, weights = scope.audited
    phi = compared_groups(scope.bound, audited, weights, labels, members, 0)
    result, level = ShapValues.of(phi), scope.level
    means = [np.average(scope.predict(audited.iloc[m]), weights=weights[m]) for m in members]
    names, percent = level_names(labels.tolist()), is_percent(result)
    differences = result.prediction - result.base
    leaders = (np.sign(differences)[:, None] * result.values).argmax(axis=1)
    widest = int(np.abs(differences).argmax())
    signed = partial(number, percent=percent, signed=True, size=differences[widest])
    rows = []
    for i, (gap, leader) in enumerate(zip(differences, leaders, strict=True)):
        part, margin = signed(result.values[i, leader]), Z_95 * result.stderr[i, leader]
        if not np.isnan(margin):
            part += f" ± {number(margin, percent, size=differences[widest])}"
        cells = [signed(gap), result.features[leader], part] if gap else ["–"] * 3
        mean = number(result.prediction[i], percent, size=np.abs(result.prediction).max())
        rows.append([names[i], f"{len(members[i]):,}", level(means[i]), mean, *cells])
    head = ["Rows", "Mean prediction", "Mean score", "Gap", "Largest part", "Its size (95%)"]
    chart = picture(plot.waterfall, result.rows([widest]).phi)
    blocks: list[Block] = [
        f"Each group's mean score ({result.record('unit')}) is compared with that of "
        f"“{names[0]}”, and the gap is split among the features. That tells what in the model "
        "makes the gap, and not whether it is justified.",
        Table([labels.name or "Group", *head], rows),
        [
            Exhibit("The gaps by feature", picture(plot.gaps, phi)),
            Exhibit(f"The widest gap: from “{names[0]}” to “{names[widest]}”", chart),
        ],
    ]
    gap, leader = differences[widest], leaders[widest]
    size = result.values[widest, leader]
    is_clear = abs(size) > Z_95 * result.stderr[widest, leader]
    doubt = "" if is_clear else ", which is within sampling error"
    text = (
        f"By {labels.name or 'group'}, the mean prediction is {level(means[0])} for “{names[0]}” "
        f"and {level(means[widest])} for “{names[widest]}”, the group furthest from it. "
        f"{result.features[leader]} makes the largest part of that gap: {signed(size)} of "
        f"{signed(gap)} in the model's score{doubt}."
    )
    finding = Finding(text if gap else "Every group has the same mean score.")
    return Section("gaps", [finding], blocks)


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
