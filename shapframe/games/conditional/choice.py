"""TRANSITION"""

from shapframe.games.conditional import UnsuitedError, conditional_game

__all__ = ["UnsuitedError", "conditional_game"]
