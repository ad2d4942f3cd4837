"""`Recommender`: cheap signals score a few candidates, and a learned linear mix weighs them.

    ratings ── log ── signals/ ──────────────┐
       │                                     ├─ ranker ── lists, scores and explanations
       └─ holdout ── (signals again) ── mix ─┘

- `log` says what the data has, such as times or repeats, and `timelines` orders it by user.
- Each module of `signals` learns one kind of evidence, and gives the mix some *terms*.
- `holdout` hides some events, and `mix` learns the weights of the terms that find them best.
- `ranker` puts signals and weights together, and `model` is the public class.

In native code, `_profile` sums up one user's events, `_measures` computes each term for the
candidates, mostly through `_row_sum`, and `_ranker` drives the two. Items are numbered by their
popularity index throughout.
"""
