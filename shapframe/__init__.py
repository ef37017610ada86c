"""Explain tabular models from a DataFrame."""

from shapframe.errors import ShapframeWarning

__all__ = ["ShapframeWarning"]
