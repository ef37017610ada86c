"""The original column behind each column that a Pipeline derives, known from its structure."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.models.adapters.sklearn.classes import active_steps, is_a, is_known
from shapframe.models.adapters.sklearn.names import fitted_columns, is_binning

# Listed by name: `OneToOneFeatureMixin` is about names only, and `Normalizer` has it too.
_COLUMNWISE = (
    "Binarizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
)


class UntraceableError(Exception):
    """A step may mix columns. The message names it, as a `Model.unsupported_reason`."""

    def __init__(self, step: object) -> None:
        super().__init__(f"a step that may mix columns ({type(step).__name__})")


def input_columns(step: Any) -> tuple[Hashable, ...] | int | None:
    """The names that a step was fitted on, else their count, else None."""
    if is_a(step, "Pipeline"):
        return next(map(input_columns, active_steps(step.steps)), None)
    if is_a(step, "FeatureUnion"):
        known = map(input_columns, active_steps(step.transformer_list))
        return next((names for names in known if names is not None), None)
    return fitted_columns(step)


def first_step(step: Any) -> Any:
    """The step that is handed the input, inside any Pipelines and unions."""
    if is_a(step, "Pipeline", "FeatureUnion"):
        members = step.steps if is_a(step, "Pipeline") else step.transformer_list
        return next(map(first_step, active_steps(members)), step)
    return step


def dropped_columns(step: Any) -> frozenset[int]:
    """The positions of the named columns that a first step can do without."""
    while is_a(step, "Pipeline") and (steps := active_steps(step.steps)):
        step = steps[0]
    if not (is_a(step, "ColumnTransformer") and hasattr(step, "feature_names_in_")):
        return frozenset()
    read = [
        position
        for name, member, _ in step.transformers_
        if not (isinstance(member, str) and member == "drop")
        for position in step._transformer_to_input_indices[name]
    ]
    return frozenset(range(step.n_features_in_)).difference(read)


def known_levels(steps: Sequence[Any], positions: Sequence[int]) -> dict[int, list[Hashable]]:
    """The labels that an encoder has learned, for the columns that reach it unchanged."""
    if not steps:
        return {}
    step, *later = steps
    if is_a(step, "Pipeline"):
        return known_levels(active_steps(step.steps), positions)
    if is_a(step, "SimpleImputer") and not pd.isna(step.statistics_).any():
        return known_levels(later, positions)
    if is_a(step, "ColumnTransformer"):
        inputs = step._transformer_to_input_indices
        return {
            position: labels
            for name, member, _ in step.transformers_
            if len(inputs[name])
            for position, labels in known_levels(
                [member], [positions[i] for i in inputs[name]]
            ).items()
        }
    if is_a(step, "_BaseEncoder"):
        pairs = zip(positions, step.categories_, strict=False)  # An imputer may add indicators.
        return {position: labels[~pd.isna(labels)].tolist() for position, labels in pairs}
    return {}


def count(names: tuple[Hashable, ...] | int | None) -> int | None:
    """How many columns that is."""
    return len(names) if isinstance(names, tuple) else names


def trace(steps: Sequence[Any], sources: Ints, width: int | None) -> Ints:
    """The source of each column after the steps, given that of each column before them.

    `width` is the number of columns that come out, if what follows has recorded it.
    """
    if width is not None and len(np.unique(sources)) == 1:
        return np.full(width, sources[0])
    widths = [*(count(input_columns(step)) for step in steps[1:]), width]
    for earlier, step in pairwise(steps):
        _require_order(step, partial(_names_out, earlier))
    for step, expected in zip(steps, widths[: len(steps)], strict=True):
        sources = _trace_step(step, sources, expected)
        if expected not in (None, len(sources)):
            raise UntraceableError(step)
    return sources


def _trace_step(step: Any, sources: Ints, width: int | None) -> Ints:
    # A subclass could change anything, and no check of predictions would reveal a wrong source.
    traced = None
    if is_known(type(step)):
        traced = _by_structure(step, sources, width)
    elif is_binning(step) and len(step.variable_names) == len(sources):
        traced = sources[step.get_support()]
    elif type(step).__module__.startswith("category_encoders."):
        traced = _category_encoder(step, sources)
    if traced is not None:
        return traced
    if len(np.unique(sources)) == 1 and (width := width or len(_names_out(step))):
        return np.full(width, sources[0])
    raise UntraceableError(step)


def _names_out(step: Any) -> list[Hashable]:
    try:
        return list(step.get_feature_names_out())
    except (AttributeError, TypeError, ValueError):
        return []


def _require_order(step: Any, given: Callable[[], list[Hashable]]) -> None:
    """A `BinningProcess` does not record the order of its input. We take it to be its own."""
    if is_binning(first := first_step(step)):
        names, variables = given(), list(first.variable_names)
        if names != variables and set(names) == set(variables):
            raise UntraceableError(first)


def _category_encoder(step: Any, sources: Ints) -> Ints | None:
    """By name: a column keeps its own, or gives way to several that start with it."""
    names, derived = list(getattr(step, "feature_names_in_", [])), _names_out(step)
    mixes = type(step).__module__.endswith((".hashing", ".wrapper"))
    if mixes or getattr(step, "composite_cols", None) or len(names) != len(sources) or not derived:
        return None
    mapping = getattr(step, "mapping", None)
    origin = {
        name: entry["col"]
        for entry in (mapping if isinstance(mapping, list) else [])
        if isinstance(entry, dict) and isinstance(entry.get("mapping"), pd.DataFrame)
        for name in entry["mapping"].columns
    }
    keeps_names = not origin and set(derived) <= set(names)
    origin |= {name: name for name in names if keeps_names or name not in step.cols}
    for name in set(derived).difference(origin):
        stems = [column for column in step.cols if str(name).startswith(f"{column}_")]
        if len(stems) != 1:
            return None
        origin[name] = stems[0]
    return sources[[names.index(origin[name]) for name in derived]]


def _by_structure(step: Any, sources: Ints, width: int | None) -> Ints | None:
    if is_a(step, "Pipeline"):
        return trace(active_steps(step.steps), sources, width)
    if is_a(step, "ColumnTransformer"):
        return _column_transformer(step, sources)
    if is_a(step, "FeatureUnion"):
        members = [member for member in step.transformer_list if member[1] != "drop"]
        names = input_columns(step)
        for _, member in members:
            _require_order(member, partial(list, names if isinstance(names, tuple) else ()))
        return np.concatenate([trace(active_steps([member]), sources, None) for member in members])
    if is_a(step, "SelectorMixin"):
        return sources[step.get_support()]
    if is_a(step, "MissingIndicator"):
        return sources[step.features_]
    if is_a(step, "SimpleImputer"):
        filled = sources[~pd.isna(step.statistics_) | step.keep_empty_features]
        return np.append(filled, sources[step.indicator_.features_]) if step.indicator_ else filled
    copies = _columns_per_input(step)
    return None if copies is None else np.repeat(sources, copies)


def _column_transformer(step: Any, sources: Ints) -> Ints:
    traced = np.empty(max(span.stop for span in step.output_indices_.values()), dtype=np.int64)
    for name, member, _ in step.transformers_:
        span = step.output_indices_[name]
        if width := span.stop - span.start:
            inputs = step._transformer_to_input_indices[name]
            if hasattr(step, "feature_names_in_"):
                _require_order(member, step.feature_names_in_[inputs].tolist)
            input_sources = sources[inputs]
            traced[span] = trace(active_steps([(name, member)]), input_sources, width)
    return traced


def _columns_per_input(step: Any) -> int | Sequence[int] | None:
    """For a step that expands each column in turn, into how many."""
    if is_a(step, *_COLUMNWISE):
        return 1
    if is_a(step, "FunctionTransformer"):
        return 1 if _is_elementwise(step) else None
    if is_a(step, "OneHotEncoder"):
        return step._n_features_outs
    if is_a(step, "TargetEncoder"):
        return len(step.classes_) if step.target_type_ == "multiclass" else 1
    if is_a(step, "KBinsDiscretizer"):
        return 1 if step.encode == "ordinal" else step.n_bins_
    if is_a(step, "SplineTransformer"):
        return step.n_features_out_ // step.n_features_in_
    return None


def _is_elementwise(step: Any) -> bool:
    """Whether a `FunctionTransformer` holds no function, or one such as `np.log1p`."""
    function = step.func
    simple = isinstance(function, np.ufunc) and (function.nin, function.nout) == (1, 1)
    return function is None or (simple and function.signature is None and not step.kw_args)
