"""Builds the example against the installed ptree: `python setup.py build_ext --inplace`."""

from Cython.Build import cythonize
from setuptools import setup

setup(name="best-match", py_modules=[], ext_modules=cythonize("best_match.pyx"))
