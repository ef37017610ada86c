"""An adapter for each model library, which is found by its name and listed nowhere.

The module that is named after a library's package is loaded when a model of that library is first
met. It has `read(model, describe)`, which returns a `Model`, and it may have:

- `OLDEST`, the library's name and the oldest major and minor version that it can read;
- `black_box(model)`, which describes a model from the outside if `read` fails. Without it, the
  model is called as a scikit-learn estimator is.
"""

import os
import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from shapframe.errors import FileFormatError, warn
from shapframe.models.estimators import is_a, is_from
from shapframe.models.model import Describe, Model, UnfittedError

PREDICTIONS = ("predict", "predict_proba", "decision_function")
_GENERAL = f"{__name__}.sklearn"
"""This adapter also reads any other object that has one of the `PREDICTIONS`."""
_PASSED_ON = (UnfittedError, FileFormatError, MemoryError, Warning)
"""No black box would help with these."""


def read(model: object, describe: Describe) -> Model:
    """Describe a model by its library's adapter, or as a black box if that adapter fails."""
    adapter, members_errors = _adapter_for(model), []

    def describe_member(member: object) -> Model:
        try:
            return describe(member)
        except Exception as error:  # It has had its own fallback, so this is the user's to mend.
            members_errors.append(error)
            raise

    try:
        described: Model = adapter.read(model, describe_member)
    except Exception as error:  # An unforeseen model can make a reader fail in any way.
        if error in members_errors or isinstance(error, _PASSED_ON):
            raise
        described = getattr(adapter, "black_box", import_module(_GENERAL).black_box)(model)
        cause = str(error).partition("\n")[0][:200]
        warn(
            f"shapframe could not read the inside of this {type(model).__name__} "
            f"({type(error).__name__}: {cause}), perhaps because its library is newer than "
            "shapframe. It is treated as a black box, which is slower and needs a background."
        )
    return described


def by_type(model: object) -> str:
    """Name the adapter of a model that need not have any of the `PREDICTIONS`, if it is one."""
    if isinstance(model, str | os.PathLike):
        return "onnx" if is_onnx_file(Path(model)) else ""
    is_graph = is_a(model, "ModelProto", library="onnx")
    if is_graph or is_a(model, "InferenceSession", library="onnxruntime"):
        return "onnx"
    if is_a(model, "BaseFitter", library="lifelines"):
        return "lifelines"
    if is_a(model, "Transformer", "Estimator", library="pyspark"):
        return "pyspark"
    if is_from(model, "pycaret") and hasattr(model, "pipeline"):
        return "pycaret"
    return "torch" if is_module(model) else ""


def is_module(model: object) -> bool:
    return is_a(model, "Module", library="torch")


def is_onnx_file(path: Path) -> bool:
    """Whatever its name, an ONNX file begins with the first field of a protocol buffer."""
    with suppress(OSError, ValueError), path.expanduser().open("rb") as file:
        if file.read(1) == b"\x08":
            return True
    return path.suffix.lower() == ".onnx"


def installed_version(package: str) -> tuple[int, ...]:
    """Return a library's major and minor version."""
    return tuple(map(int, re.findall(r"\d+", import_module(package).__version__)[:2]))


@cache
def _adapter(package: str) -> ModuleType | None:
    name = f"{__name__}.{package}"
    module = import_module(name) if package[:1].isalpha() and find_spec(name) else None
    return module if hasattr(module, "read") else None


def _adapter_for(model: object) -> ModuleType:
    """Find the one library that wrote the model's predictions. A subclass with its own has none."""
    if name := by_type(model):
        _require_supported(name)
        return import_module(f"{__name__}.{name}")
    if is_a(model, "Pipeline", library="pycaret"):  # It replaces what it inherits.
        return import_module(f"{__name__}.pycaret")
    classes = type(model).__mro__
    authors = {_package(cls) for cls in classes if not vars(cls).keys().isdisjoint(PREDICTIONS)}
    # A proxy, such as the results of statsmodels, defines none and forwards every call.
    authors = authors or {_package(cls) for cls in classes if _adapter(_package(cls))}
    for package in authors:
        _require_supported(package)
    adapter = _adapter(authors.pop()) if len(authors) == 1 else None
    return adapter or import_module(_GENERAL)


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _require_supported(package: str) -> None:
    """Refuse a library that is older than any that `python run.py oldest` tests."""
    name, oldest = getattr(_adapter(package), "OLDEST", ("", ()))
    if oldest and installed_version(package) < oldest:
        raise ImportError(
            f"shapframe needs {name} {oldest[0]}.{oldest[1]} or later, but "
            f"{import_module(package).__version__} is installed. Upgrade it, or pass the model's "
            "prediction function in place of the model, with a background."
        )
