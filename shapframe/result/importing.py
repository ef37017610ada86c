"""A result from Shapley values that were computed elsewhere."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.algorithms.value_function import Attribution
from shapframe.core import columns, links
from shapframe.core.boundary import POSITION, takes_any_frame
from shapframe.core.links import LinkName
from shapframe.core.players import Players
from shapframe.errors import listing, require_choice, require_type, warn
from shapframe.models.output import Scale
from shapframe.result.assembly import Assembly, MethodRecord, Outputs
from shapframe.result.coordinates import label_index

Features = pd.DataFrame | Sequence[Hashable] | ArrayLike | None

_TOLERANCE = 1e-3
"""A link fits if it is within this share of the probabilities' range. Files round them."""

_FLOAT32_TOLERANCE = 1e-6
_ROWS_FOR_A_SLOPE = 5
_TINY = 1e-15
_LOGIT, _LOG = links.logit(_TINY), links.log(_TINY)


@takes_any_frame
def from_values(
    values: pd.DataFrame | ArrayLike,
    features: Features = None,
    *,
    base: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    link: LinkName | str | None = None,
    scale: Scale = "raw",
    outputs: Sequence[Hashable] | None = None,
    higher_is_worse: bool = False,
    method: str = "imported",
) -> xr.DataArray:
    """A result from Shapley values that were computed elsewhere.

    Parameters
    ----------
    values : DataFrame or array-like
        (rows, features), (rows, features, outputs), or a list with a matrix for each output. The
        arrays of CatBoost, XGBoost and LightGBM, which end in a base column, need `features`.
    features : DataFrame, array-like or list of labels, optional
        The explained rows, or only the features' names. A frame of values picks its columns by
        name, and must have the same row labels.
    base : float or array-like, optional
        The expected value: a number, or one for each row, for each output, or for each of both.
    probabilities : array-like, optional
        The model's predicted probabilities. They establish the link, and a base that is not given.
    link : {"identity", "logistic", "softmax", "exp", "softplus", "unknown"}, optional
        "logistic" for log-odds, "softmax" for class margins, "identity" for a regressor.
    scale : {"raw", "response", "probability"}, default "raw"
        "response" and "probability" say that the values are on that scale already.
    outputs : list of labels, optional
        A label for each output. The default is the columns of `probabilities`, or their positions.
    higher_is_worse : bool, default False
        Whether the explained output is the bad outcome, as in `explain`.
    method : str, default "imported"
        The label along `method`.

    Returns
    -------
    xarray.DataArray
        A result like that of `explain`, which the other verbs and the plots take.

    See Also
    --------
    from_shap : The same from a `shap.Explanation`.

    Examples
    --------
    >>> import shapframe as sf
    >>> phi = sf.from_values([[0.5, -1.0], [-0.5, 2.0]], ["income", "debt"], base=1.0)
    >>> sf.to_frame(phi)
       income  debt
    0     0.5  -1.0
    1    -0.5   2.0
    >>> phi.prediction.values.ravel().tolist()
    [0.5, 2.5]
    """
    require_choice("scale", scale, get_args(Scale))
    require_type("higher_is_worse", higher_is_worse, int | np.bool_ | None, "True or False")
    require_type("method", method, Hashable, "a label")
    link = _checked_link(link, scale)
    index = _shared_index(values=values, features=features, base=base, probabilities=probabilities)
    array = finite_numbers(values, "values")
    if array.ndim not in (2, 3):
        raise ValueError(
            f"values has shape {array.shape}, but must be (rows, features) or (rows, features, "
            "outputs). For one row, pass values[None]."
        )
    if isinstance(values, list) and array.ndim == 3 and not isinstance(values[0], list):
        array = np.moveaxis(array, 0, -1)
    frame = _frame(values, features, array, index, may_end_in_base=base is None)
    if base is None:
        array, base = _without_base(array, frame.shape[1])
    if array.shape[1] != frame.shape[1]:
        raise ValueError(
            f"values has shape {array.shape}, but there are {frame.shape[1]} features. Pass "
            "exactly the explained columns, in order. One more column of values is taken for the "
            "base if it is the same in every row and base= is not given."
        )

    has_output_axis = array.ndim == 3
    array = array if has_output_axis else array[..., None]
    sums = array.sum(axis=1)
    offset = None if base is None else _base(base, sums.shape)
    if probabilities is not None:
        predicted = _probabilities(probabilities, sums.shape)
        link, offset = _establish_link(sums, offset, predicted, link)
    if offset is None:
        raise ValueError(
            "Pass base=, the model's expected value, or probabilities=. If the last column of the "
            "values is the base, as in CatBoost's, pass the features too."
        )
    function = links.named(link) if link else links.UNKNOWN
    unit = function.unit(classifies=scale == "probability" or probabilities is not None)
    labels = _output_labels(outputs, probabilities, sums.shape[1])
    record = MethodRecord(
        str(method), scale, function, unit, "imported", higher_is_worse=bool(higher_is_worse)
    )
    players, named = Players.of(frame.columns.tolist()), outputs is not None
    assembly = Assembly(frame, players, [record], Outputs(labels, has_output_axis, named))
    if link == "softmax":
        assembly.attrs["n_classes"] = max(2, len(labels))
    assembly.put(0, slice(None), Attribution(array.T, offset.T, (offset + sums).T))
    return assembly.finish()


