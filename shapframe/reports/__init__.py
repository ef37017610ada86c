"""Offline HTML pages: the report, and the parts that the audit shares with it."""
