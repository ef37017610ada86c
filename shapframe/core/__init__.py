"""Frames as arrays, players, links and file formats: what every other layer speaks of."""
