"""Each command: read the inputs, call one verb, and print or write what it gives."""

import os
import re
from argparse import Namespace
from typing import Any

import pandas as pd

from shapframe import warming
from shapframe.analysis.importance import importance
from shapframe.auditing import page as audit_page
from shapframe.cli import writing
from shapframe.cli.cells import Notation, misreading
from shapframe.cli.inputs import Inputs
from shapframe.cli.model_files import is_saved_explainer, read_model
from shapframe.cli.reading import find
from shapframe.cli.saved import SavedInputs, read_rows, require_cutoff
from shapframe.core import columns
from shapframe.decisions.denial import DenialReasons, denial_reasons
from shapframe.decisions.loading import load_explainer
from shapframe.errors import import_extra, listing
from shapframe.explainers import explainer
from shapframe.inspection import disparity as approval_rates
from shapframe.inspection import drift as monitoring
from shapframe.inspection.groups import Grouping
from shapframe.inspection.scoring import evaluate
from shapframe.result import schema
from shapframe.service import app, server
from shapframe.service.served import ServedModel

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}

_ROWS_SHOWN = 20
_SCORES = "Scores on these rows"
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
"""What a terminal would obey, if a label held it."""


def explain(options: Namespace) -> None:
    """Rank the features, and write each row's Shapley values."""
    writing.require_destination(options, writing.RESULTS)
    if options.rows and not (options.out and options.out.suffix.lower() == ".html"):
        raise ValueError("--show chooses the rows of a report. Name one, as in --out report.html.")
    if is_saved_explainer(options.model):
        file = SavedInputs(options)
        phi, summary, scores = file.explained(), file.summary, file.scores()
    else:
        inputs, options.scale = Inputs(options), options.scale or "raw"
        phi = explainer.explain(
            inputs.rows, inputs.model, method=options.method, scale=options.scale, **inputs.keywords
        )
        summary, scores = inputs.summary, _scores(inputs) if inputs.can_score else None
    if options.out:
        writing.write_result(phi, options.out, options.rows)
    print(summary)
    if scores is not None:
        _show(_SCORES, scores)
    settings = dict.fromkeys([*schema.labels(phi, "method"), *schema.labels(phi, "scale")])
    _show(f"Mean absolute Shapley value ({', '.join(settings)})", importance(phi))


def audit(options: Namespace) -> None:
    """Write one offline page about a model."""
    writing.require_destination(options, (".html", ".htm"))
    if options.target is None:
        raise ValueError("An audit needs the true outcomes. Name their column with --target.")
    inputs = Inputs(options, hold_out=True)
    _require_background(inputs)
    groups = _groups(inputs, options)
    signs = [(name, +1) for name in options.rising] + [(name, -1) for name in options.falling]
    directions = {find(name, inputs.rows.columns): sign for name, sign in signs}
    if len(directions) < len(signs):
        raise ValueError("--rising and --falling name a feature twice. Give each one direction.")
    served = options.reasons and load_explainer(options.reasons)
    if not isinstance(served, DenialReasons | None):
        raise ValueError(f"{options.reasons} holds an explainer, and no reasons for denial.")
    audit_page.audit(
        inputs.rows,
        inputs.model,
        options.out,
        target=inputs.target,
        cutoff=options.cutoff,
        reasons=served,
        challenger=options.challenger and read_model(options.challenger),
        directions=directions,
        **groups,
        **inputs.keywords,
    )
    print(inputs.summary)
    _show(_SCORES, _scores(inputs))


def disparity(options: Namespace) -> None:
    """Compare each group's approval rate with a baseline group's."""
    writing.require_destination(options, writing.TABLES)
    if not (options.by or options.memberships):
        raise ValueError("Name the column of the groups with --by, or pass --memberships.")
    inputs = Inputs(options)
    table = approval_rates.disparity(
        inputs.rows,
        inputs.model,
        cutoff=options.cutoff,
        target=inputs.target if inputs.target in inputs.rows else None,
        **_groups(inputs, options),
        **inputs.keywords_without("background"),
    )
    if options.out:
        name = "group" if table.index.name in (None, *table.columns) else table.index.name
        writing.write_table(table.reset_index(names=[name]), options.out)
    print(inputs.summary)
    side = "above" if options.higher_is_worse else "below"
    print(f"Rows {side} {options.cutoff:g} are declined.")
    heading = f"Approval rates against {approval_rates.baseline_of(table)[0]}, with 95% intervals"
    _show(heading, table.loc[:, "rows":"smd"], len(table))
    if not (errors := table.filter(regex="^false_.*_rate$")).empty:
        _show("Bad outcomes approved, and good ones declined", errors, len(table))


def _groups(inputs: Inputs, options: Namespace) -> dict[str, Any]:
    """The keywords of the flags for groups. The baseline is matched with their labels."""
    by, baseline = inputs.memberships or inputs.by, options.baseline
    if baseline is not None and by is not None:
        baseline = find(baseline, Grouping.of(inputs.rows, by).labels, "group")
    return {"by": by, "baseline": baseline, "weights": inputs.weights}


