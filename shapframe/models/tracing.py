"""Follow columns through preprocessing steps, by what is known of each step's structure.

`trace` finds the original column behind each derived one, and `known_levels` the labels that the
steps have learned for an original column. What comes from any other step is left to
`games.tracing`, which tries values on it.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from shapframe._types import Ints
from shapframe.models import estimators
from shapframe.models.estimators import active_steps, fitted_columns, inner_steps, is_a, is_binning

Levels = Mapping[int, Sequence[Hashable]]
"""Known labels, by the position of their column."""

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
UNKNOWN = -1
"""The source of a column that a step may have mixed."""


class _UntraceableError(Exception):
    """A step may mix columns, and it is not known how many it returns."""


def trace(steps: Sequence[Any], sources: Ints, width: int | None) -> Ints | None:
    """The source of each column after the steps, given that of each column before them.

    `width` is the number of columns that come out, if what follows has recorded it. The answer is
    None if that number is not known.
    """
    try:
        return _trace(steps, sources, width)
    except _UntraceableError:
        return None


def _trace(steps: Sequence[Any], sources: Ints, width: int | None) -> Ints:
    if width is not None and len(np.unique(sources)) == 1:
        return np.full(width, sources[0])
    widths = [*(estimators.count(fitted_columns(step)) for step in steps[1:]), width]
    try:
        for earlier, step in pairwise(steps):
            _require_order(step, partial(names_out, earlier))
        for step, expected in zip(steps, widths[: len(steps)], strict=True):
            sources = _trace_step(step, sources, expected)
            if expected not in (None, len(sources)):
                raise _UntraceableError
    except _UntraceableError:
        if width is None:
            raise
        return np.full(width, UNKNOWN)
    return sources


def dropped_columns(step: Any) -> frozenset[int]:
    """The positions of the named columns that a first step can do without."""
    while is_a(step, "Pipeline") and (steps := inner_steps(step)):
        step = steps[0]
    if not (is_a(step, "ColumnTransformer") and hasattr(step, "feature_names_in_")):
        return frozenset()
    used = [
        position
        for name, member, _ in step.transformers_
        if not (isinstance(member, str) and member == "drop")
        for position in step._transformer_to_input_indices[name]
    ]
    return frozenset(range(step.n_features_in_)).difference(used)


def known_levels(steps: Sequence[Any], later: Levels) -> Levels:
    """The labels of the steps' input columns, where those reach an encoder unchanged.

    `later` has the labels that whatever follows the steps knows for their output columns.
    """
    for step in reversed(steps):
        later = _levels_before(step, later)
    return later


def merged_levels(pairs: Iterable[tuple[int, Iterable[Hashable]]]) -> Levels:
    """All the labels that any pair has for a column. A missing value is no label."""
    levels: dict[int, dict[Hashable, None]] = {}
    for position, labels in pairs:
        present = pd.Series(list(labels), dtype=object).dropna().tolist()
        levels.setdefault(int(position), {}).update(dict.fromkeys(present))
    return {position: list(labels) for position, labels in levels.items()}


def _levels_before(step: Any, later: Levels) -> Levels:
    if is_a(step, "Pipeline"):
        return known_levels(inner_steps(step), later)
    if is_a(step, "ColumnTransformer"):
        pairs = []
        for member, inputs, span in _branches(step):
            part = {i - span.start: later[i] for i in later if span.start <= i < span.stop}
            pairs += [(inputs[i], labels) for i, labels in known_levels(member, part).items()]
        return merged_levels(pairs)
    if is_a(step, "FeatureUnion"):
        members = inner_steps(step)
        return merged_levels(pair for m in members for pair in _levels_before(m, {}).items())
    if is_a(step, "_BaseEncoder"):
        return merged_levels(enumerate(categories.tolist() for categories in step.categories_))
    if is_a(step, "FunctionTransformer") and step.func is None:
        return later
    if is_a(step, "SimpleImputer", "SelectorMixin"):
        # An imputer knows one more label, such as "?", if that is how it is told of a gap.
        kept, gap = _kept_columns(step), getattr(step, "missing_values", None)
        return merged_levels((kept[i], [*later[i], gap]) for i in later if i < len(kept))
    if is_binning(step):
        variables = {i: step.get_binned_variable(n) for i, n in enumerate(step.variable_names)}
        return merged_levels(
            (i, labels)
            for i, variable in variables.items()
            if getattr(variable, "dtype", "") == "categorical" and not step.special_codes
            for labels in variable.splits
        )
    return _category_encoder_levels(step) if _is_category_encoder(step) else {}


def _trace_step(step: Any, sources: Ints, width: int | None) -> Ints:
    # A subclass could change anything, and no check of predictions would reveal a wrong source.
    traced = None
    if estimators.is_builtin(type(step)):
        traced = _trace_builtin(step, sources, width)
    elif is_binning(step) and len(step.variable_names) == len(sources):
        traced = sources[step.get_support()]
    elif _is_category_encoder(step):
        traced = _trace_category_encoder(step, sources)
    if traced is not None:
        return traced
    if len(np.unique(sources)) == 1 and (width := width or len(names_out(step))):
        return np.full(width, sources[0])
    raise _UntraceableError


def names_out(step: Any) -> list[Hashable]:
    """The names of a step's output columns. There are none if it cannot tell them."""
    try:
        return list(step.get_feature_names_out())
    except (AttributeError, TypeError, ValueError):
        return []


