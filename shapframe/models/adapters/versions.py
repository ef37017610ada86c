"""The oldest model libraries that can be read. `python run.py oldest` tests them."""

import re
from importlib import import_module

OLDEST = {
    "xgboost": ("XGBoost", (2, 1)),
    "lightgbm": ("LightGBM", (4, 3)),
    "catboost": ("CatBoost", (1, 2)),
    "sklearn": ("scikit-learn", (1, 4)),
}
"""By module: the library's name, and its major and minor version."""


def installed(module: str) -> tuple[int, ...]:
    """A library's major and minor version."""
    return tuple(map(int, re.findall(r"\d+", import_module(module).__version__)[:2]))


def require_supported(module: str) -> None:
    """Refuse a library that is older than any we have tested."""
    name, (major, minor) = OLDEST[module]
    if installed(module) < (major, minor):
        raise ImportError(
            f"shapframe needs {name} {major}.{minor} or later, but "
            f"{import_module(module).__version__} is installed. Upgrade it, or pass the model's "
            "prediction function in place of the model, with a background."
        )