def reasons(options: Namespace) -> None:
    """List the reasons of each declined row."""
    writing.require_destination(options, writing.TABLES)
    names = "cutoff", "top", "min_contribution", "reference"
    keywords = {name: value for name in names if (value := getattr(options, name)) is not None}
    if is_saved_explainer(options.model):
        file = SavedInputs(options)
        prepared, summary = file.reasons(keywords), file.summary
        table = prepared(file.rows)
        cutoff, higher_is_worse = prepared.policy.cutoff, prepared.policy.higher_is_worse
    else:
        require_cutoff(options)
        inputs = Inputs(options)
        _require_background(inputs)
        table = denial_reasons(inputs.rows, inputs.model, **keywords, **inputs.keywords)
        summary, cutoff, higher_is_worse = inputs.summary, options.cutoff, options.higher_is_worse
    if options.out:
        writing.write_table(table, options.out)
    print(summary)
    side = "above" if higher_is_worse else "below"
    print(f"{table['row'].nunique():,} rows {side} {cutoff:g} have reasons for denial.")
    if len(table):
        columns = ["rank", "feature", "value", "contribution", "probability"]
        _show("Reasons", table.set_index("sample")[columns])


def drift(options: Namespace) -> None:
    """Compare each period with a background, and list the alerts."""
    writing.require_destination(options, writing.TABLES)
    if options.model is None and options.background is None:
        raise ValueError(
            "Name the rows to compare with, such as the training data, with --background."
        )
    inputs = Inputs(options)
    _require_background(inputs)
    table = monitoring.drift(
        inputs.rows,
        inputs.model,
        by=inputs.by if options.every is None else _periods(inputs, options.every),
        weights=inputs.weights,
        scale=options.scale,
        **inputs.keywords_without("higher_is_worse"),
    )
    lines = table.reset_index()
    if options.out:
        writing.write_table(lines, options.out)
    print(inputs.summary)
    keys = list(table.index.names[:-1])
    periods = lines.groupby(keys or pd.Series("all", lines.index), sort=False)
    totals = {"rows": "first", "scored": "first", "score_psi": "first", "alert": "sum"}
    summary = periods.agg(totals).rename(columns={"alert": "alerts"})
    summary.insert(2, "move", periods["shift"].sum(min_count=1))
    _show(f"The mean score's move ({options.scale})", summary, len(summary))
    if table["alert"].any():
        _show("Alerts", table.loc[table["alert"], ["cause", "psi", "shift", "stderr"]], len(table))
    else:
        print("\nNo alerts.")


def _periods(inputs: Inputs, every: str) -> "pd.Series[str]":
    """Name each row's period in text, since files have no type for one."""
    need = "--every needs a column of dates, such as 2024-02-01"
    if inputs.by is None:
        raise ValueError(f"{need}. Name it with --by.")
    dates = inputs.rows[inputs.by]
    if columns.kind_of(dates) == "label":  # A Parquet file may hold its dates as text.
        typed = Notation().typed(dates.astype(str).where(dates.notna()))
        dates = dates if typed is None else typed
    if columns.kind_of(dates) != "time":
        held = listing(dates.dropna().unique().tolist(), 3) or "nothing"
        raise ValueError(misreading(dates) or f"{need}, but {inputs.by!r} holds {held}.")
    periods = pd.to_datetime(dates).dt.tz_localize(None).dt.to_period(PERIODS[every])
    return periods.astype(str).where(periods.notna())


def serve(options: Namespace) -> None:
    """Answer records over HTTP from a saved file, with a page for asking "what if?"."""
    import_extra("uvicorn", "serve")
    token = options.token
    if token is None:
        token = os.environ.get("SHAPFRAME_TOKEN") or None
    with server.listen(options.host, options.port, token is not None) as listener:
        prepared = load_explainer(options.model)
        rows = options.rows and read_rows(ServedModel(prepared), options.rows, options)
        # Other machines know this one by names that it cannot list. The token keeps others out.
        hosts = options.hosts or ([options.host] if server.is_loopback(listener) else ["*"])
        id = options.id if rows is None or options.id is None else rows.index.name
        limit = options.max_bytes
        server.run(app(prepared, rows, id=id, token=token, hosts=hosts, max_bytes=limit), listener)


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


def _scores(inputs: Inputs) -> "pd.Series[float] | pd.DataFrame":
    keywords = {"weights": inputs.weights, "features": inputs.keywords["features"]}
    return evaluate(inputs.rows, inputs.model, inputs.target, **keywords)


def _show(heading: str, table: "pd.Series[float] | pd.DataFrame", most: int = _ROWS_SHOWN) -> None:
    unnamed = table.head(most).rename_axis([None] * table.index.nlevels)
    text = unnamed.to_string(float_format="{:.4f}".format)
    print(_CONTROL.sub(lambda match: repr(match[0])[1:-1], f"\n{heading}\n{text}"))
    if len(table) > most:
        print(f"and {len(table) - most:,} more")
