"""Ratings, their ids, and the statistics and indexes that models share.

`ratings` is the store. It is built with `id_index`, `timestamps`, `sorting` and `deduplicate`.
Models read it through `biases` and `user_rows`, and take `item_features` beside it. `new_user`
reads a history, `changes` holds the arguments of an update, and `holdout` draws ratings at random.
"""
