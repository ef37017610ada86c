"""What all of shapframe's files share. docs/formats.md describes them.

`labels` turns single values into JSON and text, and `arrays` does so for columns and frames.
`formats` marks a file with its kind, version and checksum, and `locations` puts it in place.
"""
