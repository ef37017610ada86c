"""From a grid of text to named columns of numbers, times, booleans and labels."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import pandas as pd

from shapframe.core.columns import repeated
from shapframe.errors import listing

_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
_TOTAL = r"(?:grand )?totals?:?|sum:?"
_BOOLEANS = {"true": True, "false": False}
_NUMBER = r"[-+−($€£¥'\s]*[.,]?\d[\d.,'’\s\xa0\u202f]*(?:[eE][-+]?\d+)?[-%$€£)\s\xa0]*"
_DATE = (
    r"(?:\d{1,4}[-/. ](?:\d{1,2}|[A-Za-z]{3,9})[-/. ]|[A-Za-z]{3,9} \d{1,2}, )\d{2,4}(?:[ T].*)?"
)


def tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    return normalize("NFC", text.strip())


def folded(name: object) -> str:
    """The form in which names are compared. LightGBM stores a space as an underscore."""
    return tidy(str(name)).casefold().replace(" ", "_")


def as_table(cells: pd.DataFrame, decimal: str, labels: Collection[str]) -> pd.DataFrame:
    """Name and type the columns. `labels` holds the folded names of those that stay as written."""
    written = cells.fillna("").astype(str)
    cells = written.map(tidy)
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    # A spreadsheet pads a title to the table's width.
    cells = cells[((cells != "").mean(axis=1) > 0.5).cummax()]
    if len(cells) < 2:
        raise ValueError("it needs a header and at least one row.")
    names = cells.iloc[0].tolist()
    if "" in names[1:]:
        raise ValueError(f"column {names.index('', 1) + 1} has values but no name in the header.")
    if repeats := repeated(names):
        raise ValueError(f"the header repeats {listing(repeats)}.")
    body = cells.iloc[1:]
    is_total = body.iloc[:, 0].str.fullmatch(_TOTAL, case=False)
    if is_total.iloc[-1] and is_total.sum() == 1:
        raise ValueError(f"its last row, {body.iloc[-1, 0]!r}, sums up the others. Remove it.")
    table = pd.DataFrame(
        {
            name: written[position].reindex(text.index).where(text.notna())
            if folded(name) in labels
            else _typed(text, decimal)
            for name, (position, text) in zip(
                names, body.mask(body.isin(_MISSING)).items(), strict=True
            )
        }
    ).reset_index(drop=True)
    # pandas and R write the rows' names as a first column without a name.
    return table.set_index("").rename_axis(None) if "" in names else table


def _typed(text: "pd.Series[Any]", decimal: str) -> "pd.Series[Any]":
    present = text.dropna()
    if present.empty:
        return text.astype(float)
    with suppress(ValueError):
        digits = (
            text if decimal == "." else text.str.translate({ord(decimal): ".", ord("."): decimal})
        )
        numbers = pd.to_numeric(digits)
        # to_numeric may be off in the last bit, which can cross a tree's threshold.
        return numbers if numbers.dtype.kind == "i" else digits.astype(float)
    if present.str.lower().isin(_BOOLEANS).all():
        return text.str.lower().map(_BOOLEANS)
    if present.str.match(r"\d{4}-\d\d-\d\d").all():
        with suppress(ValueError):
            return pd.to_datetime(text, format="ISO8601", utc=True).dt.tz_localize(None)
    return text


def misreading(values: "pd.Series[Any]") -> str:
    """Why a column of text is probably dates or numbers that were not understood, if it is."""
    if (
        isinstance(values.dtype, pd.CategoricalDtype)
        or pd.api.types.infer_dtype(values) != "string"
    ):
        return ""
    text = values.dropna().astype(object)
    if text.str.fullmatch(_DATE).mean() >= 0.9:
        return f"Column {values.name!r} holds dates such as {text.iloc[0]!r}. Use YYYY-MM-DD."
    if text.str.fullmatch(_NUMBER).mean() >= 0.9:
        words = text[~text.str.fullmatch(_NUMBER)]
        odd = [*words[:1], *text[pd.to_numeric(text, errors="coerce").isna()][:1], text.iloc[0]]
        return (
            f"Column {values.name!r} looks like numbers, but holds {odd[0]!r}. Write plain numbers "
            "and leave missing ones empty. For decimal commas, pass --decimal ','."
        )
    return ""
