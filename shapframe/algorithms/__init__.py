"""Shapley values of games: arrays in, arrays out."""
