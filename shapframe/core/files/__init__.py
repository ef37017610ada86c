"""What saved results and saved models share. docs/storage.md describes the formats.

`labels` turns single values into JSON and text, and `arrays` does so for columns and indexes with
their dtypes. `formats` checks what is read, and `atomic` puts what is written in place.
`urls` does so on an object store.
"""
