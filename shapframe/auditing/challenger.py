"""The audit's section on another model of the same outcome: its scores, and whom it approves."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.auditing.groups import ComparedGroups
from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import (
    Block,
    Finding,
    Section,
    between,
    ratio,
    score,
    score_rows,
    series,
    share,
)
from shapframe.binding import BoundModel, bind
from shapframe.binding.bound import description
from shapframe.core.weights import normalised
from shapframe.errors import listing
from shapframe.games.options import Options
from shapframe.inspection import metrics
from shapframe.plot.wording import number
from shapframe.reports.page import Table


class Challenger(NamedTuple):
    bound: BoundModel
    predicted: Floats
    """Its prediction for each audited row."""

    @classmethod
    def of(cls, scope: Scope, model: object) -> "Challenger":
        bound = _bound(scope, model)
        predicted = bound.predict(scope.frame)[:, 0]
        if scope.scorer.classifies and not ((predicted >= 0) & (predicted <= 1)).all():
            raise ValueError(
                "The challenger must predict a probability, as the model does, but it predicts "
                f"values from {predicted.min():.4g} to {predicted.max():.4g}."
            )
        return cls(bound, predicted)


def _bound(scope: Scope, challenger: object) -> BoundModel:
    """Bind the challenger, on the output that stands for what the audit examines."""
    described, ours = description(challenger, scope.options.progress), scope.options
    features = None if isinstance(described.columns, tuple) else ours.features
    options = Options(scale="response", features=features, offset=ours.offset)
    bound = bind(described, scope.frame, options, scope.reserved)
    bound.model.require_predicted_target()
    outputs = list(bound.model.classes or bound.output.all_outputs)
    if bound.model.classes and scope.examined_class not in outputs:
        wanted = f"the class {scope.examined_class!r}" if scope.classes else "an amount"
        raise ValueError(
            f"The challenger predicts the classes {listing(outputs)}, and the model {wanted}."
        )
    if scope.classes and scope.examined_class in outputs and len(outputs) > 1:
        return bound.on("response", scope.examined_class)
    position = (scope.scorer.column or -1) if len(outputs) > 1 else 0
    return bound.on("response", outputs[position])


def challenge(
    scope: Scope, rival: Challenger, groups: ComparedGroups | None, cutoff: float | None
) -> Section:
    predictions = {"Model": scope.predicted, "Challenger": rival.predicted}
    ours, theirs = predictions.values()
    lines = [scope.scorer.scores(predicted[:, None]) for predicted in predictions.values()]
    scores = pd.DataFrame(lines, list(predictions))
    name, label = ("auc", "AUC") if scope.scorer.classifies else ("r2", "R²")
    gain, margin = scores[name].iloc[1] - scores[name].iloc[0], _margin(scope, ours, theirs)
    verdict = f"The outcomes do not vary, so its {label} is undefined."
    if not np.isnan(gain):
        signed = partial(number, percent=False, signed=True, size=0.1)
        better = "the challenger" if gain > margin else "the model" if -gain > margin else "neither"
        verdict = (
            f"Its {label} is {score(scores[name].iloc[1])} against the model's "
            f"{score(scores[name].iloc[0])}. The difference is {signed(gain)} (95% interval "
            f"{between(gain - margin, gain + margin, signed)}), so {better} is clearly better "
            "by that measure."
        )
    task = f", for {scope.outcome} against the rest" * (len(scope.classes or ()) > 2)
    text = f"The challenger, {rival.bound.model.kind}, is scored on the same rows{task}. {verdict}"
    blocks: list[Block] = [
        text + _other_inputs(scope.bound, rival.bound),
        Table(["Measure", *scores.index], score_rows(scores)),
    ]
    if cutoff is not None and scope.scorer.classifies:
        finding, of_decisions = _decisions(scope, groups, cutoff, theirs)
        text, blocks = f"{text} {finding}", blocks + of_decisions
    return Section("challenger", [Finding("Challenger", text)], blocks)


def _other_inputs(ours: BoundModel, theirs: BoundModel) -> str:
    """Say which columns only one of the two models reads."""
    sentences = ""
    for verb, has, lacks in (("leaves out", ours, theirs), ("adds", theirs, ours)):
        if names := [name for name in has.inputs if name not in lacks.inputs]:
            sentences += f" The challenger {verb} {series(names)}."
    return sentences


def _margin(scope: Scope, ours: Floats, theirs: Floats) -> float:
    """Return half the 95% interval of the gain in AUC or R². Both models see the same rows."""
    observed, weights = scope.scorer.observed, scope.scorer.weights
    if not np.ptp(observed[weights > 0]):
        return np.nan
    if scope.scorer.classifies:
        first, second = (metrics.auc_influence(side, observed, weights) for side in (ours, theirs))
        return metrics.Z * float(np.linalg.norm(first - second))
    shares = normalised(weights)
    gains = (observed - ours) ** 2 - (observed - theirs) ** 2
    squares = (observed - observed @ shares) ** 2
    influence = (gains - squares * (gains @ shares) / (squares @ shares)) / (squares @ shares)
    return metrics.Z * float(np.sqrt(metrics.variance_of_mean(influence, weights)))


def _decisions(
    scope: Scope, groups: ComparedGroups | None, cutoff: float, theirs: Floats
) -> tuple[str, list[Block]]:
    """Compare at the same cutoff, and at the one that approves as many rows as the model does."""
    policy, shares = scope.policy(cutoff), normalised(scope.scorer.weights)
    ours, same_cutoff = policy.margin(scope.predicted), policy.margin(theirs)
    levels, ranks = np.unique(-same_cutoff, return_inverse=True)
    approved = np.append(0, np.bincount(ranks, shares).cumsum())
    nearest = np.abs(approved - shares @ (ours >= 0)).argmin()
    same_rate = same_cutoff + np.append(levels[0] - 1, levels)[nearest]
    is_bad = scope.scorer.observed == scope.options.higher_is_worse
    margins = (ours, same_cutoff, same_rate)

    def share_of(chosen: Bools) -> str:
        return share(float(shares @ chosen))

    def bad_rate(margin: Floats) -> float:
        total = shares @ (margin >= 0)
        return float(shares @ ((margin >= 0) & is_bad) / total) if total else np.nan

    at_cutoff = theirs[same_rate == 0]
    rows = [
        ["Cutoff", f"{cutoff:g}", f"{cutoff:g}", f"{at_cutoff[0]:.4g}" if len(at_cutoff) else "–"],
        ["Approved", *(share_of(margin >= 0) for margin in margins)],
        ["Bad outcomes among the approved", *(share(bad_rate(margin)) for margin in margins)],
        [
            "Approved, but declined by the model",
            "–",
            *(share_of((margin >= 0) & (ours < 0)) for margin in margins[1:]),
        ],
        [
            "Declined, but approved by the model",
            "–",
            *(share_of((margin < 0) & (ours >= 0)) for margin in margins[1:]),
        ],
    ]
    finding = (
        f"At the model's approval rate, {share(bad_rate(same_rate))} of those whom it approves "
        f"have a bad outcome, against the model's {share(bad_rate(ours))}"
    )
    if groups is not None and len(groups.grouping) > 1:
        tables = [groups.approvals(margin).to_dict("records") for margin in margins]
        others = [group for group in range(len(groups.names)) if group != groups.origin]
        for group in others:
            cells = (
                f"{ratio(line['impact_ratio'])} ({between(line['low'], line['high'], ratio)})"
                for line in (table[group] for table in tables)
            )
            rows.append([f"Impact ratio of “{groups.names[group]}” (95%)", *cells])
        lowest = min(others, key=lambda group: tables[0][group]["high"])
        finding += (
            f", and its impact ratio of “{groups.names[lowest]}” is "
            f"{ratio(tables[2][lowest]['impact_ratio'])} against "
            f"{ratio(tables[0][lowest]['impact_ratio'])}"
        )
    text = (
        "Approving more rows tends to bring impact ratios nearer to 1, so the challenger is also "
        "shown at the cutoff whose approval rate is nearest to the model's."
    )
    head = ["Decisions", "Model", "Challenger, same cutoff", "Challenger, same approval rate"]
    return f"{finding}.", [text, Table(head, rows)]
