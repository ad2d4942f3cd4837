"""The one table of models, which the commands, the saved files and the tests all read."""

from typing import Any

MODELS: dict[str, Any] = {}
"""Each model's class, under the name that `--model` takes, in the order in which it is shown."""


def register_model(name: str, model_class: Any) -> None:
    """Make a model known to `save`, `load` and the commands.

    A file names its model by class name, so a process must register the class before it loads one.

    Args:
        name: The name for the commands' `--model` flag, such as "item-mean".
        model_class: A subclass of `Model` that can be made without arguments.

    Raises:
        ValueError: If a different model already has this name or this class name.

    Examples:
        >>> cf.register_model("svd", cf.ItemKNN)
        Traceback (most recent call last):
        ValueError: ItemKNN is already registered as 'item-knn'
    """
    if not isinstance(model_class, type) or not hasattr(model_class, "train"):
        raise TypeError(f"expected a subclass of Model, not {model_class!r}")
    for other_name, other in MODELS.items():
        same_name, same_class_name = other_name == name, other.__name__ == model_class.__name__
        # A notebook cell that is run again defines its class again, which is no clash.
        is_redefined = same_name and same_class_name and other.__module__ == model_class.__module__
        if (same_name or same_class_name) and not is_redefined:
            raise ValueError(f"{other.__name__} is already registered as {other_name!r}")
    MODELS[name] = model_class


def find_class(class_name: str) -> Any:
    """Return the registered model that has this class name, or None."""
    return next((kind for kind in MODELS.values() if kind.__name__ == class_name), None)
