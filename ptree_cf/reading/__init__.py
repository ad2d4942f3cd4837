"""Reading ratings, baskets and item descriptions from files."""

from ptree_cf.reading.ratings import read_table

__all__ = ["read_table"]
