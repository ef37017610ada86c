"""What a section of an audit consists of, and how it writes numbers and lists."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shapframe.plot.wording import number
from shapframe.reports.page import Exhibit, Table

Block = str | Table | list[Exhibit]
"""A paragraph, a table, or pictures and tables side by side."""

_MOST_NAMED = 4


class Finding(NamedTuple):
    """A few plain sentences for the top of the page. They quote numbers that the section shows."""

    text: str
    concern: bool = False


class Section(NamedTuple):
    anchor: str
    findings: list[Finding]
    blocks: list[Block]


class NotApplicableError(Exception):
    """The model or the rows do not allow a section. The page gives the reason."""


def share(value: float) -> str:
    return "–" if np.isnan(value) else "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def score(value: float) -> str:
    return "–" if np.isnan(value) else number(value, False, size=max(abs(value), 0.1))


def series(names: Iterable[object]) -> str:
    """Join names as "a, b and c", with a count in place of the rest of a long list."""
    words = [str(name) for name in names]
    if len(words) > _MOST_NAMED + 1:
        words = [*words[:_MOST_NAMED], f"{len(words) - _MOST_NAMED} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
