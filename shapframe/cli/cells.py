"""From cells of text to columns of numbers, times, booleans and labels."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import pandas as pd

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
BOOLEANS = {"true": True, "false": False}

_NUMBER = r"[-+−($€£¥'\s]*[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[-%$€£)\s]*"
_AMOUNT = r"[-+−]?\d[\d.,]*(?: |(?<=[.,]\d)|(?<=[.,]\d\d))([^\d\s]{1,7})"
"""A number with its unit, such as "12 kg"."""
_PLACEHOLDER = r"(?i)[\W_]+|#.+[!?]|\\N|n\.?[ad]\.?|missing"
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_DATE = (
    r"(?:\d{1,4}[-/. ](?:\d{1,2}|[A-Za-z]{3,9})[-/. ]|[A-Za-z]{3,9} \d{1,2}, )\d{2,4}(?:[ T].*)?"
)
_MARKS = {
    (".", ","): "If its commas separate thousands, pass --thousands ','.",
    (",", ""): "For decimal commas, pass --decimal ','.",
    (",", "."): "For numbers such as 1.234,5, pass --decimal ',' --thousands '.'.",
    (".", " "): "For spaces between thousands, pass --thousands ' '.",
    (",", " "): "For numbers such as 1 234,5, pass --decimal ',' --thousands ' '.",
}
"""Marks of decimals and of thousands. A message suggests the first pair that reads a column."""


def tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    if not text.isascii():
        text = normalize("NFC", re.sub("[\xa0\u202f]", " ", text)).strip("\u200b\ufeff")
    return text.strip().strip("\0")


def folded(name: object) -> str:
    """The form in which names are compared. LightGBM stores a space as an underscore."""
    return tidy(str(name)).casefold().replace(" ", "_")


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, in any notation."""
    return re.fullmatch(_NUMBER, cell) is not None


@dataclass(frozen=True)
class Notation:
    """How a file writes its values. Columns go by their folded names."""

    decimal: str = "."
    thousands: str = ""
    missing: Collection[str] | None = None
    """The user's spellings of a missing value. Among labels they replace the usual ones."""
    labels: Collection[str] = ()
    """The columns whose text stays as it is written."""
    verbatim: Collection[str] = ()
    """Further such columns, in which only an empty cell is missing."""

    def __post_init__(self) -> None:
        if len(self.decimal) != 1 or self.decimal == self.thousands:
            raise ValueError("--decimal must be one character, and differ from --thousands.")

    def parse(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Give each column of text its type."""
        table = pd.DataFrame({name: self._column(text) for name, text in cells.items() if name})
        if "" not in cells:
            return table
        # pandas and R write the rows' names as a first column without a name.
        rows = cells[""].map(tidy).rename(None)
        is_count = rows.str.fullmatch(r"0|[1-9][0-9]{0,17}").all()
        return table.set_axis(pd.Index(rows.astype(int if is_count else str)))

    def adapt(self, values: "pd.Series[Any]") -> "pd.Series[Any]":
        """Apply `missing` and `labels` to a column that its file has typed already."""
        name = folded(values.name)
        values = values if name in self.verbatim else self._without_missing(values)
        return values.astype("category") if name in {*self.labels, *self.verbatim} else values

    def _column(self, written: "pd.Series[Any]") -> "pd.Series[Any]":
        text, name = written.map(tidy), folded(written.name)
        if name in self.verbatim:
            return written.where(text != "")
        if name not in self.labels:
            values = self.typed(text.mask(text.isin(["", *MISSING, *(self.missing or ())])))
            if values is not None:
                return self._without_missing(values)
        is_missing = text.isin(["", *(MISSING if self.missing is None else self.missing)])
        return (written if name in self.labels else text).mask(is_missing)

    def _without_missing(self, values: "pd.Series[Any]") -> "pd.Series[Any]":
        """A code such as -999 is missing also where it is written -999.0."""
        codes = [*(self.missing or ())]
        if codes and values.dtype.kind in "iuf":
            codes = pd.to_numeric(pd.Series(codes), errors="coerce").tolist()
        return values.mask(values.isin(codes)) if codes else values

    def typed(self, text: "pd.Series[Any]") -> "pd.Series[Any] | None":
        """The column as numbers, booleans or times, or None if any cell is something else."""
        present = text.dropna()
        if present.empty:
            return text.astype(float)
        with suppress(ValueError):
            digits = self._plain_digits(text)
            numbers = pd.to_numeric(digits)
            # to_numeric may be off in the last bit, which can cross a tree's threshold.
            return numbers if numbers.dtype.kind == "i" else digits.astype(float)
        if present.str.lower().isin(BOOLEANS).all():
            return text.str.lower().map(BOOLEANS)
        if present.str.match(_ISO_DATE).all():
            with suppress(ValueError):
                return pd.to_datetime(text, format="ISO8601", utc=True).dt.tz_localize(None)
        return None

    def _plain_digits(self, text: "pd.Series[Any]") -> "pd.Series[Any]":
        if self.thousands:
            groups = rf"[1-9]\d{{0,2}}(?:{re.escape(self.thousands)}\d{{3}})+"
            pattern = rf"[-+]?{groups}(?:{re.escape(self.decimal)}\d*)?"
            is_grouped = text.str.fullmatch(pattern, na=False)
            text = text.mask(is_grouped, text.str.replace(self.thousands, ""))
        if self.decimal == ".":
            return text
        return text.str.translate({ord(self.decimal): ".", ord("."): self.decimal})


def misreading(values: "pd.Series[Any]") -> str:
    """Why a column of text is probably dates or numbers that were not understood, if it is."""
    if pd.api.types.infer_dtype(values) != "string":
        return ""
    text, column = values.astype(object).reset_index(drop=True).dropna(), f"Column {values.name!r}"
    remedy = "Correct it, remove a row of units, or name a missing value with --missing."
    if _is_mostly(text, _DATE):
        times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        noun, odd = "dates", text[times.isna() | ~text.str.match(_ISO_DATE)]
        if len(odd) == len(text):
            return f"{column} holds dates such as {text.iloc[0]!r}. Use YYYY-MM-DD."
        remedy = "Write it as YYYY-MM-DD, or name a missing value with --missing."
    elif _is_mostly(text, _NUMBER):
        noun, odd = "numbers", text[~text.str.fullmatch(_NUMBER)]
        if odd.empty:
            odd = text[pd.to_numeric(text, errors="coerce").isna()]
            fixes = (fix for key, fix in _MARKS.items() if Notation(*key).typed(text) is not None)
            remedy = next(fixes, "Write plain numbers, all in one notation.")
    else:
        units = text.str.extract(f"^{_AMOUNT}$")[0]
        if units.notna().mean() >= 0.9 and units.nunique() == 1 and text.nunique() > 12:
            return f"{column} holds amounts such as {text.iloc[0]!r}. Write them without the unit."
        return ""
    row = (odd if len(odd) else text).index[0]
    return f"{column} looks like {noun}, but holds {text[row]!r} in row {row + 1:,}. {remedy}"


def _is_mostly(text: "pd.Series[Any]", pattern: str) -> bool:
    """Whether nine in ten cells, or distinct cells, fit. Marks such as "?" do not count."""
    counts = text.value_counts()
    counts = counts[~counts.index.str.fullmatch(_PLACEHOLDER)]
    fits = counts[counts.index.str.fullmatch(pattern)]
    return len(fits) > 0 and max(len(fits) / len(counts), fits.sum() / counts.sum()) >= 0.9
