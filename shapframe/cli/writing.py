"""Results and tables to files, in which text never becomes a formula."""

import itertools
from argparse import Namespace
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from shapframe.cli.reading import find
from shapframe.core.files.locations import new_file, resolved
from shapframe.errors import import_extra
from shapframe.reports.report import report
from shapframe.result.frames import to_frame
from shapframe.storage.results import save

TABLES = (".csv", ".tsv", ".parquet", ".xlsx")
RESULTS = (".nc", ".zarr", ".html", *TABLES)
_PACKAGES = {".nc": "h5netcdf", ".zarr": "zarr", ".parquet": "pyarrow", ".xlsx": "openpyxl"}


def require_destination(options: Namespace, suffixes: Collection[str]) -> None:
    """Refuse, before any work is done, an `--out` that cannot be written or that is an input."""
    if (path := options.out) is None:
        return
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"--out must end in one of {', '.join(suffixes)}, and {path} does not.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    models = options.model, options.challenger, options.reasons
    sources = filter(None, (options.table, options.background, *models))
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise ValueError(f"--out would overwrite the input {path}. Choose another name.")
    if package := _PACKAGES.get(path.suffix.lower()):
        import_extra(package, "cli")


def write_result(phi: xr.DataArray, path: Path, shown: Sequence[str] = ()) -> None:
    """`shown` names the rows of a report, or is ["all"]."""
    if path.suffix.lower() in TABLES:
        parts = [phi.isel(output=[k]) for k in range(phi.sizes.get("output", 0))] or [phi]
        methods = range(phi.sizes["method"])
        wide = (_wide(part.isel(method=[k]), len(methods) > 1) for k in methods for part in parts)
        write_table(pd.concat(wide), path)
    elif path.suffix.lower() == ".html":
        labels = phi.get_index("sample").unique()
        rows = "all" if shown == ["all"] else [find(name, labels, "row") for name in shown]
        report(phi, path, rows=rows or None)
    else:
        save(phi, path)


def _wide(phi: xr.DataArray, names_method: bool) -> pd.DataFrame:
    """A line for each row of one method and output: its name, base, values and prediction.

    A feature with the name of one of those columns is marked, as in "base (feature)".
    """
    values = to_frame(phi)
    before: dict[str, Any] = {"sample": values.index.to_flat_index()}
    if names_method:
        before["method"] = phi.method.item()
    if "output" in phi.dims:
        before["output"] = phi.output.item()
    before["base"] = phi.base.broadcast_like(phi.prediction).values.ravel()
    after = {"prediction": phi.prediction.values.ravel()}
    taken = {*before, *after, *values.columns}
    for name in [name for name in values.columns if name in before or name in after]:
        longer = (f"{name}{' (feature)' * count}" for count in itertools.count(1))
        values = values.rename(columns={name: next(new for new in longer if new not in taken)})
    parts = [pd.DataFrame(before), values.reset_index(drop=True), pd.DataFrame(after)]
    return pd.concat(parts, axis=1)


def write_table(table: pd.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    with new_file(resolved(path)) as draft:
        if suffix == ".parquet":  # A column has one type there, and the features' values are mixed.
            mixed = [name for name, dtype in table.dtypes.items() if dtype == "object"]
            table.astype(dict.fromkeys(mixed, "string")).to_parquet(draft, index=False)
        elif suffix == ".xlsx":
            with pd.ExcelWriter(draft, engine="openpyxl") as workbook:
                table.to_excel(workbook, index=False)
                for row in workbook.book.active:
                    for cell in row:
                        if isinstance(cell.value, str):
                            cell.data_type = "s"
        else:
            inert = table.astype(object).map(_inert).rename(columns=_inert)
            inert.to_csv(draft, sep="\t" if suffix == ".tsv" else ",", index=False)


def _inert(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from evaluating text (OWASP, "CSV Injection")."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
