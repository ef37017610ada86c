"""A table from a CSV, TSV, Parquet or Excel file."""

import csv
import io
import math
import re
import zlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from shapframe.cli.cells import Notation, folded, is_number, tidy
from shapframe.core.columns import repeated
from shapframe.errors import NotFoundError, import_extra, listing, warn

_SEPARATORS = "\t;|,"
"""A tie goes to the earlier one, which is less likely to be part of a cell."""
_TOTAL = r"(?:grand )?totals?:?|sum:?"
_UNREADABLE = (ValueError, LookupError, OSError, EOFError, SyntaxError, BadZipFile, zlib.error)
"""What the readers of text, archives, XML and Parquet raise for a damaged or foreign file."""

_Lines = dict[int, list[str]]
"""The cells of each line that has any, by the line's number from 1."""


def read_table(
    path: Path,
    *,
    sep: str | None = None,
    quote: str = '"',
    decimal: str = ".",
    thousands: str = "",
    encoding: str = "utf-8",
    sheet: str | None = None,
    header: int | None = None,
    names: Sequence[str] = (),
    missing: Collection[str] | None = None,
    labels: Collection[str] = (),
    verbatim: Collection[str] = (),
) -> pd.DataFrame:
    """Read a file by its suffix. The options are the command's flags of the same names.

    The columns in `labels` stay text. So do those in `verbatim`, where only an empty cell is
    missing.
    """
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}.")
    labels, verbatim = set(map(folded, labels)), set(map(folded, verbatim))
    notation = Notation(decimal, thousands, missing, labels, verbatim)
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            import_extra("pyarrow", "cli")
            return pd.read_parquet(path).rename(columns=str).apply(notation.adapt)
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
            lines = _worksheet_lines(path, sheet, decimal)
        else:
            lines = _text_lines(path, sep, quote, encoding)
        return notation.parse(_named_cells(lines, header, names))
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16."
        ) from error
    except _UNREADABLE as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"Cannot read {path}: {reason}") from error


def _text_lines(path: Path, sep: str | None, quote: str, encoding: str) -> _Lines:
    if len(quote) != 1:
        raise ValueError("--quote must be one character.")
    files = import_extra("fsspec", "cli").filesystem("file")
    with files.open(path, "rt", compression="infer", encoding=encoding) as file:
        text = file.read().removeprefix("\N{BYTE ORDER MARK}")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # A cell may hold a document.
    sep = sep.replace(r"\t", "\t") if sep else max(_SEPARATORS, key=lambda s: _evenness(text, s))
    reader = csv.reader(
        io.StringIO(text if len(sep) == 1 else text.replace(sep, "\x1f")),
        delimiter=sep if len(sep) == 1 else "\x1f",
        quotechar=quote,
        # In a standard file a closing quote ends its cell, and an opening one starts it.
        escapechar="\\" if re.search(rf'\\"[^"\n{re.escape(sep)}]', text) else None,
        skipinitialspace=sep == " " or f"{sep} {quote}" in text,
        strict=True,
    )
    lines, number = {}, 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                lines[number] = cells if len(sep) == 1 else [c.replace("\x1f", sep) for c in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"a quote in line {number} does not enclose a whole cell. Write a quote inside a cell "
            "twice, or name another quotation mark with --quote."
        ) from error
    return lines


def _evenness(text: str, sep: str) -> int:
    """How many of the first lines a separator splits into the same number of fields."""
    sample = io.StringIO(text[:100_000])
    lines = islice(csv.reader(sample, delimiter=sep, skipinitialspace=True), 200)
    return max(Counter(len(cells) for cells in lines if len(cells) > 1).values(), default=0)


def _worksheet_lines(path: Path, sheet: str | None, decimal: str) -> _Lines:
    import_extra("openpyxl", "cli")
    engine: Any = {".xls": "xlrd", ".ods": "odf"}.get(path.suffix.lower(), "openpyxl")

    def as_text(cell: object) -> str:
        if isinstance(cell, float):  # An error, such as #DIV/0!, arrives as NaN.
            return "" if math.isnan(cell) else str(cell).replace(".", decimal)
        return str(cell)

    def read(**engine_options: bool) -> pd.DataFrame:
        options: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False}
        options |= {"engine": engine, "engine_kwargs": engine_options}
        return pd.read_excel(path, sheet or 0, **options).map(as_text)

    cells = read()
    if engine == "openpyxl":
        formulas = read(data_only=False)
        cells = cells.reindex(formulas.index, columns=formulas.columns, fill_value="")
        results = set(cells.to_numpy()[(formulas != cells).to_numpy()])
        remedy = "Open the workbook in a spreadsheet program and save it."
        if results == {""}:
            raise ValueError(f"its formulas have never been calculated. {remedy}")
        if results == {"0"}:  # Some programs store 0 for a formula that they cannot calculate.
            warn(f"Every formula in {path} gives 0, as if it had not been calculated. {remedy}")
    if cells.shape[1] < 2:
        raise ValueError("the worksheet holds no table. Name another with --sheet.")
    rows = enumerate(cells.to_numpy().tolist(), 1)
    return {number: row for number, row in rows if "".join(row).strip()}


