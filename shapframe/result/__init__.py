"""The result: its schema, and conversions to and from it. docs/result.md describes it."""
