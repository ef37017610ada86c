"""TRANSITION"""

from shapframe.result.coordinates import axis_coordinates, label_index, row_index

__all__ = ["axis_coordinates", "label_index", "row_index"]
