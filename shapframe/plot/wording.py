"""What a result holds, in words: Shapley values, a slice of interactions, or one contrast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import bidi
from shapframe.plot.labels import level_names, row_name
from shapframe.result.schema import ShapValues


def selected(result: ShapValues, dim: str) -> list[Any]:
    """The distinct labels that a selection has left of a dimension."""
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
    name = _slice_name(result)
    return plain if name is None else f"{name}{subject}"


def _slice_name(result: ShapValues) -> str | None:
    noun = value_noun(result)
    if noun == "Interaction":
        partner, *others = selected(result, "partner")
        return f"Interactions with {'the selected partners' if others else partner}"
    if noun == "Contrast":
        reference, *others = selected(result, "reference")
        name = "each row's own reference" if others else f"reference {row_name(reference)}"
        return f"Contrasts with {name}"
    return "Main effects" if noun == "Main effect" else None


def total_noun(result: ShapValues) -> str:
    """What the base and the values add up to."""
    if result.record("scale") == "loss":
        return "loss"
    return "score" if result.record("unit") == "points" else "prediction"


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
    if unit in ("probability", "prediction") and result.record("scale") == "delta":
        return f"Change in {unit}"
    if noun == "Contribution" and (
        unit in ("probability", "prediction") or result.record("scale") == "loss"
    ):
        return f"Contribution to {unit}"
    return f"{noun} ({unit})" if unit else noun


def cross_note(
    features: "Sequence[pd.Series[Any]]", codes: Sequence[Floats], noun: Any = "value"
) -> str | None:
    """What the crosses stand for, given the colouring columns and their special codes."""
    meanings = [f"a missing {noun}"] if any(values.hasnans for values in features) else []
    if special := sorted({code for column in codes for code in column.tolist()}):
        meanings.append(
            f"a special code ({', '.join(level_names(special[:5]))}{', …' * (len(special) > 5)})"
        )
    return f"× is {' or '.join(meanings)}" if meanings else None
