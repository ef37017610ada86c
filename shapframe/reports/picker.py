"""The rows that a report shows, and what its picker needs to draw any of them offline."""

import base64
import hashlib
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Ints
from shapframe.errors import NotFoundError, listing, shown
from shapframe.plot.wording import row_name
from shapframe.reports.waterfalls import waterfalls
from shapframe.result.coordinates import row_index

MAX_ROWS = 5000
_PLACES = 999
"""A bar's ends are whole numbers up to this, which is finer than its pixels."""


class Picker(NamedTuple):
    rows: dict[str, Any]
    script: str
    digest: str
    """The script's SHA-256 in base 64. The page lets no other script run."""


def positions(index: "pd.Index[Any]", rows: Any) -> Ints:
    """The positions of the rows that `rows=` chooses, each once, in the order given."""
    if isinstance(rows, str) and rows == "all":
        rows = slice(None)
    elif isinstance(rows, pd.DataFrame):
        rows = rows.index
    elif isinstance(rows, xr.DataArray):
        rows = rows.values.ravel()
    elif isinstance(rows, set | frozenset):
        rows = list(rows)
    try:
        chosen = pd.unique(np.ravel(pd.Series(np.arange(len(index)), index).loc[rows]))
    except (LookupError, TypeError, ValueError, pd.errors.IndexingError) as error:
        raise NotFoundError(
            f"rows= must be labels of the result's rows, a mask of all {len(index):,} of them, or "
            f"'all', not {shown(rows)}. The labels start with {listing(index[:3].tolist())}."
        ) from error
    if len(chosen) > MAX_ROWS:
        raise ValueError(
            f"rows= chooses {len(chosen):,} rows, and a report holds at most {MAX_ROWS:,}. Choose "
            "fewer, or write several reports."
        )
    return chosen


def picker(phi: xr.DataArray, outputs: list[Any], max_features: int | None) -> Picker:
    """The picker of a result's rows. `phi` has one method, and all its outputs.

    Most texts repeat from row to row, so each is stored once and then known by its position.
    """
    texts: dict[str | None, int] = {}

    def packed(waterfall: dict[str, Any]) -> list[Any]:
        heading = [texts.setdefault(waterfall[key], len(texts)) for key in ("unit", "note")]
        return heading + [
            [texts.setdefault(text, len(texts)) for text in words]
            + [round(start * _PLACES), round(end * _PLACES)]
            for *words, start, end in waterfall["lines"]
        ]

    by_output = [list(map(packed, waterfalls(phi, max_features, output))) for output in outputs]
    labels = list(map(row_name, row_index(phi)))
    rows = {"labels": labels, "outputs": by_output, "texts": list(texts), "places": _PLACES}
    folder = files("shapframe.reports")
    script = "".join((folder / name).read_text("utf-8") for name in ("waterfall.js", "picker.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Picker(rows, script, digest)
