"""From the flags that the commands share to rows, a model and the verbs' keywords."""

from argparse import Namespace
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shapframe.boosting import fit
from shapframe.cli.cells import misreading
from shapframe.cli.model_files import read_model
from shapframe.cli.reading import find, read_table
from shapframe.core.columns import kind_of
from shapframe.errors import listing
from shapframe.models import describe
from shapframe.models.inputs import input_names, is_positional
from shapframe.models.model import Model


@dataclass(frozen=True)
class Inputs:
    rows: pd.DataFrame
    model: object
    target: Hashable
    keywords: dict[str, Any]
    """Those that `explain`, `audit` and `denial_reasons` all take."""
    summary: str
    """What was read and fitted, for the user to check."""

    @classmethod
    def read(cls, options: Namespace, hold_out: bool = False) -> "Inputs":
        """With `hold_out`, a model that is fitted here does not see the rows that are returned."""
        if options.model is None and options.target is None:
            raise ValueError("Name a column to predict with --target, or a file with --model.")
        model = read_model(options.model) if options.model else None
        described = None if model is None else describe(model)
        rows = _table(options.table, options, described)
        background = options.background and _table(options.background, options, described)
        fits_background = model is None and background is not None
        columns = (background if fits_background else rows).columns
        target = options.target and find(options.target, columns)
        excluded = {target, *(find(name, columns) for name in options.ignore)}
        features = [name for name in columns if name not in excluded]
        positional = described is not None and is_positional(described, features)
        if described is not None:
            features = input_names(described, rows[features])
        for table in (rows, background):
            if table is not None:
                _require_well_read(table, [*features, target], _labels(options, described))

        origin = f"from {options.model}"
        if described is None:
            if hold_out and background is None:
                held_out = np.random.default_rng(0).permutation(len(rows)) < len(rows) // 4
                rows, background = rows[held_out], rows[~held_out]
            training = rows if background is None else background
            model = fit(training, target, features=features)
            described = describe(model)
            which = "these" if background is None else f"{len(training):,} other"
            origin = f"of {target!r}, fitted on {which} rows"

        classes = described.classes or ()
        output = options.label and find(options.label, classes or described.outputs or (), "class")
        summary = [f"{len(rows):,} rows, {len(features):,} features. {described.kind} {origin}."]
        if output is not None or len(classes) == 2:
            summary.append(f"The class explained: {classes[-1] if output is None else output}")
        if labels := [name for name in features if name in rows and kind_of(rows[name]) == "label"]:
            summary.append(f"Read as labels, not numbers: {listing(labels)}")
        keywords = {
            "background": described.background if background is None else background,
            "features": features if positional else None,
            "output": output,
            "higher_is_worse": options.higher_is_worse,
        }
        return cls(rows, model, target, keywords, "\n".join(summary))


def _labels(options: Namespace, model: Model | None) -> list[str]:
    """The columns that stay text: those that the user names, and those that the model knows so."""
    if model is None or not isinstance(model.columns, tuple):
        return options.labels
    return options.labels + [
        str(model.columns[position])
        for position, levels in model.levels.items()
        if all(isinstance(level, str) for level in levels)
    ]


def _table(path: Path, options: Namespace, model: Model | None) -> pd.DataFrame:
    dialect = {name: getattr(options, name) for name in ("sep", "decimal", "encoding", "sheet")}
    labels = _labels(options, model) + [options.id] * bool(options.id)
    table = read_table(path, labels=labels, **dialect)
    for name in options.labels:
        find(name, table.columns)
    return table.set_index(find(options.id, table.columns)) if options.id else table


def _require_well_read(table: pd.DataFrame, used: list[Any], labels: list[str]) -> None:
    exempt = {name.casefold() for name in labels}
    for name, values in table.items():
        if name in used and str(name).casefold() not in exempt and (fault := misreading(values)):
            raise ValueError(f"{fault} To read the column as labels, name it with --labels.")
