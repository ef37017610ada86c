"""Ways to condition: what becomes of a reference row once some of its columns are replaced.

Each way moves the absent columns of a reference so that they suit the present ones, and keeps
what is particular to that reference. So the empty coalition gets the background itself, and
independent columns do not move at all. docs/methods.md describes the ways.
"""
