"""A model that is ready for any verb: described, matched with a frame's columns, and checked."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.binding import partitions
from shapframe.binding.guard import Guard, guard_of, warn_of_batch_dependence, with_verified_link
from shapframe.binding.input_schema import InputSchema, warn_of_disagreement
from shapframe.boosting import BoostedTrees
from shapframe.core import columns, links
from shapframe.core.arguments import NameOrSeries, is_column
from shapframe.core.players import Players
from shapframe.core.records import Records
from shapframe.core.weights import row_weights, weight_columns
from shapframe.errors import listing, require_type, warn
from shapframe.games.options import Options
from shapframe.games.problem import FirstPredictions, Problem
from shapframe.models import describe, estimators
from shapframe.models.inputs import input_names, is_positional
from shapframe.models.model import Model
from shapframe.models.offsets import offset_columns, with_offset
from shapframe.models.output import CallingConvention, ModelOutput, Output, Scale
from shapframe.runtime.progress import Progress, progress_bar

MAX_GATHERED_ROWS = 100_000
_LIBRARIES = ("shapframe", "sklearn", "xgboost", "lightgbm", "catboost")


@dataclass(frozen=True, eq=False)
class BoundModel:
    """What `bind` returns. Every verb takes one in place of a model."""

    described: Model
    """The model as its adapter read it."""
    model: Model
    """The same with its offset, and with the link that its own predictions bear out."""
    inputs: list[Hashable]
    """The columns that the model reads, in its order."""
    example: pd.DataFrame
    """The rows that it was bound on. Their columns are the features."""
    convention: CallingConvention
    options: Options
    first_predictions: FirstPredictions

    def on(self, scale: Scale, output: Output = None) -> "BoundModel":
        """The same model on another scale, or for another class or target."""
        return replace(self, options=replace(self.options, scale=scale, output=output))

    def inherited(self, options: Options) -> Options:
        """Another verb's options, with this model's features and offset if they name none."""
        unset = [name for name in ("features", "offset") if getattr(options, name) is None]
        return replace(options, **{name: getattr(self.options, name) for name in unset})

    @cached_property
    def players(self) -> Players:
        return Players.of(list(self.example.columns), self.options.groups)

    @cached_property
    def label_inputs(self) -> set[Hashable]:
        """The columns that the model takes for labels, even if they hold numbers."""
        return {self.inputs[position] for position in self.model.signature.levels}

    @cached_property
    def output(self) -> ModelOutput:
        """The outputs that the options choose. Its own `predict` checks no rows."""
        is_loss = self.options.scale == "loss" and self.options.target is not None
        scale: Scale = "response" if is_loss else self.options.scale
        return ModelOutput(
            self.model, self.inputs, scale, self.options.output, self.example, self.convention
        )

    @cached_property
    def schema(self) -> InputSchema:
        return InputSchema(self.players.columns, [(self.output, self.options)], self.example)

    def predict(self, given: Records) -> Floats:
        """The model's own prediction, (rows, outputs). What `check` refuses is a warning here."""
        rows = self.schema.frame(given)
        predictions = self.output.predict(rows)
        warn_of_batch_dependence(self.output, rows, predictions)
        return predictions

    def check(self, given: Records, role: str = "explained") -> pd.DataFrame:
        """The features of these rows, for a verb that changes their values and predicts again.

        It refuses a model whose prediction is not a function of a row's own values. The role
        "altered" is for rows that a verb has made up, whose labels are not the caller's doing.
        """
        rows = given if role == "altered" else self.schema.frame(given)
        assert isinstance(rows, pd.DataFrame)
        guard = self._guard  # Making it checks the background.
        if not (given is self.options.background and self.problem.runs_compiled):
            guard(rows, role)
        return rows

    @cached_property
    def _guard(self) -> Guard:
        problem = self.problem
        if not len(problem.background):
            problem = replace(problem, background=columns.evenly_spaced(self.example))
        return guard_of(problem, problem.runs_compiled)

    def classes(self, target: "pd.Series[Any] | None" = None) -> tuple[Hashable, ...] | None:
        """A classifier's classes, the positive one last, or None. A function's are the target's."""
        labels = None if target is None else target.dropna().unique().tolist()
        return self.on("response").output.classes(self.example, labels)

    @cached_property
    def gives_probabilities(self) -> bool:
        """Whether its response is a probability, rather than an amount or a predicted label."""
        if self.model.classifies:
            return self.model.link != links.STEP
        predicted = self.on("response").output.direct(self.example, linked=True)
        only_labels = len(predicted) > 1 and np.isin(predicted, (0, 1)).all()
        return bool(((predicted >= 0) & (predicted <= 1)).all() and not only_labels)

    @property
    def background(self) -> pd.DataFrame | None:
        """The rows with a positive weight of the given background, or else of the model's own."""
        return self._references[0]

    @property
    def weights(self) -> Floats:
        """The weight of each row of `background`, on the caller's scale."""
        return self._references[1]

    @cached_property
    def _references(self) -> tuple[pd.DataFrame | None, Floats]:
        given = self.options.background
        if given is None and self.options.weights is not None:
            raise ValueError("weights= are those of the background's rows. Pass background= too.")
        background = self.model.background if given is None else given
        if background is not None:
            warn_of_disagreement([self.model], background)
        if background is None or self.options.weights is None:
            return background, np.ones(0 if background is None else len(background))
        weights = row_weights(background, self.options.weights)
        kept = np.flatnonzero(weights / weights.max())
        return background.iloc[kept], weights[kept]

    def weights_of(self, frame: pd.DataFrame) -> Floats:
        """The frame's column that `weights=` names, or ones if it has no such column."""
        names = weight_columns(frame, self.options.weights)
        has_column = names and names[0] in list(frame.columns)
        return row_weights(frame, names[0], "frame") if has_column else np.ones(len(frame))

    @cached_property
    def problem(self) -> Problem:
        """The game of the options' method, against `background`."""
        return self.problem_against(self.background, self.weights)

    def problem_against(self, background: pd.DataFrame | None, weights: Floats) -> Problem:
        """The game of the options' method, against rows with these positive weights."""
        options, labels = self.options, self.options.classes
        background = self.example.iloc[:0] if background is None else background
        if labels is None and options.target is not None and options.target in background:
            labels = columns.select(background, [options.target]).iloc[:, 0].dropna().unique()
            labels = labels.tolist()
        return Problem(
            # The background's other columns need not reach the workers.
            replace(options, background=None, weights=None if options.weights is None else weights),
            self.output,
            self.players,
            columns.select(background, self.players.columns, "background").copy(),
            None if labels is None else list(labels),
            self.first_predictions,
        )


