"""Helpers that every layer may use: arrays, distinct values, checks, limits and extras."""
