"""A result as one self-contained HTML file."""

import base64
import io
from collections.abc import Callable, Hashable
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe import plot
from shapframe._version import __version__
from shapframe.analysis.compare import compare
from shapframe.analysis.delta import delta_probability, link_of
from shapframe.analysis.effect import effect
from shapframe.core import links
from shapframe.errors import EfficiencyError, require_count
from shapframe.plot import drawing, selection
from shapframe.plot.labels import level_names, number, row_name, value_name
from shapframe.result import edits, schema
from shapframe.result.frames import check
from shapframe.result.gathering import gathers
from shapframe.runtime.progress import progress_bar

_MAX_OUTPUTS = 5
_MAX_TABLE_ROWS = 25
_DPI = 130


class Table(NamedTuple):
    head: list[Any]
    rows: list[list[Any]]
    omitted: int = 0


class Exhibit(NamedTuple):
    """A picture, a table, or a picture with its table."""

    caption: str
    png: str | None = None
    """In base 64."""
    table: Table | None = None


@gathers
def report(
    phi: xr.DataArray,
    path: str | PathLike[str],
    *,
    title: str = "Model explanation",
    max_features: int | None = 15,
    n_effects: int = 6,
    n_rows: int = 3,
    method: Any = None,
    output: Any = None,
) -> Path:
    """Write a result as one HTML file that needs no network.

    It says how the values were made and whether they add up, and shows importance, effects, how
    the methods compare, and single rows. Effects and rows are those of the first method, for each
    of the first five outputs. The file holds those rows' labels and feature values.

    Parameters
    ----------
    phi
        A result of `explain`, `interactions` or `contrast`.
    path
        The file to write, in a folder that exists.
    title
        The page's heading.
    max_features
        The most features in a plot, 2 or more. None shows all.
    n_effects
        How many of the leading features have their effect shown.
    n_rows
        How many rows are shown, evenly spaced from the lowest prediction to the highest.
    method
        A method or a list of methods. By default, all.
    output
        An output or a list of outputs. By default, all.

    Returns
    -------
    pathlib.Path
        The path of the file.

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
    from jinja2 import Environment, StrictUndefined

    require_count("n_effects", n_effects, 0)
    require_count("n_rows", n_rows, 0)
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to write the report in.")
    all_outputs, selected = schema.select(phi, method), schema.select(phi, method, output)
    phi, all_outputs = _shapley(selected), _shapley(all_outputs)
    methods, outputs = schema.labels(phi, "method"), schema.labels(phi, "output") or [None]
    with progress_bar(None, "Drawing the report"):
        parts = [
            {
                "output": label,
                "importance": _importance(selected, phi, label, max_features),
                "effects": _effects(all_outputs, methods[0], label, n_effects),
                "comparison": _comparison(phi, label) if len(methods) > 1 else None,
                "rows": _rows(schema.Slice.of(phi, methods[0], label), n_rows, max_features),
            }
            for label in (outputs[:_MAX_OUTPUTS] if phi.size else [])
        ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    page = environment.from_string(template).render(
        title=title,
        version=__version__,
        n_rows=phi.sizes["sample"],
        n_features=phi.sizes["feature"],
        methods=methods,
        outputs=outputs,
        origins=_provenance(phi, outputs[0]),
        checks=[(label, *_efficiency(schema.select(phi, label))) for label in methods],
        wants_effects=n_effects > 0,
        parts=parts,
    )
    path.write_text(page, "utf-8")
    return path


def _shapley(phi: xr.DataArray) -> xr.DataArray:
    """The Shapley values: interactions summed over partners, contrasts averaged over references."""
    if "partner" in phi.dims:
        return phi.sum("partner", skipna=False, keep_attrs=True)
    if "reference" in phi.dims:
        given = phi.coords.variables.get("reference_weight")
        weights = (
            xr.Variable("reference", np.ones(phi.sizes["reference"])) if given is None else given
        )

        def mean(values: Any) -> Any:
            return (values * weights).sum("reference", skipna=False) / weights.sum()

        totals = {
            name: mean(schema.broadcast_coord(phi, name, schema.row_dims(phi)))
            for name in ("base", "prediction")
        }
        return schema.with_values(
            phi.mean("reference", keep_attrs=True), mean(phi.variable), **totals
        )
    return phi


def _picture(plot: Callable[..., Any], phi: xr.DataArray, *arguments: Any, **options: Any) -> str:
    """A plot as a PNG in base 64, with its title left to the caption."""
    ax, buffer = drawing.offscreen(), io.BytesIO()
    plot(phi, *arguments, ax=ax, **options).set_title("")
    ax.figure.figure.savefig(buffer, format="png", dpi=_DPI, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode("ascii")


def _table(head: list[Any], rows: list[list[Any]]) -> Table:
    return Table(head, rows[:_MAX_TABLE_ROWS], max(len(rows) - _MAX_TABLE_ROWS, 0))


def _provenance(phi: xr.DataArray, output: Any) -> Table:
    records, rows = ["method", "algorithm", "scale", "unit", "link"], []
    for label in schema.labels(phi, "method"):
        result = schema.Slice.of(phi, label, output)
        entries = [links.short_name(str(result.record(name) or "unknown")) for name in records]
        rows.append(
            [*entries, _sampling_error(schema.select(phi, label), drawing.is_percent(result))]
        )
    return Table([*map(str.capitalize, records), "Sampling error"], rows)


def _sampling_error(phi: xr.DataArray, percent: bool) -> str:
    margins = selection.error_margins(phi)
    if margins is None:
        return "none recorded"
    text = f"up to ±{number(float(margins.max()), percent)} (95%)"
    n_unconverged = int((~schema.broadcast_coord(phi, "converged", ("sample", "method"))).sum())
    return text + f"; the budget ran out for {selection.rows_note(n_unconverged)}" * (
        n_unconverged > 0
    )


def _efficiency(phi: xr.DataArray) -> tuple[str, str]:
    """One method's verdict, and the reason for it."""
    if schema.per_method(phi, "scale") == ["delta"]:
        return "does not apply", "Probability effects are not meant to add up."
    if not phi.sizes["sample"]:
        return "does not apply", "There are no rows."
    try:
        gap = check(phi).iloc[0]
    except EfficiencyError as error:
        return "failed", str(error)
    if schema.per_method(phi, "algorithm") == ["imported"]:
        return "not checked", "The values come without a model: their sum is the prediction."
    return "passed", f"The largest gap is {gap:.2g}."


