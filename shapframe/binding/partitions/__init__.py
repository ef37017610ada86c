"""Explain a Dask DataFrame lazily. Importing this loads Dask. docs/dask.md describes it.

`info` reads the frame once for the shape of the result, and `tasks` builds the graph.
"""

from shapframe.binding.partitions.tasks import explain_lazily

__all__ = ["explain_lazily"]
