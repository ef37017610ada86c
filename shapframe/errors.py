"""What shapframe raises and warns with, beyond Python's own classes."""

import importlib
import inspect
import math
import warnings
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from numbers import Integral
from types import ModuleType
from typing import Any

_COLLECTED: ContextVar[list[str] | None] = ContextVar("collected warnings", default=None)


class ShapframeWarning(UserWarning):
    """The values are valid, but were not made the way one would assume."""


class EfficiencyError(ValueError):
    """The base and the Shapley values do not add up to the prediction."""


class ModelMismatchError(ValueError):
    """shapframe's copy of a model does not predict what the model does."""


class FileFormatError(ValueError):
    """A file is truncated, damaged, foreign or of a newer format."""


class FieldError(ValueError):
    """A record lacks a field, or holds a value that the model cannot take.

    `field` is the field's name, and `record` the record's position where that is known.
    """

    def __init__(self, message: str, field: Hashable = None, record: int | None = None) -> None:
        super().__init__(message)
        self.field, self.record = field, record


class NotFoundError(KeyError, ValueError):
    """A column, feature or label is not there. Both kinds of handler catch it."""

    def __str__(self) -> str:
        return str(self.args[0])


class OptionTypeError(TypeError, ValueError):
    """An option is of the wrong type. Both kinds of handler catch it."""


def listing(names: Iterable[object], most: int | None = None) -> str:
    """Names as a message shows them. An ellipsis stands for any beyond the `most`."""
    remaining = iter(names)
    first = [repr(name) for name in islice(remaining, most)]
    return ", ".join([*first, *("…" for _ in islice(remaining, 1))])


def shown(value: object) -> str:
    """An argument as a message shows it. A table or a long list would print the caller's rows."""
    text = "" if getattr(value, "ndim", 0) else repr(value)
    if isinstance(value, str):
        return text if len(text) <= 80 else f"{text[:79]}…"
    return text if 0 < len(text) <= 60 else f"a {type(value).__name__}".replace("a nd", "an nd")


def require_type(option: str, value: object, kinds: Any, takes: str) -> None:
    """Refuse a value of another type, and say in words what the option takes."""
    if not isinstance(value, kinds):
        raise OptionTypeError(f"{option} takes {takes}, not {shown(value)}.")


def require_choice(option: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not among the choices, and name them."""
    if getattr(value, "ndim", 0) or value not in list(choices):
        raise NotFoundError(f"Unknown {option} {shown(value)}. Choose from {listing(choices)}.")


def require_count(option: str, value: object, least: int, most: float = math.inf) -> None:
    """Refuse anything but a whole number in a range."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return
    allowed = f"{least} or more" if most == math.inf else f"from {least} to {most:,}"
    raise ValueError(f"{option} must be a whole number, {allowed}, not {shown(value)}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which is not installed. In a clone of "
            f'shapframe, run: pip install ".[{extra}]"'
        ) from error


def warn(message: str, category: type[ShapframeWarning] = ShapframeWarning) -> None:
    """Warn at the first line outside this package."""
    if (collected := _COLLECTED.get()) is not None:
        collected.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("shapframe."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather this thread's messages of `warn` in place of showing them.

    Python's own `catch_warnings` would take those of all threads.
    """
    messages: list[str] = []
    token = _COLLECTED.set(messages)
    try:
        yield messages
    finally:
        _COLLECTED.reset(token)
