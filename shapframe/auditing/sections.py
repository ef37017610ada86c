"""An audit's tables as sections of text, tables and pictures."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe import plot
from shapframe.auditing import charts, denials, findings, statistics
from shapframe.auditing.evidence import AUDITED, Evidence, Performance
from shapframe.auditing.findings import Finding, points, score, share
from shapframe.plot import drawing
from shapframe.plot.labels import level_names, number, row_name
from shapframe.reports.effects import effects
from shapframe.reports.page import MAX_TABLE_ROWS, Exhibit, Table, picture, short_table
from shapframe.result import schema

Block = str | Table | list[Exhibit]


class Section(NamedTuple):
    anchor: str
    title: str
    findings: list[Finding]
    blocks: list[Block]


def sections(evidence: Evidence, n_effects: int) -> list[Section]:
    subject = evidence.subject
    parts = [
        _performance(evidence.performance),
        _importance(evidence.importance, schema.Slice.of(subject.phi)),
        _effects(subject.phi, n_effects),
    ]
    if evidence.monotonicity is not None:
        parts.append(_monotonicity(evidence.monotonicity, bool(subject.classes)))
    if evidence.loss is not None:
        tables = {"all rows": evidence.loss.overall} | {
            f"rows with {subject.truth.name or 'the outcome'} = {label}": table
            for label, table in evidence.loss.by_outcome.items()
        }
        parts.append(_loss(tables, "log loss" if subject.classes else "squared error"))
    if evidence.gaps is not None:
        parts.append(_gaps(evidence.gaps, bool(subject.classes)))
    if evidence.denials is not None:
        parts.append(_denials(evidence.denials, len(subject.sample)))
    return [section for section in parts if section.blocks]


def _performance(results: Performance) -> Section:
    scores, classifies = results.scores, "auc" in results.scores
    level = share if classifies else score
    measures = {
        "rows": ("Rows", "{:,.0f}".format),
        "auc": ("AUC", score),
        "accuracy": ("Accuracy", share),
        "log_loss": ("Log loss", score),
        "r2": ("R²", score),
        "rmse": ("Root mean squared error", score),
        "predicted": ("Mean prediction", level),
        "observed": ("Mean outcome", level),
        "calibration_error": ("Calibration error", level),
    }
    rows = [
        [name, *map(text, scores[key])] for key, (name, text) in measures.items() if key in scores
    ]
    bins = [
        [position + 1, f"{tenth['rows']:,}", level(tenth["predicted"]), level(tenth["observed"])]
        for position, tenth in enumerate(results.calibration[AUDITED].to_dict("records"))
    ]
    chart = picture(charts.calibration, results.calibration, classifies)
    meaning = (
        "AUC is the chance that a row with the outcome gets a higher prediction than one without. "
        "Accuracy takes the likeliest class. Log loss is lower for better probabilities."
        if classifies
        else "R² is the share of the outcome's variance that the predictions account for."
    )
    blocks: list[Block] = [
        f"{meaning} For calibration the rows are sorted by prediction into tenths, and the error "
        "is the mean distance between a tenth's prediction and its outcome. Each row counts once. "
        f"{share(results.overlap)} of the audited rows also occur in the background.",
        Table(["Measure", *scores.index], rows),
        [
            Exhibit("Calibration, with 95% intervals", chart),
            Exhibit(
                "The audited rows by prediction",
                table=Table(["Bin", "Rows", "Predicted", "Observed"], bins),
            ),
        ],
    ]
    return Section(
        "performance", "Discrimination and calibration", findings.performance(results), blocks
    )


def _importance(table: pd.DataFrame, result: schema.Slice) -> Section:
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
    label = f"Mean absolute contribution ({result.record('unit')})"
    chart = picture(charts.intervals, table[:MAX_TABLE_ROWS], "importance", label)
    head = ["Feature", "Importance", "Share", "Rank (95%)", "First"]
    blocks: list[Block] = [
        "A feature's importance is the mean size of its contributions. Intervals, ranks and how "
        f"often it comes first are from {statistics.N_RESAMPLES} resamples of the explained rows. "
        "They do not cover another background, or a model trained again.",
        [
            Exhibit("Importance, with 95% intervals", chart),
            Exhibit("Stability of the ranking", table=short_table(head, rows)),
        ],
    ]
    return Section("importance", "Importance and its stability", findings.importance(table), blocks)


def _effects(phi: xr.DataArray, count: int) -> Section:
    exhibits = effects(phi, schema.labels(phi, "method")[0], None, count)
    text = (
        "What the leading features add to the prediction at each of their levels. A curve can "
        "wobble in a monotone model, since each level holds different rows."
    )
    return Section("effects", "Effects", [], [text, exhibits] if exhibits else [])


def _monotonicity(table: pd.DataFrame, percent: bool) -> Section:
    size, expected = table["worst_step"].abs().max(), table["expected"].iloc[0]
    rows = [
        [
            name,
            "rises" if row["direction"] > 0 else "falls",
            share(row["violations"]),
            number(row["worst_step"], percent, size=size) if row["violations"] else "–",
            _step(row) if row["violations"] else "–",
            "exact" if row["exact"] else "on a grid",
        ]
        for name, row in zip(table.index, table.to_dict("records"), strict=True)
    ]
    text = (
        "In each row one feature is moved through its range while the others stay. The row is a "
        "violation if its prediction ever steps the wrong way, by however little. "
    )
    if not expected:
        text += "No directions were given, so numeric features are tested against their own trends."
    head = [
        "Feature",
        "Expected" if expected else "Trend",
        "Violations",
        "Worst step",
        "Where",
        "Search",
    ]
    return Section(
        "monotonicity", "Monotonicity", findings.monotonicity(table), [text, Table(head, rows)]
    )


def _step(violation: dict[Hashable, Any]) -> str:
    start, end = level_names([violation["from_value"], violation["to_value"]])
    return f"row {row_name(violation['row'])}, from {start} to {end}"


def _loss(tables: dict[str, pd.DataFrame], measure: str) -> Section:
    size = next(iter(tables.values()))["mean"].abs().max()

    def signed(value: float) -> str:
        return number(value, False, signed=True, size=size)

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
        chart = picture(charts.intervals, table[:MAX_TABLE_ROWS], "mean", label, is_harm=True)
        exhibits += [
            Exhibit(f"In {covered}", chart),
            Exhibit("Most harmful first", table=short_table(["Feature", "Mean", "Interval"], rows)),
        ]
    title = "Features that raise the held-out loss"
    return Section("loss", title, findings.loss(tables, measure), [text, exhibits])


def _gaps(phi: xr.DataArray, classifies: bool) -> Section:
    result = schema.Slice.of(phi)
    names, percent = level_names(result.index.tolist()), drawing.is_percent(result)
    differences, widest = result.prediction - result.base, findings.widest_gap(result)
    size, rows = differences[widest], []
    for i, gap in enumerate(differences):
        leading = int((np.sign(gap) * result.values[i]).argmax())
        part = number(result.values[i, leading], percent, signed=True, size=size)
        margin = 1.96 * result.stderr[i, leading]
        part += "" if np.isnan(margin) else f" ± {number(margin, percent, size=size)}"
        cells = [number(gap, percent, signed=True, size=size), result.features[leading], part]
        mean = number(result.prediction[i], percent, size=np.abs(result.prediction).max())
        response = (share if classifies else score)(float(phi["response"][i]))
        count = f"{int(phi['n_rows'][i]):,}"
        rows.append([names[i], count, response, mean, *(cells if gap else "–––")])
    head = [
        result.index.name or "Group",
        "Rows",
        "Mean prediction",
        "Mean score",
        "Gap",
        "Largest part",
        "Its size (95%)",
    ]
    chart = picture(plot.waterfall, result.rows([widest]).phi)
    blocks: list[Block] = [
        f"Each group's mean score ({result.record('unit')}) is compared with that of "
        f"“{names[0]}”, and the gap is split among the features. That tells what in the model "
        "makes the gap, and not whether it is justified.",
        Table(head, rows),
        [
            Exhibit("The gaps by feature", picture(plot.gaps, phi)),
            Exhibit(f"The widest gap: from “{names[0]}” to “{names[widest]}”", chart),
        ],
    ]
    return Section("gaps", "Gaps between groups", findings.gaps(result, classifies), blocks)


def _denials(results: denials.Denials, n_rows: int) -> Section:
    group = f" within {denials.BAND:g} of the cutoff" * results.near_cutoff
    citations = [[name, *map(share, row)] for name, *row in results.citations.itertuples(name=None)]
    blocks: list[Block] = [
        f"{results.n_declined:,} of {n_rows:,} rows are declined, with a probability "
        f"{'above' if results.higher_is_worse else 'below'} {results.cutoff:g}. A row's reasons "
        f"are the features, at most {denials.TOP}, that count most against it beside the "
        f"comparison group: the {results.n_reference:,} background rows that are approved{group}. "
        "Stability is the share of resamples of that group in which a cited reason stays cited. "
        f"Over all reasons it is {share(results.stability)}.",
        short_table(["Reason", "Cited", "Cited first", "Stability"], citations),
    ]
    if len(moves := results.moves):
        means = moves.mean()
        rows = [
            [name, points(means[f"{kind}_gain"]), share(means[f"{kind}_approved"])]
            for name, kind in (("The cited features", "cited"), ("As many others", "other"))
        ]
        blocks += [
            "Do the reasons matter? In each declined row, the cited features take the values of a "
            "random row of the comparison group. Then as many uncited features do instead, chosen "
            "at random; where too few are uncited, only the leading reasons move. Over "
            f"{denials.N_DRAWS} draws, the cited ones help more in "
            f"{share((moves['cited_gain'] > moves['other_gain']).mean())} of {len(moves):,} rows.",
            Table(["Moved", "Towards approval (percentage points)", "Then approved"], rows),
        ]
    else:
        blocks.append("Every feature is cited in every row, so moving them has no comparison.")
    return Section("reasons", "Reasons for denial", findings.denials(results, n_rows), blocks)
