"""The model under audit, its rows, and its Shapley values."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.binding.methods import labelled
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, column_or_series
from shapframe.core.players import Players
from shapframe.core.weights import row_weights
from shapframe.errors import listing, require_count
from shapframe.explainers.explainer import Explainer
from shapframe.inspection.scoring import evaluate
from shapframe.models import describe
from shapframe.models.model import Model
from shapframe.models.offsets import with_inputs
from shapframe.models.output import ModelOutput


class NotApplicableError(Exception):
    """A part of the audit that this model or these rows do not allow. The page gives the reason."""


@dataclass(frozen=True, eq=False)
class Subject:
    model: object
    described: Model
    players: Players
    rows: pd.DataFrame
    """The players' columns of every audited row."""
    truth: "pd.Series[Any]"
    background: pd.DataFrame
    background_truth: "pd.Series[Any] | None"
    weights: Floats | None
    sample: Ints
    """The positions of the rows that are explained."""
    classes: list[Hashable]
    """Empty for a regressor."""
    options: dict[str, Any]
    """Those of `explain` that every verb takes alike."""
    phi: xr.DataArray

    @classmethod
    def of(
        cls,
        df: pd.DataFrame,
        model: object,
        target: NameOrSeries,
        background: pd.DataFrame,
        max_rows: int | None,
        options: Mapping[str, Any],
    ) -> "Subject":
        """`options` are those of `explain`."""
        truth, described = column_or_series(df, target, "target"), describe(model)
        columns.require_frame(background, "background")
        if max_rows is not None:
            require_count("max_rows", max_rows, 2)
        shared = dict(options)
        method, weights = shared.pop("method", None), shared.pop("weights", None)
        if method is not None and len(methods := labelled(method)) > 1:
            raise ValueError(f"An audit needs one method, not {listing(methods)}. Choose one.")
        # A Series that only shares its name with a column leaves that column an input.
        is_column = truth.name not in df.columns or df[truth.name].equals(truth)
        is_known = is_column and truth.name in background.columns
        inputs = background.drop(columns=[truth.name]) if is_known else background
        if described.classes is not None and shared.get("output") is None:
            shared["output"] = described.classes[-1]

        explainer = Explainer(model, background=inputs, weights=weights, method=method, **shared)
        players = explainer.setup(df).players
        rows = columns.select(df, players.columns)
        offset = shared.get("offset")
        every = ModelOutput(*with_inputs(described, rows, offset), "response", None, rows)
        classes = list(described.classes or columns.sorted_labels(truth.unique().tolist()))
        if described.classes is None and every.has_output_axis:
            classes = _classes_of_columns(every, rows, classes)
            if shared.get("output") is None:
                if not classes:
                    raise ValueError(
                        f"{described.kind} predicts {listing(every.labels)}. Choose the target's "
                        "with output=."
                    )
                shared["output"] = every.labels[-1]
                explainer = Explainer(
                    model, background=inputs, weights=weights, method=method, **shared
                )
        elif "auc" not in evaluate(rows, model, truth, offset=offset):
            classes = []
        order = np.random.default_rng(shared.get("seed", 0)).permutation(len(df))
        sample = np.sort(order[:max_rows])
        return cls(
            model,
            described,
            players,
            rows,
            truth,
            columns.select(inputs, players.columns, "background"),
            background[truth.name] if is_known else None,
            None if weights is None else row_weights(background, weights),
            sample,
            classes,
            shared,
            explainer(rows.iloc[sample]),
        )

    @property
    def positive_class(self) -> Hashable:
        """The class whose probability is examined, or None for a regressor."""
        if not self.classes or self.options.get("output") is None:
            return self.classes[-1] if self.classes else None
        outputs = self.described.classes or self._response.all_outputs
        return self.classes[outputs.index(self.options["output"]) - len(outputs)]

    @property
    def seed(self) -> int:
        return int(self.options.get("seed", 0))

    @cached_property
    def _response(self) -> ModelOutput:
        inputs = with_inputs(self.described, self.rows, self.options.get("offset"))
        return ModelOutput(*inputs, "response", self.options.get("output"), self.rows)

    def predict(self, frame: pd.DataFrame) -> Floats:
        """The examined output, after the link."""
        return self._response.predict(frame).ravel()

    def evaluate(self, rows: pd.DataFrame, truth: "pd.Series[Any]") -> "pd.Series[float]":
        """As `evaluate`. A function of several outputs is scored by the examined one."""
        if self.described.classes is not None or len(self._response.all_outputs) == 1:
            return evaluate(rows, self.model, truth, offset=self.options.get("offset"))
        pairs = pd.DataFrame({"predicted": self.predict(rows), "observed": self.outcomes(truth)})
        return evaluate(pairs, lambda frame: frame["predicted"], "observed")

    def outcomes(self, truth: "pd.Series[Any]") -> Floats:
        """What `predict` estimates: the target, or whether it is the examined class."""
        if not self.classes:
            return columns.numbers(truth)
        is_positive = columns.codes(truth, self.classes) == self.classes.index(self.positive_class)
        return np.asarray(is_positive, dtype=np.float64)


def _classes_of_columns(
    output: ModelOutput, rows: pd.DataFrame, labels: list[Hashable]
) -> list[Hashable]:
    """The class of each of a function's outputs, if they are the probabilities of these labels."""
    predicted = output.predict(rows)
    if (predicted < 0).any() or not np.allclose(predicted.sum(axis=1), 1, atol=1e-4):
        return []
    if set(labels) <= set(output.labels):
        return output.labels
    return labels if len(labels) == len(output.labels) else []
