"""A reason's value and its sentence, from the applicant's own fields."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shapframe._types import Floats, Ints
from shapframe.core import bidi, columns
from shapframe.errors import require_choice, shown
from shapframe.result.text import group_text, value_text

Phrase = str | Callable[[Any], str]
"""A template with `{feature}` and `{value}`, or a function of the value."""

Phrases = Mapping[Any, Phrase | Mapping[str, Phrase]]
"""For each reason, one phrase, or one under "low" and one under "high"."""

Cells = NDArray[Any]
"""One column's values in some rows: floats, or else objects. A missing value is NaN."""

PRESENT = "{feature}: {value}"
MISSING = "{feature}: missing"
_SIDES = {"low": -1, "high": 1}


class Wording:
    """The caller's phrases for the reasons, with defaults for the rest."""

    def __init__(
        self,
        reasons: list[Hashable],
        present: Phrases | None,
        missing: str | Mapping[Any, str],
    ) -> None:
        self.present, self.missing = {} if present is None else present, missing
        self._missing_by_reason = missing if isinstance(missing, Mapping) else {}
        self._default_missing = MISSING if isinstance(missing, Mapping) else missing
        if not (isinstance(self.present, Mapping) and all(_is_phrase(p) for _, p in self._phrases)):
            raise TypeError(
                f"wording must be a dict from feature to text or function, not {shown(present)}."
            )
        if not all(map(_is_phrase, [self._default_missing, *self._missing_by_reason.values()])):
            raise TypeError(
                f"missing must be a text, or a dict from feature to text, not {shown(missing)}."
            )
        for name in [*self.present, *self._missing_by_reason]:
            require_choice("feature", name, reasons)
        self.two_sided = {n: dict(p) for n, p in self.present.items() if isinstance(p, Mapping)}
        for name, phrases in self.two_sided.items():
            if phrases.keys() != _SIDES.keys():
                raise ValueError(
                    f"The wording of {name!r} must have the keys 'low' and 'high', not "
                    f"{shown(list(phrases))}."
                )

    @property
    def _phrases(self) -> list[tuple[Hashable, Any]]:
        """Each phrase for a value that is present, with its reason."""
        return [
            (name, phrase)
            for name, entry in self.present.items()
            for phrase in (entry.values() if isinstance(entry, Mapping) else [entry])
        ]

    @property
    def functions(self) -> list[Hashable]:
        """The reasons that are worded by a function."""
        phrases = [*self._phrases, *self._missing_by_reason.items()]
        phrases.append(("missing", self._default_missing))
        return list(dict.fromkeys(name for name, phrase in phrases if callable(phrase)))

    def sentences(self, reason: Hashable, values: Cells, sides: Floats | None) -> Cells:
        """A sentence for each value. `sides` is -1 where it is too low, and 1 where too high."""
        phrase = self.present.get(reason, PRESENT)
        if not isinstance(phrase, Mapping):
            return self._sentences(reason, phrase, values)
        sentences = np.empty(len(values), object)
        for side, of_side in {0: PRESENT, **{_SIDES[key]: phrase[key] for key in phrase}}.items():
            if len(rows := np.flatnonzero(sides == side)):
                sentences[rows] = self._sentences(reason, of_side, values[rows])
        return sentences

    def _sentences(self, reason: Hashable, phrase: Phrase, values: Cells) -> Cells:
        """Values that read alike are worded once."""
        if callable(phrase):
            values = as_numbers(values)
        elif "{value:" not in phrase and values.dtype != object:
            values = _as_printed(values)
        positions, distinct = _distinct(values)
        missing = self._missing_by_reason.get(reason, self._default_missing)
        texts = (
            _format_phrase(missing if _is_nan(value) else phrase, reason, value)
            for value in distinct
        )
        return np.fromiter(texts, dtype=object)[positions]

    def incomplete(self, reason: Hashable, value: Any, blamed: list[Hashable]) -> str:
        """The sentence of a code or group of which some fields are missing.

        Its own wording may speak of a missing field, and is never used. `blamed` are the missing
        features, if they do most of the harm. Otherwise the sentence lists the fields' values.
        """
        if reason in self._missing_by_reason:
            return _format_phrase(self._missing_by_reason[reason], reason, np.nan)
        if blamed:
            return _format_phrase(self._default_missing, " and ".join(map(str, blamed)), np.nan)
        return _format_phrase(PRESENT, reason, value)


