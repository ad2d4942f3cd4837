"""The one reader of data files, which both packages and both commands use.

A file passes through these steps, whether it holds ratings, item descriptions, baskets or a table:

1. `source` finds the file in a folder or an archive, and decodes it into blocks of text.
   `excel` turns a sheet into such text.
2. `sniff` finds the separator and the header. A `Shape` tells it what kind of file to expect.
3. `column_roles` says which column holds the user, the item and so on. Frames use it too.
4. `delimited` splits the text into fields, mostly with the native `_fast_parse` and `_fields`. For
   Parquet and JSON lines, `typed_files` stands in for steps 2 and 4.
5. `values` and `dates` turn fields into ids, numbers and dates, each distinct one only once.

`columns` runs steps 1 to 4 for one file or several, and is the entry point. `tables` and `baskets`
build on these steps, as do the readers of ratings and items in `ptree_cf.reading`.
"""
