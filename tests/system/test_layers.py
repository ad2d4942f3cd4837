"""The Cython files obey the layers in pyproject.toml. import-linter reads only Python files."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ("ptree", "ptree_cf")
SOURCES = sorted(
    path.relative_to(ROOT)
    for package in PACKAGES
    for suffix in ("pyx", "pxd")
    for path in (ROOT / package).rglob(f"*.{suffix}")
)


def read_heights():
    """Maps (package, layer) to a height. All of `ptree_cf` lies above all of `ptree`."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    contracts = settings["tool"]["importlinter"]["contracts"]
    layers = {each["containers"][0]: each["layers"] for each in contracts if "layers" in each}
    return {
        (package, name): (package_height, height)
        for package_height, package in enumerate(PACKAGES)
        for height, line in enumerate(reversed(layers[package]))
        for name in re.findall(r"\w+", line)
    }


HEIGHTS = read_heights()


def imported_names(source, package):
    """The full dotted names that the source of a module in `package` imports or cimports."""
    statement = r"(?m)^ *(?:from +(\.*)([\w.]*) +)?c?import +(\([^)]*\)|.*)"
    for dots, module, names in re.findall(statement, re.sub(r"#.*", "", source)):
        parent = package.rsplit(".", len(dots) - 1)[0] if dots else ""
        for name in re.findall(r"([\w.*]+)(?: +as +\w+)?", names):
            yield ".".join(filter(None, [parent, module, name]))


def forbidden_imports(path, source):
    own_layer = path.with_suffix("").parts[:2]
    forbidden = []
    for name in imported_names(source, ".".join(path.parent.parts)):
        layer = tuple(name.split(".")[:2])
        if layer[0] not in PACKAGES or layer == own_layer:
            continue
        # A name that is not a layer comes from the package's `__init__`, which is above them all.
        if layer not in HEIGHTS or HEIGHTS[layer] >= HEIGHTS[own_layer]:
            forbidden.append(name)
    return forbidden


@pytest.mark.parametrize("path", SOURCES, ids=str)
def test_cython_files_import_only_from_lower_layers(path):
    assert forbidden_imports(path, (ROOT / path).read_text("utf-8")) == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from ptree.tree._ptree cimport PTree\nfrom . cimport _aggregates\nimport numpy", []),
        ("from ptree.reducer cimport (\n    N,  # a count\n)", ["ptree.reducer.N"]),
        ("def save():\n    from ptree import loading", ["ptree.loading"]),
        ("from ..encoding cimport labels as names", ["ptree.encoding.labels"]),
        ("cimport cython, ptree_cf.native", ["ptree_cf.native"]),
        ("import ptree", ["ptree"]),
    ],
)
def test_each_form_of_import_is_judged(source, expected):
    assert forbidden_imports(Path("ptree/bsi/_example.pyx"), source) == expected
