"""What a fitted encoder holds. A label or number that it treats specially is stored somewhere."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Floats

_LIBRARIES = {"sklearn", "imblearn", "category_encoders", "optbinning", "interpret"}
_LIBRARIES |= {"pandas", "patsy", "formulaic", "statsmodels", "shapframe"}
_NUMERAL = re.compile(r"[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?")
_OPEN_ENDED = ("Vectorizer", "Hash", "Similarity")
"""Parts of the names of steps that read a label's text, which no table can stand for."""


@dataclass(frozen=True, eq=False)
class Contents:
    texts: list[str]
    numbers: Floats
    steps: list[str]
    """The names of its transformers."""
    opaque_steps: list[str]
    """Those whose behaviour their stored values do not settle, such as the user's own code."""
    hides_labels: bool
    """Whether it may know labels that it does not store, as CatBoost or a formula's code may."""

    @classmethod
    def of(cls, encoder: object) -> "Contents":
        parts = list(_reachable(encoder))
        scalars = [
            part for part in parts if isinstance(part, int | float | np.integer | np.floating)
        ]
        texts = sorted({str(part) for part in parts if isinstance(part, str)})
        written = [float(number) for text in texts for number in _NUMERAL.findall(text)]
        scalars += [*written, *(-number for number in written)]  # As in a formula.
        vectors = [p for p in parts if isinstance(p, np.ndarray) and p.dtype.kind in "iuf"]
        numbers = np.concatenate([np.array(scalars, float), *(v for v in vectors if v.ndim == 1)])
        steps = [part for part in parts if hasattr(type(part), "fit_transform") or _is_step(part)]
        return cls(
            texts,
            np.unique(numbers[np.isfinite(numbers)]),
            sorted({type(step).__name__ for step in steps}),
            sorted({type(step).__name__ for step in steps if _is_opaque(step)}),
            any(map(_hides_labels, parts)),
        )


def _hides_labels(part: object) -> bool:
    module = type(part).__module__
    if ".adapters.catboost." in module:
        return bool(getattr(part, "labels", ()))
    return module.startswith(("patsy.", "formulaic."))


def _is_step(part: object) -> bool:
    return hasattr(type(part), "transform") and hasattr(type(part), "fit")


def _is_opaque(step: Any) -> bool:
    kind = type(step)
    if kind.__name__ == "FunctionTransformer":
        # Histogram boosting passes its numeric columns through `check_array`.
        checks = getattr(getattr(step.func, "func", None), "__name__", "") == "check_array"
        return not (step.func is None or isinstance(step.func, np.ufunc) or checks)
    foreign = kind.__module__.partition(".")[0] not in _LIBRARIES
    return foreign or any(word in kind.__name__ for word in _OPEN_ENDED)


def _reachable(root: object) -> Iterator[Any]:
    seen, pending = {}, [root]
    while pending:
        if id(part := pending.pop()) not in seen:
            seen[id(part)] = part
            yield part
            pending.extend(_parts_of(part))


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
            return [np.asarray(whole)]
    # A formula keeps the variables of the code that wrote it.
    is_scope = type(whole).__name__ in ("EvalEnvironment", "LayeredMapping")
    return [] if is_scope else list(getattr(whole, "__dict__", {}).values())
