"""Strings as two flat arrays, which is how files store them."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ptree._util.arrays import Array, indptr_of


def pack_texts(texts: Iterable[str]) -> tuple[Array, Array]:
    """Where each string starts, and all their bytes in UTF-8."""
    encoded = [text.encode() for text in texts]
    starts = indptr_of(np.array([len(text) for text in encoded], np.int64))
    return starts, np.frombuffer(b"".join(encoded), np.uint8)


def unpack_texts(starts: Array, packed: Array) -> Array:
    text = packed.tobytes()
    return np.array([text[a:b].decode() for a, b in pairwise(starts.tolist())], object)
