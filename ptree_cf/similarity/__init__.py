"""Similarity measures, and the nearest neighbours that they give."""
