"""Ratings, their ids, and the statistics and indexes that models share.

`ratings` is the store. It is built with `raw_ids`, `id_index`, `timestamps`, `sorting` and
`deduplicate`. `frames` finds its columns in a frame; `events` leaves out guests and returns, and
`matrix` unpivots a matrix, for frames and files alike.

Models read it through `biases` and `user_rows`, and take `item_features` beside it. `new_user`
reads a history, `changes` holds the arguments of an update, and `holdout` draws ratings at random.
"""
