"""The files that earlier releases stored, and the models and questions behind them."""

from functools import partial
from pathlib import Path

import ptree_cf as cf
from support.generated import MODELS, generate

STORED = Path(__file__).parents[1] / "stored"
RATINGS = cf.Ratings(*generate("half stars", users=100, items=30)[0])
TAGS = {item: item % 3 for item in [*RATINGS.items.tolist(), 1]}
ALL = MODELS | {
    "over budget": partial(cf.ItemKNN, memory=0),
    "features": partial(cf.SVD, 4, item_features=TAGS),
    "own blend": lambda: cf.Blend([cf.SlopeOne(), cf.SVD(2, item_features=TAGS)]),
}


def answers(model):
    """Some of a model's recommendations and predictions, as plain rows."""
    users, items = model.ratings.users[:6].tolist(), model.ratings.items[:6].tolist()
    found = [model.recommend(users, 3), model.recommend(history=items[:2], n=3)]
    if model.predicts_ratings:
        found.append(model.predict([*users, users[0]], [*items, 1], details=True))
    return [list(row) for table in found for row in table.rows()]
