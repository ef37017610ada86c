"""The verbs that explain a frame's rows: describe the model, prepare, solve and assemble."""
