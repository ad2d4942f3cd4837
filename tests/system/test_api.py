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
PAGES = (Path(__file__).parents[2] / "docs" / "api").glob("*.md")
# Each name in the reference, with its options for mkdocstrings.
REFERENCE = {
    name: options
    for page in PAGES
    for name, options in re.findall(r"(?m)^::: (\S+)\n((?: .*\n)*)", page.read_text("utf-8"))
}


def exported():
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def is_our_method(cls, name):
    """False for the methods that scikit-learn adds to its estimators."""
    method = getattr(cls, name, None)
    return inspect.isroutine(method) and str(getattr(method, "__module__", "")).startswith("ptree")


def shown_members(name, cls):
    """The methods and properties of a class that the reference shows, inherited ones included."""
    hidden = re.findall(r'"!(.*?)"', REFERENCE.get(name, "")) or ["^_"]
    for owner in cls.__mro__:
        if not owner.__module__.startswith("ptree"):
            continue
        for attribute, member in vars(owner).items():
            if any(re.search(pattern, attribute) for pattern in hidden):
                continue
            if isinstance(member, property | cached_property) or is_our_method(owner, attribute):
                yield f"{owner.__name__}.{attribute}", getattr(owner, attribute)


def documentable():
    for name, public in EXPORTED.items():
        # A constant has no docstring of its own at run time.
        if callable(public) or inspect.ismodule(public):
            yield name, public
        if inspect.isclass(public):
            yield from shown_members(name, public)


EXPORTED = dict(exported())
PUBLIC = dict(documentable())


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
    assert EXPORTED.keys() - PUBLIC_MODULES - REFERENCE.keys() == set()
