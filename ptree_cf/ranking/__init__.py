"""Top-N selection: from a model's scores to each user's recommendations.

A scorer (`_scorers`) offers a user's candidates to a heap (`_top_n`), which applies the `filters`.
`top_n` shares the users among threads, and `tables` turns the lists into a frame.
`neighbors` scores lists by similarity, and `weighted` weighs those scores by predicted ratings.
"""