def _require_order(step: Any, given: Callable[[], list[Hashable]]) -> None:
    """A `BinningProcess` does not record the order of its input. We take it to be its own."""
    if is_binning(first := estimators.first_steps(step)[0]):
        names, variables = given(), list(first.variable_names)
        if names != variables and set(names) == set(variables):
            raise _UntraceableError


def _trace_builtin(step: Any, sources: Ints, width: int | None) -> Ints | None:
    if is_a(step, "Pipeline"):
        return _trace(inner_steps(step), sources, width)
    if is_a(step, "ColumnTransformer"):
        traced = np.empty(max(span.stop for span in step.output_indices_.values()), dtype=np.int64)
        for member, inputs, span in _branches(step):
            if member and hasattr(step, "feature_names_in_"):
                _require_order(member[0], step.feature_names_in_[inputs].tolist)
            traced[span] = _trace(member, sources[inputs], span.stop - span.start)
        return traced
    if is_a(step, "FeatureUnion"):
        members = [member for member in step.transformer_list if member[1] != "drop"]
        names = fitted_columns(step)
        for _, member in members:
            _require_order(member, partial(list, names if isinstance(names, tuple) else ()))
        return np.concatenate([_trace(active_steps([member]), sources, None) for member in members])
    if is_a(step, "MissingIndicator"):
        return sources[step.features_]
    if is_a(step, "SimpleImputer", "SelectorMixin"):
        kept, indicator = sources[_kept_columns(step)], getattr(step, "indicator_", None)
        return np.append(kept, sources[indicator.features_]) if indicator else kept
    copies = _columns_per_input(step)
    return None if copies is None else np.repeat(sources, copies)


def _branches(transformer: Any) -> list[tuple[list[Any], list[int], slice]]:
    """Each branch of a `ColumnTransformer` that has output: its step, if any, inputs and output."""
    return [
        (active_steps([(name, member)]), transformer._transformer_to_input_indices[name], span)
        for name, member, _ in transformer.transformers_
        if (span := transformer.output_indices_[name]).stop > span.start
    ]


def _kept_columns(step: Any) -> Ints:
    """The columns that a selector or an imputer hands on."""
    if is_a(step, "SelectorMixin"):
        return np.flatnonzero(step.get_support())
    return np.flatnonzero(~pd.isna(step.statistics_) | step.keep_empty_features)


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


def _is_category_encoder(step: object) -> bool:
    module = type(step).__module__
    mixes = module.endswith((".hashing", ".wrapper")) or getattr(step, "composite_cols", None)
    return module.startswith("category_encoders.") and not mixes


def _trace_category_encoder(step: Any, sources: Ints) -> Ints | None:
    """A column keeps its name, or gives way to several whose names start with it."""
    names, derived = list(getattr(step, "feature_names_in_", [])), names_out(step)
    if len(names) != len(sources) or not derived:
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


def _category_encoder_levels(step: Any) -> Levels:
    """Most of these encoders number the labels first. The others index a table by them."""
    names = list(getattr(step, "feature_names_in_", []))
    tables = getattr(getattr(step, "ordinal_encoder", None) or step, "mapping", None) or {}
    if isinstance(tables, list):
        tables = {entry["col"]: entry["mapping"] for entry in tables}
    return merged_levels(
        (names.index(name), table.index if isinstance(table, pd.DataFrame) else table.keys())
        for name, table in tables.items()
        if name in names
    )
