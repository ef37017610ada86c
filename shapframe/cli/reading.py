"""A table from a CSV, TSV, Parquet or Excel file."""

from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from functools import partial
from io import StringIO
from pathlib import Path

import pandas as pd

from shapframe.cli.cells import as_table, folded
from shapframe.errors import NotFoundError, import_extra, listing

_NO_EXTENSIONS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
"""DuckDB would otherwise download them."""
_TITLE_LINES = 20
"""The most lines above the header."""


def read_table(
    path: Path,
    *,
    sep: str | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    sheet: str | None = None,
    labels: Collection[str] = (),
) -> pd.DataFrame:
    """Read a file by its suffix. The columns in `labels` stay text."""
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}.")
    suffix, text_columns = path.suffix.lower(), set(map(folded, labels))
    try:
        if suffix in (".parquet", ".pq"):
            import_extra("pyarrow", "cli")
            table = pd.read_parquet(path).rename(columns=str)
            return table.astype({n: "category" for n in table if folded(n) in text_columns})
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            import_extra("openpyxl", "cli")
            cells = pd.read_excel(path, sheet or 0, header=None, dtype=str, keep_default_na=False)
            if cells.shape[1] < 2:
                raise ValueError("the worksheet holds no table. Name another with --sheet.")
            return as_table(cells, ".", text_columns)
        return as_table(_csv_cells(path, sep, encoding), decimal, text_columns)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16."
        ) from error
    except ImportError:
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"Cannot read {path}: {reason}") from error


def _csv_cells(path: Path, sep: str | None, encoding: str) -> pd.DataFrame:
    """Every cell as text. DuckDB's own types would turn "no" into False, and guess at 01/02/24."""
    duckdb = import_extra("duckdb", "cli")
    # As a stream, so that any encoding works and DuckDB does not take the name for a pattern.
    fsspec = import_extra("fsspec", "cli")
    with fsspec.filesystem("file").open(path, "rt", compression="infer", encoding=encoding) as file:
        text = file.read()
    with duckdb.connect(config=_NO_EXTENSIONS) as connection:
        read = partial(connection.read_csv, sep=sep, header=False, all_varchar=True, comment="")
        # Given uneven lines, DuckDB fails, sees one column, or skips rows as if they were a title.
        with suppress(duckdb.InvalidInputException):
            cells = read(StringIO(text)).df()
            n_skipped = _n_lines(text) - _n_lines(cells.to_csv(header=False, index=False))
            if sep is None and n_skipped and ";" in cells.head(1).to_csv():
                raise ValueError("both commas and semicolons split its lines. Choose with --sep.")
            if cells.empty or (cells.shape[1] > 1 and n_skipped <= min(_TITLE_LINES, len(cells))):
                return cells
        read(StringIO(text), store_rejects=True).df()
        query = "SELECT line, error_message FROM reject_errors ORDER BY line LIMIT 1"
        for line, message in connection.sql(query).fetchall():
            raise ValueError(f"line {line} has other fields than the rest. {message}")
    raise ValueError("its lines do not split into the same columns. Name the separator with --sep.")


def _n_lines(text: str) -> int:
    return sum(1 for line in text.splitlines() if line.strip())


def find(name: str, choices: Iterable[Hashable], kind: str = "column") -> Hashable:
    """The column or class that a name means, whatever its case. An exact match goes first."""
    choices = list(choices)
    matches = [choice for choice in choices if str(choice) == name] or [
        choice for choice in choices if folded(choice) == folded(name)
    ]
    if len(matches) > 1:
        raise ValueError(f"The {kind} {name!r} could be any of {listing(matches)}.")
    if not matches:
        raise NotFoundError(f"There is no {kind} {name!r} among {listing(choices[:30])}.")
    return matches[0]
