"""Matrix factorisation by stochastic gradient descent (SGD), as Funk described it.

`SVD` is built on this package, and so are `LocalSVD` and the "svd" similarity of the k-NN models.

- `sgd` trains a model: `factorize` chooses the step sizes and decides when to stop.
- `factors` holds the result, and folds a new user into it.
- `warm_start` continues training after the ratings have changed.
- `parameters` holds the users' or the items' values while they are being trained.
- `side_features` learns from item features between epochs.
- `bayesian` is a package of its own, which draws factors by Gibbs sampling instead.
- `_sgd` runs an epoch on many threads, and `_dot` takes dot products of factors.
- `_panels` bounds many dot products at once, so that a search can skip most of them.

`spectrum` is a factorisation of another kind: the singular vectors of who has what.
`als` is the solver of implicit-feedback ALS, and `_als` has its loops.

Except while ALS trains, items are numbered by their popularity index.
"""
