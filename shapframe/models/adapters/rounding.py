"""TRANSITION"""

from shapframe.trees.nodes import at_most_in_float32 as at_most_in_float32
