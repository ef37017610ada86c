"""The audit's section on how well the predictions tell outcomes apart, and are calibrated."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.analysis.importance import Z_95
from shapframe.auditing.scope import Sample, Scope
from shapframe.auditing.sections import Block, Finding, Section, score, share
from shapframe.core.fingerprints import row_digests
from shapframe.inspection.gaps import variance_of_mean
from shapframe.inspection.scoring import Scorer
from shapframe.plot import drawing
from shapframe.reports.page import Exhibit, Table, picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BACKGROUND, AUDITED = "Background", "Audited rows"
_N_BINS = 10
_DROP = 0.05
"""A fall in AUC or R² from the background to the audited rows that is worth a look."""
_BIAS = 0.02
"""The same for the mean error, as a probability or a share of the root mean squared error."""


def measured(scope: Scope, sample: Sample) -> tuple[dict[str, float], pd.DataFrame]:
    """Return a sample's scores and means, and its calibration table."""
    rows, target, weights = sample.take(np.flatnonzero(sample.weights))
    response, examined = scope.bound.on("response"), Scorer(scope.bound, rows, target, weights)
    every = response.predict(rows)
    predicted = examined.chosen(every)[:, -1]
    observed, weights = examined.observed, examined.weights
    overall = Scorer(response, rows, target, weights) if response.model.classes else examined
    bins = _calibration(predicted, observed, weights)
    errors = (bins["predicted"] - bins["observed"]).abs()
    return overall.scores(every) | {
        "rows": len(rows),
        "predicted": float(np.average(predicted, weights=weights)),
        "observed": float(np.average(observed, weights=weights)),
        "bias_stderr": float(np.sqrt(variance_of_mean(predicted - observed, weights))),
        "calibration_error": float(np.average(errors, weights=bins["weight"])),
    }, bins


def _calibration(predicted: Floats, observed: Floats, weights: Floats) -> pd.DataFrame:
    """Return the mean prediction and outcome in each tenth of the weight. Ties share a bin."""
    ranks = np.unique(predicted, return_inverse=True)[1]
    below = np.append(0, np.bincount(ranks, weights).cumsum())
    bins = np.minimum(below[ranks] * _N_BINS // below[-1], _N_BINS - 1)
    return pd.DataFrame(
        {
            "predicted": np.average(predicted[rows], weights=weights[rows]),
            "observed": np.average(observed[rows], weights=weights[rows]),
            "stderr": float(np.sqrt(variance_of_mean(observed[rows], weights[rows]))),
            "rows": len(rows),
            "weight": weights[rows].sum(),
        }
        for rows in (np.flatnonzero(bins == number) for number in np.unique(bins))
    )


def performance(scope: Scope) -> Section:
    samples = {BACKGROUND: scope.past, AUDITED: scope.audited}
    results = {name: measured(scope, entry) for name, entry in samples.items() if entry}
    scores = pd.DataFrame([of_sample for of_sample, _ in results.values()], list(results))
    calibration = {name: bins for name, (_, bins) in results.items()}
    overlap = row_digests(scope.audited.rows).isin(row_digests(scope.background)).mean()
    classifies, level = scope.scorer.classifies, scope.level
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
        for position, tenth in enumerate(calibration[AUDITED].to_dict("records"))
    ]
    head = ["Bin", "Rows", "Predicted", "Observed"]
    by_prediction = Exhibit("The audited rows by prediction", table=Table(head, bins))
    chart = picture(_draw_calibration, calibration, classifies)
    meaning = (
        "AUC is the chance that a row with the outcome gets a higher prediction than one without. "
        "Accuracy takes the likeliest class. Log loss is lower for better probabilities."
        if classifies
        else "R² is the share of the outcome's variance that the predictions account for."
    )
    blocks: list[Block] = [
        f"{meaning} For calibration the rows are sorted by prediction into tenths, and the error "
        "is the mean distance between a tenth's prediction and its outcome. "
        f"{share(overlap)} of the audited rows also occur in the background.",
        Table(["Measure", *scores.index], rows),
        [Exhibit("Calibration, with 95% intervals", chart), by_prediction],
    ]
    return Section("performance", _findings(scope, scores, overlap), blocks)


def _findings(scope: Scope, scores: pd.DataFrame, overlap: float) -> list[Finding]:
    audited, classifies = scores.T[AUDITED], scope.scorer.classifies
    name, label = ("auc", "AUC") if classifies else ("r2", "R²")
    scale = "0.5 is chance" if classifies else "0 is no better than the mean"
    text = f"On the audited rows the model's {label} is {score(audited[name])}, "
    text += f"where {scale} and 1 is perfect."
    is_poor = audited[name] <= (0.5 if classifies else 0)
    if np.isnan(audited[name]):
        text = f"Every audited row has the same outcome, so {label} is undefined."
    elif BACKGROUND in scores.index:
        past = scores.T[BACKGROUND][name]
        is_poor |= (drops := past - audited[name] > _DROP)
        text += f" On the background it is {'clearly higher, at ' * bool(drops)}{score(past)}."
    findings = [Finding(text, bool(is_poor))]

    bias, level = audited["predicted"] - audited["observed"], scope.level
    is_biased = abs(bias) > max(3 * audited["bias_stderr"], _BIAS * audited.get("rmse", 1))
    verdict = f"Predictions run too {'high' if bias > 0 else 'low'}. " * bool(is_biased)
    text = (
        f"{verdict}The mean prediction is {level(audited['predicted'])}, and the mean outcome "
        f"{level(audited['observed'])}. Within a tenth of the rows, sorted by prediction, "
        f"the two are on average {level(audited['calibration_error'])} apart."
    )
    findings.append(Finding(text, bool(is_biased)))
    if overlap > 0.5:
        text = (
            f"{share(overlap)} of the audited rows also occur in the background. If the "
            "model was trained on them, its performance here flatters it."
        )
        findings.append(Finding(text, True))
    return findings


def _draw_calibration(tables: dict[str, pd.DataFrame], percent: bool, *, ax: "Axes") -> "Axes":
    """Draw the mean outcome against the mean prediction, with 95% intervals."""
    ax = drawing.axes(ax, 3.8, 6)
    for (name, bins), colour in zip(reversed(tables.items()), drawing.PALETTE, strict=False):
        points = bins["predicted"], bins["observed"]
        ax.errorbar(*points, Z_95 * bins["stderr"], fmt="o-", ms=4, lw=1, color=colour, label=name)
    start = float(bins["predicted"].iloc[0])
    ax.axline((start, start), slope=1, color=drawing.GREY, ls="--", lw=0.8, label="Perfect")
    drawing.label_axis(ax.xaxis, "Mean prediction", percent)
    drawing.label_axis(ax.yaxis, "Mean outcome", percent)
    drawing.legend(ax, *ax.get_legend_handles_labels())
    return ax
