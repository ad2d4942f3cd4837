"""Strings as two flat arrays, which is how files store them."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ptree._util.arrays import Array, indptr_of


def pack_texts(texts: Iterable[str]) -> tuple[Array, Array]:
    """Return the offsets of the strings, and all their UTF-8 bytes in one array."""
    encoded = [text.encode() for text in texts]
    indptr = indptr_of(np.array([len(text) for text in encoded], np.int64))
    return indptr, np.frombuffer(b"".join(encoded), np.uint8)


def unpack_texts(indptr: Array, packed: Array) -> Array:
    """Rebuild an array of strings from the result of `pack_texts`."""
    text = packed.tobytes()
    texts = [text[start:stop].decode() for start, stop in pairwise(indptr.tolist())]
    return np.array(texts, object)