def _checked_link(link: object, scale: str) -> str | None:
    if link is None:
        return None if scale == "raw" else "identity"
    if not isinstance(link, str):
        raise TypeError(
            "link must be a name, such as 'logistic'. Pass a function to delta_probability(link=)."
        )
    links.from_option(link)
    if scale != "raw" and link != "identity":
        raise ValueError(f"On scale={scale!r} the link is applied already. Leave out link=.")
    return link


def finite_numbers(given: Any, role: str) -> Floats:
    """An argument as an array of finite floats. `role` is its name."""
    try:
        array = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{role} must be a frame or an array of numbers: {error}") from None
    if not np.isfinite(array).all():
        raise ValueError(
            f"{role} must be finite, but {(~np.isfinite(array)).sum()} of them are not."
        )
    return array


def _shared_index(**arguments: object) -> "pd.Index[Any] | None":
    """The row labels of the pandas arguments, which must agree."""
    indexes = {
        role: argument.index
        for role, argument in arguments.items()
        if isinstance(argument, pd.DataFrame | pd.Series) and argument.index.name != POSITION
    }
    if not indexes:
        return None
    (first, index), *others = indexes.items()
    for role, labels in others:
        if len(labels) != len(index):
            raise ValueError(f"{first} has {len(index):,} rows, but {role} has {len(labels):,}.")
        if not labels.equals(index):
            raise ValueError(
                f"{first} and {role} have different row labels: {listing(index[:3].tolist())}, … "
                f"and {listing(labels[:3].tolist())}, …. Reorder one with .loc or, if the rows are "
                "in the same order, relabel it with .set_axis."
            )
    return index


def _frame(
    values: object,
    features: Any,
    array: Floats,
    index: "pd.Index[Any] | None",
    may_end_in_base: bool,
) -> pd.DataFrame:
    """The explained rows, with a column for each feature. Values that are not given are NaN."""
    names = values.columns.tolist() if isinstance(values, pd.DataFrame) else None
    if features is None:
        if may_end_in_base and len(array) > 1 and _is_base(array[..., -1]) and array[..., -1].all():
            warn(
                "The last column of the values is the same in every row, and is taken for a "
                "feature. If it is the base, as in CatBoost's, pass the features too."
            )
        features = range(array.shape[1]) if names is None else names
    if not isinstance(features, pd.DataFrame):
        if np.asarray(features, dtype=object).ndim == 2 and not isinstance(features[0], tuple):
            features = pd.DataFrame(features).infer_objects()
            if names is not None and features.shape[1] == len(names):
                features.columns = label_index(names)
        else:
            labels = label_index(columns.name_list(features))
            features = pd.DataFrame(np.nan, pd.RangeIndex(len(array)), labels)
    if len(features) != len(array):
        raise ValueError(f"values has {len(array):,} rows, but features has {len(features):,}.")
    if names is not None:
        last_is_no_feature = len(names) > 1 and names[-1] not in features.columns
        if may_end_in_base and last_is_no_feature and _is_base(array[:, -1]):
            names = names[:-1]
        features = columns.select(features, names, "frame of features")
    if index is not None and len(index) != len(array):
        raise ValueError(
            f"values has {len(array):,} rows, but base or probabilities has {len(index):,} labels."
        )
    return features if index is None else features.set_axis(index)


def _is_base(column: Floats) -> bool:
    """Whether it is the same in every row, up to float32 rounding."""
    return bool(np.allclose(column, column[:1], rtol=1e-5, atol=1e-7))


