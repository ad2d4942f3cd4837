"""The container that every stored object uses: named arrays in one file, mapped on load.

docs/files.md describes the format.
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
VERSION = 1
_PREAMBLE = struct.Struct("<8sII")  # magic, version, header length
_CHECKSUM = struct.Struct("<I")
_PIECE = 1 << 24  # bytes between two chances for Ctrl-C

Builder = Callable[[dict[str, Any], dict[str, Array]], Any]


def write(
    path: PathLike, kind: str, metadata: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Store `arrays` and the JSON values `metadata`. The old file stays whole until the new one is."""
    listing = [[name, array.dtype.str, array.size] for name, array in arrays.items()]
    header = json.dumps({"kind": kind, "facts": metadata, "arrays": listing}).encode()
    sections: list[Any] = [_PREAMBLE.pack(MAGIC, VERSION, len(header)) + header]
    sections += [np.ascontiguousarray(array).view(np.uint8) for array in arrays.values()]

    with replacing(path) as temporary, open(temporary, "wb") as file:
        checksum = 0
        for section in sections:
            pieces = (section[chunk] for chunk in chunks(len(section), _PIECE))
            for piece in (*pieces, bytes(-len(section) % CACHE_LINE)):
                file.write(piece)
                checksum = zlib.crc32(piece, checksum)
        file.write(_CHECKSUM.pack(checksum))


def is_stored(path: PathLike) -> bool:
    """Whether the file starts as a container does."""
    if not os.path.isfile(path):  # a pipe can be read only once
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def load(path: PathLike, builders: Mapping[str, Builder]) -> Any:
    """The object that the builder for the file's kind makes of its facts and read-only arrays.

    What the builder finds wrong with them is reported as damage to the file.
    """
    os.stat(path)  # for its error, if there is no such file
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
    for chunk in chunks(len(body), _PIECE):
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
