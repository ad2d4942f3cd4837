"""The examples in the docstrings of both packages, the compiled modules included.

Each example is a test named after its object, so `pytest -k "doctest and ItemKNN"` chooses some.
Unlike `pytest --doctest-modules`, this finds the modules by importing them, so it reads the
docstrings of whichever build is under test.
"""

import doctest
import importlib
import pkgutil

import numpy as np
import polars as pl
import pytest

import ptree
import ptree_cf as cf


def modules_of(package):
    yield package
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(".__main__"):
            yield importlib.import_module(module.name)


def find_doctests():
    # Cython repeats each function's docstring in its module's `__test__`. The first copy is kept.
    by_text = {}
    for module in [*modules_of(ptree), *modules_of(cf)]:
        found = doctest.DocTestFinder().find(module)
        for test in sorted(found, key=lambda test: "__test__" in test.name):
            if test.examples:
                by_text.setdefault((module, test.docstring), test)
    return list(by_text.values())


@pytest.mark.parametrize("example", find_doctests(), ids=lambda example: example.name)
def test_doctest(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A reader has these four names, and not the private imports of the example's module.
    example.globs = {"__name__": "__main__", "ptree": ptree, "cf": cf, "np": np, "pl": pl}
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    report = []
    if runner.run(example, out=report.append).failed:
        pytest.fail("".join(report), pytrace=False)
