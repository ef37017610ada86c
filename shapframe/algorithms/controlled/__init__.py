"""Permutation sampling with a control variate. docs/sampling.md has the method.

A draw walks from a reference to the row, one player at a time, in a random order and in its
reverse. A *path* holds a score at each point of such walks: (scores, draws, 2, players + 1, rows).
Importing its modules loads Numba.
"""
