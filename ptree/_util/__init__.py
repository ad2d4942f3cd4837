"""Helpers that every layer may use: arrays, argument checks, memory limits and extras."""
