"""A result as one self-contained HTML file."""

from collections.abc import Callable, Hashable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe import plot
from shapframe._types import Ints
from shapframe.analysis.compare import compare
from shapframe.analysis.delta import delta_probability, link_of
from shapframe.analysis.effect import effect
from shapframe.core import links
from shapframe.core.files.locations import StorageOptions, Url
from shapframe.errors import EfficiencyError, require_count, require_type
from shapframe.plot import selection, wording
from shapframe.plot.wording import level_names, row_name, value_name
from shapframe.reports import page, picker
from shapframe.reports.page import Exhibit, Table, picture
from shapframe.reports.provenance import explained_rows, outcome_name, provenance
from shapframe.result import edits, schema
from shapframe.result.coordinates import row_index
from shapframe.result.lazy import gathers
from shapframe.runtime.progress import progress_bar

_MAX_OUTPUTS = 5
_MAX_DRAWN = 10


@gathers
def report(
    phi: xr.DataArray,
    path: str | PathLike[str],
    *,
    title: str = "Model explanation",
    target: Hashable = None,
    max_features: int | None = 15,
    n_effects: int = 6,
    n_rows: int = 3,
    rows: Any = None,
    method: Any = None,
    output: Any = None,
    storage_options: StorageOptions = None,
) -> Path | Url:
    """Write a result as one HTML file that needs no network.

    It records the data's sizes and fingerprints, the seed, versions and date, how the values were
    made and whether they add up. It shows importance, effects, how the methods compare, and single
    rows, and omits a section that would be empty. Effects and rows are those of the first method,
    for each of the first five outputs. The file holds those rows' labels and feature values.

    Parameters
    ----------
    phi
        A result of `explain`, `interactions` or `contrast`.
    path
        The file to write, in a folder that exists, or an fsspec URL.
    title
        The page's heading.
    target
        The name of what the model predicts, such as "repaid", where the result does not record it.
    max_features
        The most features in a plot, 2 or more. None shows all.
    n_effects
        How many of the leading features have their effect shown.
    n_rows
        How many rows are shown, evenly spaced from the lowest prediction to the highest.
    rows
        The rows to show, up to 5,000: what `.loc` takes, such as labels or a mask; a frame with
        those labels; or "all". The page gets a picker, in which a reader looks up any of them. Up
        to 10 are all drawn as pictures too, and of more the first `n_rows`.
    method
        A method or a list of methods. By default, all.
    output
        An output or a list of outputs. By default, all.
    storage_options
        For a URL: the options of its fsspec file system, such as keys.

    Returns
    -------
    pathlib.Path
        The path of the file. For a URL, an object whose `str` is that URL.

    Examples
    --------
    >>> import shapframe as sf
    >>> from tempfile import TemporaryDirectory
    >>> df = sf.make_credit(100, seed=0)[sf.LEGIT]
    >>> phi = sf.explain(df, sf.true_logit, background=df)
    >>> with TemporaryDirectory() as folder:
    ...     path = sf.report(phi, f"{folder}/loans.html", title="Loans", n_effects=1, n_rows=1)
    ...     page = path.read_text("utf-8")
    >>> path.name, "<h1>Loans</h1>" in page
    ('loans.html', True)
    """
    require_type("title", title, str, "text")
    require_type("target", target, Hashable, "the name of what the model predicts")
    if max_features is not None:
        require_count("max_features", max_features, 2)
    require_count("n_effects", n_effects, 0)
    require_count("n_rows", n_rows, 0)
    file = page.destination(path, storage_options)
    all_outputs, selected = schema.select(phi, method), schema.select(phi, method, output)
    phi, all_outputs = _shapley(selected), _shapley(all_outputs)
    methods, outputs = schema.labels(phi, "method"), schema.labels(phi, "output") or [None]
    chosen = drawn = None
    if rows is not None:
        chosen = picker.positions(row_index(phi), rows)
        drawn = chosen if n_rows and len(chosen) <= _MAX_DRAWN else chosen[:n_rows]
    shown_outputs, lookup = outputs[:_MAX_OUTPUTS] if phi.size else [], None
    with progress_bar(None, "Drawing the report"):
        if chosen is not None and len(chosen) and shown_outputs:
            of_rows = schema.select(all_outputs, methods[0]).isel(sample=chosen)
            lookup = picker.picker(of_rows, shown_outputs, max_features)
        parts = [
            {
                "importance": _importance(selected, phi, label, max_features),
                "effects": effects(all_outputs, methods[0], label, n_effects),
                "comparison": _comparison(phi, label) if len(methods) > 1 else None,
                "rows": _rows(all_outputs, methods[0], label, drawn, n_rows, max_features),
            }
            for label in shown_outputs
        ]
    target = phi.attrs.get("target") if target is None else target
    outcome = outcome_name(target, outputs[0] if len(outputs) == 1 else None)
    records = [
        ("Model", str(phi.attrs.get("model", ""))),
        ("Predicts", outcome),
        ("Rows explained", explained_rows(phi, outputs[0])),
    ]
    return page.write(
        file,
        "reports/report.html",
        title=title,
        n_rows=phi.sizes["sample"],
        n_features=phi.sizes["feature"],
        methods=methods,
        outcome=outcome,
        outcomes=[outcome_name(target, label) for label in outputs],
        provenance=provenance(phi, records),
        parts=parts,
        picker=lookup,
    )


