"""Measuring models on ratings that they have not seen.

`splits` holds ratings out, and `metrics` scores a model on them. `cross_validation` repeats that
over folds, and `tuning` over combinations of options too.
"""
