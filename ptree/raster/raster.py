"""Raster: a table with a column for each band of a scene, and a row for each pixel.

The rows are in Peano (Z) order, which lists each quadrant whole before the next. Nearby pixels then
fall in the same node of a tree, so uniform regions compress to pure nodes.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree._util.validation import check_size, check_whole
from ptree.encoding.encodings import Categories
from ptree.raster.band_columns import (
    band_column,
    band_columns,
    by_name,
    column_of,
    from_peano_order,
    image_of,
    on_grid,
    scaled_column,
    to_peano_order,
)
from ptree.raster.bands import Bands
from ptree.raster.geotiff import check_not_an_input, write_images
from ptree.raster.pixel_grid import PixelGrid, as_rasterio_georeference, checked_control
from ptree.raster.quadrants import quadrant_counts
from ptree.raster.vector.layers import Layer
from ptree.raster.vector.zonal import named_statistics, zonal_statistics
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.column import Column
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
        super().__init__({name: on_grid(self[name], self._grid) for name in self})
        self.shape, self.crs, self.transform, _ = self._grid
        self.files: dict[str, str] = {}
        self._sources: list[str] = []
        self._class_names: dict[str, Mapping[Any, str]] = {}

    @classmethod
    def from_bands(cls, bands: Bands) -> Self:
        """Read a scene's open files whole.

        Args:
            bands: The bands of those files.

        Returns:
            The raster.
        """
        grid = bands.grid
        size = check_size(grid.shape[0] * grid.shape[1])
        # An estimate: 6 bytes a pixel to build one band, and half a byte for each stored band.
        check_free_memory(size * (6 + len(bands.names) / 2), f"a scene of {size:,} pixels")
        columns = {
            name: on_grid(scaled_column(bands.read(index), bands.scalings[index]), grid)
            for index, name in enumerate(bands.names)
        }
        scene = cls(columns, grid.shape, grid.crs, grid.transform)
        scene.files = dict(zip(bands.names, bands.files, strict=True))
        scene._sources, scene._class_names = bands.sources, bands.class_names()
        return scene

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
        return cls(*band_columns(bands, nodata), crs, transform, peano_order=True)

    def _with(self, columns: Mapping[str, Any]) -> Self:
        """A band that takes another's name has neither its file nor its classes."""
        other = super()._with(columns)
        kept = {name for name in columns if columns[name] is self._columns.get(name)}
        other.files = {name: file for name, file in self.files.items() if name in kept}
        names = {name: classes for name, classes in self._class_names.items() if name in kept}
        other._class_names = names  # noqa: SLF001
        return other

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
        return in_order(PTree.from_bools(to_peano_order(np.ma.filled(mask, False))), self._grid)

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
        return on_grid(band_column(image, None), self._grid)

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
            image = image_of(pixels, self.shape)
            decoded: Array = image.data if image.mask is np.ma.nomask else image
            return decoded
        if isinstance(pixels, PTree):
            pixels = check_mask(pixels, len(self), self._grid).to_bools()
        return from_peano_order(pixels, self.shape)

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
        return quadrant_counts(check_mask(tree, len(self), self._grid), self.shape, level)

    def write(
        self,
        path: PathLike,
        pixels: Any = None,
        valid: PTree | str | None = None,
        *,
        dtype: Any = None,
        tree: PTree | None = None,
    ) -> None:
        """Write bands or a mask as a GeoTIFF, on this raster's grid.

        Args:
            path: The file to write. It may not be one that the raster was read from.
            pixels: A column, a band's name or a formula; or a tree, which is written as zeros and
                ones. A list of names, or a mapping of names to any of these, gives several bands.
                The default is all the raster's bands.
            valid: A tree or a condition. The pixels outside it are written as nodata, as are a
                column's missing ones. For a tree, the default is those with data in every band.
            dtype: The file's type. By default integers take the smallest that holds them, and
                other numbers float32.
            tree: Another name for `pixels`.

        Examples:
            >>> scene = ptree.raster.Raster.from_array({"red": [[10, 30]], "nir": [[30, 30]]})
            >>> scene.write("ndvi.tif", {"ndvi": "(nir - red) / (nir + red)"})
            >>> ptree.raster.read("ndvi.tif")["ndvi"].max()
            0.5
        """
        check_not_an_input(path, self._sources, "the image")
        pixels = pixels if tree is None else tree
        is_nodata = None if valid is None else ~self._selected(valid)
        images = {}
        for name, each in by_name(self.columns if pixels is None else pixels, "").items():
            images[name] = self._image(each, self.valid if valid is None else None)
            if is_nodata is not None:
                images[name] = np.ma.masked_where(is_nodata, images[name], copy=False)
        write_images(path, self._placed_grid, images, dtype)

    def zonal(
        self,
        zones: PathLike,
        *,
        where: PTree | str | None = None,
        layer: str | None = None,
        all_touched: bool = False,
        **statistics: Any,
    ) -> pl.DataFrame:
        """Aggregate the pixels of each polygon in a file. Nodata is left out of every statistic.

        Args:
            zones: A GeoPackage, shapefile or GeoJSON, in any CRS. Polygons may overlap. A point
                has the pixel that it lies in, and a line those along it.
            where: A tree or a condition, such as a cloud mask. Only its pixels count.
            layer: The layer to read, if the file has several.
            all_touched: Whether a polygon has every pixel that it touches, and not only those
                whose centres it holds.
            **statistics: `count`, `sum`, `mean`, `std`, `min`, `max`, `median` or `majority`, each
                with what `write` takes as `pixels`. `hectares` takes a band of classes, and gives
                a column for each class.

        Returns:
            A Polars frame with a row for each feature, in the file's order: its fields, its
                `pixels` and `hectares` on the scene, and columns such as `mean_ndvi`. A zone with
                no values has a count and a sum of 0, and null for the rest.

        Examples:
            >>> import json, pathlib
            >>> box = {"type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 1], [0, 1], [0, 0]]]}
            >>> _ = pathlib.Path("field.geojson").write_text(json.dumps(box))
            >>> place = {"crs": "EPSG:4326", "transform": (1, 0, 0, 0, -1, 1)}
            >>> scene = ptree.raster.Raster.from_array({"red": [[10, 20, 90]]}, **place)
            >>> scene.zonal("field.geojson", mean="red").select("pixels", "mean_red").rows()
            [(2, 15.0)]
        """
        sources, wanted = named_statistics(statistics)
        features = Layer.read(zones, layer)
        images = {name: self._image(each, self.valid) for name, each in sources.items()}
        selected = None if where is None else self._selected(where)
        return zonal_statistics(
            features, self._placed_grid, images, wanted, selected, all_touched, self._class_names
        )

    @property
    def _placed_grid(self) -> PixelGrid:
        """The grid, with any CRS or transform that was assigned after the raster was made."""
        crs, transform = as_rasterio_georeference(self.crs, self.transform)
        return self._grid._replace(crs=crs, transform=transform)

    def _selected(self, where: PTree | str) -> Array:
        tree = self.where(where) if isinstance(where, str) else check_mask(where, len(self))
        return self.to_image(tree)

    def _image(self, pixels: Any, tree_present: PTree | None) -> Any:
        """Return a masked image of numbers. A tree is masked outside `tree_present`."""
        if isinstance(pixels, str):
            pixels = column_of(self, pixels)
        if isinstance(pixels, Column):
            if pixels.is_stored and isinstance(pixels.coding, Categories):
                raise TypeError("expected a column of numbers, not of text or dates")
            image = np.ma.asarray(self.to_image(pixels))
        elif isinstance(pixels, PTree):
            ones = self.to_image(pixels)
            is_missing = np.ma.nomask if tree_present is None else ~self.to_image(tree_present)
            image = np.ma.MaskedArray(ones, is_missing)
        else:
            raise TypeError(
                f"expected a band's name, a formula, a Column or a PTree, not "
                f"{type(pixels).__name__}: to_column and to_tree convert an image"
            )
        return image.astype(np.uint8) if image.dtype == bool else image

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
        import polars as pl

        files = pl.Series([self.files.get(name) for name in self], dtype=pl.String)
        return super().info().with_columns(file=files) if self.files else super().info()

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
        return cls({name: on_grid(bands[name], grid) for name in bands}, shape)
