"""Raster: a table with a column for each band of a scene, and a row for each pixel.

The rows are in Peano (Z) order, which lists each quadrant whole before the next. Nearby pixels then
fall in the same node of a tree, so uniform regions compress to pure nodes.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree._util.memory import check_free_memory
from ptree._util.validation import check_size, check_whole
from ptree.encoding.encodings import Numbers
from ptree.raster import _peano
from ptree.raster.bands import Bands
from ptree.raster.geotiff import create_geotiff, nodata_for
from ptree.raster.pixel_grid import PixelGrid, as_rasterio_georeference, checked_control
from ptree.raster.scaling import Scaling
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.column import Column
from ptree.table.decoding import all_values
from ptree.table.sliced import check_mask
from ptree.table.table import Table
from ptree.tree._ptree import PTree, in_order
from ptree.tree.row_order import Listed, shared_order

if TYPE_CHECKING:
    import polars as pl

_AFFINE_TERMS = 6  # the other three terms of an affine matrix are always 0, 0 and 1


class Raster(Table):
    """A scene, as a `Table` with a column for each band and a row for each pixel.

    A band's nodata pixels are its missing rows. The rows are in Peano (Z) order, so use
    `to_image`, `to_tree` and `to_column` to convert between rows and images. Its columns and trees
    know their grid, and refuse to be combined with those of another grid or of a flat array.

    Make a raster with `ptree.raster.read` or `Raster.from_array`. The constructor puts the columns
    of other rasters together.

    Args:
        bands: Anything that `Table` accepts.
        shape: The height and the width, in pixels.
        crs: The coordinate reference system, in a form that rasterio accepts. The default is that
            of the bands' own rasters.
        transform: The affine transform from pixels to map coordinates, with the same default.
        peano_order: Whether flat arrays among the bands are in Peano order. They are refused
            without it, because a flattened image is in another order.

    Attributes:
        shape: The height and the width, in pixels.
        crs: A rasterio `CRS`, or None.
        transform: An `Affine` transform, or None.
        files: The file of each band, by name, if the raster came from `ptree.raster.read`.

    Examples:
        >>> scene = ptree.raster.Raster.from_array({"red": np.array([[10, 80], [90, 20]])})
        >>> scene.to_image(scene["red"] > 50).tolist()
        [[False, True], [True, False]]
    """

    def __init__(
        self,
        bands: Any,
        shape: Sequence[int],
        crs: Any = None,
        transform: Any = None,
        *,
        peano_order: bool = False,
    ) -> None:
        super().__init__(bands)
        height, width = (check_whole(side, "shape", 1) for side in shape)
        if height * width != len(self):
            raise ValueError(f"{len(self):,} pixels do not make {height:,} by {width:,}")
        if crs is not None or transform is not None:
            crs, transform = as_rasterio_georeference(crs, transform)
        order = reduce(shared_order, (self[name].present.row_order for name in self))
        if order is Listed.ORDER:
            if not peano_order:
                raise ValueError(
                    "a flattened image is not in Peano order: give the images to "
                    "Raster.from_array, or pass peano_order=True if these rows are in that order"
                )
            order = None
        self._grid: PixelGrid = shared_order(PixelGrid((height, width), crs, transform), order)
        super().__init__({name: _on_grid(self[name], self._grid) for name in self})
        self.shape, self.crs, self.transform, _ = self._grid
        self.files: dict[str, str] = {}

    @classmethod
    def from_array(
        cls, bands: Any, nodata: Any = None, *, crs: Any = None, transform: Any = None
    ) -> Self:
        """Make a raster from images in memory.

        Args:
            bands: One image, an array of bands by rows by columns, a list of images, or a mapping
                of names to images. Bands without names are called b1, b2 and so on.
            nodata: The value that marks a pixel without data: one for all bands, a list with one
                for each, or a mapping from their names. NaN and masked pixels are nodata too.
            crs: The coordinate reference system, in a form that rasterio accepts.
            transform: The affine transform from pixels to map coordinates.

        Returns:
            The raster.

        Raises:
            ValueError: If the bands are not images of one shape, or `nodata` does not match them.

        Examples:
            >>> scene = ptree.raster.Raster.from_array(np.array([[0, 8], [9, 2]]), nodata=0)
            >>> scene["b1"].count()
            3
        """
        if not isinstance(bands, Mapping):
            images = [bands] if not len(bands) or np.ndim(bands[0]) == 1 else bands
            bands = {f"b{number}": image for number, image in enumerate(images, start=1)}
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
            name: _band_column(bands[name], value)
            for name, value in zip(bands, values, strict=True)
        }
        return cls(columns, shapes[0], crs, transform, peano_order=True)

    @cached_property
    def valid(self) -> PTree:
        """The tree of the pixels that have data in every band."""
        valid: PTree = reduce(operator.and_, (self[name].present for name in self))
        return valid

    def to_tree(self, mask: Any) -> PTree:
        """Convert an image of booleans to a tree, for use in queries on this raster.

        Args:
            mask: An image of booleans with the raster's shape.

        Returns:
            The tree of the pixels that are true.

        Examples:
            >>> scene = ptree.raster.Raster.from_array(np.array([[10, 80], [90, 20]]))
            >>> scene["b1"].sum(scene.to_tree([[True, False], [True, False]]))
            100
        """
        if np.shape(mask) != self.shape:
            raise ValueError(f"the mask has the shape {np.shape(mask)}, not {self.shape}")
        return in_order(PTree.from_bools(_to_peano_order(np.ma.filled(mask, False))), self._grid)

    def to_column(self, image: Any) -> Column:
        """Convert an image of numbers to a column, for use with this raster's bands.

        Args:
            image: An image with the raster's shape. NaN and masked pixels are missing.

        Returns:
            The column of its pixels, in the raster's order.

        Examples:
            >>> scene = ptree.raster.Raster.from_array(np.array([[10, 80], [90, 20]]))
            >>> scene.to_image(scene["b1"] > scene.to_column([[0, 99], [0, 99]])).tolist()
            [[True, False], [True, False]]
        """
        if np.shape(image) != self.shape:
            raise ValueError(f"the image has the shape {np.shape(image)}, not {self.shape}")
        return _on_grid(_band_column(image, None), self._grid)

    def to_image(self, pixels: PTree | Column | Array) -> Array:
        """Lay out one value for each pixel as an image.

        Args:
            pixels: A tree or a column on this raster's grid, or an array in the order of its rows,
                such as the predictions for `rows()`.

        Returns:
            An array with the raster's shape. A tree gives booleans, and a column with nodata gives
                a masked array.

        Examples:
            >>> scene = ptree.raster.Raster.from_array(np.array([[0, 8], [9, 2]]), nodata=0)
            >>> scene.to_image(scene["b1"]).tolist()
            [[None, 8], [9, 2]]
        """
        if len(pixels) != len(self):
            raise ValueError(f"this scene has {len(self):,} pixels, not {len(pixels):,}")
        if isinstance(pixels, Column):
            shared_order(self._grid, pixels.present.row_order)
            image = self.to_image(all_values(pixels))
            is_whole = pixels.count() == len(self)
            return image if is_whole else np.ma.MaskedArray(image, ~self.to_image(pixels.present))
        if isinstance(pixels, PTree):
            pixels = check_mask(pixels, len(self), self._grid).to_bools()
        line = _contiguous(pixels)
        image = np.empty(self.shape, line.dtype)
        _peano.to_image(_as_unsigned(line), _as_unsigned(image))
        return image

    def quadrant_counts(self, tree: PTree, level: int = 1) -> Array:
        """Count a tree's pixels in each quadrant of the scene.

        The quadrants divide the smallest square that holds the scene and whose side is a power of
        two. Those that lie outside the scene count 0.

        Args:
            tree: The pixels to count.
            level: How many times to halve each side. Level 0 is the whole square.

        Returns:
            An array of counts with 2^level rows and 2^level columns.

        Examples:
            >>> scene = ptree.raster.Raster.from_array(np.arange(16).reshape(4, 4))
            >>> scene.quadrant_counts(scene["b1"] > 5).tolist()
            [[0, 2], [4, 4]]
        """
        depth = (max(self.shape) - 1).bit_length()
        if check_whole(level, "level", 0) > depth:
            raise ValueError(f"this scene has the levels 0 to {depth}, not {level}")
        side = 2 ** (depth - level)
        heights, widths = (np.diff([*range(0, length, side), length]) for length in self.shape)
        # In Peano order each quadrant is one range of rows, so its count is a difference.
        boundaries = indptr_of(_to_peano_order(np.outer(heights, widths)))
        ones_before = _count_ones_before(check_mask(tree, len(self), self._grid), boundaries)
        inside = np.empty((len(heights), len(widths)), np.int64)
        _peano.to_image(_as_unsigned(np.diff(ones_before)), _as_unsigned(inside))
        counts = np.zeros((2**level, 2**level), np.int64)
        counts[: len(heights), : len(widths)] = inside
        return counts

    def write(self, path: PathLike, tree: PTree, valid: PTree | None = None) -> None:
        """Write a tree as a GeoTIFF of zeros and ones, on this raster's grid.

        Args:
            path: The file to write.
            tree: The pixels to write as ones.
            valid: The pixels that have data. All others are written as nodata. The default is the
                pixels that have data in every band.

        Examples:
            >>> scene = ptree.raster.Raster.from_array(np.array([[10, 80], [90, 95]]))
            >>> scene.write("bright.tif", scene["b1"] > 50)
            >>> ptree.raster.read("bright.tif")["b1"].sum()
            3
        """
        image = self.to_image(check_mask(tree, len(self))).view(np.uint8)
        kind, nodata = nodata_for(np.array([0, 1]))
        image[~self.to_image(self.valid if valid is None else check_mask(valid, len(self)))] = (
            nodata
        )
        grid = self._grid._replace(crs=self.crs, transform=self.transform)
        with create_geotiff(path, grid, kind, nodata) as out:
            out.write(image, 1)

    def info(self) -> pl.DataFrame:
        """Describe how each band is stored, and where it came from.

        Returns:
            The frame of `Table.info`. A raster that was read from files adds each band's `file`.

        Examples:
            >>> scene = ptree.raster.Raster.from_array(np.eye(3))
            >>> scene.write("scene_B04.tif", scene["b1"] == 1)
            >>> ptree.raster.read("scene_B04.tif").info().select("column", "file").rows()
            [('b4', 'scene_B04.tif')]
        """
        files = np.array([self.files[name] for name in self if name in self.files])
        return super().info().with_columns(file=files) if len(files) else super().info()

    def save(self, path: PathLike) -> None:
        """Write the raster's trees, shape and georeferencing to one file, which `ptree.load` opens.

        Args:
            path: The file to write. An existing file is replaced once the new one is complete.

        Examples:
            >>> ptree.raster.Raster.from_array(np.ones((2, 3))).save("scene.ptree")
            >>> ptree.load("scene.ptree").shape
            (2, 3)
        """
        container.write(path, "raster", *self.to_stored())

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the metadata and the arrays from which `from_stored` rebuilds this raster."""
        metadata, arrays = super().to_stored()
        crs = None if self.crs is None else self.crs.to_wkt()
        transform = None if self.transform is None else list(self.transform)[:_AFFINE_TERMS]
        if self._grid.control:
            metadata["control"] = self._grid.control
        return metadata | {"shape": self.shape, "crs": crs, "transform": transform}, arrays

    @classmethod
    def from_stored(cls, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Rebuild a raster from the result of `to_stored`.

        Args:
            metadata: The metadata of the bands, the shape and the georeferencing.
            arrays: The arrays of the bands. They are checked, and not copied.

        Returns:
            The raster.
        """
        bands = Table.from_stored(metadata, arrays)
        shape, crs, transform = metadata["shape"], metadata["crs"], metadata["transform"]
        if "control" not in metadata:
            return cls(bands, shape, crs, transform)
        georeference = as_rasterio_georeference(crs, transform)
        grid = PixelGrid(tuple(shape), *georeference, checked_control(metadata["control"]))
        return cls({name: _on_grid(bands[name], grid) for name in bands}, shape)


def read(*paths: Any, raw: bool = False) -> Raster:
    """Read a scene from image files, such as GeoTIFFs. This needs the `raster` extra.

    Args:
        *paths: One file, or several on the same grid whose bands are stacked in order.
        raw: Whether to keep the stored numbers. By default each band's scale and offset are
            applied, so that queries see physical values.

    Returns:
        A raster whose bands are named by their descriptions, or else by the band numbers in their
            files' names, as in `scene_B04.tif` for b4, or else b1, b2 and so on.

    Raises:
        MemoryError: If the scene would not fit in the free memory.

    Examples:
        >>> scene = ptree.raster.Raster.from_array(np.eye(3))
        >>> scene.write("diagonal.tif", scene["b1"] == 1)
        >>> ptree.raster.read("diagonal.tif")
        Raster(9 rows: b1)
    """
    with Bands.open(paths, raw) as bands:
        size = check_size(bands.grid.shape[0] * bands.grid.shape[1])
        # An estimate: 6 bytes a pixel to build one band, and half a byte for each stored band.
        check_free_memory(size * (6 + len(bands.names) / 2), f"a scene of {size:,} pixels")
        columns = {
            name: _on_grid(_scaled_column(bands.read(index), bands.scalings[index]), bands.grid)
            for index, name in enumerate(bands.names)
        }
    grid = bands.grid
    scene = Raster(columns, grid.shape, grid.crs, grid.transform)
    scene.files = dict(zip(bands.names, bands.files, strict=True))
    return scene


def _on_grid(column: Column, grid: PixelGrid) -> Column:
    """Return a column that shares this one's bits, and whose trees know that they are on `grid`."""
    placed = copy.copy(column)
    placed.present = in_order(column.present, grid)
    placed.slices = tuple(in_order(tree, grid) for tree in column.slices)
    return placed


def _scaled_column(image: Any, scaling: Scaling) -> Column:
    column = _band_column(image, None)
    if scaling == Scaling():
        return column
    if isinstance(column.coding, Numbers) and (grid := scaling.of_grid(column.grid)):
        column.coding = Numbers(grid)
        return column
    check_free_memory(32 * image.size, f"a band of {image.size:,} floats")
    return _band_column(np.ma.MaskedArray(scaling.apply(image.filled(0)), image.mask), None)


def _band_column(image: Any, nodata: Any) -> Column:
    values, is_nodata = np.asarray(image), np.ma.getmask(image)
    if values.dtype.kind not in "biuf" or values.itemsize > 8:
        raise TypeError(f"bands must be numbers of up to 64 bits, not {values.dtype}")
    if nodata is not None:
        # A file states its nodata as a double, even for bands of float32.
        is_nodata = is_nodata | (values == (float(nodata) if values.dtype.kind == "f" else nodata))
    return Column(
        _to_peano_order(values), ~_to_peano_order(is_nodata) if np.any(is_nodata) else None
    )


def _count_ones_before(tree: PTree, rows: Array) -> Array:
    """Return the number of ones that come before each of `rows`, which may include `len(tree)`."""
    bits = tree.to_bitarray()
    bits.extend([0] * (64 - len(bits) % 64))
    words = np.frombuffer(bits.tobytes(), np.uint64)
    word_indices = rows // 64
    lower_bits = (np.uint64(1) << (rows % 64).astype(np.uint64)) - np.uint64(1)
    in_earlier_words = indptr_of(np.bitwise_count(words))[word_indices]
    counts: Array = in_earlier_words + np.bitwise_count(words[word_indices] & lower_bits)
    return counts


def _contiguous(values: Any) -> Array:
    array: Array = np.require(values, requirements=["C", "A"])  # C order, and aligned
    return array


def _to_peano_order(image: Any) -> Array:
    line = np.empty(image.size, image.dtype)
    _peano.to_line(_as_unsigned(_contiguous(image)), _as_unsigned(line))
    return line


def _as_unsigned(array: Array) -> Array:
    """View pixels as unsigned integers, since reordering them needs only their size."""
    if array.dtype.hasobject or array.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"an image must be of numbers or booleans, not {array.dtype}")
    return array.view(f"u{array.itemsize}")
