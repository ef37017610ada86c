"""The path that every verb takes: bind a model, check rows, and solve."""
