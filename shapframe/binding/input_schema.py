"""The one entrance for rows. A frame, a record, a list of records and a partition all pass it."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shapframe.core import columns
from shapframe.core.labels import LabelCheck
from shapframe.core.records import Record, RecordReader, Records, as_list
from shapframe.errors import listing, warn
from shapframe.games.options import Options
from shapframe.models.inputs import is_positional
from shapframe.models.model import Model
from shapframe.models.offsets import offset_columns
from shapframe.models.output import ModelOutput

_COMPARED_ROWS = 32


class InputSchema:
    """The columns that some models read, and what those models expect of them.

    `example` shows the columns' dtypes and labels. It may lack rows, or some of the columns.
    """

    def __init__(
        self,
        names: Sequence[Hashable],
        models: Sequence[tuple[ModelOutput, Options]],
        example: pd.DataFrame,
    ) -> None:
        self.columns, self.example, self._models = list(names), example, list(models)
        optional: set[Hashable] = set()
        required: set[Hashable] = set()
        levels: dict[Hashable, Sequence[Hashable]] = {}
        for output, _ in models:
            for position, name in enumerate(output.inputs):
                (optional if position in output.model.signature.optional else required).add(name)
            levels |= {
                output.inputs[i]: labels for i, labels in output.model.signature.levels.items()
            }
        self.optional = [name for name in self.columns if name in optional - required]
        """The columns that rows may lack."""
        self._labels = LabelCheck(levels, example)
        derivations = (d for output, _ in models for d in output.model.signature.derivations)
        self.derived = list(dict.fromkeys(name for d in derivations for name in d.added))
        """The columns that a model computes. Rows need not have them, but must not differ."""
        self.learned_none = any(output.model.signature.learned_none for output, _ in models)
        self._by_order: dict[tuple[int, tuple[Hashable, ...]], bool] = {}

    def frame(self, given: Records) -> pd.DataFrame:
        """The rows as a frame of exactly `columns`, after warnings of anything doubtful in them."""
        if isinstance(given, pd.DataFrame) or columns.is_partitioned(given):
            columns.require_frame(given)
            rows = columns.select(self.completed(given), self.columns)
            self.warn_of_order(given)
            warn_of_disagreement([output.model for output, _ in self._models], given)
            labelled = self._read
        else:
            rows, labelled = self.reader(given), self._read & self.reader.label_fields
            self._compare_derived_fields(given)
        for output, _ in self._models:
            warn_of_values(output, rows)
        if labelled:
            self._labels.of_frame(rows, labelled)
        return rows

    def records(self, given: Record | Sequence[Record]) -> list[dict[Hashable, Any]]:
        """The rows of `frame` as dicts, with None for a missing value, at a part of its cost."""
        fields = self.reader.values(given)
        self._compare_derived_fields(given)
        for output, _ in self._models:
            if output.model.signature.warning:
                warn_of_values(output, self.reader(given))
        for name, values in fields.items():
            if name in self._read and name in self.reader.label_fields:
                self._labels.of_counts(name, Counter(v for v in values if v is not None))
        return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]

    def _compare_derived_fields(self, given: Record | Sequence[Record]) -> None:
        records = as_list(given)
        if names := [name for name in self.derived if all(name in record for record in records)]:
            stored = {name: [record[name] for record in records] for name in names}
            rows = self.reader(given).assign(**stored)
            warn_of_disagreement([output.model for output, _ in self._models], rows)

    @cached_property
    def reader(self) -> RecordReader:
        """From records to a frame, without the warnings of `frame`."""
        return RecordReader(
            self.columns, self.example if len(self.example) else None, self.optional
        )

    @cached_property
    def _read(self) -> set[Hashable]:
        return {name for output, _ in self._models for name in output.inputs}

    def completed(self, frame: Any) -> Any:
        """A pandas or Dask frame, with missing values for absent columns that no model needs."""
        absent = {str(name): np.nan for name in self.optional if name not in frame.columns}
        return frame.assign(**absent) if absent else frame

    def warn_of_order(self, frame: Any) -> None:
        """Warn if the order of the columns matters, and the frame has another than we use."""
        for number, (output, options) in enumerate(self._models):
            model = output.model
            if options.features is not None or not (
                model.columns is None or is_positional(model, output.inputs)
            ):
                continue
            offsets = list(dict.fromkeys(offset_columns(options.offset)))
            wanted = set(output.inputs) - set(offsets)
            order = [name for name in frame.columns if name in wanted] + offsets
            if order == output.inputs:
                continue
            if (key := (number, tuple(order))) not in self._by_order:
                self._by_order[key] = model.columns is not None or self._minds(output, order)
            if self._by_order[key]:
                warn(
                    f"This {model.kind} matches columns by position, and is given them in the "
                    f"order of the background: {listing(output.inputs, 8)}. The explained rows "
                    f"have {listing(order, 8)}. Name the order of training with features=."
                )

    def _minds(self, output: ModelOutput, order: list[Hashable]) -> bool:
        """Whether a function predicts otherwise from the example's columns in another order."""
        if not set(order) <= set(self.example.columns):
            return False
        rows = columns.evenly_spaced(self.example, _COMPARED_ROWS).reset_index(drop=True)
        ours = output.call(output.model.calls.raw, rows)
        try:
            theirs = np.asarray(output.model.calls.raw(columns.select(rows, order).copy()), float)
        except Exception:  # It has just taken these rows, so it checks its columns' order itself.
            return False
        return not np.allclose(theirs.reshape(ours.shape), ours, rtol=1e-4, atol=1e-9)


def warn_of_disagreement(models: Sequence[Model], frame: Any) -> None:
    """Warn if the frame has a column that one of the models derives, with other values."""
    derivations = (derivation for model in models for derivation in model.signature.derivations)
    for text in dict.fromkeys(text for d in derivations for text in d.disagreements(frame)):
        warn(text)


def warn_of_values(output: ModelOutput, rows: pd.DataFrame) -> None:
    """Pass on what the model's adapter has to say of these rows."""
    warning = output.model.signature.warning
    if warning and len(rows) and (text := warning(output.select(rows))):
        warn(text)