def _importance(
    selected: xr.DataArray, phi: xr.DataArray, output: Any, max_features: int | None
) -> list[Exhibit]:
    options = {"output": output, "max_features": max_features}
    first_method = {"method": schema.labels(phi, "method")[0], **options}
    exhibits = [
        Exhibit("Mean absolute contributions", _picture(plot.importance, phi, **options)),
        Exhibit("Contributions row by row", _picture(plot.beeswarm, phi, **first_method)),
    ]
    if "partner" in selected.dims:
        exhibits.append(
            Exhibit("Interactions", _picture(plot.interactions, selected, **first_method))
        )
    return exhibits


def _effects(phi: xr.DataArray, method: Any, output: Any, count: int) -> list[Exhibit]:
    """The leading features' effects, on the response where the link is known."""
    result = schema.Slice.of(phi, method, output)
    if not count or not selection.has_feature_values(result):
        return []
    leading = schema.select(phi, method).isel(feature=selection.ranking(result)[:count])
    is_linked = links.named(str(result.record("link"))) != links.IDENTITY and _has_link(leading)
    if is_linked and not edits.is_rescaled(result.phi):
        leading = delta_probability(leading)
    result = schema.Slice.of(leading, output=output)
    return [
        Exhibit(str(name), _picture(plot.effect, result.phi, name), _effect_table(result, name))
        for name in result.features
    ]


def _has_link(phi: xr.DataArray) -> bool:
    try:
        link_of(phi, None)
    except ValueError:
        return False
    return True


def _effect_table(result: schema.Slice, feature: Hashable) -> Table:
    table, percent = effect(result.phi, feature), drawing.is_percent(result)
    names, size = level_names(table.index.tolist()), table["mean"].abs().max()
    rows = [
        [
            level,
            f"{count:,}",
            number(mean, percent, signed=True, size=size),
            number(std, percent, size=size),
        ]
        for level, count, mean, std in table.set_axis(names).itertuples(name=None)
    ]
    return _table([feature, "Rows", "Mean", "Standard deviation"], rows)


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
    return Table(
        ["Methods", "Rank correlation", "Same sign", "Top reason differs", "Mostly over"], rows
    )


def _rows(result: schema.Slice, count: int, max_features: int | None) -> list[Exhibit]:
    """Rows that are evenly spaced from the lowest prediction to the highest."""
    ranks = np.linspace(0, len(result) - 1, min(count, len(result))).round().astype(int)
    exhibits = []
    for rank, position in zip(
        ranks, np.argsort(result.prediction, kind="stable")[ranks], strict=True
    ):
        row = result.rows([position])
        caption = f"Row {row_name(row.index[0])}{_rank_note(rank, len(result))}"
        try:
            png = _picture(plot.waterfall, row.phi, max_features=max_features)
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


def _row_table(row: schema.Slice) -> Table:
    values, percent, order = row.values[0], drawing.is_percent(row), selection.ranking(row)
    has_values, size = selection.has_feature_values(row), np.abs(values).max()
    rows = [
        [
            row.features[i],
            value_name(row.feature_values(row.features[i]).iloc[0]) if has_values else "–",
            number(values[i], percent, signed=True, size=size),
        ]
        for i in order[:_MAX_TABLE_ROWS]
    ]
    return Table(["Feature", "Value", drawing.quantity_label(row)], rows, len(order) - len(rows))
