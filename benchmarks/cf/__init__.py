"""Benchmarks of the recommenders."""
