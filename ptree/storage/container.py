"""The file that every stored object uses: JSON metadata and named arrays, mapped on load.

A file is a preamble, a JSON header, the arrays, and a CRC-32 of all those. Each array starts a
cache line, so it can be used where it is mapped. docs/file-format.md gives the details.
"""

import json
import mmap
import os
import struct
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ptree._util.arrays import CACHE_LINE, Array
from ptree.parallel.chunking import chunks
from ptree.storage.atomic_write import PathLike, replacing

MAGIC = b"\x89PTREE\r\n"
VERSION = 2
_PREAMBLE = struct.Struct("<8sII")  # magic, version, header length
_CHECKSUM = struct.Struct("<I")
_PIECE_BYTES = 1 << 24  # files are handled in pieces, so that Ctrl-C is seen between them

# A function that rebuilds an object from its metadata and arrays, such as a class's `from_stored`.
Builder = Callable[[dict[str, Any], dict[str, Array]], Any]


def write(
    path: PathLike, kind: str, metadata: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write an object of this `kind`, given as JSON values and one-dimensional arrays.

    An existing file is replaced only once the new one is complete.
    """
    listing = [[name, array.dtype.str, array.size] for name, array in arrays.items()]
    header = json.dumps({"kind": kind, "facts": metadata, "arrays": listing}).encode()
    sections: list[Any] = [_PREAMBLE.pack(MAGIC, VERSION, len(header)) + header]
    sections += [np.ascontiguousarray(array).view(np.uint8) for array in arrays.values()]

    with replacing(path) as temporary, open(temporary, "wb") as file:
        checksum = 0
        for section in sections:
            pieces = (section[chunk] for chunk in chunks(len(section), _PIECE_BYTES))
            padding = bytes(-len(section) % CACHE_LINE)
            for piece in (*pieces, padding):
                file.write(piece)
                checksum = zlib.crc32(piece, checksum)
        file.write(_CHECKSUM.pack(checksum))


def is_stored(path: PathLike) -> bool:
    """Return whether `path` is a file that starts with this format's magic bytes."""
    if not os.path.isfile(path):  # reading from a pipe would use up its first bytes
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def load(path: PathLike, builders: Mapping[str, Builder]) -> Any:
    """Check and map a file, and rebuild its object with the builder for the file's kind.

    The builder gets the metadata and read-only arrays. Any error that it raises about them is
    reported as a ValueError that says the file is damaged.
    """
    os.stat(path)  # raises the usual error if there is no such file
    if not is_stored(path):
        raise ValueError(f"{path} is not a ptree file")
    with open(path, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if len(mapped) < _PREAMBLE.size + _CHECKSUM.size:
        raise ValueError(f"{path} is damaged: it is cut short")
    _, version, header_length = _PREAMBLE.unpack_from(mapped)
    if version > VERSION:
        raise ValueError(f"{path} has format version {version}: upgrade ptree-cf to read it")
    body = memoryview(mapped)[: -_CHECKSUM.size]
    checksum = 0
    for chunk in chunks(len(body), _PIECE_BYTES):
        checksum = zlib.crc32(body[chunk], checksum)
    if (checksum,) != _CHECKSUM.unpack_from(mapped, len(body)):
        raise ValueError(f"{path} is damaged: it is cut short or altered, as its checksum shows")

    try:
        end = _PREAMBLE.size + header_length
        header = json.loads(bytes(body[_PREAMBLE.size : end]))
        arrays = {}
        for name, dtype, count in header["arrays"]:
            start = end + -end % CACHE_LINE
            arrays[name] = np.frombuffer(body, dtype, count, start)
            end = start + arrays[name].nbytes
        if header["kind"] in builders:
            return builders[header["kind"]](header["facts"], arrays)
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    raise ValueError(f"{path} holds {header['kind']}, not {' or '.join(builders)}")
