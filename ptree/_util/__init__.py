"""Helpers that every layer may use: arrays, argument checks, the process's limits and extras."""
