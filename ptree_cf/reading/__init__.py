"""Read ratings, baskets and item descriptions from files.

`ptree.readers` finds a file's columns. `ratings`, `items` and `baskets` tell it what to expect, and
`rows` checks the values of ratings. `layouts` reads matrices and lines of a user's items, and
`netflix` the Netflix Prize's format, which is not a table.
"""

from ptree_cf.reading.ratings import read_table

__all__ = ["read_table"]
