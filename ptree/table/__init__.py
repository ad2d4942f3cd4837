"""Columns of values, tables of columns, and queries on them.

This package joins the encodings of `ptree.encoding` to the bit slices of `ptree.bsi`, so that
queries take and return values where those layers see only codes. From the lowest module up:

- `sliced` holds what a column stores, and builds it from values or from a file.
- `decoding` turns codes back into values, `frames` hands them to Polars, and `fetching` does both
  for chosen rows.
- `names` finds a table's column by name or position, and `operands` takes trees and text too.
- `rowwise` has arithmetic and comparisons, and `aggregation` has sums, quantiles and groups.
- `syntax` parses text, and `expressions` evaluates it on a mapping of names to columns.
- `conversions` and `column` build up the public `Column` from `rowwise.operators`: its display and
  decoding, and then its aggregates.
- `appending` puts columns end to end, and `display` shows a table as text or HTML.
- `named_columns` holds and saves a table's columns, and `table` adds the queries of the public
  `Table`.
"""
