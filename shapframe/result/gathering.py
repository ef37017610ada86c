"""TRANSITION"""

from shapframe.result.lazy import gathers

__all__ = ["gathers"]
