"""Read ratings, baskets and item descriptions from files.

`ptree.readers` finds a file's columns. `ratings`, `items` and `baskets` tell it what to expect, and
check the values. `netflix` reads the Netflix Prize's format, which is not a table.
"""

from ptree_cf.reading.ratings import read_table

__all__ = ["read_table"]
