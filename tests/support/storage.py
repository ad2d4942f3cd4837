"""Helpers for the tests of stored files."""

import struct
import zlib

import numpy as np

import ptree_cf as cf


def every_form():
    """Ratings with string and integer ids, times, decimals, and every kind of container."""
    users = [np.arange(33_000), np.arange(0, 33_000, 3), np.arange(5, 33_000, 900)]
    items = np.repeat(["full", "ünevén", ""], list(map(len, users)))
    users = np.concatenate(users)
    return cf.Ratings(users - 5, items, users % 10 / 2 - 1, times=(users % 100).astype(np.uint8))


def with_checksum(content):
    """Give altered file content a checksum that matches it."""
    return content[:-4] + struct.pack("<I", zlib.crc32(content[:-4]))
