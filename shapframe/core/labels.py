"""Warnings about columns of labels that are probably not what their owner thinks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from shapframe.core.columns import evenly_spaced
from shapframe.errors import warn

Counts = dict[Any, int]
"""The rows that hold each label."""

_SAMPLE_ROWS = 5_000
_FEW_LABELS = 20
"""So many are the levels of a scale, even if they are numerals or each has a row of its own."""
_SENTENCE_WORDS = 6
_MANY_ROWS, _MANY_SHARE = 8, 0.2
"""Unknown labels are worth a warning once they fill both, or most of a few rows."""

_NUMERAL = re.compile(r"\s*[-+−]?[$€£]?(\d+(,\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|#+)")
_SUFFIXED_CODE = re.compile(r"\d+[A-Za-z]")
_SPACES = re.compile(r"[\s\u200b\u200e\u200f\u2060\ufeff]+")


class LabelCheck:
    """Warns of labels that are spelled in two ways, are really numbers, or are mostly unknown.

    `known` has the labels that a model knows, by column. For other columns, the labels of `example`
    show how they are spelled. Identifiers and free text are left alone.
    """

    def __init__(
        self, known: Mapping[Hashable, Sequence[Hashable]], example: pd.DataFrame | None = None
    ) -> None:
        self._known, self._example = known, example
        self._spellings: dict[Hashable, Collection[Hashable]] = {}

    def of_frame(self, frame: pd.DataFrame, only: Collection[Hashable] | None = None) -> None:
        names = frame.columns.tolist()
        for position, dtype in enumerate(frame.dtypes.tolist()):
            if dtype.kind not in "OU" or (only is not None and names[position] not in only):
                continue
            if len(frame) != 1:
                self.of_counts(names[position], _count(frame.iloc[:, position]))
            elif isinstance(label := frame.iat[0, position], str):
                self.of_counts(names[position], {label: 1})

    def of_counts(self, name: Hashable, counts: Counts) -> None:
        levels, spellings = self._known.get(name, ()), self._spellings_of(name)
        unknown = {label: n for label, n in counts.items() if label not in spellings}
        if len(counts) < 2 and not unknown:
            return
        if fault := (
            _numerals(counts)
            or _respelling_of_known(counts, unknown, spellings)
            or _two_spellings(counts)
            or (len(levels) and _many_unknown(counts, unknown, levels))
        ):
            warn(f"Column {name!r} {fault}")

    def _spellings_of(self, name: Hashable) -> Collection[Hashable]:
        if name not in self._spellings:
            labels: Collection[Hashable] = self._known.get(name, ())
            if not len(labels) and self._example is not None and name in self._example:
                counts = _count(evenly_spaced(self._example)[name])
                labels = () if _are_identifiers(counts) else counts
            self._spellings[name] = dict.fromkeys(labels)
        return self._spellings[name]


def warn_of_untidy_labels(
    frame: pd.DataFrame, known: Mapping[Hashable, Sequence[Hashable]] | None = None
) -> None:
    """Run a `LabelCheck` once."""
    LabelCheck(known or {}).of_frame(frame)


def _count(values: "pd.Series[Any]") -> Counts:
    """Missing values are left out. A sample stands for a long column of identifiers or prose."""
    step = -(-len(values) // _SAMPLE_ROWS)
    try:
        sample = Counter((values.iloc[::step] if step > 1 else values).tolist())
        counts = {k: n for k, n in sample.items() if isinstance(k, str) or pd.isna(k) is not True}
        if step <= 1 or (_mostly_distinct(counts) and not _may_be_amounts(counts)):
            return counts
        totals = values.value_counts(sort=False)
    except TypeError:  # Cells such as lists or embeddings.
        return {}
    used = np.flatnonzero(totals)
    return dict(zip(totals.index[used].tolist(), totals.iloc[used].tolist(), strict=True))


def _mostly_distinct(counts: Counts) -> bool:
    return 2 * len(counts) > sum(counts.values())


def _are_identifiers(counts: Counts) -> bool:
    """Whether the labels are many, and seldom repeat."""
    return len(counts) > _FEW_LABELS and _mostly_distinct(counts)


def _is_prose(counts: Counts) -> bool:
    """Whether the labels run to several words and seldom repeat."""
    words = [len(str(label).split()) for label in islice(counts, 100)]
    return sum(words) >= 4 * len(words) and _mostly_distinct(counts)


def folded(label: str) -> str:
    """What is left of a label without its case, spaces and Unicode form."""
    return _SPACES.sub("", unicodedata.normalize("NFKC", label).casefold())


def _contrasted(label: str, other: str) -> tuple[str, str]:
    """Two spellings for a message, with escapes where they would look the same."""
    look_alike = unicodedata.normalize("NFKC", label) == unicodedata.normalize("NFKC", other)
    show = ascii if look_alike else repr
    return show(str(label)), show(str(other))


def _respelling_of_known(counts: Counts, unknown: Counts, levels: Collection[Hashable]) -> str:
    if not (unknown and levels) or (len(counts) > _FEW_LABELS and _is_prose(counts)):
        return ""
    spellings = {folded(level): level for level in levels if isinstance(level, str)}
    for label in unknown:
        if isinstance(label, str) and (level := spellings.get(folded(label))) is not None:
            given, expected = _contrasted(label, level)
            return (
                f"holds {given} where the known label is {expected}. They differ only in case, "
                "spaces or Unicode form, yet count as different labels. Spell them alike."
            )
    return ""


def _two_spellings(counts: Counts) -> str:
    if len(counts) < 2 or _are_identifiers(counts):
        return ""
    spellings: dict[str, str] = {}
    for label in counts:
        if not isinstance(label, str) or len(label.split()) >= _SENTENCE_WORDS:
            continue
        if (first := spellings.setdefault(folded(label), label)) != label:
            return (
                f"holds both {' and '.join(_contrasted(first, label))}. They differ only in case, "
                "spaces or Unicode form, yet count as different labels. If they mean the same, "
                "tidy them, as with .str.strip().str.lower()."
            )
    return ""


def _many_unknown(counts: Counts, unknown: Counts, levels: Sequence[Hashable]) -> str:
    n_unknown, n_rows = sum(unknown.values()), sum(counts.values())
    are_most = len(levels) <= _FEW_LABELS and n_unknown > max(1, n_rows / 2)
    if not (are_most or n_unknown >= max(_MANY_ROWS, _MANY_SHARE * n_rows)) or _is_prose(counts):
        return ""
    if _mostly_distinct(counts) and max(len(counts), len(levels)) > _FEW_LABELS:
        return ""
    return (
        f"holds unknown labels, such as {max(unknown, key=unknown.__getitem__)!r}, in "
        f"{n_unknown / n_rows:.0%} of its values. The known labels are like {levels[0]!r}. Check "
        "that it is coded as it was in training."
    )


def _are_codes(numerals: Collection[str]) -> bool:
    """Whether they are padded with zeros, or long and of one width, as postal codes are."""
    digits = [numeral for numeral in numerals if numeral.isdigit()]
    if any(len(numeral) > 1 and numeral[0] == "0" for numeral in digits):
        return True
    widths = set(map(len, digits))
    return len(digits) == len(numerals) and len(widths) == 1 and min(widths) >= 5


def _may_be_amounts(counts: Counts) -> bool:
    """A quick look at the first labels."""
    texts = [str(label) for label in islice(counts, 200)]
    numerals = [text for text in texts if _NUMERAL.fullmatch(text)]
    return 2 * len(numerals) > len(texts) and not _are_codes(numerals)


def _numerals(counts: Counts) -> str:
    if len(counts) < 3 or not _may_be_amounts(counts):
        return ""
    texts = [label for label in counts if isinstance(label, str)]
    strays = {label: counts[label] for label in counts if not _NUMERAL.fullmatch(str(label))}
    if not texts or sum(strays.values()) > max(1, 0.2 * sum(counts.values())):
        return ""
    numerals = [str(label) for label in counts if label not in strays]
    errors = [label for label in strays if _SPREADSHEET_ERROR.fullmatch(str(label))]
    # Whole numbers with no text among them were made labels on purpose.
    are_amounts = any("." in numeral or "," in numeral for numeral in numerals)
    are_spoiled = 0 < len(strays) <= 0.2 * len(numerals) and not all(
        _SUFFIXED_CODE.fullmatch(str(label)) for label in strays
    )
    are_misread = len(numerals) > _FEW_LABELS and (are_spoiled or (are_amounts and not strays))
    if not (errors or are_misread):
        return ""
    example = f"holds numbers as text, such as {texts[0]!r}"
    if strays:
        example = f"is nearly all numbers, but holds {(errors or list(strays))[0]!r}"
    return (
        f"{example}, so each value counts as a label. Convert it with pd.to_numeric; "
        "errors='coerce' turns other text into missing values."
    )