def _without_base(array: Floats, n_features: int) -> tuple[Floats, Floats | None]:
    """Split off a trailing base column, if there is one, and put the outputs last."""
    blocks, width = array, n_features + 1
    if array.ndim == 2 and array.shape[1] > width and array.shape[1] % width == 0:
        blocks = array.reshape(len(array), array.shape[1] // width, width)  # LightGBM's classes.
    if blocks.shape[-1] != width or not _is_base(blocks[..., -1]):
        return array, None
    return np.moveaxis(blocks[..., :-1], -1, 1), blocks[..., -1]


def _base(given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """(rows, outputs)"""
    base = finite_numbers(given, "base")
    try:
        return np.broadcast_to(base[:, None] if base.ndim == shape[1] == 1 else base, shape)
    except ValueError:
        raise ValueError(
            f"base has shape {base.shape}, but the values have {shape[0]:,} rows and {shape[1]} "
            f"output{'s' * (shape[1] > 1)}. Pass one for each output, or an array of shape {shape}."
        ) from None


def _probabilities(given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """(rows, outputs). Of a binary model's two columns, the last goes with a single output."""
    probabilities = finite_numbers(given, "probabilities")
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise ValueError("probabilities must be between 0 and 1. For other scores, pass base=.")
    if shape[1] == 1 and probabilities.shape in (shape[:1], (shape[0], 2)):
        return probabilities[:, None] if probabilities.ndim == 1 else probabilities[:, 1:]
    if probabilities.shape != shape:
        raise ValueError(
            f"probabilities has shape {probabilities.shape}, but the values have {shape[0]:,} "
            f"rows and {shape[1]} output{'s' * (shape[1] > 1)}."
        )
    return probabilities


def _output_labels(outputs: Any, probabilities: Any, count: int) -> list[Hashable]:
    if outputs is None:
        is_labelled = count > 1 and isinstance(probabilities, pd.DataFrame)
        outputs = probabilities.columns if is_labelled else range(count)
    labels = label_index(columns.name_list(outputs)).tolist()
    if len(labels) != count or columns.repeated(labels):
        raise ValueError(f"outputs needs {count} distinct labels, not {listing(labels)}.")
    return labels


def _establish_link(
    sums: Floats, base: Floats | None, p: Floats, link: str | None
) -> tuple[str, Floats]:
    """The link and the base that lead from the values' sums to the probabilities `p`.

    Arrays are (rows, outputs). A given link must fit, and one that is not found is unknown.
    """
    fallback_base = np.zeros(sums.shape) if base is None else base
    if link == links.UNKNOWN.name or not len(sums):
        return link or links.UNKNOWN.name, fallback_base
    tolerance = _TOLERANCE * np.ptp(p, axis=0).max() + _FLOAT32_TOLERANCE
    if link is not None:
        fitted_base = _best_base(link, sums, p) if base is None else base
        if (gap := _max_error(link, fitted_base + sums, p)) > tolerance:
            raise ValueError(
                f"With link={link!r} the values miss the probabilities by up to {gap:.3g}. Are "
                "both for the same model, class and rows? Leave out link= to have it found."
            )
        return link, fitted_base
    for name, fitted_base in _candidates(sums, base, p, tolerance):
        if _max_error(name, fitted_base + sums, p) <= tolerance:
            return name, fitted_base
    warn(
        "These values and probabilities establish no link"
        + (", and no base, which is set to 0" if base is None else "")
        + ". Name it with link=, or interpolate one: phi.xai.delta_probability("
        "link=sf.fit_link(phi.prediction, probabilities)). link='unknown' silences this."
    )
    return links.UNKNOWN.name, fallback_base


def _candidates(
    sums: Floats, base: Floats | None, p: Floats, tolerance: float
) -> Iterator[tuple[str, Floats]]:
    """Links with their bases, the likeliest first."""
    if base is None and np.ptp(p, axis=0).max() <= tolerance:
        return  # Any link reaches a single probability from some base.
    names = ["logistic", "identity", *["softmax"] * (sums.shape[1] > 1)]
    standard_links = [(name, _best_base(name, sums, p) if base is None else base) for name in names]
    yield min(standard_links, key=lambda pair: _max_error(pair[0], pair[1] + sums, p))

    if sums.shape[1] == 1 and len(np.unique(p)) >= _ROWS_FOR_A_SLOPE and np.ptp(sums) > 0:
        scores = sums if base is None else base + sums
        slope, intercept = np.polyfit(scores[:, 0], _LOGIT(p[:, 0]), 1, w=_logit_weight(p[:, 0]))
        if slope > 0:
            fitted_base = np.full(sums.shape, intercept / slope) if base is None else base
            yield f"logistic({slope:.10g})", fitted_base
        elif np.corrcoef(scores[:, 0], p[:, 0])[0, 1] < -0.5:
            raise ValueError(
                "The probabilities fall as the values rise, so they are those of the other class. "
                "Pass 1 - probabilities."
            )


def _best_base(link: str, sums: Floats, p: Floats) -> Floats:
    """The constant base that fits best. That of softmax is found up to a shift, and centred."""
    if link == "identity":
        gaps, weights = p - sums, np.ones(p.shape)
    elif link == "logistic":
        gaps, weights = _LOGIT(p) - sums, _logit_weight(p) ** 2
    elif link == "softmax":
        gaps = _LOG(p) - sums
        gaps -= gaps.mean(axis=1, keepdims=True)
        weights = np.broadcast_to(_logit_weight(p).min(axis=1, keepdims=True) ** 2, p.shape)
    else:
        raise ValueError(f"With link={link!r}, pass base= too.")
    return np.broadcast_to(np.average(gaps, axis=0, weights=weights), sums.shape)


def _max_error(link: str, scores: Floats, p: Floats) -> float:
    return float(np.abs(links.named(link)(scores) - p).max())


def _logit_weight(p: Floats) -> Floats:
    """The inverse of the logit's slope. Near 0 and 1, rounding moves the log-odds a long way."""
    return np.maximum(p * (1 - p), _TINY)
