"""The scope of an audit: one bound model, the rows that it is tested on, and their values."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.auditing.sections import score, share
from shapframe.binding import bind, prepare
from shapframe.binding.methods import Method, labelled
from shapframe.core import columns
from shapframe.core.arguments import NameOrSeries, column_or_series, is_column
from shapframe.core.weights import weight_columns
from shapframe.errors import listing, require_count
from shapframe.games.options import MethodName, Options
from shapframe.inspection.grids import encoded_categories
from shapframe.inspection.scoring import Scorer
from shapframe.result.schema import ShapValues


class Sample(NamedTuple):
    """Some rows' features, with their outcomes and weights."""

    rows: pd.DataFrame
    target: "pd.Series[Any]"
    weights: Floats

    def take(self, at: Ints) -> "Sample":
        """The sample's rows at these positions."""
        return Sample(self.rows.iloc[at], self.target.iloc[at], self.weights[at])


class Scope:
    """What every section of an audit starts from. The model is described and bound here, once."""

    def __init__(
        self,
        df: pd.DataFrame,
        model: object,
        target: NameOrSeries,
        options: Options,
        method: MethodName | Method | None = None,
        max_rows: int | None = None,
    ) -> None:
        truth = column_or_series(df, target, "target")
        if max_rows is not None:
            require_count("max_rows", max_rows, 2)
        if method is not None and len(methods := labelled(method)) > 1:
            raise ValueError(f"An audit needs one method, not {listing(methods)}. Choose one.")
        bound = bind(model, df, options, [truth])
        background = bound.model.background if options.background is None else options.background
        if background is None:
            raise ValueError(
                "An audit needs a background: pass background=, a frame of reference rows such as "
                "the training data."
            )
        self.audited = Sample(bound.schema.frame(df), truth, bound.weights_of(df))
        named = set(weight_columns(df, options.weights))
        weighs_only_frame = bool(named & (set(df.columns) - set(background.columns)))

        self.classes = bound.classes(truth)
        outputs = bound.model.classes or bound.on("response").output.all_outputs
        examines_last = options.output is None and self.classes and len(outputs) > 1
        one_hot = {entry.name: entry.columns for entry in encoded_categories(background, bound)}
        self.given_groups = options.groups
        self.options = replace(
            options,
            background=background,
            weights=None if weighs_only_frame else options.weights,
            output=outputs[-1] if examines_last else options.output,
            groups=one_hot if options.groups is None else options.groups,
            classes=self.classes,
        )
        self.bound = bind(bound, None, self.options)
        self.scorer = Scorer(self.bound, df, truth, self.audited.weights)

        assert self.bound.background is not None
        self.background = columns.select(self.bound.background, bound.players.columns, "background")
        self.past: Sample | None = None
        """The background's rows that have an outcome, if there are any."""
        is_target = truth.name not in df.columns or is_column(df, truth)
        if is_target and truth.name in background.columns:
            outcomes = column_or_series(self.bound.background, truth.name, "target")
            if len(known := np.flatnonzero(outcomes.notna())):
                self.past = Sample(self.background, outcomes, self.bound.weights).take(known)

        counted = np.flatnonzero(self.audited.weights)
        shuffled = np.random.default_rng(options.seed).permutation(counted)
        self.positions = np.sort(shuffled[:max_rows])
        """Where the explained rows are among the audited ones."""
        self.is_sampled = len(self.positions) < len(counted)
        self.explained = self.audited.take(self.positions)
        explainer = prepare(self.bound, None, self.options, method)
        self.phi = explainer.solve(self.explained.rows, options.progress)
        self.values = ShapValues.of(self.phi)

    @property
    def examined_class(self) -> Hashable:
        """The class whose probability is examined, or None for a regressor."""
        return self.classes[self.scorer.column or -1] if self.classes else None

    def level(self, value: float) -> str:
        """Write a prediction or a mean outcome. A probability is a percentage."""
        return share(value) if self.scorer.classifies else score(value)

    def predict(self, rows: pd.DataFrame) -> Floats:
        """Predict the examined output, after the link."""
        return self.bound.on("response", self.options.output).output.predict(rows)[:, 0]
