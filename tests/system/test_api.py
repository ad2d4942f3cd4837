"""Every public name is in the API reference, and has a docstring that explains its arguments."""

import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path

import pytest

PUBLIC_MODULES = [
    "ptree",
    "ptree.mining",
    "ptree.raster",
    "ptree_cf",
    "ptree_cf.datasets",
    "ptree_cf.reading",
    "ptree_cf.testing",
]
REFERENCE = Path(__file__).parents[2] / "docs" / "api"


def exported():
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def is_our_method(cls, name):
    """False for the methods that scikit-learn adds to its estimators."""
    method = getattr(cls, name, None)
    return inspect.isroutine(method) and str(getattr(method, "__module__", "")).startswith("ptree")


def public_members(cls):
    """The methods and properties that a class has from this project, inherited ones included."""
    for owner in cls.__mro__:
        if owner.__module__.startswith("ptree"):
            for name, member in vars(owner).items():
                is_property = isinstance(member, property | cached_property)
                if not name.startswith("_") and (is_property or is_our_method(owner, name)):
                    yield f"{owner.__name__}.{name}", getattr(owner, name)


EXPORTED = dict(exported())
CLASSES = filter(inspect.isclass, EXPORTED.values())
# A constant has no docstring of its own at run time.
PUBLIC = {name: each for name, each in EXPORTED.items() if callable(each) or inspect.ismodule(each)}
PUBLIC |= {name: member for cls in CLASSES for name, member in public_members(cls)}


def argument_names(call):
    try:
        parameters = inspect.signature(call).parameters
    except ValueError:  # the constructor of a compiled class has no signature
        return set()
    return parameters.keys() - {"self"}


def described_names(docstring):
    """The names under `Args:`, or under `Attributes:`, where a named tuple lists its fields."""
    sections = re.findall(r"(?m)^(?:Args|Attributes):\n((?:(?: .*)?\n)+)", docstring + "\n")
    return set(re.findall(r"(?m)^    \**(\w+)(?: \(.*\))?:", "".join(sections)))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name):
    public = PUBLIC[name]
    docstring = public.__doc__ if inspect.isclass(public) else inspect.getdoc(public)
    assert docstring, f"{name} has no docstring"
    described = described_names(inspect.cleandoc(docstring))
    if inspect.isclass(public):
        described |= described_names(inspect.getdoc(public.__init__))
    if callable(public):
        missing = argument_names(public) - described
        assert not missing, f"the Args of {name} leave out {sorted(missing)}"


def test_the_reference_shows_every_public_name():
    pages = "".join(page.read_text("utf-8") for page in REFERENCE.glob("*.md"))
    names = {name for name in EXPORTED if name not in PUBLIC_MODULES}
    assert names - set(re.findall(r"(?m)^::: (\S+)", pages)) == set()
