"""The scope of an audit: one bound model, the rows that it is tested on, and their values."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from shapframe._types import Floats, Ints
from shapframe.auditing.sections import POINTS, points, score, share
from shapframe.binding import bind, prepare
from shapframe.binding.methods import Method, labelled
from shapframe.core import columns, links
from shapframe.core.arguments import NameOrSeries, column_or_series, is_column
from shapframe.core.fingerprints import row_digests
from shapframe.core.weights import row_weights, weight_columns
from shapframe.errors import listing, require_count
from shapframe.games.options import MethodName, Options
from shapframe.inspection.grids import encoded_categories
from shapframe.inspection.groups import Membership, by_columns
from shapframe.inspection.policy import Policy
from shapframe.inspection.scorer import Scorer
from shapframe.result.schema import ShapValues, with_values


class Sample(NamedTuple):
    """Some rows' features, with their outcomes and weights."""

    rows: pd.DataFrame
    target: "pd.Series[Any]"
    weights: Floats

    def take(self, at: Ints) -> "Sample":
        """The sample's rows at these positions."""
        return Sample(self.rows.iloc[at], self.target.iloc[at], self.weights[at])


def _fit_only(weights: Any, rows: pd.DataFrame, background: pd.DataFrame) -> bool:
    """Whether a Series or an array is on these rows, and not on the background.

    A plain index may hold the background's labels by accident, so the rows themselves are compared.
    """
    if not isinstance(weights, pd.Series):
        return np.shape(weights) == (len(rows),) != (len(background),)
    if not weights.index.equals(rows.index) or weights.index.equals(background.index):
        return False
    references = row_digests(columns.select(background, list(rows.columns), "background"))
    return not references.isin(row_digests(rows)).all()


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
        by: Membership = None,
    ) -> None:
        truth = column_or_series(df, target, "target")
        if max_rows is not None:
            require_count("max_rows", max_rows, 2)
        if method is not None and len(methods := labelled(method)) > 1:
            raise ValueError(f"An audit needs one method, not {listing(methods)}. Choose one.")
        self.frame, of_groups = df, by_columns(df, by)
        self.reserved = [truth, *weight_columns(df, options.weights)]
        """What is no input of a function. It may read labels of groups, but not probabilities."""
        self.reserved += of_groups if isinstance(by, list) else []
        bound = bind(model, df, options, self.reserved)
        background = bound.model.background if options.background is None else options.background
        if background is None:
            raise ValueError(
                "An audit needs a background: pass background=, a frame of reference rows such as "
                "the training data."
            )
        self.audited = Sample(bound.schema.frame(df), truth, bound.weights_of(df))
        named = set(weight_columns(df, options.weights))
        weighs_only_frame = bool(named & (set(df.columns) - set(background.columns)))
        if not named and _fit_only(options.weights, self.audited.rows, background):
            self.audited = self.audited._replace(weights=row_weights(df, options.weights, "frame"))
            weighs_only_frame = True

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
        self.shuffled = np.random.default_rng(options.seed).permutation(counted)
        self.positions = np.sort(self.shuffled[:max_rows])
        """Where the explained rows are among the audited ones."""
        self.is_sampled = len(self.positions) < len(counted)
        self.explained = self.audited.take(self.positions)
        self._method = method

    @cached_property
    def phi(self) -> xr.DataArray:
        """The explained rows' values. They come last, so that a wrong option costs no time."""
        explainer = prepare(self.bound, None, self.options, self._method)
        return self.with_unit(explainer.solve(self.explained.rows, self.options.progress))

    def with_unit(self, phi: xr.DataArray) -> xr.DataArray:
        """Mark a function's values as probabilities, if the target has shown them to be."""
        is_response = self.bound.model.link == links.IDENTITY
        is_probability = self.scorer.classifies and is_response
        return with_values(phi, unit="probability") if is_probability else phi

    @cached_property
    def values(self) -> ShapValues:
        return ShapValues.of(self.phi)

    @cached_property
    def predicted(self) -> Floats:
        """The examined output of every audited row."""
        return self.predict(self.audited.rows)

    @property
    def examined_class(self) -> Hashable:
        """The class whose probability is examined, or None for a regressor."""
        return self.classes[self.scorer.column or -1] if self.classes else None

    @property
    def outcome(self) -> str:
        """The examined class in words, such as "repaid = 1"."""
        label = 1 if self.classes is None else self.examined_class
        return f"{self.audited.target.name or 'the outcome'} = {label}"

    def policy(self, cutoff: float) -> Policy:
        return Policy.of(self.bound, cutoff, self.options.higher_is_worse)

    def rule(self, cutoff: float) -> str:
        """Say who is declined. A function does not name its classes, but the target does."""
        policy = self.policy(cutoff)
        good = policy.good_class
        if self.classes:
            good = policy.good_among(self.classes, self.examined_class)
        return (
            f"The good outcome is taken to be {self.audited.target.name or 'the outcome'} = "
            f"{good}, so a row is declined if its probability of {self.outcome} is "
            f"{'above' if policy.higher_is_worse else 'below'} {cutoff:g}"
        )

    def difference(self, size: float) -> str:
        """Write a distance between predictions. That of probabilities is in percentage points."""
        return f"{points(size, False)} {POINTS}" if self.scorer.classifies else score(size)

    def level(self, value: float) -> str:
        """Write a prediction or a mean outcome. A probability is a percentage."""
        return share(value) if self.scorer.classifies else score(value)

    def predict(self, rows: pd.DataFrame) -> Floats:
        """Predict the examined output, after the link."""
        return self.bound.on("response", self.options.output).output.predict(rows)[:, 0]
