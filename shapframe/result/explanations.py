"""To and from shap's `Explanation`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from shapframe._types import Floats
from shapframe.core import columns
from shapframe.result import features as stored
from shapframe.result import schema
from shapframe.result.gathering import gathers
from shapframe.result.importing import from_values


def from_shap(
    explanation: Any,
    features: pd.DataFrame | None = None,
    *,
    base: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    link: str | None = None,
    scale: str = "raw",
    outputs: Sequence[Hashable] | None = None,
    method: str = "shap",
) -> xr.DataArray:
    """A result from a `shap.Explanation`. The options are those of `from_values`.

    An Explanation records no link, so pass `link` or `probabilities` for probability effects.
    `features`, the explained frame, restores the row labels and dtypes that shap does not keep.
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
        features = _matching(features, explanation.feature_names)
    return from_values(
        values,
        _explained_rows(explanation) if features is None else features,
        base=explanation.base_values if base is None else base,
        probabilities=probabilities,
        link=link,
        scale=scale,
        outputs=outputs,
        method=method,
    )


def _matching(frame: pd.DataFrame, names: Sequence[Hashable] | None) -> pd.DataFrame:
    """The frame's columns in the Explanation's order, by name unless shap made the names up."""
    columns.require_frame(frame, "frame of features")
    if names is None or list(names) == [f"Feature {i}" for i in range(len(names))]:
        return frame
    spelled = {str(name): name for name in frame.columns}
    return columns.select(frame, [spelled.get(str(n), n) for n in names], "frame of features")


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

    Labels become codes in `data`, and stay text in `display_data`. Names become text.
    """
    try:
        import shap
    except ImportError as error:
        raise ImportError("to_shap needs shap. Run: pip install shap") from error

    phi = schema.select(phi, method, output)
    outputs = schema.labels(phi, "output") if "output" in phi.dims else [None]
    slices = [schema.Slice.of(phi, output=label) for label in outputs]
    if slices[0].record("scale") == "delta":
        raise ValueError(
            "shap's plots add values up, and probability effects (scale 'delta') do not. Convert "
            "the result of explain(..., scale='probability')."
        )

    def joined(parts: list[Floats]) -> Floats:
        return np.stack(parts, axis=-1) if "output" in phi.dims else parts[0].copy()

    frame = stored.all_values(slices[0].phi)
    data, shown = zip(*(_for_plots(values) for _, values in frame.items()), strict=True)
    return shap.Explanation(
        joined([one.values for one in slices]),
        base_values=joined([one.base for one in slices]),
        data=np.column_stack(data),
        display_data=np.column_stack(shown) if any(own.dtype == object for own in shown) else None,
        feature_names=[str(name) for name in frame.columns],
        output_names=[str(label) for label in outputs] if "output" in phi.dims else None,
        error_std=joined([one.stderr for one in slices]) if schema.is_sampled(phi) else None,
    )


def _for_plots(values: "pd.Series[Any]") -> tuple[Floats, Any]:
    """A feature as the numbers that shap places and colours by, and as what it prints."""
    if columns.kind_of(values) == "number":
        return columns.numbers(values), columns.numbers(values)
    levels = columns.sorted_labels(values.dropna().unique().tolist())
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.categories.tolist()
    codes = columns.codes(values, levels)
    texts = np.array([stored.value_text(level) for level in [*levels, np.nan]], dtype=object)
    return codes, texts[np.nan_to_num(codes, nan=-1).astype(np.int64)]
