"""Bit-sliced indexes: whole-number codes stored as one P-tree for each bit."""
