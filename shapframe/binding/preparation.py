"""TRANSITION: use `shapframe.binding.prepare`."""

from typing import Any

from shapframe.binding.prepared import problems_of
from shapframe.games.problem import Problem


def prepare(
    model: Any, options: Any, frame: Any, method: Any = "interventional"
) -> dict[str, Problem]:
    return problems_of(model, frame, options, method)
