"""Questions about a whole model."""
