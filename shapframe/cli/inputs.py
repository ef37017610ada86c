"""From the flags that the commands share to rows, a model and the verbs' keywords."""

from argparse import Namespace
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shapframe.boosting import fit
from shapframe.cli.cells import folded, misreading, tidy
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
        known = _known_labels(model, described)
        rows = _table(options.table, options, known)
        background = options.background and _table(options.background, options, known)
        if described is not None and isinstance(described.columns, tuple):
            rows = _named_like(rows, described.columns)
        if background is not None:
            background = _named_like(background, list(rows.columns))
        columns = (background if model is None and background is not None else rows).columns
        target = options.target and find(options.target, columns)
        excluded = {target, *(find(name, columns) for name in options.ignore)}
        features: list[Hashable] = [name for name in columns if name not in excluded]
        positional = described is not None and is_positional(described, features)
        if described is not None:
            features = input_names(described, rows[features])
        for table in (rows, background):
            if table is not None:
                _require_well_read(table, [*features, target], [*options.labels, *known])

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


def _known_labels(model: Any, described: Model | None) -> dict[str, Sequence[Any]]:
    """The columns that a model reads as text, by folded name, with the labels that it records."""
    if described is None or not isinstance(described.columns, tuple):
        return {}
    hashed = model.get_cat_feature_indices() if described.kind == "CatBoost" else ()
    return {
        folded(described.columns[position]): levels
        for position, levels in {**dict.fromkeys(hashed, ()), **described.levels}.items()
        if all(isinstance(level, str) for level in levels)
    }


def _table(path: Path, options: Namespace, known: dict[str, Sequence[Any]]) -> pd.DataFrame:
    """A table whose labels are spelled as the model knows them, stray spaces and all."""
    dialect = {name: getattr(options, name) for name in ("sep", "decimal", "encoding", "sheet")}
    named = [*options.labels, *filter(None, [options.id])]
    table = read_table(path, labels=[*named, *known], **dialect)
    for name in named:
        find(name, table.columns)
    for name in table.columns:
        if levels := known.get(folded(name)):
            spelling = {tidy(level): level for level in levels}
            strays = set(table[name].dropna()) - set(levels)
            respelled = {label: spelling.get(tidy(str(label)), label) for label in strays}
            table[name] = table[name].astype(object).replace(respelled).astype("category")
    return table.set_index(find(options.id, table.columns)) if options.id else table


def _named_like(table: pd.DataFrame, names: Sequence[Hashable]) -> pd.DataFrame:
    """The table, with these names for the columns that differ from them only in case."""
    absent = {str(name).casefold(): name for name in names if name not in table}
    return table.rename(columns=lambda n: n if n in names else absent.get(n.casefold(), n))


def _require_well_read(table: pd.DataFrame, used: list[Any], labels: list[str]) -> None:
    exempt = set(map(folded, labels))
    for name, values in table.items():
        if name in used and folded(name) not in exempt and (fault := misreading(values)):
            raise ValueError(f"{fault} To read the column as labels, name it with --labels.")
