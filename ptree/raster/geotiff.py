"""Reading a scene's bands and writing GeoTIFFs on its grid, through rasterio."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree._util.optional import require_extra
from ptree.parallel.chunking import chunks
from ptree.storage.atomic_write import PathLike, replacing

WINDOW_PIXELS = 1 << 20
_CACHE_BYTES = 128 << 20  # GDAL's own default is a twentieth of the machine's memory.
_ALPHA_SAMPLE_SIDE = 512  # The side of the reduced image that shows whether a band is alpha.
_GRID_TOLERANCE = 1e-3  # Grids are the same if their corners differ by less, in pixels.


@contextmanager
def rasterio_session() -> Iterator[Any]:
    """Yield the rasterio module, with GDAL's cache bounded and its errors raised as `OSError`.

    Two warnings are silenced, because images without map coordinates are supported, and so are
    files with both a nodata value and a mask.
    """
    with require_extra("raster"):
        import rasterio
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        warnings.simplefilter("ignore", rasterio.errors.NodataShadowWarning)
        try:
            yield rasterio
        except rasterio.errors.RasterioError as error:
            raise OSError(str(error.__cause__ or error)) from None


class Band(NamedTuple):
    """One band of an open file. `number` counts from 1, and `use_mask` applies GDAL's mask."""

    file: Any
    number: int
    use_mask: bool

    def read(self, window: Any = None) -> Any:
        """Read the band, or a window of it, as a masked array."""
        image = np.ma.asarray(self.file.read(self.number, window=window, masked=self.use_mask))
        nodata = self.file.nodatavals[self.number - 1]
        if nodata is None:
            return image
        # GDAL ignores the nodata value of a file that also has a mask, so it is applied here.
        return np.ma.masked_where(image.data == nodata, image, copy=False)


