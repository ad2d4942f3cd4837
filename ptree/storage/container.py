"""The file that every stored object uses: JSON metadata and named arrays.

A file is a preamble, a JSON header, the arrays, and a CRC-32 of all those. Each array starts a
cache line, so it can be used where it lies in memory. docs/file-format.md gives the details.
"""

import json
import os
import struct
import zlib
from collections.abc import Callable, Collection, Mapping
from io import BufferedReader
from mmap import ACCESS_READ
from mmap import mmap as memory_map
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import CACHE_LINE, Array, aligned_empty
from ptree._util.memory import check_free_memory
from ptree.parallel.chunking import chunks
from ptree.storage.atomic_write import PathLike
from ptree.storage.remote import Location, Remote, publishing, read_range

MAGIC = b"\x89PTREE\r\n"
VERSION = 3
_PREAMBLE = struct.Struct("<8sII")  # magic, version, header length
_CHECKSUM = struct.Struct("<I")
# Files are handled in pieces. Ctrl-C is seen between them, and each is summed while it is in cache.
_PIECE_BYTES = 1 << 19

# A function that rebuilds an object from its metadata and arrays, such as a class's `from_stored`.
Builder = Callable[[dict[str, Any], dict[str, Array]], Any]
_Place = tuple[np.dtype[Any], int, int]  # an array's type, its length and its first byte


def write(
    path: PathLike | Remote, kind: str, metadata: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write an object of this `kind`, given as JSON values and one-dimensional arrays.

    An existing file is replaced only once the new one is complete.
    """
    listing = [[name, array.dtype.str, array.size] for name, array in arrays.items()]
    header = json.dumps({"kind": kind, "facts": metadata, "arrays": listing}).encode()
    sections: list[Any] = [_PREAMBLE.pack(MAGIC, VERSION, len(header)) + header]
    sections += [np.ascontiguousarray(array).view(np.uint8) for array in arrays.values()]

    with publishing(path) as temporary, open(temporary, "wb") as file:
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


def load(path: PathLike, builders: Mapping[str, Builder], *, mmap: bool = False) -> Any:
    """Read or map a file, check it, and rebuild its object with the builder for the file's kind.

    The builder gets the metadata and read-only arrays. Any error that it raises about them is
    reported as a ValueError that says the file is damaged.
    """
    os.stat(path)  # raises the usual error if there is no such file
    if not is_stored(path):
        raise ValueError(f"{path} is not a ptree file")
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size < _PREAMBLE.size + _CHECKSUM.size:
            raise ValueError(f"{path} is damaged: it is cut short")
        _, version, _ = _PREAMBLE.unpack(file.read(_PREAMBLE.size))
        if version > VERSION:
            raise ValueError(f"{path} has format version {version}: upgrade ptree-cf to read it")
        body = _checked_body(file, size - _CHECKSUM.size, mmap)

    try:
        header, places = _read_header(body)
        arrays = {name: np.frombuffer(body, *place) for name, place in places.items()}
        if header["kind"] in builders:
            return builders[header["kind"]](header["facts"], arrays)
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    raise ValueError(f"{path} holds {header['kind']}, not {' or '.join(builders)}")


class Excerpt(NamedTuple):
    """Some arrays of a file that `load` has checked, to be read again without the rest of it.

    A local file is mapped, and a remote one is read only as far as those arrays reach.
    """

    file: Location
    places: dict[str, _Place]
    length: int  # of the part of the file that has them
    fingerprint: int

    @classmethod
    def of(cls, file: Location, copy: PathLike, names: Collection[str]) -> "Excerpt":
        """Find the arrays in `copy`, which is `file` itself or a local copy of it."""
        body = _mapped(copy)
        places = {name: place for name, place in _read_header(body)[1].items() if name in names}
        length = max(start + count * dtype.itemsize for dtype, count, start in places.values())
        return cls(file, places, length, _fingerprint(file, body, length))

    def read(self) -> dict[str, Array]:
        """Return the arrays, or raise a ValueError if the file is no longer the checked one."""
        if isinstance(self.file, Remote):
            content = read_range(self.file, 0, self.length)
            body = aligned_empty(len(content), np.uint8).data
            body[:] = content
        else:
            body = _mapped(self.file)
        if _fingerprint(self.file, body, self.length) != self.fingerprint:
            raise ValueError(f"{self.file} has changed since it was opened")
        return {name: np.frombuffer(body, *place) for name, place in self.places.items()}


def _fingerprint(file: Location, body: memoryview, length: int) -> int:
    """A local file's own checksum stands for its content. Bytes from a network are all summed."""
    return zlib.crc32(body[:length] if isinstance(file, Remote) else body[-_CHECKSUM.size :])


def _mapped(path: PathLike) -> memoryview:
    with open(path, "rb") as file:
        return memoryview(memory_map(file.fileno(), 0, access=ACCESS_READ))


def _read_header(body: memoryview) -> tuple[dict[str, Any], dict[str, _Place]]:
    """Return a file's header, and the place of each of its arrays."""
    end = _PREAMBLE.size + _PREAMBLE.unpack_from(body)[2]
    header, places = json.loads(bytes(body[_PREAMBLE.size : end])), {}
    for name, type_name, count in header["arrays"]:
        dtype, start = np.dtype(type_name), end + -end % CACHE_LINE
        places[name], end = (dtype, count, start), start + count * dtype.itemsize
    return header, places


def _checked_body(file: BufferedReader, size: int, mmap: bool) -> memoryview:
    """Return the `size` bytes before the file's checksum, read-only and starting a cache line."""
    if mmap:
        body = memoryview(memory_map(file.fileno(), size, access=ACCESS_READ))
    else:
        check_free_memory(size, f"without mmap=True, loading {file.name}")
        body = aligned_empty(size, np.uint8).data
    file.seek(0)
    checksum = 0
    for chunk in chunks(size, _PIECE_BYTES):
        if not mmap:
            file.readinto(body[chunk])
        checksum = zlib.crc32(body[chunk], checksum)
    file.seek(size)
    if file.read() != _CHECKSUM.pack(checksum):
        raise ValueError(
            f"{file.name} is damaged: it is cut short or altered, as its checksum shows"
        )
    return body.toreadonly()
