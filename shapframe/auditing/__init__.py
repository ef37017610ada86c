"""The audit: its tables, its findings and its page."""
