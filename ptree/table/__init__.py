"""Columns of values, tables of columns, and queries on them.

This package joins the encodings of `ptree.encoding` to the bit slices of `ptree.bsi`, so that
queries take and return values where those layers see only codes. From the lowest module up:

- `sliced` holds what a column stores, and builds it from values or from a file.
- `decoding` turns codes back into values, and `frames` hands them to Polars.
- `compare`, `sums` and `quantiles` answer queries on stored columns.
- `column` is the public `Column`, which offers those queries as methods.
- `names` finds a table's column by name or position.
- `expressions` parses conditions written as text, and `group_by` aggregates by group. Both work on
  a mapping of names to columns.
- `table` is the public `Table`.
"""