def _shapley(phi: xr.DataArray) -> xr.DataArray:
    """The Shapley values: interactions summed over partners, contrasts averaged over references."""
    if "partner" in phi.dims:
        return phi.sum("partner", skipna=False, keep_attrs=True)
    if "reference" not in phi.dims:
        return phi
    equal = xr.Variable("reference", np.ones(phi.sizes["reference"]))
    weights, dims = phi.coords.variables.get("reference_weight", equal), schema.row_dims(phi)

    def mean(values: Any) -> Any:
        return (values * weights).sum("reference", skipna=False) / weights.sum()

    totals = {key: mean(schema.broadcast_coord(phi, key, dims)) for key in ("base", "prediction")}
    return schema.with_values(phi.mean("reference", keep_attrs=True), mean(phi.variable), **totals)


def _importance(
    selected: xr.DataArray, phi: xr.DataArray, output: Any, max_features: int | None
) -> list[Exhibit]:
    options = {"output": output, "max_features": max_features}
    first_method = {"method": schema.labels(phi, "method")[0], **options}
    exhibits = [
        Exhibit("Mean absolute contributions", picture(plot.importance, phi, **options)),
        Exhibit("Contributions row by row", picture(plot.beeswarm, phi, **first_method)),
    ]
    if "partner" in selected.dims:
        matrix = picture(plot.interactions, selected, **first_method)
        exhibits.append(Exhibit("Interactions", matrix))
    return exhibits


def effects(
    phi: xr.DataArray,
    method: Any,
    output: Any,
    count: int,
    convert: Callable[[xr.DataArray], xr.DataArray] | None = None,
) -> list[Exhibit]:
    """The leading features' effects, on the response where the link is known, after `convert`."""
    result = schema.ShapValues.of(phi, method, output)
    if not count or not selection.has_feature_values(result):
        return []
    leading = schema.select(phi, method).isel(feature=selection.ranking(result)[:count])
    is_linked = result.link != links.IDENTITY and _has_link(leading)
    if is_linked and not edits.is_rescaled(result.phi):
        leading = delta_probability(leading)
    result = schema.ShapValues.of(convert(leading) if convert else leading, output=output)
    return [
        Exhibit(str(name), picture(plot.effect, result.phi, name), _effect_table(result, name))
        for name in result.features
    ]


def _has_link(phi: xr.DataArray) -> bool:
    """Whether the link is known, and the result has every output that it takes."""
    try:
        link_of(phi, None)
    except ValueError:
        return False
    return True


def _effect_table(result: schema.ShapValues, feature: Hashable) -> Table:
    table = effect(result.phi, feature)
    amount = partial(wording.writer(result), size=table["mean"].abs().max())
    table = table.set_axis(level_names(table.index.tolist()))
    rows = [
        [level, f"{count:,}", amount(mean, signed=True), amount(std)]
        for level, count, mean, std in table.itertuples(name=None)
    ]
    return page.short_table([feature, "Rows", "Mean", "Standard deviation"], rows)


def _comparison(phi: xr.DataArray, output: Any) -> Table:
    table = compare(phi, output=output)
    rows = [
        [
            " and ".join(map(str, pair)),
            "–" if pd.isna(record["rank_correlation"]) else f"{record['rank_correlation']:.3f}",
            f"{record['sign_agreement']:.1%}",
            f"{record['top_reason_differs']:.1%}",
            ", ".join(map(str, record["features"])) or "–",
        ]
        for pair, record in zip(table.index, table.to_dict("records"), strict=True)
    ]
    head = ["Methods", "Rank correlation", "Same sign", "Top reason differs", "Mostly over"]
    return Table(head, rows)


def _rows(
    phi: xr.DataArray,
    method: Any,
    output: Any,
    positions: Ints | None,
    count: int,
    max_features: int | None,
) -> list[Exhibit]:
    """The rows at these positions, or else so many from the lowest prediction to the highest."""
    result, phi = schema.ShapValues.of(phi, method, output), schema.select(phi, method)
    order, exhibits = np.argsort(result.prediction, kind="stable"), []
    ranks = np.argsort(order)
    if positions is None:
        positions = order[selection.evenly_spaced(len(result), count)]
    for position in positions:
        row = result.rows([position])
        caption = f"Row {row_name(row.index[0])}{_rank_note(ranks[position], len(result))}"
        try:
            png = picture(plot.waterfall, phi[[position]], max_features=max_features, output=output)
        except EfficiencyError:
            png = None
        exhibits.append(Exhibit(caption, png, _row_table(row)))
    return exhibits


def _rank_note(rank: int, count: int) -> str:
    if count == 1:
        return ""
    if rank in (0, count - 1):
        return f": the {'highest' if rank else 'lowest'} prediction"
    return f": a prediction at percentile {100 * rank / (count - 1):.0f}"


def _row_table(row: schema.ShapValues) -> Table:
    values, write, order = row.values[0], wording.writer(row), selection.ranking(row)
    has_values, size = selection.has_feature_values(row), np.abs(values).max()
    rows = [
        [
            row.features[i],
            value_name(row.feature_values(row.features[i]).iloc[0]) if has_values else "–",
            write(values[i], signed=True, size=size),
        ]
        for i in order[: page.MAX_TABLE_ROWS]
    ]
    return Table(["Feature", "Value", wording.quantity_label(row)], rows, len(order) - len(rows))
