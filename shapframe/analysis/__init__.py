"""From Shapley values to the answers that an analyst needs."""
