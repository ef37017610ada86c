"""The smallest change that turns a denial into an approval."""

from shapframe.decisions.recourse.plans import recourse

__all__ = ["recourse"]