class Bands:
    """The bands of one scene, in one or more open files that share a grid."""

    def __init__(self, files: Sequence[Any]) -> None:
        first = self.first = files[0]
        for file in files:
            if not is_same_grid(file, first):
                raise ValueError(
                    "these are on different grids: "
                    f"{describe_grid(first)}; and {describe_grid(file)}"
                )
        # Absolute paths let a Dask worker with another working directory open the same files.
        self.paths = [os.path.abspath(f.name) if os.path.exists(f.name) else f.name for f in files]
        self.shape, self.crs, self.transform = first.shape, first.crs, first.transform
        self._bands = [band for file in files for band in data_bands(file)]
        descriptions = [band.file.descriptions[band.number - 1] for band in self._bands]
        is_named = all(descriptions) and len(set(descriptions)) == len(descriptions)
        numbered = [f"b{index + 1}" for index in range(len(descriptions))]
        self.names = descriptions if is_named else numbered

    @classmethod
    @contextmanager
    def open(cls, paths: Any) -> Iterator[Bands]:
        """Open the files at `paths`, which is one path or lists of paths nested to any depth."""
        with rasterio_session() as rasterio, ExitStack() as stack:
            files = [stack.enter_context(rasterio.open(path)) for path in flatten_paths(paths)]
            if not files:
                raise ValueError("a scene needs at least one file")
            yield cls(files)

    def read(self, band: int, window: Any = None) -> Any:
        """Read the band with this index, or a window of it, as a masked array."""
        return self._bands[band].read(window)

    def pixels(self, window: Any) -> tuple[Array, Array]:
        """Read the pixels of a window that have data in every band.

        Returns an array with a row for each such pixel and a column for each band, and a boolean
        image that shows where in the window those pixels are.
        """
        images = [self.read(band, window) for band in range(len(self._bands))]
        is_valid = np.ones(images[0].shape, bool)
        for image in images:
            is_valid &= ~np.ma.getmask(image)
            if image.dtype.kind == "f":
                is_valid &= np.isfinite(image.data)
        return np.stack([image.data[is_valid] for image in images], axis=1), is_valid

    def windows(self, pixels: int = WINDOW_PIXELS) -> list[Any]:
        """Cover the scene with windows of at most `pixels`, of whole rows if one row fits."""
        from rasterio.windows import Window

        height, width = self.shape
        return [
            Window.from_slices(rows, columns)
            for rows in chunks(height, max(1, pixels // width))
            for columns in chunks(width, pixels)
        ]


def flatten_paths(paths: Any) -> list[PathLike]:
    if isinstance(paths, str | os.PathLike):
        return [paths]
    if isinstance(paths, bytes | np.ndarray) or not hasattr(paths, "__iter__"):
        raise TypeError(f"expected the paths of raster files, not {type(paths).__name__}")
    return [path for each in paths for path in flatten_paths(each)]


def data_bands(file: Any) -> list[Band]:
    """Return the file's bands, leaving out an alpha band that only masks the others."""
    if not any(flag.name == "alpha" for flags in file.mask_flag_enums for flag in flags):
        return [Band(file, number, True) for number in file.indexes]
    # GDAL takes any fourth 8-bit band for alpha, even near infrared. In a real alpha band, at least
    # half of the pixels that are not transparent are fully opaque.
    sample_shape = tuple(min(side, _ALPHA_SAMPLE_SIDE) for side in file.shape)
    last = file.read(file.count, out_shape=sample_shape)
    n_opaque = np.count_nonzero(last >= np.iinfo(last.dtype).max)
    if 2 * n_opaque >= np.count_nonzero(last):
        return [Band(file, number, True) for number in file.indexes[:-1]]
    return [Band(file, number, False) for number in file.indexes]


def is_same_grid(file: Any, other: Any) -> bool:
    """Whether two open files have the same size and CRS, and their pixels coincide."""
    corners = np.array([[0, file.width, 0], [0, 0, file.height], [1, 1, 1]])
    to_other_pixels = np.reshape(~other.transform, (3, 3)) @ np.reshape(file.transform, (3, 3))
    largest_shift = np.abs(to_other_pixels @ corners - corners).max()
    return bool(
        file.shape == other.shape and file.crs == other.crs and largest_shift < _GRID_TOLERANCE
    )


def describe_grid(file: Any) -> str:
    """Describe an open file's size, resolution, position and CRS, for a message."""
    left, top = file.transform.c, file.transform.f
    text = (
        f"{file.name} is {file.width} by {file.height} pixels of {file.res[0]:.10g} by "
        f"{file.res[1]:.10g} from ({left:.10g}, {top:.10g}) in {file.crs or 'no CRS'}"
    )
    if rotation := np.degrees(np.arctan2(file.transform.d, file.transform.a)):
        return f"{text}, turned by {rotation:.10g} degrees"
    if file.transform.e > 0 and file.crs:
        return f"{text}, south up"
    return text


def as_rasterio_georeference(crs: Any, transform: Any) -> tuple[Any, Any]:
    """Convert a CRS and an affine transform to rasterio's own types. Either may be None."""
    with rasterio_session() as rasterio:
        return (
            None if crs is None else rasterio.CRS.from_user_input(crs),
            None if transform is None else rasterio.Affine(*transform[:6]),
        )


def nodata_for(classes: Array) -> tuple[str, int]:
    """Choose the smallest integer type for these classes, and its maximum as the nodata value."""
    for dtype in "uint8", "uint16", "int16", "int32":
        limits = np.iinfo(dtype)
        if limits.min <= classes.min() and classes.max() < limits.max:
            return dtype, int(limits.max)
    raise ValueError(
        f"classes must fit 32 bits, but they reach {classes.min()} and {classes.max()}"
    )


@contextmanager
def create_geotiff(
    path: PathLike, shape: tuple[int, int], crs: Any, transform: Any, dtype: str, nodata: int
) -> Iterator[Any]:
    """Open a one-band GeoTIFF for writing. It appears under `path` only once it is complete."""
    layout = {"height": shape[0], "width": shape[1], "count": 1, "dtype": dtype, "nodata": nodata}
    with rasterio_session() as rasterio, replacing(path) as temporary:
        with rasterio.open(
            temporary,
            "w",
            "GTiff",
            crs=crs,
            transform=transform,
            compress="deflate",
            bigtiff="if_safer",
            **layout,
        ) as out:
            yield out
        # GDAL does not report a write that fails while closing, so the file is read back.
        with rasterio.open(temporary) as written:
            written.checksum(1)
