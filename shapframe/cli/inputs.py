"""From the flags that the commands share to rows, a model and the verbs' keywords."""

import re
from argparse import Namespace
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shapframe.boosting import fit
from shapframe.cli.cells import BOOLEANS, MISSING, folded, misreading, tidy
from shapframe.cli.model_files import read_model
from shapframe.cli.reading import find, read_table
from shapframe.core import columns
from shapframe.core.derivation import Derivation
from shapframe.errors import listing, shown
from shapframe.inspection.scoring import predict
from shapframe.models import describe
from shapframe.models.derived import derive
from shapframe.models.inputs import input_names, is_positional
from shapframe.models.model import Model

_READING = ("sep", "quote", "decimal", "thousands", "encoding", "sheet", "header", "missing")
"""The flags that `read_table` takes as they are."""
_BACKGROUND_ROWS = 10_000
"""As many as `fit` keeps."""
_DEFINITION = re.compile(r"\s*(?:`([^`]+)`\s*|([^=`\s][^=]*))=(?!=)\s*(.*)", re.DOTALL)
_STRAIGHT = str.maketrans("‘’“”–—", "''\"\"--")


class Inputs:
    """With `hold_out`, a model that is fitted here does not see the `rows`."""

    def __init__(self, options: Namespace, hold_out: bool = False) -> None:
        if options.model is None and options.target is None:
            raise ValueError("Name a column to predict with --target, or a file with --model.")
        derivation = _derivation(options.derive)
        model = read_model(options.model) if options.model else None
        described = None if model is None else describe(model)
        rows, background = _tables(options, model, described, derivation)
        training = background if model is None and background is not None else rows
        target = options.target and find(options.target, training.columns)
        self.by = options.by and find(options.by, rows.columns)
        for table in (rows, background):
            if table is not None:
                derivation.require_sources(table.columns, "table")
                require_well_read(table, derivation.sources, options.labels)
        self.memberships = [find(name, rows.columns) for name in options.memberships]
        weighable = dict.fromkeys([*rows, *(() if background is None else background)])
        self.weights = options.weights and find(options.weights, weighable)
        features = _features(derivation.assigned(training), options, described)
        for table in (rows, background):
            if table is not None:
                used = [*features, target, self.weights, *self.memberships]
                require_well_read(table, used, options.labels)

        origin, is_ordered = f"from {options.model}", False
        if described is None:
            if hold_out and background is None:
                held_out = np.random.default_rng(0).permutation(len(rows)) < len(rows) // 4
                rows, background = rows[held_out], rows[~held_out]
            training = rows if background is None else background
            weights = self.weights if self.weights in training else None
            model = fit(derivation.assigned(training), target, features=features, weights=weights)
            described = describe(model)
            which = "these" if background is None else f"{len(background):,} other"
            origin = f"of {target!r}, fitted on {which} rows"
        else:
            is_ordered = is_positional(described, features)
        if derivation.definitions:
            model = derive(model, features if is_ordered else None, **dict(derivation.pairs))
            if options.model is None and background is None:  # Its own may lack the sources.
                background = columns.evenly_spaced(rows, _BACKGROUND_ROWS)
            described, is_ordered = describe(model), False
            features = input_names(described, rows)

        classes = described.classes or ()
        outputs = classes or described.outputs or ()
        output = options.output and find(options.output, outputs, "class")
        summary = [f"{len(rows):,} rows, {len(features):,} features. {described.kind} {origin}."]
        if output is not None or len(classes) == 2:
            summary.append(f"The class explained: {classes[-1] if output is None else output}")
        labels = [n for n in features if n in rows and columns.kind_of(rows[n]) == "label"]
        if labels:
            summary.append(f"Read as labels, not numbers: {listing(labels)}")
        if self.by and self.by not in labels and columns.kind_of(rows[self.by]) == "label":
            labels.append(self.by)
        if options.missing is None and (gaps := listing(n for n in labels if rows[n].hasnans)):
            summary.append(f"Labels are empty or NA, and so missing (see --missing): {gaps}")

        self.rows, self.model, self.target = rows, model, target
        self.summary = "\n".join(summary)
        """What was read and fitted, for the user to check."""
        self.keywords: dict[str, Any] = {
            "background": described.background if background is None else background,
            "features": features if is_ordered else None,
            "output": output,
            "higher_is_worse": options.higher_is_worse,
        }
        """Those that `explain`, `audit` and `denial_reasons` all take."""
        has_target = target in rows and not rows[target].hasnans
        self.can_score = has_target and described.task not in ("survival", "ranking")
        """Whether every row has a target, and the model estimates it: a ranking model does not."""

    def keywords_without(self, unwanted: str) -> dict[str, Any]:
        return {name: given for name, given in self.keywords.items() if name != unwanted}


def _derivation(arguments: list[str]) -> Derivation:
    """The expressions of `--derive`."""
    pairs = []
    for argument in arguments:
        if not (match := _DEFINITION.fullmatch(argument)):
            raise ValueError(
                f"--derive takes a name, an equals sign and an expression, not {shown(argument)}. "
                "Put quotation marks around the whole."
            )
        quoted, name, expression = match.groups()
        pairs.append((quoted or name.rstrip(), expression))
    if twice := columns.repeated(name for name, _ in pairs):
        raise ValueError(f"--derive defines {listing(twice)} twice.")
    return Derivation.parse(pairs)


