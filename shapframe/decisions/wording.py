"""A feature's values as sentences."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shapframe._types import Floats
from shapframe.core import bidi, columns
from shapframe.errors import require_choice
from shapframe.result.dtypes import as_numbers
from shapframe.result.text import value_text

Phrase = str | Callable[[Any], str]
"""A template with `{feature}` and `{value}`, or a function of the value."""

PRESENT = "{feature}: {value}"
MISSING = "{feature}: missing"


@dataclass(frozen=True)
class Wording:
    present: Mapping[Hashable, Phrase]
    missing: Mapping[Hashable, Phrase]

    @classmethod
    def of(
        cls,
        features: list[Hashable],
        present: Mapping[Any, Phrase] | None,
        missing: str | Mapping[Any, str],
    ) -> "Wording":
        """A phrase for every feature: the caller's, or the default."""
        if not isinstance(present, Mapping | None):
            raise TypeError(f"wording must be a dict from feature to text, not {present!r}.")
        missing_phrases = (
            missing if isinstance(missing, Mapping) else dict.fromkeys(features, missing)
        )
        for name in [*(present or {}), *missing_phrases]:
            require_choice("feature", name, features)
        return cls(
            {name: (present or {}).get(name, PRESENT) for name in features},
            {name: missing_phrases.get(name, MISSING) for name in features},
        )

    def sentence(self, feature: Hashable, value: Any) -> str:
        """For one number, boolean or label, as for a column of them."""
        phrase = self.present[feature]
        if value is None or value != value:
            return _format_phrase(self.missing[feature], feature, np.nan)
        if callable(phrase):
            return phrase(float(value) if isinstance(value, bool) else value)
        if "{value:" not in phrase and isinstance(value, float):
            value = float(_as_printed(np.array(value)))
        return _format_phrase(phrase, feature, value)

    def __call__(self, feature: Hashable, values: "pd.Series[Any]") -> NDArray[np.object_]:
        """A sentence for each value. Values that read alike are worded once."""
        phrase = self.present[feature]
        if callable(phrase):
            values = as_numbers(values)
        if isinstance(phrase, str) and "{value:" not in phrase and values.dtype == np.float64:
            values = pd.Series(_as_printed(values.to_numpy()))
        positions, distinct = columns.distinct(values)
        texts = [_format_phrase(phrase, feature, value) for value in distinct]
        missing_text = _format_phrase(self.missing[feature], feature, np.nan)
        return np.fromiter([*texts, missing_text], dtype=object)[positions]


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
