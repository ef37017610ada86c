"""TRANSITION"""

from shapframe.algorithms.combinations import ABOVE as ABOVE
