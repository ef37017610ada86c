"""An MLflow flavour for `Explainer` and `DenialReasons`. Its one data file is JSON, not pickle."""

import sys
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from shapframe._version import __version__
from shapframe.core.records import Records
from shapframe.decisions.denial import DenialReasons
from shapframe.decisions.loading import load_explainer
from shapframe.errors import FileFormatError, require_type
from shapframe.explainers.explainer import Explainer
from shapframe.result import schema

__all__ = ["load_model", "log_model", "save_model"]

FLAVOR_NAME = "shapframe"
_FILE = "explainer.json"


def save_model(
    explainer: Explainer | DenialReasons, path: str | PathLike[str], **options: Any
) -> None:
    """Write an explainer or prepared reasons as an MLflow model, in a local folder.

    `mlflow.pyfunc.load_model` then gives a model whose `predict` returns a table: that of
    `denial_reasons` with its values as text, or else `base`, `prediction` and a column
    `phi.<feature>` for each feature.

    Parameters
    ----------
    explainer
        Anything that has `save`. The folder holds that file, and so the background's rows.
    path
        A folder that is new or empty.
    **options
        Those of `mlflow.pyfunc.save_model`, such as `signature`, `input_example` and `metadata`.

    See Also
    --------
    log_model : The same, as an artifact of a run.

    Examples
    --------
    >>> import shapframe as sf
    >>> model = sf.make_credit(500, seed=0).xai.fit("repaid", features=sf.LEGIT, n_trees=5)
    >>> sf.mlflow.save_model(sf.Explainer(model), "explainer")  # doctest: +SKIP
    """
    import mlflow.pyfunc

    require_type("explainer", explainer, Explainer | DenialReasons, "an Explainer or DenialReasons")
    described = options.pop("mlflow_model", None) or mlflow.models.Model()
    described.add_flavor(FLAVOR_NAME, data=f"data/{_FILE}", shapframe_version=__version__)
    if not (options.get("conda_env") or options.get("pip_requirements")):
        extra = options.pop("extra_pip_requirements", None) or []
        extra = [f"-r {extra}"] if isinstance(extra, str) else extra
        options["pip_requirements"] = [f"shapframe=={__version__}", *extra]
    with tempfile.TemporaryDirectory() as folder:
        explainer.save(file := Path(folder, _FILE))
        example = options.get("input_example")
        if example is not None and options.get("signature") is None:
            table = _load_pyfunc(str(file)).predict(example)
            options["signature"] = mlflow.models.infer_signature(example, table)
        mlflow.pyfunc.save_model(
            str(path), loader_module=__name__, data_path=file, mlflow_model=described, **options
        )


def log_model(explainer: Explainer | DenialReasons, name: str, **options: Any) -> Any:
    """Log an explainer or prepared reasons as an MLflow model, as `save_model` writes it.

    Parameters
    ----------
    explainer
        See `save_model`.
    name
        The model's name in the run.
    **options
        Those of `save_model`, and MLflow's own, such as `registered_model_name` and `tags`.

    Returns
    -------
    mlflow.models.model.ModelInfo
        Its `model_uri` is what `load_model` and `mlflow.pyfunc.load_model` take.

    See Also
    --------
    load_model : Get the explainer back.

    Examples
    --------
    >>> import shapframe as sf
    >>> model = sf.make_credit(500, seed=0).xai.fit("repaid", features=sf.LEGIT, n_trees=5)
    >>> info = sf.mlflow.log_model(sf.Explainer(model), "explainer")  # doctest: +SKIP
    """
    import mlflow

    flavor = sys.modules[__name__]
    return mlflow.models.Model.log(None, flavor, name=name, explainer=explainer, **options)


def load_model(model_uri: str | PathLike[str]) -> Explainer | DenialReasons:
    """Read the explainer or the reasons that `log_model` or `save_model` wrote.

    Parameters
    ----------
    model_uri
        A folder, or any address that MLflow knows, such as "models:/reasons/3".

    Returns
    -------
    Explainer or DenialReasons

    See Also
    --------
    shapframe.load_explainer : The same for a file.

    Examples
    --------
    >>> import shapframe as sf
    >>> reasons = sf.mlflow.load_model("models:/reasons/3")  # doctest: +SKIP
    """
    import mlflow

    with tempfile.TemporaryDirectory() as target:
        folder = mlflow.artifacts.download_artifacts(str(model_uri), dst_path=target)
        if FLAVOR_NAME not in mlflow.models.Model.load(folder).flavors:
            raise FileFormatError(
                f"The MLflow model {str(model_uri)!r} is no saved explainer. To explain it, pass "
                "what mlflow.pyfunc.load_model returns to sf.explain."
            )
        return load_explainer(Path(folder, "data", _FILE))


class _TableModel:
    """What MLflow's `predict` calls. A table's columns do not depend on the rows that it is of."""

    def __init__(self, explainer: Explainer | DenialReasons) -> None:
        self._explainer = explainer

    def get_raw_model(self) -> Explainer | DenialReasons:
        return self._explainer

    def predict(self, data: Records, params: object = None) -> pd.DataFrame:
        if isinstance(explainer := self._explainer, DenialReasons):
            table = explainer(data)
            mixed = [name for name, dtype in table.dtypes.items() if dtype == "object"]
            return table.astype(dict.fromkeys(mixed, "string"))  # A signature allows one type.
        is_exact = all(solver.exact for solver in explainer.setup(data).solvers.values())
        return _table(explainer(data), is_exact)


def _table(phi: xr.DataArray, is_exact: bool) -> pd.DataFrame:
    """A row for each explained one. Several methods or outputs stand side by side."""
    table: dict[str, Any] = {}
    methods = schema.labels(phi, "method")
    for method in methods:
        for output in schema.labels(phi, "output") if "output" in phi.dims else [None]:
            values = schema.ShapValues.of(phi, method, output)
            prefix = f"{method}." * (len(methods) > 1) + f"{output}." * (output is not None)
            part = {"base": values.base, "prediction": values.prediction}
            for kind in ("phi",) if is_exact else ("phi", "stderr"):
                matrix = values.values if kind == "phi" else values.stderr
                part |= {f"{kind}.{name}": matrix[:, i] for i, name in enumerate(values.features)}
            table |= {prefix + name: column for name, column in part.items()}
    return pd.DataFrame(table, index=values.index)


def _load_pyfunc(path: str) -> _TableModel:
    """MLflow calls this, by its name."""
    return _TableModel(load_explainer(path))
