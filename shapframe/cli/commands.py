"""Each command: read the inputs, call one verb, and print or write what it gives."""

from argparse import Namespace

import pandas as pd

from shapframe import warming
from shapframe.analysis.importance import importance
from shapframe.auditing import page as audit_page
from shapframe.cli import writing
from shapframe.cli.inputs import Inputs
from shapframe.decisions.denial import denial_reasons
from shapframe.explainers import explainer
from shapframe.inspection.scoring import evaluate

_ROWS_SHOWN = 20


def explain(options: Namespace) -> None:
    """Rank the features, and write each row's Shapley values."""
    writing.require_destination(options, writing.RESULTS)
    inputs = Inputs(options)
    phi = explainer.explain(
        inputs.rows, inputs.model, method=options.method, scale=options.scale, **inputs.keywords
    )
    if options.out:
        writing.write_result(phi, options.out)
    print(inputs.summary)
    if inputs.can_score:
        _show("Scores on these rows", evaluate(inputs.rows, inputs.model, inputs.target))
    _show(f"Mean absolute Shapley value ({phi.method.item()}, {options.scale})", importance(phi))


def audit(options: Namespace) -> None:
    """Write one offline page about a model."""
    writing.require_destination(options, (".html", ".htm"))
    if options.target is None:
        raise ValueError("An audit needs the true outcomes. Name their column with --target.")
    inputs = Inputs(options, hold_out=True)
    _require_background(inputs)
    audit_page.audit(
        inputs.rows,
        inputs.model,
        options.out,
        target=inputs.target,
        cutoff=options.cutoff,
        by=inputs.by,
        **inputs.keywords,
    )
    print(inputs.summary)
    _show("Scores on these rows", evaluate(inputs.rows, inputs.model, inputs.target))


def reasons(options: Namespace) -> None:
    """List the reasons of each declined row."""
    writing.require_destination(options, writing.TABLES)
    inputs = Inputs(options)
    _require_background(inputs)
    table = denial_reasons(
        inputs.rows,
        inputs.model,
        options.cutoff,
        top=options.top,
        reference=options.reference,
        **inputs.keywords,
    )
    if options.out:
        writing.write_table(table, options.out)
    print(inputs.summary)
    side = "above" if options.higher_is_worse else "below"
    print(f"{table['row'].nunique():,} rows {side} {options.cutoff:g} have reasons for denial.")
    if len(table):
        columns = ["rank", "feature", "value", "contribution", "probability"]
        _show("Reasons", table.set_index("sample")[columns])


def warm_up(options: Namespace) -> None:
    """Compile and cache every kernel, so that no later run waits."""
    warming.warm_up()
    print("Every kernel is compiled and cached.")


def _require_background(inputs: Inputs) -> None:
    if inputs.keywords["background"] is None:
        raise ValueError(
            "This model holds no reference rows. Name a table of them, such as the training data, "
            "with --background."
        )


def _show(heading: str, table: "pd.Series[float] | pd.DataFrame") -> None:
    text = table.head(_ROWS_SHOWN).rename_axis(None).to_string(float_format="{:.4f}".format)
    print(f"\n{heading}\n{text}")
    if len(table) > _ROWS_SHOWN:
        print(f"and {len(table) - _ROWS_SHOWN:,} more")
