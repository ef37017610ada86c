"""What removing a feature means, and how the values are computed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, get_args

import pandas as pd

from shapframe.binding.bound import gathered_background, require_background
from shapframe.core.arguments import aligned
from shapframe.core.boundary import came_without_labels, takes_any_frame
from shapframe.core.columns import repeated
from shapframe.core.weights import Weights, weight_columns
from shapframe.errors import listing, require_type
from shapframe.games.options import Algorithm, Conditioner, MethodName, Options
from shapframe.models.model import Model
from shapframe.models.output import Scale

_NO_WEIGHTS_ON_PATHS = (
    "Path-dependent values take no background, and so no weights=: they follow the weights of "
    "training. Use method='interventional'."
)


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
        background, weights = _in_pandas(gathered_background(self.background), self.weights)
        object.__setattr__(self, "background", background)
        object.__setattr__(self, "weights", weights)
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


@takes_any_frame
def _in_pandas(background: pd.DataFrame | None, weights: Weights) -> tuple[Any, Weights]:
    """Weights are matched with polars rows now, while it is known that those have no labels."""
    is_converted = isinstance(background, pd.DataFrame) and came_without_labels(background.index)
    if background is not None and is_converted and isinstance(weights, pd.Series):
        weights = aligned(weights, background.index, "weight")
    return background, weights


Methods = MethodName | Method | Sequence[MethodName | Method] | Mapping[str, MethodName | Method]


def labelled(method: Methods) -> dict[str, Method]:
    """Every way of passing `method=`, as a dict from label to method."""
    given: list[Any]
    if isinstance(method, Mapping):
        labels, given = [str(label) for label in method], list(method.values())
    else:
        require_type("method", method, str | Method | Iterable, "a name, a Method, or several")
        given = [method] if isinstance(method, str | Method) else list(method)
        labels = [entry.name if isinstance(entry, Method) else entry for entry in given]
    if not given:
        raise ValueError(f"method is empty. Choose from {listing(get_args(MethodName))}.")
    if twice := repeated(labels):
        raise ValueError(f"method repeats {listing(twice)}. Pass a dict to give each its label.")
    methods = [entry if isinstance(entry, Method) else Method(entry) for entry in given]
    return dict(zip(labels, methods, strict=True))


def options_by_method(model: Model, options: Options, method: Methods | None) -> dict[str, Options]:
    """Each method's options under its label, with the model's own defaults filled in."""
    if method is None:
        lacking = options.background is None and model.background is None
        on_paths = lacking and options.scale != "loss" and model.on_scale(options.scale).has_paths
        method = "path_dependent" if on_paths else "interventional"
    methods = labelled(method)
    for entry in methods.values():
        _require_rows_for_weights(options, entry)
    if options.background is None:
        options = replace(options, background=model.background)
    by_method = {
        label: _with_checked_background(model, entry.applied_to(options))
        for label, entry in methods.items()
    }
    if options.target is not None and all(o.scale != "loss" for o in by_method.values()):
        raise ValueError("target= is for scale='loss'.")
    if options.weights is not None and first_background(by_method) is None:
        raise ValueError(_NO_WEIGHTS_ON_PATHS)
    return by_method


def _require_rows_for_weights(options: Options, method: Method) -> None:
    """Refuse weights that would go unused, or be matched with rows that they were not made for."""
    if method.name == "path_dependent" and method.weights is not None and options.offset is None:
        raise ValueError(_NO_WEIGHTS_ON_PATHS)
    if options.weights is None and method.weights is None:
        return
    merged = method.applied_to(options)
    if merged.weights is not None and merged.background is None:
        raise ValueError("weights= are those of the background's rows. Pass background= too.")
    if options.weights is None or method.weights is not None or options.background is None:
        return
    by_label = isinstance(options.weights, pd.Series) or weight_columns(
        options.background, options.weights
    )
    if merged.background is not options.background and not by_label:
        raise ValueError(
            "A method has a background of its own, which an array of weights for another cannot "
            "serve. Give that Method its weights=, or name a column."
        )


def _with_checked_background(model: Model, options: Options) -> Options:
    if options.scale == "loss" and options.target is None:
        raise ValueError("scale='loss' is for `explain`, and needs target=, each row's outcome.")
    if options.scale == "loss" and options.method == "path_dependent":
        raise ValueError("A loss has no path-dependent values. Use method='interventional'.")
    on_paths = options.method == "path_dependent"
    if (on_paths or options.background is None) and model.on_scale(options.scale).lacks_covers:
        raise ValueError(
            f"This {model.kind} needs a background. Its trees do not record how many training rows "
            "reached each node, so it has no path-dependent values. Pass background=, a frame of "
            f"reference rows such as the training data{', and another method=' * on_paths}."
        )
    if on_paths:
        if options.offset is None:
            return replace(options, background=None, weights=None)
        if options.background is None or not model.on_scale(options.scale).has_paths:
            raise ValueError(
                "An offset is compared with its values in a background, and path-dependent values "
                "are those of trees alone. Pass background=, with the offset's column, and for "
                "other models method='interventional'."
            )
    if options.background is None:
        raise ValueError(
            f"method={options.method!r} needs a background: pass background=, a frame of reference "
            "rows such as the training data."
        )
    require_background(options.background)
    return options


def first_background(by_method: dict[str, Options]) -> pd.DataFrame | None:
    backgrounds = (options.background for options in by_method.values())
    return next((frame for frame in backgrounds if frame is not None), None)
