"""TRANSITION: these are in `games.game`."""

from shapframe.games.game import player_keys, rare_values, value_keys

__all__ = ["player_keys", "rare_values", "value_keys"]
