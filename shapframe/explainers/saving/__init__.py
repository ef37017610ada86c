"""A prepared explainer as a file that needs no model library. See docs/storage.md."""

from shapframe.explainers.saving.setups import read, write

__all__ = ["read", "write"]
