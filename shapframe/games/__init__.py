"""What removing a feature means: the value of each coalition, for a model and a background."""
