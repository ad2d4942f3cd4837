"""The default recommendations of the models whose scores are predicted ratings."""

import numpy as np
import pytest
from support.dense import DenseKNN
from support.generated import generate
from support.list_oracles import assert_recommends_best, liked, nearest_only

import ptree_cf as cf

pytestmark = pytest.mark.native


@pytest.mark.parametrize("n", [1, 10])
@pytest.mark.parametrize("make", [cf.Baseline, cf.SlopeOne, cf.SVD, cf.LocalSVD, cf.Blend])
def test_predictions_weigh_the_scores_of_cooccurrence(make, n):
    """With n = 1, the first few candidates often do not have the best, and more must be tried."""
    rows, _ = generate(users=80, items=130)
    dense, model = DenseKNN(*rows, "cooccurrence", None), make().fit(cf.Ratings(*rows))
    predictions = np.array([model.predict(user, dense.items) for user in dense.users])
    scores = (liked(dense) @ nearest_only(dense).T) * (0.5 + 0.5 * (predictions - 1) / 4)
    assert_recommends_best(model, dense, np.where(scores > 0, scores, np.nan), n=n, tolerance=1e-6)
