"""Run a graph through onnxruntime, as a function of a frame."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shapframe._types import Floats
from shapframe.errors import FileFormatError, import_extra
from shapframe.models.adapters.onnx.inputs import Input, fixed_batch
from shapframe.runtime.threads import spans

Tensors = Mapping[str, NDArray[Any]]
_NOISE = re.compile(
    r"^\[ONNXRuntimeError] : \d+ : \w+ : |\S+\.(cc|h):\d+ [^(]*\(.*?\)( const)? (\[with .*?])?"
)
"""onnxruntime's messages have a status code, and a place in its source."""
_FATAL = 4
"""At this level onnxruntime does not print the errors that it raises."""


class RefusedRowsError(ValueError):
    """A graph that onnxruntime has loaded fails on the rows that it is given."""


@dataclass(eq=False)
class Session:
    """Some outputs of a graph. It is pickled as its bytes, and loaded on first use."""

    content: bytes | None
    outputs: Sequence[str]
    inputs: Sequence[Input] = ()
    loaded: Any = None
    """The `InferenceSession`, which may be the user's own."""

    def __getstate__(self) -> dict[str, Any]:
        if self.content is None:
            raise TypeError(
                "An InferenceSession cannot be pickled, and the model of this one cannot be read "
                "again. Pass the path of the ONNX file instead."
            )
        return vars(self) | {"loaded": None}

    def load(self) -> Any:
        """It runs on the calling thread alone, and so keeps within any limit on threads."""
        if self.loaded is None:
            onnxruntime = import_extra("onnxruntime", "onnx")
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            options.log_severity_level = _FATAL
            options.add_session_config_entry("session.load_model_format", "ONNX")
            try:
                self.loaded = onnxruntime.InferenceSession(
                    self.content, options, ["CPUExecutionProvider"], enable_fallback=False
                )
            except Exception as error:  # Its errors have no other base.
                raise FileFormatError(
                    f"onnxruntime {onnxruntime.__version__} cannot load this ONNX model, which is "
                    f"damaged or unsupported: {_cause(error)}"
                ) from None
        return self.loaded

    def run(self, tensors: Tensors) -> list[Any]:
        session = self.load()
        try:
            return session.run(list(self.outputs), dict(tensors))
        except Exception as error:  # Its errors have no other base.
            raise RefusedRowsError(
                f"This ONNX model fails on these rows: {_cause(error)}"
            ) from None

    def batches(self, frame: pd.DataFrame) -> Iterator[list[Any]]:
        """Yield the outputs of each batch. A fixed one is filled up with copies of its rows."""
        tables, size = (
            [entry(frame) for entry in self.inputs],
            fixed_batch(self.inputs) or len(frame),
        )
        for rows in spans(len(frame), size):
            taken = rows if rows.stop - rows.start == size else np.resize(np.r_[rows], size)
            pairs = zip(self.inputs, tables, strict=True)
            yield self.run(
                {entry.name: table[taken].reshape(entry.shape) for entry, table in pairs}
            )

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """Return the outputs side by side, (rows, numbers)."""
        size = fixed_batch(self.inputs) or len(frame)
        blocks = [[_matrix(output, size) for output in batch] for batch in self.batches(frame)]
        return np.block(blocks)[: len(frame)]


def _matrix(output: Any, n_rows: int) -> Floats:
    """A sequence has a mapping from class to score for each row, or a tensor for each target."""
    if isinstance(output, list) and isinstance(output[0], dict):
        output = [list(scores.values()) for scores in output]
    elif isinstance(output, list):
        return np.hstack([_matrix(part, n_rows) for part in output])
    if np.asarray(output).dtype.kind in "OU":
        raise FileFormatError("This ONNX model returns only text, and no score to explain.")
    numbers = np.asarray(output, dtype=np.float64)
    if not numbers.size or numbers.size % n_rows:
        raise RefusedRowsError(
            f"This ONNX model returns shape {numbers.shape} for {n_rows} rows. It must return the "
            "same number of values for each row."
        )
    if numbers.ndim == 3 and numbers.shape[0] != n_rows == numbers.shape[1]:
        numbers = numbers.swapaxes(0, 1)  # A classifier of several targets has those first.
    return numbers.reshape(n_rows, -1)


def _cause(error: Exception) -> str:
    return " ".join(_NOISE.sub("", str(error)).split())[:400]
