"""Text files as people save them. Both packages and both commands read through here.

`source` turns a file into text, `rows` cuts that into fields, and `numbers`, `dates`, `tables`
and `baskets` say what the fields mean. `parquet` reads what needs no parsing.
"""
