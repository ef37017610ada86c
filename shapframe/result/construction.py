"""TRANSITION"""

from shapframe.result.coordinates import unconverted_variable, uncopied_array

__all__ = ["unconverted_variable", "uncopied_array"]
