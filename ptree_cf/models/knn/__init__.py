"""Closed k nearest neighbours, among items or among users."""
