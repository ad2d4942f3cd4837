"""Oracles, generated data and helpers that several test files share."""
