"""The numbers that are explained: a model's chosen outputs, on one scale, from named columns."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from shapframe._types import Bools, Floats
from shapframe.core import columns, links
from shapframe.errors import listing, require_choice, warn
from shapframe.models.inputs import without_absent
from shapframe.models.model import Model, Predict

Scale = Literal["raw", "response", "probability", "link", "loss"]
Output = Hashable | Sequence[Hashable] | None
"""A class or target, several of them, or None for the default."""


_LINK_TOLERANCE = 1e-5
"""Libraries apply their links in float32."""
_MOST_REMEMBERED = 64


class OutputError(ValueError):
    """A model has returned something other than a finite number for each row and output."""


@dataclass(eq=False)
class CallingConvention:
    """What a model's first calls have shown of how to call it. All its outputs share one."""

    outputs: list[Hashable] | None = None
    """The labels of a function's outputs."""
    takes_index: dict[bool, bool] = field(default_factory=dict)
    """Whether it takes the rows with their own index, by whether that index is unique."""
    takes_directly: dict[tuple[Any, ...], bool] = field(default_factory=dict)
    """Whether the user's own object takes a frame as it is, by the scale and the frame's dtypes."""
    is_row_wise: bool = False
    """Whether its predictions have been seen not to depend on the batch."""


def misses(link: links.Link, margins: Floats, responses: Floats) -> Bools:
    """Where the link does not lead from the margin to the response."""
    return ~np.isclose(link(margins), responses, rtol=_LINK_TOLERANCE, atol=_LINK_TOLERANCE / 10)


