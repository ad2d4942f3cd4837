"""Matrix factorisation by stochastic gradient descent."""
