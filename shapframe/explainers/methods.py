"""What removing a feature means, and how the values are computed."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Integral

import pandas as pd

from shapframe.core.columns import repeated
from shapframe.errors import listing, require_choice

METHODS = ("interventional", "conditional", "path_dependent", "joint_marginal", "uniform")
CONDITIONERS = ("auto", "gaussian", "copula", "matching", "tree")
ALGORITHMS = ("auto", "tree", "linear", "exact", "permutation", "kernel")


@dataclass(frozen=True, eq=False)
class Method:
    """A method with options of its own. Those left as None come from `explain`.

    `method={"all": Method("interventional"), "young": Method("interventional", background=young)}`
    puts two backgrounds side by side.
    """

    name: str
    _: KW_ONLY
    background: pd.DataFrame | None = None
    algorithm: str | None = None
    scale: str | None = None
    tol: float | None = None
    budget: int | None = None
    seed: int | None = None
    conditioner: str | None = None
    """For "conditional": "gaussian", "copula", "matching" or "tree". By default, what suits."""

    def __post_init__(self) -> None:
        require_choice("method", self.name, METHODS)
        if self.algorithm is not None:
            require_choice("algorithm", self.algorithm, ALGORITHMS)
        if self.conditioner is not None:
            require_choice("conditioner", self.conditioner, CONDITIONERS)
            if self.name != "conditional":
                raise ValueError(f"A conditioner is for 'conditional', not for {self.name!r}.")
        if self.tol is not None and not self.tol >= 0:
            raise ValueError(f"tol must be 0 or more, not {self.tol}.")
        if self.budget is not None and not 1 <= self.budget < float("inf"):
            raise ValueError(f"budget must be a positive number of model rows, not {self.budget}.")
        if self.seed is not None and not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise ValueError(f"seed must be a whole number, 0 or more, not {self.seed!r}.")

    def over(self, defaults: "Method") -> "Method":
        """This method, with the options that it leaves open taken from another."""
        unset = [field.name for field in fields(self) if getattr(self, field.name) is None]
        return replace(self, **{name: getattr(defaults, name) for name in unset})


Methods = str | Method | Sequence[str | Method] | Mapping[str, str | Method]


def labelled(method: Methods) -> dict[str, Method]:
    """Every way of passing `method=`, as a dict from label to method."""
    if isinstance(method, Mapping):
        labels, given = [str(label) for label in method], list(method.values())
    else:
        given = [method] if isinstance(method, str | Method) else list(method)
        labels = [one.name if isinstance(one, Method) else one for one in given]
    if not given:
        raise ValueError(f"method is empty. Choose from {listing(METHODS)}.")
    if twice := repeated(labels):
        raise ValueError(f"method repeats {listing(twice)}. Pass a dict to give each its label.")
    methods = [one if isinstance(one, Method) else Method(one) for one in given]
    return dict(zip(labels, methods, strict=True))