class ModelOutput:
    """A model's outputs on a scale. `example` has rows to find the outputs with, if need be."""

    def __init__(
        self,
        model: Model,
        inputs: list[Hashable],
        scale: Scale,
        output: Output,
        example: pd.DataFrame,
        convention: CallingConvention | None = None,
    ) -> None:
        require_choice("scale", scale, get_args(Scale))
        if scale == "loss":
            raise ValueError("scale='loss' is for `explain`, with target=.")
        says_so = model.kind.endswith("proba") or (model.score or model).link.gives_probability
        is_probability = model.classifies or (model.is_function and says_so)
        if scale == "probability" and not is_probability:
            raise ValueError(
                f"scale='probability' is for classifiers, and {model.kind} is not one. "
                "Use scale='response' for its output after the link."
            )
        model = model.on_scale(scale)
        self.model, self.inputs, self.scale = without_absent(model, inputs), inputs, scale
        self.linked = scale not in ("raw", "link") and model.calls.response is not None
        """Whether the explained output is not the margin."""
        self.compiled_link = model.link if self.linked and model.link != links.UNKNOWN else None
        """Our copy of the link, where one is to be applied and we know it."""
        self.convention = convention or CallingConvention()
        if not (model.outputs or self.convention.outputs):
            self.convention.outputs = self._find_outputs(example)
        self.all_outputs = list(model.outputs or self.convention.outputs or ())
        self._choose(output)

    def _find_outputs(self, example: pd.DataFrame) -> list[Hashable]:
        example = self.select(example).iloc[:2]
        try:
            outputs: Any = self.model.calls.raw(example.copy()) if len(example) else []
        except (KeyError, AttributeError) as error:
            error.add_note(
                f"{self.model.kind} is given only the columns {listing(self.inputs)}. "
                "Name those that it reads with features=."
            )
            raise
        if isinstance(outputs, pd.DataFrame):
            return list(outputs.columns)
        return list(range(np.shape(outputs)[1] if np.ndim(outputs) == 2 else 1))

    def _choose(self, output: Any) -> None:
        classes, available = self.model.classes, self.all_outputs
        binary = classes is not None and len(classes) == 2
        choices = list(classes) if classes and binary else available
        several = isinstance(output, list | np.ndarray | pd.Index) or (
            isinstance(output, tuple) and output not in choices
        )
        self.has_output_axis = several or (output is None and len(choices) > 1 and not binary)
        default = choices[-1:] if binary else choices
        wanted = default if output is None else list(output) if several else [output]
        for label in wanted or [output]:
            require_choice("output", label, choices)
        self.labels = [choices[choices.index(label)] for label in wanted]
        # A binary margin belongs to the positive class. The other class gets its mirror image.
        self.mirrored = np.array([label not in available for label in self.labels])
        self.positions = [available.index(k) if k in available else 0 for k in self.labels]

    @property
    def link(self) -> links.Link:
        """What is left to apply to the explained output."""
        if self.linked:
            return links.IDENTITY
        link, other = self.model.link, links.mirrored(self.model.link)
        if not self.mirrored.any() or link == other:
            return link
        return other if self.mirrored.all() else links.UNKNOWN

    @property
    def unit(self) -> str:
        """What the explained output is, in a word."""
        return self.link.unit(self.model.classifies)

    def classes(
        self, rows: pd.DataFrame, labels: Sequence[Hashable] | None
    ) -> tuple[Hashable, ...] | None:
        """The model's classes, the positive one last, or None if it is no classifier of one target.

        A function is a classifier if it returns probabilities for `rows`, and the target's distinct
        `labels`, where they are known, fit its outputs.
        """
        model, names = self.model, self.all_outputs if len(self.all_outputs) > 1 else [0, 1]
        is_function = model.is_function or (model.columns is None and model.replica is None)
        if model.classifies or model.task or not is_function:
            return None if model.multilabel else model.classes
        if labels is not None and len(labels) == len(names):
            if len(self.all_outputs) == 1 or set(labels) != set(names):
                names = columns.sorted_labels(labels)
        elif labels is not None and not set(labels) <= set(names):
            return None
        predicted = self.direct(rows, linked=True)
        in_range = ((predicted >= 0) & (predicted <= 1)).all()
        sum_to_one = predicted.shape[1] == 1 or np.allclose(predicted.sum(axis=1), 1, atol=1e-4)
        return tuple(names) if in_range and sum_to_one else None

    def select(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The model's columns, in its order."""
        return columns.select(frame, self.inputs)

    def predict(self, frame: pd.DataFrame) -> Floats:
        """The explained outputs, (rows, labels), by the model's own prediction."""
        return self.pick(self.call(self.explained_call, frame))

    @property
    def explained_call(self) -> Predict:
        """The model's own function for the explained scale."""
        calls = self.model.calls
        return calls.response if self.linked and calls.response else calls.raw

    def direct(self, frame: pd.DataFrame, linked: bool) -> Floats:
        """Every output, (rows, outputs), as the user's own call of the model would give it.

        A library may refuse dtypes that we can convert for it. Its prediction of the converted
        frame then stands in.
        """
        model, known, calls = self.model, self.convention.takes_directly, self.model.calls
        methods = calls.direct or calls
        direct, converted = methods.raw, calls.raw
        if linked and calls.response:
            direct, converted = methods.response or calls.response, calls.response
        if direct is converted or not len(frame):
            return self.call(converted, frame)
        if False in known.values() and known.get(self._kind(frame, linked)) is False:
            return self.call(converted, frame)
        try:
            outputs, refusal = self.call(direct, frame), ""
        except Exception as error:  # Each library refuses a frame with errors of its own.
            refusal = type(error).__name__
        if refusal:
            outputs = self.call(converted, frame)  # A bug of the model's is raised here.
            if self._kind(frame, linked) in known:
                warn(
                    f"This {model.kind} raises {refusal} for these rows, though not for others "
                    "like them. They are checked only against its prediction of converted values."
                )
        if (refusal or len(frame) > 1) and len(known) < _MOST_REMEMBERED:
            known.setdefault(self._kind(frame, linked), not refusal)
        return outputs

    def _kind(self, frame: pd.DataFrame, linked: bool) -> tuple[Any, ...]:
        return (linked, self.scale == "link", *self.select(frame).dtypes.tolist())

    def of_margins(self, margins: Floats, fast: bool = False) -> Floats:
        """The explained outputs of every margin, along the last axis. `fast` is as in `Link`."""
        link = self.compiled_link
        return self.pick(((fast and link.fast) or link)(margins) if link else margins)

    def pick(self, outputs: Floats) -> Floats:
        """From every output to the explained ones."""
        first, last = self.positions[0], self.positions[-1]
        in_a_row = self.positions == list(range(first, last + 1))  # Then nothing is copied.
        picked = outputs[..., first : last + 1] if in_a_row else outputs[..., self.positions]
        if not self.mirrored.any():
            return picked
        return np.where(self.mirrored, self.linked - picked, picked)

    def call(self, function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> Floats:
        """One of the model's own functions on a copy of its columns, checked: (rows, outputs).

        The rows keep their index, unless the first such call shows that its outputs then fall out
        of line, as those of a function that merges may.
        """
        index, known = frame.index, self.convention.takes_index
        if index.equals(pd.RangeIndex(len(frame))):
            return self._call(function, frame, keeps_index=False)
        if index.is_unique in known:
            return self._call(function, frame, known[index.is_unique])
        with suppress(OutputError):  # If the index is not the cause, the next call raises too.
            outputs = self._call(function, frame, keeps_index=True)
            if len(frame) > 1:
                known[index.is_unique] = True
            return outputs
        outputs = self._call(function, frame, keeps_index=False)
        known[index.is_unique] = False
        return outputs

    def _call(
        self, function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, keeps_index: bool
    ) -> Floats:
        given = self.select(frame)
        if not len(frame):
            return np.empty((0, len(self.all_outputs)))
        copy = given.copy()
        if not keeps_index:
            copy.index = pd.RangeIndex(len(frame))
        return self.checked(function(copy), len(frame), given)

    def checked(self, returned: Any, n_rows: int, given: pd.DataFrame | None = None) -> Floats:
        """What the model returned for so many rows, as finite numbers: (rows, outputs)."""
        shape = (n_rows, len(self.all_outputs))
        try:
            outputs = np.asarray(returned, dtype=np.float64)
        except (TypeError, ValueError):
            raise OutputError(
                f"{self.model.kind} must return numbers, such as a score or a probability, but its "
                f"{type(returned).__name__} holds other values. For a classifier's labels, return "
                "its probabilities, or pass the model itself."
            ) from None
        is_squeezed = outputs.ndim < 2 and 1 in shape and outputs.size == max(shape)
        if outputs.shape != shape and not is_squeezed:
            raise OutputError(
                f"{self.model.kind} returned shape {outputs.shape} for {n_rows} rows. It must "
                f"return one value a row, or one row of outputs a row: shape {shape}."
            )
        outputs = outputs.reshape(shape)
        if not np.isfinite(outputs).all():
            unusable = ~np.isfinite(outputs).all(axis=1)
            rows = pd.DataFrame() if given is None else given.iloc[np.flatnonzero(unusable)]
            gaps = rows.columns[rows.isna().any().to_numpy(bool)]
            cause = f", in which {listing(gaps)} may be missing" if len(gaps) else ""
            raise OutputError(
                f"{self.model.kind} returned NaN or infinity for {unusable.sum():,} of "
                f"{n_rows:,} rows{cause}. "
                "It must return a finite number for every row, also for rows that mix explained "
                "and background values."
            )
        return outputs
