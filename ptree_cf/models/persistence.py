"""Saving models, and loading them or ratings. docs/files.md describes what each stores."""

from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree_cf.data.item_features import ItemFeatures
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.base import Model
from ptree_cf.models.baseline import Baseline
from ptree_cf.models.blend import Blend
from ptree_cf.models.ease.model import EASE
from ptree_cf.models.knn.models import ItemKNN, UserKNN
from ptree_cf.models.popular import Popular
from ptree_cf.models.slope_one.model import SlopeOne
from ptree_cf.models.svd.local import LocalSVD
from ptree_cf.models.svd.model import SVD

_MODELS: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (Baseline, Blend, EASE, ItemKNN, LocalSVD, Popular, SlopeOne, SVD, UserKNN)
}
_PREFIX = "model."


def load(path: PathLike) -> Any:
    """Open the `Ratings` or the model that `save` wrote. It is checked, then used in place."""
    return container.load(path, {"ratings": Ratings.from_stored, "model": _load_model})


def save_model(model: Model, path: PathLike) -> None:
    metadata, arrays = model.ratings.to_stored()
    described = _to_json(model, arrays)  # first, as it may refuse
    state = _to_json(model._learned(), arrays)
    container.write(
        path, "model", {"ratings": metadata, "model": described, "learned": state}, arrays
    )


def _load_model(metadata: dict[str, Any], arrays: dict[str, Array]) -> Model:
    own = {name: arrays.pop(name) for name in list(arrays) if name.startswith(_PREFIX)}
    ratings = Ratings.from_stored(metadata["ratings"], arrays)
    model: Model = _from_json(metadata["model"], own)
    return model._fit_with(ratings, _from_json(metadata["learned"], own))


def _to_json(value: Any, arrays: dict[str, Array]) -> Any:
    """`value` with each array moved to `arrays`, and named in its place."""
    if isinstance(value, np.ndarray):
        name = f"{_PREFIX}{len(arrays)}"
        arrays[name] = value.reshape(-1)
        return {"$array": name, "shape": value.shape}
    if isinstance(value, Model):
        if _MODELS.get(type(value).__name__) is not type(value):
            raise TypeError(f"a file cannot hold your class {type(value).__name__}: use pickle")
        return {"$model": type(value).__name__, "options": _to_json(value.options(), arrays)}
    if isinstance(value, ItemFeatures):
        return {"$features": _to_json(value.to_stored(), arrays)}
    if isinstance(value, dict):
        return {key: _to_json(each, arrays) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(each, arrays) for each in value]
    if callable(value):
        raise TypeError("a file cannot hold a similarity function: use pickle, or a named one")
    return value


def _from_json(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, list):
        return [_from_json(each, arrays) for each in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return arrays[value["$array"]].reshape(value["shape"])
    inner = {key: _from_json(each, arrays) for key, each in value.items()}
    if "$model" in value:
        return _MODELS[value["$model"]](**inner["options"])
    return ItemFeatures.from_stored(inner["$features"]) if "$features" in value else inner
