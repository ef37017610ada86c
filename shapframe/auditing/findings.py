"""An audit's findings in plain words. Each quotes numbers that its section shows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapframe.auditing.denials import Denials
from shapframe.auditing.evidence import AUDITED, BACKGROUND, Performance
from shapframe.plot import drawing
from shapframe.plot.labels import level_names, number
from shapframe.result.schema import Slice

_DROP = 0.05
"""A fall in AUC or R² from the background to the audited rows that is worth a look."""
_BIAS = 0.02
"""The same for the mean error, as a probability or a share of the root mean squared error."""
_HARM = 0.01
"""The same for a rise in loss, as a share of what all features do to it."""
_STABLE = 0.8
_MOST_NAMED = 4


class Finding(NamedTuple):
    text: str
    concern: bool = False


def share(value: float) -> str:
    return "–" if np.isnan(value) else "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def score(value: float) -> str:
    return "–" if np.isnan(value) else number(value, False, size=max(abs(value), 0.1))


def points(change: float) -> str:
    """A change in probability."""
    return f"{100 * change:+.1f}".replace("-", "−")


def series(names: Iterable[object]) -> str:
    """ "a, b and c", with a count in place of the rest of a long list."""
    words = [str(name) for name in names]
    if len(words) > _MOST_NAMED + 1:
        words = [*words[:_MOST_NAMED], f"{len(words) - _MOST_NAMED} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def performance(results: Performance) -> list[Finding]:
    scores = results.scores
    here, classifies = scores.T[AUDITED], "auc" in scores
    name, label = ("auc", "AUC") if classifies else ("r2", "R²")
    scale = "0.5 is chance" if classifies else "0 is no better than the mean"
    text = f"On the audited rows the model's {label} is {score(here[name])}, "
    text += f"where {scale} and 1 is perfect."
    is_poor = here[name] <= (0.5 if classifies else 0)
    if np.isnan(here[name]):
        text = f"Every audited row has the same outcome, so {label} is undefined."
    elif BACKGROUND in scores.index:
        past = scores.T[BACKGROUND][name]
        is_poor |= (drops := past - here[name] > _DROP)
        text += f" On the background it is {'clearly higher, at ' * bool(drops)}{score(past)}."
    findings = [Finding(text, bool(is_poor))]

    bias, level = here["predicted"] - here["observed"], share if classifies else score
    is_biased = abs(bias) > max(3 * here["bias_stderr"], _BIAS * here.get("rmse", 1))
    verdict = f"Predictions run too {'high' if bias > 0 else 'low'}. " * bool(is_biased)
    error = here["calibration_error"]
    findings.append(
        Finding(
            f"{verdict}The mean prediction is {level(here['predicted'])}, and the mean outcome "
            f"{level(here['observed'])}. Within a tenth of the rows, sorted by prediction, the two "
            f"are on average {level(error)} apart.",
            bool(is_biased),
        )
    )
    if results.overlap > 0.5:
        text = (
            f"{share(results.overlap)} of the audited rows also occur in the background. If the "
            "model was trained on them, its performance here flatters it."
        )
        findings.append(Finding(text, True))
    return findings


def importance(table: pd.DataFrame) -> list[Finding]:
    if not (total := table["importance"].sum()):
        return [Finding("No feature changes the prediction in these rows.", True)]
    leading = table[table["importance"] > 0].head(3)
    names = series(
        f"{name} ({share(size / total)})" for name, size in leading["importance"].items()
    )
    return [
        Finding(
            f"By share of all contributions, the model relies most on {names}. {table.index[0]} "
            f"comes first in {share(table['first'].iloc[0])} of resamples of the rows."
        )
    ]


def monotonicity(table: pd.DataFrame) -> list[Finding]:
    expected = bool(table["expected"].iloc[0])
    direction = "the expected direction" if expected else "its overall trend"
    broken = table["violations"][table["violations"] > 0].sort_values(ascending=False)
    if broken.empty:
        return [
            Finding(f"The prediction never moved against {direction} in {series(table.index)}.")
        ]
    names = series(f"{name} ({share(rows)} of rows)" for name, rows in broken.items())
    text = f"As one feature rises, the prediction sometimes moves against {direction}: {names}."
    return [Finding(text, expected)]


def loss(tables: dict[str, pd.DataFrame], measure: str) -> list[Finding]:
    """`tables` are by the rows that they cover, with all rows first."""
    overall = next(iter(tables.values()))
    size, findings, named = overall["mean"].abs().max(), [], overall.index[:0]
    for rows, table in tables.items():
        means = table["mean"].drop(named)
        is_clear = (table["low"].drop(named) > 0) & (means > _HARM * table["mean"].abs().sum())
        if (harmful := means[is_clear]).empty:
            continue
        named = named.append(harmful.index)
        names = series(
            f"{name} ({number(mean, False, signed=True, size=size)})"
            for name, mean in harmful.items()
        )
        text = (
            f"{names} {'raises' if len(harmful) == 1 else 'raise'} the held-out {measure} in "
            f"{rows}: what the model has learned there makes those predictions worse. A leak in "
            "the training data, overfitting or a change in the population can do that."
        )
        findings.append(Finding(text, True))
    return findings or [Finding(f"No feature clearly raises the {measure} on these rows.")]


def widest_gap(result: Slice) -> int:
    return int(np.abs(result.prediction - result.base).argmax())


def gaps(result: Slice, classifies: bool) -> list[Finding]:
    position, names = widest_gap(result), level_names(result.index.tolist())
    values, errors = result.values[position], result.stderr[position]
    if not (gap := result.prediction[position] - result.base[position]):
        return [Finding("Every group has the same mean score.")]
    leading, percent = int((np.sign(gap) * values).argmax()), drawing.is_percent(result)
    part, whole = (number(x, percent, signed=True, size=gap) for x in (values[leading], gap))
    doubt = ", which is within sampling error" * (not abs(values[leading]) > 1.96 * errors[leading])
    means = list(map(share if classifies else score, result.phi["response"].values))
    return [
        Finding(
            f"By {result.index.name or 'group'}, the mean prediction is {means[0]} for "
            f"“{names[0]}” and {means[position]} for “{names[position]}”, the group furthest from "
            f"it. {result.features[leading]} makes the largest part of that gap: {part} of {whole} "
            f"in the model's score{doubt}."
        )
    ]


def denials(results: Denials, n_rows: int) -> list[Finding]:
    citations, moves = results.citations, results.moves
    findings = [
        Finding(
            f"At the cutoff {results.cutoff:g}, {results.n_declined:,} of {n_rows:,} rows are "
            f"declined. The commonest reason is {citations.index[0]}, cited for "
            f"{share(citations['cited'].iloc[0])} of them. On average a reason stays cited in "
            f"{share(results.stability)} of resamples of the comparison group.",
            results.stability < _STABLE,
        )
    ]
    if len(moves):
        cited, other = moves["cited_gain"].mean(), moves["other_gain"].mean()
        text = (
            "Moving the cited features to reference values helps "
            f"{'more' if cited > other else 'no more'} than moving others: {points(cited)} against "
            f"{points(other)} percentage points towards approval."
        )
        findings.append(Finding(text, bool(cited <= other)))
    return findings
