"""To and from shap's `Explanation`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.links import LinkName
from shapframe.models.output import Scale
from shapframe.result import edits, schema
from shapframe.result.features import all_values
from shapframe.result.importing import from_values
from shapframe.result.lazy import gathers
from shapframe.result.text import value_text


@takes_any_frame
def from_shap(
    explanation: Any,
    features: pd.DataFrame | None = None,
    *,
    base: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    link: LinkName | str | None = None,
    scale: Scale = "raw",
    outputs: Sequence[Hashable] | None = None,
    higher_is_worse: bool = False,
    method: str = "shap",
) -> xr.DataArray:
    """A result from a `shap.Explanation`.

    An Explanation records no link, so pass `link` or `probabilities` for probability effects.

    Parameters
    ----------
    explanation : shap.Explanation
        The values of one row or of many, with all their features.
    features : DataFrame, optional
        The explained frame. It restores the row labels and dtypes that shap does not keep.
    base : float or array-like, optional
        The expected value, in place of the Explanation's `base_values`.
    probabilities : array-like, optional
        The model's predicted probabilities. They establish the link, and a base that is not given.
    link : {"identity", "logistic", "softmax", "exp", "softplus", "unknown"}, optional
        "logistic" for log-odds, "softmax" for class margins, "identity" for a regressor.
    scale : {"raw", "response", "probability"}, default "raw"
        "response" and "probability" say that the values are on that scale already.
    outputs : list of labels, optional
        A label for each output. The default is the Explanation's `output_names`.
    higher_is_worse : bool, default False
        Whether the explained output is the bad outcome, as in `explain`.
    method : str, default "shap"
        The label along `method`.

    Returns
    -------
    xarray.DataArray
        A result like that of `explain`, which the other verbs and the plots take.

    See Also
    --------
    from_values : The same from arrays, with the same options.
    to_shap : The other direction.

    Examples
    --------
    >>> import numpy as np
    >>> import shap
    >>> import shapframe as sf
    >>> explanation = shap.Explanation(
    ...     np.array([[0.5, -1.0]]), base_values=np.array([1.0]), feature_names=["income", "debt"]
    ... )
    >>> sf.to_frame(sf.from_shap(explanation, link="logistic"))
       income  debt
    0     0.5  -1.0
    """
    if not all(hasattr(explanation, name) for name in ("values", "base_values", "feature_names")):
        raise TypeError(
            f"Expected a shap.Explanation, not {type(explanation).__name__}. For an array or a "
            "frame of values, use from_values."
        )
    if isinstance(explanation.feature_names, str):
        raise ValueError("This Explanation holds one feature. Convert it whole, and then select.")
    values = np.asarray(explanation.values)
    if values.ndim == 1 or np.ndim(explanation.data) == 1:
        values = values[None]
    if outputs is None and values.ndim == 3 and explanation.output_names is not None:
        outputs = list(explanation.output_names)
    if features is not None:
        features = _matching_columns(features, explanation.feature_names)
    return from_values(
        values,
        _explained_rows(explanation) if features is None else features,
        base=explanation.base_values if base is None else base,
        probabilities=probabilities,
        link=link,
        scale=scale,
        outputs=outputs,
        higher_is_worse=higher_is_worse,
        method=method,
    )


def _matching_columns(frame: pd.DataFrame, names: Sequence[Hashable] | None) -> pd.DataFrame:
    """The frame's columns in the Explanation's order, by name unless shap made the names up."""
    columns.require_frame(frame, "frame of features")
    if names is None or list(names) == [f"Feature {i}" for i in range(len(names))]:
        return frame
    by_text = {str(name): name for name in frame.columns}
    return columns.select(frame, [by_text.get(str(n), n) for n in names], "frame of features")


def _explained_rows(explanation: Any) -> Any:
    """The feature values as they are displayed, or the names where there are no values."""
    names = None if explanation.feature_names is None else list(explanation.feature_names)
    data, shown = explanation.data, explanation.display_data
    if data is None:
        return names
    data = np.atleast_2d(data.toarray() if hasattr(data, "toarray") else data)
    shown = data if shown is None else np.where(pd.isna(data), np.nan, np.array(shown, object))
    labels = explanation.instance_names
    return pd.DataFrame(shown, labels if np.ndim(labels) == 1 else None, names).infer_objects()


@gathers
def to_shap(phi: xr.DataArray, *, method: Any = None, output: Any = None) -> Any:
    """One method's values as a `shap.Explanation`, for shap's own plots.

    Parameters
    ----------
    phi : xarray.DataArray
        A result, or a selection of one.
    method : label, optional
        The method to convert, where the result has several.
    output : label or list of labels, optional
        The outputs to keep. The default is all.

    Returns
    -------
    shap.Explanation
        Labels become codes in `data`, and stay text in `display_data`. Names become text.

    See Also
    --------
    from_shap : The other direction.

    Examples
    --------
    >>> import pandas as pd
    >>> import shapframe as sf
    >>> df = pd.DataFrame({"income": [30, 50, 70], "debt": [9, 1, 2]})
    >>> phi = sf.explain(df, lambda X: 0.1 * X.income - 0.5 * X.debt, background=df)
    >>> explanation = sf.to_shap(phi)
    >>> explanation.feature_names
    ['income', 'debt']
    >>> explanation.values[0].round(2).tolist()
    [-2.0, -2.5]
    """
    try:
        import shap
    except ImportError as error:
        raise ImportError("to_shap needs shap. Run: pip install shap") from error

    phi = schema.select(phi, method, output)
    outputs = schema.labels(phi, "output") if "output" in phi.dims else [None]
    selections = [schema.ShapValues.of(phi, output=label) for label in outputs]
    if selections[0].record("scale") == "delta":
        raise ValueError(
            "shap's plots add values up, and probability effects (scale 'delta') do not. Convert "
            "the result of explain(..., scale='probability')."
        )

    edits.warn_if_rescaled(phi)

    def stacked(field: str) -> Floats:
        parts = [getattr(selection, field) for selection in selections]
        return np.stack(parts, axis=-1) if "output" in phi.dims else parts[0].copy()

    frame = all_values(selections[0].phi)
    data, shown = zip(*(_for_plots(values) for _, values in frame.items()), strict=True)
    has_labels = any(column.dtype == object for column in shown)
    return shap.Explanation(
        stacked("values"),
        base_values=stacked("base"),
        data=np.column_stack(data),
        display_data=np.column_stack(shown) if has_labels else None,
        feature_names=[str(name) for name in frame.columns],
        output_names=[str(label) for label in outputs] if "output" in phi.dims else None,
        error_std=stacked("stderr") if schema.is_sampled(phi) else None,
    )


def _for_plots(values: "pd.Series[Any]") -> tuple[Floats, Any]:
    """A feature as the numbers that shap places and colours by, and as what it prints."""
    if columns.kind_of(values) == "number":
        return columns.numbers(values), columns.numbers(values)
    levels = columns.ordered_labels(values)
    codes = columns.codes(values, levels)
    texts = np.array([value_text(level) for level in [*levels, np.nan]], dtype=object)
    return codes, texts[np.nan_to_num(codes, nan=-1).astype(np.int64)]
