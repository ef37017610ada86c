"""An adapter for each model library. Each has `read(model)`, which returns a `Model`."""
