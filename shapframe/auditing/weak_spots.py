"""The audit's section on the segments in which the model does badly."""

import numpy as np
import pandas as pd

from shapframe import plot
from shapframe.auditing.scope import Scope
from shapframe.auditing.sections import Finding, NotApplicableError, Section, between, ratio, score
from shapframe.inspection.scorer import Scorer
from shapframe.inspection.weak_spots import MIN_ROWS, segment_table
from shapframe.reports.page import Exhibit, Table, picture

_UNFORESEEN = 1.5
"""A classifier's segment is flagged if its loss is clearly so many times what the model expects."""
_TWICE_THE_ERROR = 4


def _is_a_fault(scope: Scope, table: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the segments in which the model is wrong, and the outcome is not merely noisier."""
    if scope.scorer.classifies:
        return table["loss"] * table["low"] / table["ratio"] > _UNFORESEEN * table["expected_loss"]
    is_biased = (4 * table["bias"] ** 2 > table["loss"]) & (scope.scorer.power is None)
    return (table["low"] > _TWICE_THE_ERROR) & (is_biased | (table["drivers"] != ""))


def weak_spots(scope: Scope) -> Section:
    bound = scope.bound.on(scope.options.scale, None if scope.classes else scope.options.output)
    rows, scorer = scope.audited.rows, Scorer(bound, *scope.audited)
    if len(scope.shuffled) < 2 * MIN_ROWS:
        raise NotApplicableError(f"A search for segments needs {2 * MIN_ROWS} rows.")
    if scorer.classifies and not bound.gives_probabilities:
        raise NotApplicableError("The model gives no probabilities of classes, and so no log loss.")
    predicted = bound.on("response").output.predict(rows)
    if scorer.power and np.isnan(scorer.scores(scorer.chosen(predicted)).get("deviance", 0)):
        raise NotApplicableError("Some outcomes or predictions are too low to have a deviance.")
    table = segment_table(bound, rows, scorer, predicted)
    measure = "log loss" if scorer.classifies else "deviance" if scorer.power else "squared error"
    text = (
        f"Segments with a high {measure} were sought on half of the rows, and confirmed on the "
        "others. The ratio is a segment's mean loss over that of all other rows, and segments may "
        "overlap. Drivers are the features whose contributions go with the errors there."
    )
    if table.empty:
        even = f"No segment of the rows has a clearly higher {measure} than the rest."
        return Section("weak-spots", [Finding("Weak spots", even, False)], [text, even])

    further = "bias"
    if scorer.classifies:
        further = "expected_loss"
        text += (
            " The expected loss is what the model's own probabilities foresee. Where the loss is "
            "no higher than that, the rows are hard to predict, and the model knows it."
        )
    head = ["Rows", "Loss", further.replace("_", " ").capitalize(), "Ratio", "95% interval"]
    lines = [
        [
            *(line["rule"], f"{line['rows']:,}", score(line["loss"]), score(line[further])),
            *(ratio(line["ratio"]), between(line["low"], line["high"], ratio)),
            line["drivers"] or "–",
        ]
        for line in table.to_dict("records")
    ]
    faults = table[_is_a_fault(scope, table)]
    worst = (faults if len(faults) else table).iloc[0]
    verdict = (
        f"In the {worst['rows']:,} rows where {worst['rule']}, the {measure} is "
        f"{ratio(worst['ratio'])} times that of the rest."
    )
    if len(faults):
        verdict += " The model errs there in a way that noise does not explain."
    elif scorer.classifies:
        verdict += " The model's own probabilities foresee most of that."
    blocks = Table(["Segment", *head, "Drivers"], lines, ends_in_words=True)
    chart = Exhibit("Loss beside that of the other rows", picture(plot.weak_spots, table))
    finding = Finding("Weak spots", verdict, len(faults) > 0)
    return Section("weak-spots", [finding], [text, blocks, [chart]])
