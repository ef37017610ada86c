"""The numbers that are explained: a model's chosen outputs, on one scale, from named columns."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from shapframe._types import Floats
from shapframe.core import columns, links
from shapframe.errors import listing, require_choice
from shapframe.models.inputs import without_absent
from shapframe.models.model import Model

Scale = Literal["raw", "response", "probability", "link", "loss"]
Output = Hashable | Sequence[Hashable] | None
"""A class or target, several of them, or None for the default."""


class ModelOutput:
    """A model's outputs on a scale. `example` has rows to find the outputs with, if need be."""

    def __init__(
        self,
        model: Model,
        inputs: list[Hashable],
        scale: Scale,
        output: Output,
        example: pd.DataFrame,
    ) -> None:
        require_choice("scale", scale, get_args(Scale))
        if scale == "loss":
            raise ValueError("scale='loss' is for `explain`, with target=.")
        if scale == "probability" and not model.classifies:
            raise ValueError(
                f"scale='probability' is for classifiers, and {model.kind} is not one. "
                "Use scale='response' for its output after the link."
            )
        model = model.on_scale(scale)
        self.model, self.inputs, self.scale = without_absent(model, inputs), inputs, scale
        self.linked = scale not in ("raw", "link") and model.response is not None
        """Whether the explained output is not the margin."""
        self.compiled_link = model.link if self.linked and model.link != links.UNKNOWN else None
        """Our copy of the link, where one is to be applied and we know it."""
        self.all_outputs = list(model.outputs or self._find_outputs(example))
        self._choose(output)

    def _find_outputs(self, example: pd.DataFrame) -> list[Hashable]:
        example = self.select(example).iloc[:2]
        try:
            outputs: Any = self.model.raw(example.copy()) if len(example) else []
        except (KeyError, AttributeError) as error:
            error.add_note(f"{self.model.kind} is given only the columns {listing(self.inputs)}.")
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

    def select(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The model's columns, in its order."""
        return columns.select(frame, self.inputs)

    def predict(self, frame: pd.DataFrame) -> Floats:
        """The explained outputs, (rows, labels), by the model's own prediction."""
        if self.linked and self.model.response:
            return self.pick(self.call(self.model.response, frame))
        return self.pick(self.call(self.model.raw, frame))

    def direct(self, frame: pd.DataFrame, linked: bool) -> Floats:
        """Every output, (rows, outputs), as the user's own call of the model would give it."""
        model = self.model
        direct, converted = (model.direct_raw, model.raw)
        if linked and model.response:
            direct, converted = model.direct_response, model.response
        if direct is not None:
            with suppress(Exception):  # Each library refuses a frame with errors of its own.
                return self.call(direct, frame)
        return self.call(converted, frame)

    def of_margins(self, margins: Floats, fast: bool = False) -> Floats:
        """The explained outputs of every margin, along the last axis. `fast` is as in `Link`."""
        link = self.compiled_link
        return self.pick(((fast and link.fast) or link)(margins) if link else margins)

    def pick(self, outputs: Floats) -> Floats:
        """From every output to the explained ones."""
        every = self.positions == list(range(outputs.shape[-1]))
        picked = outputs if every else outputs[..., self.positions]
        if not self.mirrored.any():
            return picked
        return np.where(self.mirrored, self.linked - picked, picked)

    def call(self, function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> Floats:
        """One of the model's own functions on a copy of its columns, checked: (rows, outputs)."""
        if not frame.index.equals(pd.RangeIndex(len(frame))):
            with suppress(Exception):  # A function that merges may need a plain index.
                return self._call(function, frame)
        return self._call(function, frame.reset_index(drop=True))

    def _call(self, function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> Floats:
        shape = (len(frame), len(self.all_outputs))
        given = self.select(frame)
        if not len(frame):
            return np.empty(shape)
        returned = function(given.copy())
        try:
            outputs = np.asarray(returned, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{self.model.kind} must return numbers, such as a score or a probability: {error}"
            ) from None
        if outputs.shape not in (shape, *_squeezed(shape)):
            raise ValueError(
                f"{self.model.kind} returned shape {outputs.shape} for {len(frame)} rows. It must "
                f"return one value a row, or one row of outputs a row: shape {shape}."
            )
        outputs = outputs.reshape(shape)
        if not np.isfinite(outputs).all():
            row = int(np.argmin(np.isfinite(outputs).all(axis=1)))
            raise ValueError(
                f"{self.model.kind} returned NaN or infinity for {given.iloc[row].to_dict()}. "
                "It must return a finite number for every row, also for rows that mix explained "
                "and background values."
            )
        return outputs


def _squeezed(shape: tuple[int, int]) -> list[tuple[int, ...]]:
    """What is left of (rows, outputs) without a lone output, or without any axis of length 1."""
    return [tuple(size for size in shape if size != 1), *([shape[:1]] if shape[1] == 1 else [])]
