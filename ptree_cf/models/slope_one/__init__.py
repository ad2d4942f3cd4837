"""Slope One: predictions from the mean differences between items."""