def bind(
    model: object,
    frame: Records | None,
    options: Options,
    reserved: Iterable[NameOrSeries] = (),
    needs_link: bool = True,
) -> BoundModel:
    """Describe a model, and find its columns and its link on the background or else on `frame`.

    A model that names no columns is given all but the offset, the weights, the target and those
    that are `reserved`. A model that is already bound only takes the new options, unless they
    name other features or another offset. A verb that only returns the model's own predictions
    needs no link, and is spared the calls that verify it.
    """
    if options.background is not None:
        require_background(options.background)
    if isinstance(model, BoundModel):
        options = model.inherited(options)
        same_features = _features(options) in (_features(model.options), list(model.example))
        if same_features and options.offset == model.options.offset:
            return replace(model, options=options)
    described = description(model, options.progress)
    example, role = _example(described, frame, options)

    features, offsets = _features(options), offset_columns(options.offset)
    offered = list(example.columns) if features is None else features
    withheld = offsets if features else [*offsets, *_reserved(example, frame, options, reserved)]
    unreserved = [name for name in offered if name not in withheld]
    if described.refine:
        described = described.refine(columns.select(example, unreserved, role))
    if described.columns is None or is_positional(described, offered):
        offered = unreserved
    for derivation in described.signature.derivations:
        derivation.require_sources(example.columns, role)
    own_inputs = input_names(described, example, offered)
    inputs = list(dict.fromkeys([*own_inputs, *offsets])) if offsets else own_inputs
    if features is not None and (dropped := [name for name in inputs if name not in features]):
        raise ValueError(
            f"features leaves out {listing(dropped)}, which the model reads. Explain them "
            "all and select afterwards, or join them into one player with groups=."
        )
    names = Players.of(inputs if features is None else features).columns
    example = columns.select(example, names, role)

    convention = CallingConvention(is_row_wise=_runs_no_user_code(model, described))
    linked, first = described, FirstPredictions()
    if needs_link or offsets:
        is_guarded = options.background is not None and options.scale not in ("raw", "link")
        linked, first = with_verified_link(described, own_inputs, example, convention, is_guarded)
    if offsets:
        linked = with_offset(linked, own_inputs, offsets, columns.select(example, inputs))
        convention, first = CallingConvention(), FirstPredictions()
    elif fitted := described.signature.fitted_offset:
        column = "a column of its logarithm" if "exposure" in fitted else "its column"
        warn(
            f"This {described.kind} was fitted with {fitted}, which its predictions here leave "
            f"out. Name {column} with offset=."
        )
    return BoundModel(described, linked, inputs, example, convention, options, first)


