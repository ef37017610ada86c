"""Saved results and saved explainers. docs/formats.md describes the files."""
