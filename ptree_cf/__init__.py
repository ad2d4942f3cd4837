"""Exact neighbourhood recommenders on P-trees.

`reading` turns files into the `Ratings` of `data`. The `models` learn from those, with the help of
`similarity` and `factorization`, and `ranking` turns their scores into top-N lists. `evaluation`
scores a model, and `testing` checks that one keeps the contract of `Model`.
"""

import threading

import ptree  # noqa: F401 (it reports a missing build, or a bad choice of kernels)

# isort: split
import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, which keeps start-up quick.
_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_importing = threading.RLock()


def __getattr__(name: str) -> object:
    # `models` imports its own modules, so two threads that enter it at once could deadlock.
    with _importing:
        return globals().setdefault(name, _import(name))
