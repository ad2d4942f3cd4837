"""Exact sums over the rows that each pair of columns shares."""
