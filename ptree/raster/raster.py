"""Raster: a table of bands, with its pixels in Peano order."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree._util.memory import check_free_memory
from ptree._util.validation import check_size, check_whole
from ptree.raster import _peano
from ptree.raster.geotiff import Bands, creating, nodata_for, placement
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.column import Column
from ptree.table.table import Table
from ptree.tree._ptree import PTree


class Raster(Table):
    """A Table with a column for each band. A band's nodata pixels are its missing rows.

    `shape` is the height and width. `crs` and `transform` are rasterio's, or None.
    """

    def __init__(
        self, bands: Any, shape: Sequence[int], crs: Any = None, transform: Any = None
    ) -> None:
        super().__init__(bands)
        height, width = (check_whole(side, "shape", 1) for side in shape)
        if height * width != len(self):
            raise ValueError(f"{len(self):,} pixels do not make {height:,} by {width:,}")
        self.shape, self.crs, self.transform = (height, width), crs, transform
        if crs is not None or transform is not None:
            self.crs, self.transform = placement(crs, transform)

    @classmethod
    def from_array(
        cls, bands: Any, nodata: Any = None, *, crs: Any = None, transform: Any = None
    ) -> Self:
        """From one image, an array of bands by rows by columns, a list of images, or a mapping.

        `nodata` is a value, or one for each band. NaN and masked pixels are nodata too.
        """
        if not isinstance(bands, Mapping):
            images = [bands] if not len(bands) or np.ndim(bands[0]) == 1 else bands
            bands = {f"b{at}": image for at, image in enumerate(images, start=1)}
        if isinstance(nodata, Mapping):
            if unknown := nodata.keys() - bands.keys():
                raise ValueError(f"nodata names {unknown.pop()!r}, which is not a band")
            nodata = map(nodata.get, bands)
        values = list(nodata) if isinstance(nodata, Iterable) else [nodata] * len(bands)
        shapes = list(dict.fromkeys(map(np.shape, bands.values())))
        if len(shapes) != 1 or len(shapes[0]) != 2 or 0 in shapes[0]:
            raise ValueError(
                f"bands must be images of one shape, not {' and '.join(map(str, shapes))}"
            )
        if len(values) != len(bands):
            raise ValueError(f"{len(bands)} bands, but {len(values)} nodata values")
        columns = {
            name: _column(bands[name], value) for name, value in zip(bands, values, strict=True)
        }
        return cls(columns, shapes[0], crs, transform)

    @cached_property
    def valid(self) -> PTree:
        """The pixels that have data in every band."""
        valid: PTree = reduce(operator.and_, (self[name].present for name in self))
        return valid

    def to_tree(self, mask: Any) -> PTree:
        """The tree of an image of booleans."""
        if np.shape(mask) != self.shape:
            raise ValueError(f"the mask has the shape {np.shape(mask)}, not {self.shape}")
        return PTree.from_bools(_to_line(np.asarray(mask)))

    def to_image(self, pixels: PTree | Column | Array) -> Array:
        """A tree as an image of booleans. A column with nodata gives a masked image."""
        if len(pixels) != len(self):
            raise ValueError(f"this scene has {len(self):,} pixels, not {len(pixels):,}")
        if isinstance(pixels, Column):
            image = self.to_image(pixels._every_value())
            is_whole = pixels.count() == len(self)
            return image if is_whole else np.ma.MaskedArray(image, ~self.to_image(pixels.present))
        line = (
            pixels.to_bools() if isinstance(pixels, PTree) else np.require(pixels, None, ["C", "A"])
        )
        image = np.empty(self.shape, line.dtype)
        _peano.to_image(_bits(line), _bits(image))
        return image

    def quadrant_counts(self, tree: PTree, level: int = 1) -> Array:
        """The root count of each quadrant at this depth, in a square of 2^level by 2^level.

        The quadrants are those of the least square with a side of 2^n that holds the scene.
        """
        depth = (max(self.shape) - 1).bit_length()
        if check_whole(level, "level", 0) > depth:
            raise ValueError(f"this scene has the levels 0 to {depth}, not {level}")
        side = 2 ** (depth - level)
        heights, widths = (np.diff([*range(0, length, side), length]) for length in self.shape)
        ends = indptr_of(_to_line(np.outer(heights, widths)))
        bits = self[0]._checked_mask(tree).to_bitarray()
        bits.extend([0] * (64 - len(bits) % 64))
        words = np.frombuffer(bits.tobytes(), np.uint64)
        below = (np.uint64(1) << (ends % 64).astype(np.uint64)) - np.uint64(1)
        before = indptr_of(np.bitwise_count(words))[ends // 64] + np.bitwise_count(
            words[ends // 64] & below
        )
        inside, counts = (
            np.empty((len(heights), len(widths)), np.int64),
            np.zeros((2**level,) * 2, np.int64),
        )
        _peano.to_image(_bits(np.diff(before)), _bits(inside))
        counts[: len(heights), : len(widths)] = inside
        return counts

    def write(self, path: PathLike, tree: PTree, valid: PTree | None = None) -> None:
        """A tree as a GeoTIFF of 0 and 1. Nodata is where any band has it, or outside `valid`."""
        image, (kind, nodata) = self.to_image(tree).view(np.uint8), nodata_for(np.array([0, 1]))
        image[~self.to_image(self.valid if valid is None else valid)] = nodata
        with creating(path, self.shape, self.crs, self.transform, kind, nodata) as out:
            out.write(image, 1)

    def save(self, path: PathLike) -> None:
        """Write one file of trees, which `ptree.load` maps into memory."""
        container.write(path, "raster", *self.to_stored())

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the metadata and the arrays from which `from_stored` rebuilds this raster."""
        metadata, arrays = super().to_stored()
        crs = None if self.crs is None else self.crs.to_wkt()
        transform = None if self.transform is None else list(self.transform)[:6]
        return metadata | {"shape": self.shape, "crs": crs, "transform": transform}, arrays

    @classmethod
    def from_stored(cls, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Rebuild a raster from the result of `to_stored`. The arrays are checked, not copied."""
        bands = Table.from_stored(metadata, arrays)
        return cls(bands, metadata["shape"], metadata["crs"], metadata["transform"])


def read(*paths: Any) -> Raster:
    """The bands of one file or of several on one grid, as b1, b2..., or by their descriptions."""
    with Bands.open(paths) as bands:
        size = check_size(bands.shape[0] * bands.shape[1])
        check_free_memory(size * (6 + len(bands.names) / 2), f"a scene of {size:,} pixels")
        columns = {name: _column(bands.read(at), None) for at, name in enumerate(bands.names)}
        return Raster(columns, bands.shape, bands.crs, bands.transform)


def _column(image: Any, nodata: Any) -> Column:
    values, hidden = np.asarray(image), np.ma.getmask(image)
    if values.dtype.kind not in "biuf" or values.itemsize > 8:
        raise TypeError(f"bands must be numbers of up to 64 bits, not {values.dtype}")
    if nodata is not None:
        # A file states its nodata as a double, even for bands of float32.
        hidden = hidden | (values == (float(nodata) if values.dtype.kind == "f" else nodata))
    return Column(_to_line(values), ~_to_line(hidden) if np.any(hidden) else None)


def _to_line(image: Any) -> Array:
    line = np.empty(image.size, image.dtype)
    _peano.to_line(_bits(np.require(image, None, ["C", "A"])), _bits(line))
    return line


def _bits(array: Array) -> Array:
    if array.dtype.hasobject or array.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"an image must be of numbers or booleans, not {array.dtype}")
    return array.view(f"u{array.itemsize}")
