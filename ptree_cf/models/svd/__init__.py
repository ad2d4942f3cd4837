"""Funk's SVD, and the local factorisation of Lu and Perrizo."""
