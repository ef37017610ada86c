"""A prepared explainer as a file that needs no model library. See docs/storage.md."""

from shapframe.storage.explainers.setups import read, write

__all__ = ["read", "write"]