def description(model: object, progress: Progress = "auto") -> Model:
    """The model as its adapter reads it. One that is described or bound is not read again."""
    if isinstance(model, BoundModel | Model):
        return model.described if isinstance(model, BoundModel) else model
    with progress_bar(None, "Reading the model", progress and "auto"):
        described = describe(model)
    is_ours = type(model) is BoostedTrees  # It predicts through the very link that it declares.
    return replace(described, link_is_confirmed=True) if is_ours else described


def in_memory(frame: Any, model: object, like: pd.DataFrame | None = None) -> Any:
    """A partitioned frame as a model, or a dict of them, knows its rows. Anything else stays."""
    if not columns.is_partitioned(frame):
        return frame
    given = model.values() if isinstance(model, Mapping) else [] if model is None else [model]
    return partitions.gathered(frame, models=list(map(description, given)), like=like)


def gathered_background(frame: Any, model: object = None, role: str = "background") -> Any:
    """`in_memory`, for rows that are sent on to every worker."""
    if columns.is_partitioned(frame) and partitions.is_longer(frame, MAX_GATHERED_ROWS):
        raise ValueError(
            f"The {role} has more than {MAX_GATHERED_ROWS:,} rows, and every worker would hold "
            "them all. Pass a sample, of a few hundred or thousand rows."
        )
    return in_memory(frame, model)


def require_background(background: pd.DataFrame) -> None:
    columns.require_frame(background, "background")
    if not len(background):
        raise ValueError("The background is empty. Pass at least one reference row.")


def _runs_no_user_code(model: object, described: Model) -> bool:
    """Whether it is a library's bare trees or linear model, which cannot depend on its batch."""
    if described.replica is None or type(model).__module__.partition(".")[0] not in _LIBRARIES:
        return False
    if type(model).__module__.startswith("shapframe"):
        return type(model) is BoostedTrees
    return not any(hasattr(part, "steps") for part in estimators.models_in(model))


def _example(model: Model, frame: Any, options: Options) -> tuple[pd.DataFrame, str]:
    """The rows that show the columns, and what a message calls them."""
    if options.background is not None and options.background is not model.background:
        return options.background, "background"
    if options.background is not None or (frame is None and model.background is not None):
        assert model.background is not None
        return model.background, "model's own background, which background= replaces,"
    if frame is None:
        raise ValueError(
            "This needs a background: pass background=, a frame of reference rows such as the "
            "training data."
        )
    return partitions.first_rows(frame, [model]), "frame"


def _features(options: Options) -> list[Hashable] | None:
    if options.features is None:
        return None
    names = columns.name_list(options.features)
    for name in names:
        require_type("features", name, Hashable, "a list of names, each of one column")
    return names + [n for n in dict.fromkeys(offset_columns(options.offset)) if n not in names]


def _reserved(
    example: pd.DataFrame, frame: Any, options: Options, reserved: Iterable[NameOrSeries]
) -> list[Hashable]:
    """A Series that only shares its name with a column leaves that column an input."""
    rows = frame if isinstance(frame, pd.DataFrame) else example
    names = weight_columns(example, options.weights)
    for entry in (options.target, *reserved):
        if not isinstance(entry, pd.Series):
            names += [] if entry is None else [entry]
        elif entry.name not in list(rows.columns) or is_column(rows, entry):
            names.append(entry.name)
    return names
