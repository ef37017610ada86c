"""Compilation, threads, progress and memory: what the kernels run on."""