def _features(table: pd.DataFrame, options: Namespace, described: Model | None) -> list[Hashable]:
    """The columns that the model reads. That of `--by` is one only if the model needs it."""
    names = [find(name, table.columns) for name in options.features] or list(table.columns)
    excluded = {find(name, table.columns) for name in (options.target, *options.ignore) if name}
    apart = set(map(folded, filter(None, [options.weights, *options.memberships])))
    names = [name for name in names if name not in excluded and folded(name) not in apart]
    stored = None if described is None else described.columns
    n_inputs = len(stored) if isinstance(stored, tuple) else stored
    has_spare = described is None or (is_positional(described, names) and len(names) != n_inputs)
    if options.by and has_spare and not options.features:
        names = [name for name in names if folded(name) != folded(options.by)]
    return names if described is None else input_names(described, table[names])


def _tables(
    options: Namespace, model: Any, described: Model | None, derivation: Derivation
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The rows and the background, with names and labels spelled as the model knows them."""
    names = described.columns if described and isinstance(described.columns, tuple) else ()
    hashed = model.get_cat_feature_indices() if hasattr(model, "get_cat_feature_indices") else ()
    known = {**dict.fromkeys(hashed, ()), **(described.signature.levels if described else {})}
    if known and not names:
        table = derivation.assigned(read_known(options.table, options, {}))
        names = tuple(_features(table, options, described))
    levels = {folded(names[position]): labels for position, labels in known.items()}
    rows = _named_like(read_known(options.table, options, levels), names)
    tables = [rows]
    if options.background:
        background = _named_like(
            read_known(options.background, options, levels), list(rows.columns)
        )
        # Labels such as 1, 2 and "several" stay text in a table that happens to lack the last.
        texts = {
            folded(name): values.dropna().unique().tolist()
            for name, values in background.items()
            if name in rows and _is_text(values) and not _is_text(rows[name])
        }
        if texts:
            rows = _named_like(read_known(options.table, options, texts | levels), names)
        tables = [rows, background]
    for name in (names[i] for i in hashed if names[i] not in derivation.sources_of):
        if _knows_booleans(model, columns.select(derivation.assigned(rows), names), name):
            for table in tables:
                labels = columns.select(table, [name])[name].astype(object)
                table[name] = labels.map(folded).map(BOOLEANS)
    return rows, tables[1] if options.background else None


def _is_text(values: "pd.Series[Any]") -> bool:
    return pd.api.types.infer_dtype(values) == "string"


def read_known(path: Path, options: Namespace, levels: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """One file. `levels` has the labels that the model knows, by their columns' folded names."""
    texts = [name for name, known in levels.items() if all(isinstance(k, str) for k in known)]
    table = read_table(
        path,
        names=options.names[0].split(",") if len(options.names) == 1 else options.names,
        labels=options.labels,
        verbatim=[*texts, *filter(None, [options.id])],
        **{name: getattr(options, name) for name in _READING},
    )
    for name in options.labels:
        find(name, table.columns)
    for name in table.columns:
        if (known := levels.get(folded(name))) is not None:
            table[name] = _as_known(table[name], known, options.missing)
    return table.set_index(find(options.id, table.columns)) if options.id else table


def _as_known(
    values: "pd.Series[Any]", levels: Sequence[Any], missing: list[str] | None
) -> "pd.Series[Any]":
    """Labels as the model spells them. One that it knows outranks a spelling of missing.

    CatBoost records no labels, and takes no missing ones, so its columns stay as they are written.
    """
    if not levels:
        return values.astype("category")
    spellings: dict[str, Any] = dict.fromkeys([*MISSING, *(missing or ())])
    spellings |= {_plain(level): level for level in levels}
    exact = {level: level for level in levels}
    labels = {v: exact.get(v, spellings.get(_plain(v), v)) for v in values.dropna().unique()}
    known = values.astype(object).map(labels)
    return (known.fillna("") if "" in exact else known).astype("category")


def _plain(label: object) -> str:
    return tidy(str(label)).translate(_STRAIGHT)


def _knows_booleans(model: object, rows: pd.DataFrame, name: Hashable) -> bool:
    """Whether a CatBoost model learned a column of "True" and "False" as booleans, not as text.

    It keeps only hashes of labels, but it predicts the same for any two that it does not know.
    """
    if not {folded(label) for label in rows[name].unique()} <= BOOLEANS.keys():
        return False
    probes = [rows[:1000].copy(), rows[:1000].copy()]
    probes[0][name], probes[1][name] = False, True
    off, on = (np.asarray(predict(probe, model)) for probe in probes)
    return not np.array_equal(off, on)


def _named_like(table: pd.DataFrame, names: Sequence[Hashable]) -> pd.DataFrame:
    """The table, with these names for the columns that differ from them only in case."""
    absent = {str(name).casefold(): name for name in names if name not in table}
    return table.rename(columns=lambda n: n if n in names else absent.get(n.casefold(), n))


def require_well_read(table: pd.DataFrame, used: list[Any], labels: list[str]) -> None:
    exempt = set(map(folded, labels))
    for name, values in table.items():
        if name in used and folded(name) not in exempt and (fault := misreading(values)):
            raise ValueError(f"{fault} To read the column as labels, name it with --labels.")
