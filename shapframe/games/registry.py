"""TRANSITION"""

from shapframe.games import GAMES as GAMES
