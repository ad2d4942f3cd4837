"""Columns of values, tables of columns, and queries on them."""
