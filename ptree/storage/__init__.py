"""The file format in which every object is saved.

An object describes itself as JSON metadata and named flat arrays, with `to_stored`, and is rebuilt
from them by `from_stored`. This package knows nothing else about the objects.

- `container` writes the metadata and the arrays to one checksummed file, and reads it back.
- `atomic_write` makes a file or a folder appear whole or not at all.
- `staging` keeps unfinished files out of sight, and removes those of saves that were killed.
- `remote` does the same on an object store, through fsspec.
- `strings` packs text into flat arrays.
"""
