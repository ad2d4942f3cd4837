"""Converting between a band's image and its column, whose rows are in Peano order."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree.encoding.encodings import Numbers
from ptree.raster import _peano
from ptree.raster.pixel_grid import PixelGrid
from ptree.raster.scaling import Scaling
from ptree.table.column import Column
from ptree.table.decoding import all_values
from ptree.table.expressions import evaluate_expression
from ptree.table.rowwise.computed import floats_of
from ptree.table.table import Table
from ptree.tree._ptree import in_order


def on_grid(column: Column, grid: PixelGrid) -> Column:
    """Return a column that shares this one's bits, and whose trees know that they are on `grid`."""
    if column.present.row_order is grid:  # Reading the slices would store a formula.
        return column
    placed = copy.copy(column)
    placed.present = in_order(column.present, grid)
    placed.slices = tuple(in_order(tree, grid) for tree in column.slices)
    return placed


def scaled_column(image: Any, scaling: Scaling) -> Column:
    column = band_column(image, None)
    if scaling == Scaling():
        return column
    if isinstance(column.coding, Numbers) and (grid := scaling.of_grid(column.grid)):
        column.coding = Numbers(grid)
        return column
    check_free_memory(32 * image.size, f"a band of {image.size:,} floats")
    return band_column(np.ma.MaskedArray(scaling.apply(image.filled(0)), image.mask), None)


def band_columns(bands: Any, nodata: Any) -> tuple[dict[str, Column], tuple[int, int]]:
    """Return the columns and the shape of the images that `Raster.from_array` takes."""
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
        raise ValueError(f"bands must be images of one shape, not {' and '.join(map(str, shapes))}")
    if len(values) != len(bands):
        raise ValueError(f"{len(bands)} bands, but {len(values)} nodata values")
    columns = {
        name: band_column(bands[name], value) for name, value in zip(bands, values, strict=True)
    }
    return columns, shapes[0]


def band_column(image: Any, nodata: Any) -> Column:
    values, is_nodata = np.asarray(image), np.ma.getmask(image)
    if values.dtype.kind not in "biuf" or values.itemsize > 8:
        raise TypeError(f"bands must be numbers of up to 64 bits, not {values.dtype}")
    if nodata is not None:
        # A file states its nodata as a double, even for bands of float32.
        is_nodata = is_nodata | (values == (float(nodata) if values.dtype.kind == "f" else nodata))
    return Column(to_peano_order(values), ~to_peano_order(is_nodata) if np.any(is_nodata) else None)


def by_name(pixels: Any, default: str) -> dict[str, Any]:
    """Name one or several sets of pixels. Text is its own name, and a column takes `default`."""
    if not isinstance(pixels, Mapping):
        listed = pixels if isinstance(pixels, list | tuple) else [pixels]
        if len(listed) > 1 and not all(isinstance(each, str) for each in listed):
            raise TypeError("give several columns or trees as a mapping from their names")
        pixels = {each if isinstance(each, str) else default: each for each in listed}
    if not pixels:
        raise ValueError("expected at least one band")
    return dict(pixels)


def column_of(table: Table, text: str) -> Column:
    """Return the column of this name, or else the result of this formula or condition."""
    columns = {name: table[name] for name in table}
    return columns[text] if text in columns else evaluate_expression(text, columns)


def image_of(column: Column, shape: tuple[int, int]) -> Any:
    """Decode a column to a masked image."""
    formula = column.formula  # A quotient's 64 slices would be made only to be decoded.
    values = floats_of(column) if formula and formula.is_quotient else all_values(column)
    image = from_peano_order(values, shape)
    if column.count() == len(column):
        return np.ma.MaskedArray(image)
    return np.ma.MaskedArray(image, from_peano_order((~column.present).to_bools(), shape))


def _contiguous(values: Any) -> Array:
    array: Array = np.require(values, requirements=["C", "A"])  # C order, and aligned
    return array


def to_peano_order(image: Any) -> Array:
    line = np.empty(image.size, image.dtype)
    _peano.to_line(_as_unsigned(_contiguous(image)), _as_unsigned(line))
    return line


def from_peano_order(line: Any, shape: tuple[int, int]) -> Array:
    line = _contiguous(line)
    image = np.empty(shape, line.dtype)
    _peano.to_image(_as_unsigned(line), _as_unsigned(image))
    return image


def _as_unsigned(array: Array) -> Array:
    """View pixels as unsigned integers, since reordering them needs only their size."""
    if array.dtype.hasobject or array.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"an image must be of numbers or booleans, not {array.dtype}")
    return array.view(f"u{array.itemsize}")
