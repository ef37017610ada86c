"""The labels and numbers that an encoder treats specially, and the columns that they belong to.

Each such value is stored somewhere in the encoder. A fitted step stores values of its own input,
which earlier steps may have scaled, so a `StepWatcher` shows what each step is given.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from copy import copy, deepcopy
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from shapframe._types import Floats
from shapframe.errors import listing
from shapframe.models.preprocessing import OpenEndedStep
from shapframe.storage.encoders import NotPortableError

_LIBRARIES = {"sklearn", "imblearn", "category_encoders", "optbinning", "interpret"}
_LIBRARIES |= {"pandas", "patsy", "formulaic", "statsmodels", "shapframe"}
_GRAPHS = ("shapframe.models.adapters.onnx", "shapframe.models.adapters.pyspark")
"""The adapters whose encoders compute a library's steps themselves."""
_OPEN_ENDED = ("Vectorizer", "Hash", "Similarity")
"""Parts of the names of steps that read a label's text, which no table can stand for."""
_BY_INPUT = ["categories_", "bin_edges_", "statistics_"]
_BY_INPUT += ["mean_", "center_", "data_min_", "data_max_"]
"""Where scikit-learn's steps keep, for each input, the values that they look up or map to 0."""
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_NUMERAL = re.compile(r"[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?")
_QUOTED = re.compile(r"""(['"])(.*?)\1""")


class StoredValues(NamedTuple):
    texts: frozenset[str]
    numbers: Floats

    @classmethod
    def among(cls, parts: list[Any]) -> "StoredValues":
        """The texts and finite numbers among some objects, also those written in a formula."""
        texts = {str(part) for part in parts if isinstance(part, str)}
        written = [float(number) for text in texts for number in _NUMERAL.findall(text)]
        scalars = [part for part in parts if isinstance(part, _NUMBERS)]
        numbers = np.array([*scalars, *written, *(-number for number in written)], float)
        return cls(frozenset(texts), np.unique(numbers[np.isfinite(numbers)]))


class StepInput(NamedTuple):
    """One of the columns that a fitted step is given."""

    step: int
    position: int
    stored: StoredValues
    powers: list[float]
    """The exponent that a `PowerTransformer` has for it."""
    is_looked_up: bool
    """Whether the step finds its values among known labels."""
    treatment: Hashable
    """It is equal for inputs of which the step takes and refuses the same new or missing values."""


class StepWatcher:
    """An encoder's fitted steps, with a copy of the encoder in which they record their inputs."""

    def __init__(self, encode: Callable[[pd.DataFrame], Any], valid_row: pd.DataFrame) -> None:
        parts = _reachable(encode, _is_step)
        self.steps = list(filter(_is_step, parts))
        opaque = {type(step).__name__ for step in self.steps if _is_opaque(step)}
        if opaque := opaque | {part.name for part in parts if isinstance(part, OpenEndedStep)}:
            raise NotPortableError(f"the step {listing(sorted(opaque))}")
        modules = {type(part).__module__.partition(".")[0] for part in parts}
        self.has_formula = not modules.isdisjoint(("patsy", "formulaic"))
        is_graph = any(type(part).__module__.startswith(_GRAPHS) for part in parts)
        self.columns_differ = self.has_formula or is_graph
        """Whether each column may be treated in its own way, which no fitted step shows."""
        self.hides_labels = self.has_formula or any(map(_hashes_labels, parts))
        """Whether it may know labels that it does not store, as CatBoost and formulas may."""

        self._valid: dict[int, Any] = {}
        self._recorded: dict[int, list[NDArray[Any]]] = {}
        self.has_failed = False
        """Whether a step has refused the last frame for a reason other than an unknown label."""
        twins = {id(step): copy(step) for step in self.steps}
        for number, step in enumerate(self.steps):
            twins[id(step)].transform = partial(self._transform, number)
        self._encode = deepcopy(encode, twins) if self.steps else encode
        widths = {number: given.shape[1] for number, given in self(valid_row).items()}
        self.inputs = [x for n, width in widths.items() for x in _inputs(n, self.steps[n], width)]

        unwatched = [step for number, step in enumerate(self.steps) if number not in widths]
        parts += _with_vectors(_reachable([s for s in unwatched if type(s).__name__[0] != "_"]))
        if self.has_formula:
            codes = [part for part in parts if isinstance(part, str)]
            parts = _with_vectors(parts) + [m[1] for code in codes for m in _QUOTED.findall(code)]
        self.elsewhere = StoredValues.among(parts)
        """The values that belong to no step's input, and so may belong to any column."""

    def __call__(self, frame: pd.DataFrame) -> dict[int, NDArray[Any]]:
        """What each step is given for this frame, (rows, inputs), by the step's number."""
        self._recorded, self.has_failed = {}, False
        with suppress(Exception):  # The steps have run by the time that the model refuses a value.
            self._encode(frame)
        # A step may be called block by block, or again with other dtypes.
        return {n: np.vstack(blocks)[-len(frame) :] for n, blocks in self._recorded.items()}

    def _transform(self, number: int, data: Any) -> Any:
        """If the step refuses its input it is given valid rows, so that the other steps run."""
        step = self.steps[number]
        if sparse.issparse(data):
            return step.transform(data)
        self._recorded.setdefault(number, []).append(np.array(data).reshape(len(data), -1))
        if number not in self._valid:
            given, transformed = deepcopy(data), step.transform(data)
            self._valid[number] = given
            return transformed
        with suppress(Exception):  # Each library refuses a value with errors of its own.
            return step.transform(data)
        self.has_failed |= not hasattr(step, "handle_unknown")
        valid, first = self._valid[number], [0] * len(data)
        is_pandas = isinstance(valid, pd.DataFrame | pd.Series)
        return step.transform(valid.iloc[first].set_axis(data.index) if is_pandas else valid[first])


