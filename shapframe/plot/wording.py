"""The words of plots and pages: names, levels, numbers, and what a result holds."""

import re
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import bidi
from shapframe.result import log_ratios
from shapframe.result.schema import ShapValues
from shapframe.result.text import value_text

ERROR_NOTE = "error bars: 95% sampling error"

_FIGURES = re.compile(r"(?:[-−–+<>\d.,:%() ]|to|(?<=\d)e){1,44}")
"""A number, a date or a range of them. Cutting it would turn it into another."""


def text(label: Any, width: int = 36, lines: int = 3) -> str:
    """A label that fits a box of characters, and that Matplotlib does not take for a formula."""
    from matplotlib import rcParams

    wrapped = "\n".join(map(bidi.embed, _wrapped(label, width, lines).split("\n")))
    return wrapped.replace("$", r"\$") if rcParams["text.parse_math"] else wrapped


def texts(names: Sequence[Any], width: int = 36, lines: int = 3) -> list[str]:
    """Each name as `text`, in a wider box where that is needed to tell them apart."""
    for box_width in (width, width * 3 // 2, width * 2):
        labels = [text(name, box_width, lines) for name in names]
        if len(set(labels)) == len(set(map(str, names))):
            break
    return labels


def _wrapped(label: Any, width: int, lines: int) -> str:
    """A label wrapped to a box of characters. One that is too long loses its middle."""
    text = " ".join(str(label).split())
    if _FIGURES.fullmatch(text):
        parts = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        return "\n".join(parts) if len(parts) <= lines else text
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) <= lines:
        return "\n".join(wrapped)
    if lines == 1:
        return f"{textwrap.wrap(text, width // 2)[0]}…{_ending(text, width // 2 - 1)}"
    return "\n".join([*wrapped[: lines - 1], "…" + _ending(text, width - 1)])


def _ending(text: str, width: int) -> str:
    """The last whole words that fit, since a cut through "30 days" would leave "0 days"."""
    return textwrap.wrap(text[::-1], width)[0][::-1]


def level_names(levels: Sequence[Any]) -> list[str]:
    """A feature's levels or bins in words, with digits enough to tell them apart."""
    ends = [(v.left, v.right) if isinstance(v, pd.Interval) else (v,) for v in levels]
    digits = _digits({end for pair in ends for end in pair if isinstance(end, float)})
    days = [end.date() for end in {end for pair in ends for end in pair} if _is_time(end)]
    by_day = len(set(days)) == len(days)

    def name(end: Any) -> str:
        if isinstance(end, float):
            return _round(end, digits)
        return str(end.date()) if by_day and _is_time(end) else value_name(end)

    names = [list(dict.fromkeys(map(name, pair))) for pair in ends]
    dashes = any(sign in end for pair in names if len(pair) > 1 for end in pair for sign in "-−")
    return [(" to " if dashes else "–").join(pair) for pair in names]


def group_names(labels: Sequence[Any]) -> list[str]:
    """Name groups for use in a sentence, where a bare number would read as an amount."""
    pairs = zip(labels, level_names(labels), strict=True)
    return [name if isinstance(label, str) else f"group {name}" for label, name in pairs]


def _digits(numbers: set[float]) -> int:
    """Short numbers, such as edges that someone typed, stay whole. Others are rounded."""
    if all(float(f"{x:.5g}") == x for x in numbers):
        return 5
    return next(n for n in range(3, 18) if len({_round(x, n) for x in numbers}) == len(numbers))


def _is_time(value: Any) -> bool:
    return isinstance(value, pd.Timestamp)


def _round(value: float, digits: int) -> str:
    no_decimals = 10 ** (digits - 1) <= abs(value) < 1e15
    return format(value, ".0f" if no_decimals else f".{digits}g").replace("-", "−")


def value_name(value: Any) -> str:
    """A feature's value. A time goes by the clock of its own zone."""
    return value_text(value.tz_localize(None) if _is_time(value) else value)


def row_name(label: Any) -> str:
    """A row's label, with the levels of a MultiIndex side by side."""
    parts = label if isinstance(label, tuple) else (label,)
    names = (value_name(part) if _is_time(part) else str(part) for part in parts)
    return ", ".join(map(bidi.isolate_if_needed, names))


def number(value: float, percent: bool, *, signed: bool = False, size: float | None = None) -> str:
    """A value with the decimals that give three digits to the largest of its kind, `size`."""
    if value == 0:
        return "0" + "%" * percent
    factor = 100 if percent else 1
    size = abs(size or value) * factor
    decimals = max(2 - int(np.floor(np.log10(size))), 0) if np.isfinite(size) else 0
    pattern = ".3g" if decimals > 6 or size >= 1e12 else f",.{decimals}f"
    return format(value * factor, "+" * signed + pattern).replace("-", "−") + "%" * percent


