"""Verbs that read only a result."""
