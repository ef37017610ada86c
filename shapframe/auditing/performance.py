"""The audit's section on how well the predictions tell outcomes apart, and are calibrated."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.auditing import calibration
from shapframe.auditing.scope import Sample, Scope
from shapframe.auditing.sections import Block, Finding, Section, score, score_rows, share
from shapframe.core.fingerprints import row_digests
from shapframe.inspection import metrics
from shapframe.inspection.scorer import Scorer
from shapframe.plot import drawing
from shapframe.reports.page import Exhibit, Table, picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BACKGROUND, AUDITED = "Background", "Audited rows"
_DROP = 0.1
"""A fall in AUC or R² from the background that is more than training rows usually flatter."""


def measured(scope: Scope, sample: Sample) -> tuple[dict[str, float], pd.DataFrame]:
    """Return a sample's scores and means, and its calibration table."""
    rows, target, weights = sample.take(np.flatnonzero(sample.weights))
    response, examined = scope.bound.on("response"), Scorer(scope.bound, rows, target, weights)
    every = response.predict(rows)
    predicted = examined.chosen(every)[:, -1]
    observed, weights = examined.observed, examined.weights
    overall = Scorer(response, rows, target, weights) if response.model.classes else examined
    scores = overall.scores(overall.chosen(every))
    bins = calibration.tenths(predicted, observed, weights, examined.classifies)
    errors, mean = (bins["predicted"] - bins["observed"]).abs(), np.average(observed, None, weights)
    spread = float(np.sqrt(np.average((observed - mean) ** 2, weights=weights)))
    if examined.classifies:
        scores["events"], scores["others"] = observed.sum(), (1 - observed).sum()
        scores["margin"] = (scores["auc_high"] - scores["auc_low"]) / 2
    else:
        unexplained = (observed - predicted) ** 2 - (1 - scores["r2"]) * (observed - mean) ** 2
        stderr = np.sqrt(metrics.variance_of_mean(unexplained, weights)) / (spread**2 or np.nan)
        scores["margin"] = float(metrics.Z * stderr)
    return scores | {
        "rows": len(rows),
        "predicted": float(np.average(predicted, weights=weights)),
        "observed": float(mean),
        "spread": spread,
        "calibration_error": float(np.average(errors, weights=bins["weight"])),
    }, bins


def performance(scope: Scope) -> Section:
    samples = {BACKGROUND: scope.past, AUDITED: scope.audited}
    results = {name: measured(scope, entry) for name, entry in samples.items() if entry}
    scores = pd.DataFrame([of_sample for of_sample, _ in results.values()], list(results))
    tenths = {name: bins for name, (_, bins) in results.items()}
    overlap = row_digests(scope.audited.rows).isin(row_digests(scope.background)).mean()
    counts = {"rows": "Rows", "events": f"Rows with {scope.outcome}", "others": "Other rows"}
    means: dict[str, tuple[str, Callable[[float], str]]] = {
        "predicted": ("Mean prediction", scope.level),
        "observed": ("Mean outcome", scope.level),
        "calibration_error": ("Calibration error", scope.difference),
    }
    rows = [
        *([name, *map("{:,.0f}".format, scores[k])] for k, name in counts.items() if k in scores),
        *score_rows(scores),
        *([name, *map(text, scores[key])] for key, (name, text) in means.items()),
    ]
    exhibits = [Exhibit("Scores", table=Table(["Measure", *scores.index], rows))]
    meaning = "R² is the share of the outcome's variance that the predictions account for."
    if scope.scorer.classifies:
        meaning = (
            f"AUC is the chance that a row with {scope.outcome} gets a higher prediction than "
            "one without, and Gini is twice that less 1. KS (Kolmogorov–Smirnov) is the largest "
            "distance between the two kinds' cumulative distributions of predictions. Accuracy is "
            "that of the likeliest class, whatever the cutoff. Log loss and the Brier score are "
            "lower for better probabilities."
        )
        if scores["spread"][AUDITED]:
            chart = picture(_draw_roc, scope.predicted, scope.scorer)
            exhibits.append(Exhibit(f"ROC curve of the audited rows, for {scope.outcome}", chart))
    of_calibration, tests = calibration.judged(scope, scores.T[AUDITED], tenths[AUDITED])
    blocks: list[Block] = [
        f"{meaning} {share(overlap)} of the audited rows also occur in the background.",
        exhibits,
        *tests,
        calibration.exhibits(scope, tenths),
    ]
    findings = [_rank_ordering(scores, len(scope.bound.model.classes or ())), of_calibration]
    # A few features of few levels repeat in any two tables, and within one of them too.
    repeats = row_digests(scope.background).duplicated(keep=False).mean()
    if overlap - repeats > 0.5:
        text = (
            f"{share(overlap)} of the audited rows also occur in the background. If the "
            "model was trained on them, its performance here flatters it."
        )
        findings.append(Finding("Held-out rows", text, True))
    return Section("performance", findings, blocks)


def _rank_ordering(scores: pd.DataFrame, n_classes: int) -> Finding:
    audited = scores.T[AUDITED]
    name, label = ("auc", "AUC") if "auc" in scores else ("r2", "R²")
    if np.isnan(audited[name]):
        text = f"Every audited row has the same outcome, so {label} is undefined."
        return Finding("Rank ordering", text)
    text = f"On the audited rows the model's {label} is {score(audited[name])}"
    if name == "auc":
        text += (
            f" (95% interval {score(audited['auc_low'])} to {score(audited['auc_high'])}), where "
            f"0.5 is chance and 1 is perfect. Gini is {score(audited['gini'])}, and KS "
            f"{score(audited['ks'])}."
        )
        text += " Each is a mean over the classes, of one against the rest." * (n_classes > 2)
    else:
        text += ", where 0 is no better than the mean and 1 is perfect."
    is_poor = audited[name] <= (0.5 if name == "auc" else 0)
    if BACKGROUND in scores.index:
        past = scores.T[BACKGROUND]
        drops = past[name] - audited[name] > _DROP + np.hypot(past["margin"], audited["margin"])
        text += f" On the background the {label} is {'clearly higher, at ' * bool(drops)}"
        text += f"{score(past[name])}."
        text += " Overfitting or a change in the population can do that." * bool(drops)
        is_poor |= drops
    return Finding("Rank ordering", text, bool(is_poor))


def _draw_roc(predicted: Floats, scorer: Scorer, *, ax: "Axes") -> "Axes":
    """Draw each outcome's share above a falling threshold, and mark where they differ most."""
    ranks = np.unique(-predicted, return_inverse=True)[1]
    sides = (scorer.weights * (scorer.observed == outcome) for outcome in (0, 1))
    false, true = (np.append(0, np.bincount(ranks, side).cumsum()) / side.sum() for side in sides)
    ax, widest = drawing.axes(ax, 3.8, 6), np.abs(true - false).argmax()
    ax.plot(false, true, color=drawing.UP, label="Model")
    ax.plot([0, 1], [0, 1], color=drawing.GREY, ls="--", lw=0.8, label="Chance")
    ax.vlines(false[widest], false[widest], true[widest], color=drawing.DOWN, lw=1, label="KS")
    drawing.label_axis(ax.xaxis, "False positive rate", True)
    drawing.label_axis(ax.yaxis, "True positive rate", True)
    drawing.legend(ax, *ax.get_legend_handles_labels())
    return ax
