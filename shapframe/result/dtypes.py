"""TRANSITION"""

from shapframe.result.features import BOOLEAN, DURATION, NUMBER, as_numbers, number_kind

__all__ = ["BOOLEAN", "DURATION", "NUMBER", "as_numbers", "number_kind"]
