"""The options that the verbs share."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from shapframe.core.players import Groups
from shapframe.core.weights import Weights
from shapframe.errors import require_choice, require_count, require_type
from shapframe.models.offsets import Offset
from shapframe.models.output import Output, Scale
from shapframe.runtime.progress import Progress
from shapframe.runtime.threads import thread_count

MethodName = Literal["interventional", "conditional", "path_dependent", "joint_marginal", "uniform"]
Conditioner = Literal["auto", "gaussian", "copula", "matching", "tree"]
Algorithm = Literal[
    "auto", "tree", "linear", "quadrature", "exact", "permutation", "kernel", "surrogate"
]


@dataclass(frozen=True, eq=False)
class Options:
    """One method's options, checked. `explain` documents them. None stands for the default."""

    method: MethodName = "interventional"
    background: pd.DataFrame | None = None
    algorithm: Algorithm = "auto"
    scale: Scale = "raw"
    output: Output = None
    features: Sequence[Hashable] | None = None
    groups: Groups | None = None
    tol: float = 0.01
    budget: int | None = None
    seed: int = 0
    n_jobs: int | None = None
    progress: Progress = "auto"
    conditioner: Conditioner = "auto"
    weights: Weights = None
    """Of the background's rows. In a `Problem`, they are an array of positive numbers."""
    offset: Offset = None
    higher_is_worse: bool = False
    target: Hashable = None
    """The column of the explained rows whose loss is explained."""
    classes: Sequence[Hashable] | None = None
    """The target's labels, for the loss of a function. By default, those of the background."""

    def __post_init__(self) -> None:
        for name, default in _DEFAULTS.items():
            if (value := getattr(self, name)) is default:
                continue
            if value is None:
                object.__setattr__(self, name, default)
            elif name in _TYPES:
                require_type(name, value, *_TYPES[name])
            elif name in _CHOICES:
                require_choice(name, value, _CHOICES[name])
        if self.higher_is_worse not in (0, 1):
            raise ValueError(f"higher_is_worse takes True or False, not {self.higher_is_worse}.")
        require_count("seed", self.seed, 0)
        if self.n_jobs is not None:
            thread_count(self.n_jobs)
        if not self.tol >= 0:
            raise ValueError(f"tol must be 0 or more, not {self.tol}.")
        if self.budget is not None and not 1 <= self.budget < float("inf"):
            raise ValueError(f"budget must be a positive number of model rows, not {self.budget}.")


_DEFAULTS = {field.name: field.default for field in fields(Options)}
_CHOICES: dict[str, tuple[object, ...]] = {
    "scale": get_args(Scale),
    "progress": ("auto", True, False),
    "method": get_args(MethodName),
    "algorithm": get_args(Algorithm),
    "conditioner": get_args(Conditioner),
}
_TYPES: dict[str, tuple[Any, str]] = {
    "tol": (Real, "a number, such as 0.01"),
    "budget": (Real, "a number of model rows"),
    "n_jobs": (Integral, "a whole number of threads"),
    "higher_is_worse": (Integral | np.bool_, "True or False"),
    "groups": (Mapping | pd.Series, "a dict from each group's name to a list of its columns"),
    "target": (Hashable, "a column's name"),
}
