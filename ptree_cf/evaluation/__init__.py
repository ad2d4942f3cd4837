"""Splits, scores, cross-validation and tuning."""
