"""Calibrators, transformed targets and isolation forests: a monotone step behind a score."""

from collections.abc import Callable
from typing import Any

from shapframe.models.model import Describe, Model

READERS: dict[str, Callable[[Any, Model, Describe], Model]] = {}
"""By class. Each is given the estimator, its description as a black box, and `describe`."""