def joined_values(group: Hashable, fields: Mapping[Hashable, Cells]) -> Cells:
    """One value for several columns: a one-hot set's level, or else a text that lists them."""
    first, *others = fields.values()
    if not others:
        return first
    combination = np.zeros(len(first), np.int64)
    for positions, distinct in map(_distinct, fields.values()):
        combination = pd.factorize(combination * len(distinct) + positions % len(distinct))[0]
    firsts = np.unique(combination, return_index=True)[1]
    rows = zip(*(values[firsts].tolist() for values in fields.values()), strict=True)
    texts = (group_text(group, dict(zip(fields, row, strict=True))) for row in rows)
    return np.fromiter(texts, dtype=object)[combination]


def as_numbers(values: Cells) -> Cells:
    """Booleans as 0 and 1, and durations as seconds. Other values stay as they are."""
    if values.dtype != object:
        return values
    positions, distinct = _distinct(values)
    return np.fromiter(map(_as_number, distinct), dtype=object)[positions]


def as_floats(values: Cells) -> Floats:
    """Numbers as they are, and times and durations as seconds. Any other value is NaN."""
    if values.dtype != object:
        return values
    positions, distinct = _distinct(values)
    numbers = pd.Series(list(map(_as_number, distinct)), dtype=object)
    if columns.kind_of(numbers) == "label":
        numbers = pd.to_numeric(numbers, errors="coerce")
    return columns.numbers(numbers)[positions]


def _as_number(value: Any) -> Any:
    if isinstance(value, pd.Timedelta):
        return value.total_seconds()
    return float(value) if isinstance(value, bool | np.bool_) else value


def _is_phrase(phrase: object) -> bool:
    return isinstance(phrase, str) or callable(phrase)


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and value != value


def _distinct(values: Cells) -> tuple[Ints, list[Any]]:
    """Each row's position among the distinct values, and those values, with NaN last."""
    if len(values) == 1:  # A service's single applicant should not wait for a Series.
        return np.zeros(1, np.int64), values.tolist()
    positions, distinct = columns.distinct(pd.Series(values, dtype=values.dtype, copy=False))
    return positions, [*distinct, np.nan]


def _as_printed(numbers: Floats) -> Floats:
    """Rounded to the digits that `value_text` shows: four, or all those before the point."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(3 - np.floor(np.log10(np.abs(numbers))), 0, 300)
        return np.round(numbers * scale) / scale


def _format_phrase(phrase: Phrase, feature: Hashable, value: Any) -> str:
    if callable(phrase):
        return phrase(value)
    name = bidi.isolate(str(feature)) if bidi.has_right_to_left(str(feature)) else feature
    try:
        sentence = phrase.format(feature=name, value=_Readable(value))
        if bidi.has_right_to_left(sentence):
            return phrase.format(feature=name, value=_Readable(value, isolated=True))
        return sentence
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"The wording {phrase!r} of {feature!r} cannot take {value!r}: {error!r}. It is a "
            "format string whose fields are {feature} and {value}."
        ) from None


@dataclass(slots=True)
class _Readable:
    """A value that prints as a reader would write it, unless the template gives a format."""

    value: Any
    isolated: bool = False
    """Whether to set it apart from right-to-left text, which would put a minus sign behind it."""

    def __format__(self, spec: str) -> str:
        number = self.value.total_seconds() if isinstance(self.value, pd.Timedelta) else self.value
        text = format(number, spec) if spec else value_text(self.value)
        return bidi.isolate(text) if self.isolated else text
