"""The files of the what-if page. They are served as they are, with no build step."""
