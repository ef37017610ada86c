"""What removing a feature means, and how the values are computed."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, get_args

import pandas as pd

from shapframe.core.boundary import to_pandas
from shapframe.core.columns import repeated
from shapframe.core.weights import Weights
from shapframe.errors import listing
from shapframe.games.options import Algorithm, Conditioner, MethodName, Options
from shapframe.models.output import Scale


@dataclass(frozen=True, eq=False)
class Method:
    """A method with options of its own. Those left as None come from `explain`.

    Parameters
    ----------
    name
        What removing a feature means. See `explain`.
    background, weights, algorithm, scale, tol, budget, seed
        As in `explain`, for this method alone.
    conditioner
        For "conditional": "gaussian", "copula", "matching" or "tree". By default, what suits.

    Examples
    --------
    Two backgrounds side by side:

    >>> import shapframe as sf
    >>> df = sf.make_credit(500, seed=0)
    >>> methods = {
    ...     "all": sf.Method("interventional", background=df),
    ...     "repaid": sf.Method("interventional", background=df[df.repaid == 1]),
    ... }
    >>> phi = df[:3].xai.explain(sf.true_logit, features=sf.LEGIT, method=methods)
    >>> phi.method.values.tolist()
    ['all', 'repaid']
    """

    name: MethodName
    _: KW_ONLY
    background: pd.DataFrame | None = None
    weights: Weights = None
    algorithm: Algorithm | None = None
    scale: Scale | None = None
    tol: float | None = None
    budget: int | None = None
    seed: int | None = None
    conditioner: Conditioner | None = None

    def __post_init__(self) -> None:
        for name in ("background", "weights"):
            object.__setattr__(self, name, to_pandas(getattr(self, name)))
        self.applied_to(Options())
        if self.conditioner is not None and self.name != "conditional":
            raise ValueError(f"A conditioner is for 'conditional', not for {self.name!r}.")

    def applied_to(self, options: Options) -> Options:
        """A verb's options, with those that this method sets in their place."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return replace(options, **{"method": given.pop("name", None)} | given)

    def over(self, defaults: "Method") -> "Method":
        """This method, with the options that it leaves open taken from another."""
        unset = [field.name for field in fields(self) if getattr(self, field.name) is None]
        return replace(self, **{name: getattr(defaults, name) for name in unset})


Methods = MethodName | Method | Sequence[MethodName | Method] | Mapping[str, MethodName | Method]


def labelled(method: Methods) -> dict[str, Method]:
    """Every way of passing `method=`, as a dict from label to method."""
    given: list[Any]
    if isinstance(method, Mapping):
        labels, given = [str(label) for label in method], list(method.values())
    else:
        given = [method] if isinstance(method, str | Method) else list(method)
        labels = [entry.name if isinstance(entry, Method) else entry for entry in given]
    if not given:
        raise ValueError(f"method is empty. Choose from {listing(get_args(MethodName))}.")
    if twice := repeated(labels):
        raise ValueError(f"method repeats {listing(twice)}. Pass a dict to give each its label.")
    methods = [entry if isinstance(entry, Method) else Method(entry) for entry in given]
    return dict(zip(labels, methods, strict=True))