def _named_cells(lines: _Lines, header: int | None, names: Sequence[str]) -> pd.DataFrame:
    """The cells below the header, as text. A first column without a name is called ""."""
    if len(lines) < (1 if names else 2):
        raise ValueError("it needs a header and at least one row.")
    width = mode(map(len, reversed(lines.values())))
    start = header or (0 if names else _header_line(lines, width))
    body = {number: cells for number, cells in lines.items() if number > start}
    if not body or (start and start not in lines):
        raise ValueError(f"it needs a header and at least one row, from line {start} on.")
    for number, cells in body.items():
        if len(cells) != width:
            raise ValueError(
                f"line {number} has {len(cells)} fields, where most have {width}. Check its "
                "quotes, or name the separator with --sep and the header's line with --header."
            )
        if cells == lines.get(start) and width > 1 and not any(map(is_number, cells)):
            raise ValueError(f"line {number} repeats the header. Remove it.")
    table = pd.DataFrame(list(body.values()), dtype=object)
    used = [i for i in range(width) if any(map(str.strip, table[i]))]
    if not names:
        written = _header_names(lines[start], table, used)
        used = [i for i in range(width) if written[i] or i in used]
        names = [written[i] for i in used]
    elif len(names) not in (width, len(used)):
        raise ValueError(f"it has {len(used)} columns, and --names gives {len(names)}.")
    if "" in names[1:]:
        raise ValueError(f"column {names.index('', 1) + 1} has values but no name in the header.")
    if repeats := repeated(names):
        raise ValueError(f"the header repeats {listing(repeats)}.")
    position, first = next((i, cell) for i, cell in enumerate(table.iloc[-1]) if cell.strip())
    if re.fullmatch(_TOTAL, first.strip(), re.I) and (table[position] == first).sum() == 1:
        raise ValueError(f"its last row, {first!r}, sums up the others. Remove it.")
    return (table if len(names) == width else table[used]).set_axis(list(names), axis=1)


def _header_names(cells: list[str], table: pd.DataFrame, used: list[int]) -> list[str]:
    """A name for each column, which is "" where the header has none."""
    names, width = [tidy(cell) for cell in cells], table.shape[1]
    if len(names) == width - 1 == used[-1] and table[0].is_unique:
        return ["", *names]  # R leaves out the field above the rows' names.
    if any(names[width:]) or len(names) <= used[-1]:
        raise ValueError(f"its header has {len(names)} names for {width} columns.")
    return names + [""] * (width - len(names))


def _header_line(lines: _Lines, width: int) -> int:
    """The first line that names most columns. Above it may stand a title, which may be padded."""
    numbers, rows = list(lines)[:200], list(lines.values())[:200]
    filled = [{i for i, cell in enumerate(cells) if cell.strip()} for cells in rows]
    used = sorted({i for f, row in zip(filled, rows, strict=True) if len(row) == width for i in f})
    for i, cells in enumerate(rows):
        names_most = len(filled[i]) > len(used) / 2 or filled[i] == set(used[1:])
        if not (used and names_most and len(cells) > used[-1] and max(filled[i]) < width):
            continue
        if len(cells) != width or not _is_data(cells, rows[i + 1 :]):
            return numbers[i]
        if i and len(rows[i - 1]) == width - 1:
            return numbers[i - 1]
        raise ValueError(
            f"it seems to have no header, since line {numbers[i]} holds numbers like the rest. "
            f"Name the columns with --names, or pass --header {numbers[i]} if that is the header."
        )
    return numbers[0]


def _is_data(cells: Sequence[str], below: list[list[str]]) -> bool:
    """Whether a line has no word in any column of numbers. Names such as 0, 1, 2 are no data."""
    columns = zip(cells, *(row for row in below if len(row) == len(cells)), strict=True)
    tops = [top for top, *rest in columns if 2 * sum(map(is_number, rest)) > len(rest)]
    numbers = [top for top in tops if is_number(top)]
    if not numbers or any(top not in (*numbers, "", "NA", "NaN", "?") for top in tops):
        return False
    steps = set(pd.to_numeric(pd.Series(numbers), errors="coerce").diff()[1:].round(6))
    return not (len(steps) == 1 and min(steps) > 0 and (len(numbers) > 3 or steps == {1}))


def find(name: str, choices: Iterable[Hashable], kind: str = "column") -> Hashable:
    """The column or class that a name means, whatever its case. An exact match goes first."""
    choices = list(choices)
    matches = [choice for choice in choices if str(choice) == name] or [
        choice for choice in choices if folded(choice) == folded(name)
    ]
    if len(matches) > 1:
        raise ValueError(f"The {kind} {name!r} could be any of {listing(matches)}.")
    if not matches:
        raise NotFoundError(f"There is no {kind} {name!r} among {listing(choices, 30)}.")
    return matches[0]
