"""TRANSITION"""

from shapframe.result.features import BOOLEAN, DURATION, as_numbers, number_kind

__all__ = ["BOOLEAN", "DURATION", "as_numbers", "number_kind"]
