"""Whether predictions are as high as the outcomes: on average, and in each tenth of the rows."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from shapframe._types import Floats
from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import Block, Exhibits, Finding, between
from shapframe.inspection import metrics
from shapframe.plot import drawing
from shapframe.reports.page import Exhibit, Table, picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_BINS = 10
_LEVEL = 0.001
"""An error counts only if a calibrated model would show so large a one this seldom."""
_BIAS, _MISFIT = 0.06, 0.12
"""The errors of the mean and of the tenths that matter, in standard deviations of the outcome."""


def outcome_interval(observed: Floats, weights: Floats, classifies: bool) -> tuple[float, float]:
    """Return the 95% interval of the mean outcome."""
    if classifies:
        return metrics.rate_interval(observed == 1, weights)[2:]
    mean = np.average(observed, weights=weights)
    margin = metrics.Z * np.sqrt(metrics.variance_of_mean(observed, weights))
    return float(mean - margin), float(mean + margin)


def tenths(predicted: Floats, observed: Floats, weights: Floats, classifies: bool) -> pd.DataFrame:
    """Return the mean prediction and outcome in each tenth of the weight. Ties share a bin.

    `low` and `high` bound the outcome. `variance` is that of its distance from the prediction.
    """
    ranks = np.unique(predicted, return_inverse=True)[1]
    below = np.append(0, np.bincount(ranks, weights).cumsum())
    bins = np.minimum(below[ranks] * _N_BINS // below[-1], _N_BINS - 1)
    squares = (observed - predicted) ** 2
    # A tenth with few events shows too little variance, so it has at least the expected one.
    pooled = np.full(len(squares), np.average(squares, weights=weights))
    expected = predicted * (1 - predicted) if classifies else pooled
    lines = []
    for rows in (np.flatnonzero(bins == number) for number in np.unique(bins)):
        shares = weights[rows] / weights[rows].sum()
        mean = observed[rows] @ shares
        ends = outcome_interval(observed[rows], shares, classifies)
        variance = max(squares[rows] @ shares**2, expected[rows] @ shares**2)
        total = weights[rows].sum()
        lines.append([predicted[rows] @ shares, mean, *ends, variance, len(rows), total])
    names = ["predicted", "observed", "low", "high", "variance", "rows", "weight"]
    return pd.DataFrame(lines, columns=names)


def judged(
    scope: Scope, scores: "pd.Series[float]", bins: pd.DataFrame
) -> tuple[Finding, list[Block]]:
    """Judge the audited rows' `scores` and tenths. Return the finding, and the tests behind it."""
    level, spread = scope.level, scores["spread"]
    shares = (bins["weight"] / bins["weight"].sum()).to_numpy()
    errors = (bins["predicted"] - bins["observed"]).to_numpy()
    variances = np.maximum(bins["variance"].to_numpy(), 1e-300)
    bias = errors @ shares
    misfit = np.sqrt(max((errors**2 - variances) @ shares, 0))
    of_bias = chdtrc(1, bias**2 / (variances @ shares**2))
    of_misfit = chdtrc(len(bins), (errors**2 / variances).sum())
    most_bias, most_misfit = _BIAS * scores.get("rmse", spread), _MISFIT * spread
    is_biased = of_bias < _LEVEL and abs(bias) > max(most_bias, 1e-6 * spread)
    misfits = of_misfit < _LEVEL and misfit > most_misfit
    rows = [
        [name, scope.difference(error), scope.difference(limit), _p_value(chance)]
        for name, error, limit, chance in (
            ("The mean of all rows", abs(bias), most_bias, of_bias),
            ("The tenths (root mean square, less chance)", misfit, most_misfit, of_misfit),
        )
    ]
    tests: list[Block] = [
        "For calibration the rows are sorted by prediction into tenths. The calibration error "
        "above is the mean distance between a tenth's prediction and its outcome, chance included. "
        "Two chi-squared tests follow, the second in the manner of Hosmer and Lemeshow. Either is "
        f"flagged if its error exceeds the limit and its p-value is under {_LEVEL:g}.",
        Table(["Test", "Error", "Limit", "p-value"], rows),
    ]
    text = (
        f"The mean prediction is {level(scores['predicted'])}, and the mean outcome "
        f"{level(scores['observed'])}. Within a tenth of the rows, sorted by prediction, the two "
        f"are on average {scope.difference(scores['calibration_error'])} apart."
    )
    if is_biased:
        side = "high" if bias > 0 else "low"
        text = f"The model is miscalibrated. Predictions run too {side}. {text}"
    elif misfits:
        worst = bins.iloc[int(np.abs(errors).argmax())]
        text = (
            f"The model is miscalibrated: in one tenth of the rows it predicts "
            f"{level(worst['predicted'])}, and the outcome is {level(worst['observed'])}. {text}"
        )
    elif (chance := min(of_bias, of_misfit)) < _LEVEL:
        text += " That is more than chance, but within the limits."
    elif chance < 0.025:  # That is 5% for the two tests together.
        text += f" That hints at an error (p = {_p_value(chance)}), but not clearly enough to flag."
    else:
        text += " Chance can explain that."
    return Finding("Calibration", text, bool(is_biased or misfits)), tests


def _p_value(chance: float) -> str:
    return f"<{_LEVEL:g}" if chance < _LEVEL else f"{chance:.3f}"


def exhibits(scope: Scope, tables: dict[str, pd.DataFrame]) -> Exhibits:
    """Show each sample's tenths. Those of the last are also listed."""
    level = scope.level
    rows = [
        [
            position,
            f"{tenth['rows']:,}",
            level(tenth["predicted"]),
            level(tenth["observed"]),
            between(tenth["low"], tenth["high"], level),
        ]
        for position, tenth in enumerate([*tables.values()][-1].to_dict("records"), 1)
    ]
    head = ["Tenth", "Rows", "Predicted", "Observed", "95% interval"]
    return [
        Exhibit("Calibration, with 95% intervals", picture(_draw, tables, scope.scorer.classifies)),
        Exhibit("The audited rows by prediction", table=Table(head, rows)),
    ]


def _draw(tables: dict[str, pd.DataFrame], percent: bool, *, ax: "Axes") -> "Axes":
    """Draw the mean outcome against the mean prediction."""
    ax = drawing.axes(ax, 3.8, 6)
    for (name, bins), colour in zip(reversed(tables.items()), drawing.PALETTE, strict=False):
        ax.plot(bins["predicted"], bins["observed"], "o-", ms=4, lw=1, color=colour, label=name)
        ax.vlines(bins["predicted"], bins["low"], bins["high"], lw=1, color=colour)
    start = float(bins["predicted"].iloc[0])
    ax.axline((start, start), slope=1, color=drawing.GREY, ls="--", lw=0.8, label="Perfect")
    drawing.label_axis(ax.xaxis, "Mean prediction", percent)
    drawing.label_axis(ax.yaxis, "Mean outcome", percent)
    drawing.legend(ax, *ax.get_legend_handles_labels())
    return ax
