"""Models written as a user would write them, from the public names alone."""

from dataclasses import dataclass

import numpy as np

import ptree
import ptree_cf as cf


class FittedGlobalMean(cf.Fitted):
    def estimate(self, queries):
        return np.full(len(queries.users), self.ratings.to_coo()[2].mean())


class GlobalMean(cf.Model):
    def train(self, ratings):
        return FittedGlobalMean(ratings)


@dataclass
class FittedMeans(cf.Fitted):
    user_offsets: np.ndarray
    item_means: np.ndarray

    def estimate(self, queries):
        return self.user_offsets[queries.users] + self.item_means[queries.items]


class Means(cf.Model):
    """The least that a model can define: it cannot fold in or be saved."""

    fitted_class = FittedMeans

    def __init__(self, prior=2.0):
        self.prior = prior

    def train(self, ratings):
        users, items, values = ratings.to_coo()
        excess = np.bincount(items, values - values.mean())
        item_means = values.mean() + excess / (self.prior + np.bincount(items))
        offsets = np.bincount(users, values - item_means[items]) / (self.prior + np.bincount(users))
        return self.fitted_class(ratings, offsets, item_means)


class TruncatedSVD(cf.FactorModel):
    """The first singular vectors of the centred ratings, with zeros for the missing ones."""

    def __init__(self, factors=3, *, threads=None):
        super().__init__(threads=threads)
        self.factors = factors

    def learn_factors(self, ratings, features):
        users, items, values = ratings.to_coo()
        biases = np.bincount(items, values - values.mean()) / (2 + np.bincount(items))
        matrix = np.zeros((len(ratings.users), len(ratings.items)))
        matrix[users, items] = values - values.mean() - biases[items]
        vectors = np.linalg.svd(matrix)[2][: self.factors].T
        return self.pack_factors(
            ratings, matrix @ vectors, vectors, mean=values.mean(), item_biases=biases
        )

    def fold_in_user(self, factors, rows, ratings):
        return (ratings - factors.mean - factors.item_biases[rows]) @ factors.items[rows], 0


class BoughtTogether(cf.ItemWeightModel):
    def learn_weights(self, ratings):
        return ptree.PairSums(ratings.columns).table().n
