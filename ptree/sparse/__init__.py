"""Many sparse columns over the same rows, stored together.

`column_set` has the public class. Its data is a `Forest`, which `building` writes and checks.
`sums` adds it up by row or by column, `row_index` copies it into CSR form, and `_lookup` finds
single entries in it. `_scans` has the native loops of `sums` and `row_index`. `column_stats`
declares what a `ColumnSet` has in common with the classes that stand in for one.
"""