def is_percent(result: ShapValues) -> bool:
    return bool(result.record("unit") == "probability")


def ratio_unit(result: ShapValues) -> str | None:
    """What the values are the logarithms of, such as "odds ratio", if they are shown as ratios."""
    return log_ratios.ratio_unit(result.phi)


def factor(logarithm: float, *, signed: bool = False, size: float | None = None) -> str:
    """A ratio, given its logarithm and the largest of its kind. A signed one reads "×1.25"."""
    ratio, largest = float(np.exp(logarithm)), abs(size or logarithm)
    # Ratios that are all near 1 need more digits to show how they differ from it.
    is_fine = 1e-5 < largest < 0.1
    return "×" * signed + number(ratio, False, size=10 * largest if is_fine else ratio)


def writer(result: ShapValues) -> Callable[..., str]:
    """What writes a result's values and totals, given one and perhaps `signed=` and `size=`."""
    return factor if ratio_unit(result) else partial(number, percent=is_percent(result))


def selected(result: ShapValues, dim: str) -> list[Any]:
    """The labels that were selected from a dimension, such as a partner. Empty if it is whole."""
    if dim not in result.phi.coords or dim in result.phi.dims:
        return []
    return pd.Series(np.ravel(result.phi[dim].values)).drop_duplicates().tolist()


def value_noun(result: ShapValues) -> str:
    """What one of the values is called."""
    if selected(result, "partner"):
        partners = result.phi["partner"].variable
        is_diagonal = (partners.astype(object) == result.phi["feature"].variable).all()
        return "Main effect" if is_diagonal else "Interaction"
    return "Contrast" if selected(result, "reference") else "Contribution"


def title(result: ShapValues, plain: str, subject: str) -> str:
    """A plot's title. After a partner or a reference was selected, it says so before the subject.

    For example, "Effect of debt" becomes "Interactions with age" followed by ", by debt".
    """
    noun = value_noun(result)
    if noun == "Interaction":
        partner, *others = selected(result, "partner")
        return f"Interactions with {'the selected partners' if others else partner}{subject}"
    if noun == "Contrast":
        reference, *others = selected(result, "reference")
        name = "each row's own reference" if others else f"reference {row_name(reference)}"
        return f"Contrasts with {name}{subject}"
    return f"Main effects{subject}" if noun == "Main effect" else plain


def total_noun(result: ShapValues) -> str:
    """What the base and the values add up to."""
    if result.record("scale") == "loss":
        return "loss"
    if name := (ratio_unit(result) or "").partition("ratio")[0].strip():
        return "relative hazard" if name == "hazard" else name
    return "score" if result.record("unit") == "points" else "prediction"


def total_label(result: ShapValues) -> str:
    """What the base and the prediction measure, for an axis."""
    if name := ratio_unit(result):
        return total_noun(result).capitalize() + name.partition("ratio")[2]
    return str(result.record("unit") or "output").capitalize()


def rows_note(count: int, shown: int | None = None) -> str:
    if shown is not None and shown < count:
        return f"thinned to {shown:,} of {count:,} rows"
    return f"{count:,} row{'s' * (count != 1)}"


def output_note(result: ShapValues) -> str | None:
    outputs = selected(result, "output")
    if len(outputs) > 1:
        return f"each row's own output ({len(outputs):,} different ones)"
    return f"output {result.record('output')}" if outputs else None


def source_note(result: ShapValues) -> str:
    """Which method and output a plot shows, and what a slice of interactions holds."""
    parts = [bidi.isolate_if_needed(str(result.record("method"))), output_note(result)]
    if value_noun(result) == "Interaction":
        parts.append("half of each interaction")
        partners = selected(result, "partner")
        if len(partners) == 1 and partners[0] in result.features:
            parts.append(f"{partners[0]}'s main effect")
    return ", ".join(filter(None, parts))


def quantity_label(result: ShapValues) -> str:
    """What the values measure, for an axis."""
    unit, noun = result.record("unit"), value_noun(result)
    if name := ratio_unit(result):
        return name[0].upper() + name[1:]
    is_response, scale = unit in ("probability", "prediction"), result.record("scale")
    if is_response and scale == "delta":
        return f"Change in {unit}"
    if noun == "Contribution" and (is_response or scale == "loss"):
        return f"Contribution to {unit}"
    return f"{noun} ({unit})" if unit else noun


def cross_note(
    features: "Sequence[pd.Series[Any]]", codes: Sequence[Floats], noun: Any = "value"
) -> str | None:
    """What the crosses stand for, given the colouring columns and their special codes."""
    meanings = [f"a missing {noun}"] if any(values.hasnans for values in features) else []
    if special := sorted({code for column in codes for code in column.tolist()}):
        listed = ", ".join(level_names(special[:5])) + ", …" * (len(special) > 5)
        meanings.append(f"a special code ({listed})")
    return f"× is {' or '.join(meanings)}" if meanings else None
