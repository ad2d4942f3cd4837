"""Saving models, and loading them or ratings. docs/file-format.md describes what is stored."""

from datetime import timedelta
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ptree._util.arrays import Array
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.storage.remote import Remote, StorageOptions, fetched, locate
from ptree_cf.data.item_features import ItemFeatures
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.fitted import Fitted, State
from ptree_cf.models.outline import RatingsOutline, is_outline
from ptree_cf.models.registry import find_class

_MODEL_PREFIX = "model."  # It keeps the names of a model's arrays apart from its ratings'.
_FROM_SHARDS = "model from shards"  # A kind of its own, which earlier releases refuse by name.


@runtime_checkable
class _HasOptions(Protocol):
    """A model, as far as a file describes one: its class and its options."""

    def options(self) -> dict[str, Any]: ...


class UnregisteredModelError(TypeError):
    """A model cannot be saved, because its class has not been registered."""


class _UnknownClassError(Exception):
    """Not a ValueError, which the container would report as damage to the file."""


def load(
    path: PathLike | Remote, *, mmap: bool = False, storage_options: StorageOptions = None
) -> Any:
    """Open a file that `Ratings.save` or `Model.save` wrote.

    The file is read and checked, and nothing is learned again. By default, the result does not
    depend on the file afterwards.

    Args:
        path: The file, or a URL.
        mmap: Whether to map the file into memory instead of copying it. Processes then share one
            copy, which may be larger than memory, but no program may write into the file while
            the result is in use.
        storage_options: For a URL, the options of its fsspec file system.

    Returns:
        The `Ratings`, or the fitted model.

    Raises:
        ValueError: If the file is damaged, is of another kind, or holds a model whose class has
            not been registered.

    Examples:
        >>> cf.Ratings([1, 2], ["a", "a"], [4, 5]).save("ratings.ptree")
        >>> cf.load("ratings.ptree")
        Ratings(2 ratings, 2 users, 1 items)
    """
    builders: dict[str, container.Builder] = {
        "ratings": Ratings.from_stored,
        "model": partial(_load_model, Ratings),
        _FROM_SHARDS: partial(_load_model, RatingsOutline),
    }
    path = locate(path, storage_options)
    try:
        with fetched(path) as file:
            return container.load(file, builders, mmap=mmap)
    except _UnknownClassError as error:
        raise ValueError(
            f"{path} holds a model of the unknown class {error}: if it is your own, call "
            "register_model first, and otherwise upgrade ptree-cf"
        ) from None


def save_model(
    model: _HasOptions, ratings: Ratings, stored: State, path: PathLike | Remote
) -> None:
    ratings_metadata, arrays = ratings.to_stored()
    metadata = {"ratings": ratings_metadata} | _to_json({"model": model, **stored}, arrays)
    container.write(path, _FROM_SHARDS if is_outline(ratings) else "model", metadata, arrays)


def _load_model(ratings_class: Any, metadata: dict[str, Any], arrays: dict[str, Array]) -> Any:
    own = {name: arrays.pop(name) for name in list(arrays) if name.startswith(_MODEL_PREFIX)}
    ratings = ratings_class.from_stored(metadata["ratings"], arrays)
    stored = _from_json(metadata, own)
    return stored["model"].load_stored(ratings, stored)


def _to_json(value: Any, arrays: dict[str, Array]) -> Any:
    """Return `value` with each array moved to `arrays`, and its name left in its place."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject or value.dtype.names:
            raise TypeError(f"a file cannot hold an array of {value.dtype}: use plain numbers")
        name = f"{_MODEL_PREFIX}{len(arrays)}"
        arrays[name] = value.reshape(-1)
        return {"$array": name, "shape": value.shape}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, timedelta):
        return {"$duration": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, _HasOptions):
        name = type(value).__name__
        if find_class(name) is not type(value):
            raise UnregisteredModelError(
                f"a file cannot hold your class {name}: call register_model first, or use pickle"
            )
        return {"$model": name, "options": _to_json(value.options(), arrays)}
    if isinstance(value, Fitted):
        raise TypeError(f"a file cannot hold {type(value).__name__}: define state, or use pickle")
    if isinstance(value, ItemFeatures):
        return {"$features": _to_json(value.to_stored(), arrays)}
    if isinstance(value, dict):
        if not all(isinstance(key, str) and not key.startswith("$") for key in value):
            raise TypeError("a file can hold only dictionaries whose keys are text without a $")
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
    if "$duration" in value:
        return timedelta(*value["$duration"])
    inner = {key: _from_json(each, arrays) for key, each in value.items()}
    if "$model" in value:
        if (model_class := find_class(value["$model"])) is None:
            raise _UnknownClassError(repr(value["$model"]))
        return model_class(**inner["options"])
    return ItemFeatures.from_stored(inner["$features"]) if "$features" in value else inner
