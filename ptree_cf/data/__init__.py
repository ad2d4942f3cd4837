"""Ratings, their ids, and the statistics and indexes that models share."""