def _inputs(number: int, step: Any, width: int) -> Iterator[StepInput]:
    is_sklearn = type(step).__module__.startswith("sklearn.")
    whole = None if is_sklearn else StoredValues.among(_with_vectors(_reachable(step)))
    names = getattr(step, "feature_names_in_", range(width))
    kept = step.get_support() if is_sklearn and hasattr(step, "get_support") else [True] * width
    for i in range(width):
        fitted = [getattr(step, name, None) for name in _BY_INPUT if is_sklearn]
        values = [value for each in fitted if each is not None for value in np.ravel(each[i])]
        blanks = frozenset(type(value) for value in values if pd.isna(value) is True)
        values += [getattr(step, name, None) for name in ("missing_values", "threshold")]
        is_encoded = i < len(names) and names[i] in (getattr(step, "cols", None) or ())
        # A MissingIndicator may refuse a gap in each column that had none in training.
        is_singular = getattr(step, "error_on_new", False) and i in step.features_
        yield StepInput(
            number,
            i,
            whole or StoredValues.among(values),
            [float(step.lambdas_[i])] if hasattr(step, "lambdas_") else [],
            is_encoded or hasattr(step, "categories_"),
            (number, blanks, bool(kept[i]), is_encoded, is_singular),
        )


def _hashes_labels(part: object) -> bool:
    return "adapters.catboost" in type(part).__module__ and bool(getattr(part, "labels", ()))


def _is_step(part: object) -> bool:
    """Whether it is a transformer, other than one of scikit-learn's that only holds others."""
    holds_others = any(hasattr(part, n) for n in ("steps", "transformers", "transformer_list"))
    is_transformer = hasattr(type(part), "transform") and hasattr(type(part), "fit")
    return is_transformer and not (holds_others and _is_known(part))


def _is_known(step: object) -> bool:
    return type(step).__module__.partition(".")[0] in _LIBRARIES


def _is_opaque(step: Any) -> bool:
    """Whether its stored values do not settle what it does, as with the user's own code."""
    name = type(step).__name__
    if name == "FunctionTransformer":
        # Histogram boosting passes its numeric columns through `check_array`.
        checks = getattr(getattr(step.func, "func", None), "__name__", "") == "check_array"
        return not (step.func is None or isinstance(step.func, np.ufunc) or checks)
    return not _is_known(step) or any(word in name for word in _OPEN_ENDED)


def _with_vectors(parts: list[Any]) -> list[Any]:
    """The parts, and the entries of those that are vectors of numbers."""
    vectors = (p for p in parts if isinstance(p, np.ndarray) and p.ndim == 1)
    return parts + [x for vector in vectors if vector.dtype.kind in "iuf" for x in vector.tolist()]


def _reachable(root: object, is_end: Callable[[Any], bool] = lambda _: False) -> list[Any]:
    """Every object that the root holds, at any depth, without looking inside the ends."""
    seen, pending = {}, [root]
    while pending:
        if id(part := pending.pop()) not in seen:
            seen[id(part)] = part
            pending.extend([] if is_end(part) else _parts_of(part))
    return list(seen.values())


def _parts_of(whole: Any) -> list[Any]:
    match whole:
        case type() | ModuleType() | FunctionType():
            return []
        case dict():
            return [] if "__builtins__" in whole else [*whole, *whole.values()]
        case list() | tuple() | set() | frozenset():
            return list(whole)
        case partial():
            return [whole.func, whole.args, whole.keywords]
        case MethodType():
            return [whole.__self__]
        case np.ndarray():
            return whole.ravel().tolist() if whole.dtype.kind in "OU" else []
        case pd.DataFrame():
            return [whole.index]
        case pd.Series():
            return [whole.index, whole.to_numpy()]
        case pd.Index() | pd.api.extensions.ExtensionArray():
            return [np.asarray(whole, dtype=object)]
    # A formula keeps the variables of the code that wrote it.
    is_scope = type(whole).__name__ in ("EvalEnvironment", "LayeredMapping")
    return [] if is_scope else list(getattr(whole, "__dict__", {}).values())
