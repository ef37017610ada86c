"""A model from its library's native file. Nothing is unpickled, since that can run code."""

import json
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from shapframe.boosting import load_model
from shapframe.errors import FileFormatError
from shapframe.models.adapters import is_onnx_file

_SIGNATURES = {
    "shapframe": rb'\{\s*"format":\s*"shapframe',
    "xgboost": rb'\{(\s*"|L.{8})learner',
    "lightgbm": rb"tree\r?\n",
    "catboost": rb'CBM1|\{\s*"(ctr_data|features_info)"',
}
"""How each library's files begin. Suffixes do not tell: three of them write ".json"."""
_DUMPS = {
    "LightGBM": rb'\{\s*"name":\s*"tree"',
    "XGBoost": rb'booster\[0]|\[\s*"?\s*\{\s*\\?"nodeid',
}


def is_saved_explainer(path: Path | None) -> bool:
    """Whether the file is one of `Explainer.save` or `DenialReasons.save`."""
    if path is None:
        return False
    with path.open("rb") as file:
        return re.match(rb'\{\s*"format":\s*"shapframe explainer"', file.read(200)) is not None


def read_model(path: Path) -> object:
    """A model that predicts as the object that wrote the file did. For ONNX, that is its path."""
    if is_saved_explainer(path):
        raise FileFormatError(
            f"{path} is a saved explainer, which only explain, reasons and serve take. Name the "
            "model's own file."
        )
    content = path.read_bytes()
    for library, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return load_model(path) if library == "shapframe" else _load(library, path, content)
    if is_onnx_file(path):
        return path
    for library, signature in _DUMPS.items():
        if re.match(signature, content):
            raise FileFormatError(
                f"{path} is a dump of the trees of a model, which {library} itself cannot load. "
                "Save the model with save_model, and not with dump_model."
            )
    raise FileFormatError(
        f"{path} is not a model file of shapframe, XGBoost, LightGBM, CatBoost or ONNX. A "
        "pickle is never read, since it can run code. Save the model with its own save or "
        "save_model."
    )


def _load(library: str, path: Path, content: bytes) -> object:
    try:
        module: Any = import_module(library)
    except ImportError as error:
        raise ImportError(f"{path} needs {library}. Run: pip install {library}") from error
    damaged = FileFormatError(f"{path} is truncated, damaged or from a newer {library}.")
    if library == "lightgbm" and b"end of parameters" not in content:
        raise damaged  # Its parser may crash on half a file.
    try:
        if library == "xgboost":
            return import_module("shapframe.models.adapters.xgboost").from_file(content)
        if library == "lightgbm":
            return module.Booster(model_str=path.read_text("utf-8"))
        if content.startswith(b"CBM1"):
            return module.CatBoost().load_model(str(path))
        # CatBoost's own loader of JSON loses the fractions in its statistics of categories.
        return import_module("shapframe.models.adapters.catboost.dumps").load(json.loads(content))
    except (ValueError, KeyError, _error_class(library, module)) as error:
        raise damaged from error


def _error_class(library: str, module: Any) -> Any:
    if library == "lightgbm":
        return module.basic.LightGBMError
    return module.CatBoostError if library == "catboost" else module.core.XGBoostError
