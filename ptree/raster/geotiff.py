"""Raster files, through rasterio: the bands of a scene, and GeoTIFFs on its grid."""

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
_CACHE_BYTES = 128 << 20  # GDAL's own default is a twentieth of the machine's memory
_ALPHA_SAMPLE = 512  # pixels a side
_SAME_PLACE = 1e-3  # pixels


@contextmanager
def gdal() -> Iterator[Any]:
    """rasterio, with a bounded cache. A picture that is on no map is no cause for a warning."""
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
    file: Any
    number: int
    has_mask: bool

    def read(self, window: Any = None) -> Any:
        """Where a file has a mask too, GDAL would overlook its nodata value."""
        image = np.ma.asarray(self.file.read(self.number, window=window, masked=self.has_mask))
        nodata = self.file.nodatavals[self.number - 1]
        return image if nodata is None else np.ma.masked_where(image.data == nodata, image, False)


class Bands:
    """The open files of one scene."""

    def __init__(self, files: Sequence[Any]) -> None:
        first = self.first = files[0]
        for file in files:
            if not is_on_grid(file, first):
                raise ValueError(
                    f"these are on different grids: {describe(first)}; and {describe(file)}"
                )
        self.paths = [os.path.abspath(f.name) if os.path.exists(f.name) else f.name for f in files]
        self.shape, self.crs, self.transform = first.shape, first.crs, first.transform
        self._bands = [band for file in files for band in data_bands(file)]
        described = [band.file.descriptions[band.number - 1] for band in self._bands]
        is_named = all(described) and len(set(described)) == len(described)
        self.names = described if is_named else [f"b{at + 1}" for at in range(len(described))]

    @classmethod
    @contextmanager
    def open(cls, paths: Any) -> Iterator[Bands]:
        """A path, or any nesting of lists of them."""
        with gdal() as rasterio, ExitStack() as stack:
            files = [stack.enter_context(rasterio.open(path)) for path in listed(paths)]
            if not files:
                raise ValueError("a scene needs at least one file")
            yield cls(files)

    def read(self, band: int, window: Any = None) -> Any:
        """A masked image."""
        return self._bands[band].read(window)

    def pixels(self, window: Any) -> tuple[Array, Array]:
        """A row for each pixel of the window that has data in every band, and their mask."""
        images = [self.read(band, window) for band in range(len(self._bands))]
        is_valid = np.ones(images[0].shape, bool)
        for image in images:
            is_valid &= ~np.ma.getmask(image)
            if image.dtype.kind == "f":
                is_valid &= np.isfinite(image.data)
        return np.stack([image.data[is_valid] for image in images], axis=1), is_valid

    def windows(self, pixels: int = WINDOW_PIXELS) -> list[Any]:
        """Whole rows if a window has room for one."""
        from rasterio.windows import Window

        height, width = self.shape
        return [
            Window.from_slices(rows, columns)
            for rows in chunks(height, max(1, pixels // width))
            for columns in chunks(width, pixels)
        ]


def listed(paths: Any) -> list[PathLike]:
    if isinstance(paths, str | os.PathLike):
        return [paths]
    if isinstance(paths, bytes | np.ndarray) or not hasattr(paths, "__iter__"):
        raise TypeError(f"expected the paths of raster files, not {type(paths).__name__}")
    return [path for each in paths for path in listed(each)]


def data_bands(file: Any) -> list[Band]:
    """All but an alpha band that is the others' mask."""
    if not any(flag.name == "alpha" for flags in file.mask_flag_enums for flag in flags):
        return [Band(file, number, True) for number in file.indexes]
    # GDAL calls any fourth band of bytes alpha, near infrared too. True alpha is mostly opaque.
    last = file.read(file.count, out_shape=tuple(min(n, _ALPHA_SAMPLE) for n in file.shape))
    is_alpha = 2 * np.count_nonzero(last >= np.iinfo(last.dtype).max) >= np.count_nonzero(last)
    return [
        Band(file, number, bool(is_alpha)) for number in file.indexes[: -1 if is_alpha else None]
    ]


def is_on_grid(file: Any, other: Any) -> bool:
    corners = np.array([[0, file.width, 0], [0, 0, file.height], [1, 1, 1]])
    shifts = (
        np.reshape(~other.transform, (3, 3)) @ np.reshape(file.transform, (3, 3)) @ corners
        - corners
    )
    return bool(
        file.shape == other.shape and file.crs == other.crs and np.abs(shifts).max() < _SAME_PLACE
    )


def describe(file: Any) -> str:
    left, top = file.transform.c, file.transform.f
    turn = np.degrees(np.arctan2(file.transform.d, file.transform.a))
    return (
        (
            f"{file.name} is {file.width} by {file.height} pixels of {file.res[0]:.10g} by "
            f"{file.res[1]:.10g} from ({left:.10g}, {top:.10g}) in {file.crs or 'no CRS'}"
        )
        + (f", turned by {turn:.10g} degrees" if turn else "")
        + (", south up" if not turn and file.transform.e > 0 and file.crs else "")
    )


def placement(crs: Any, transform: Any) -> tuple[Any, Any]:
    """A CRS and a transform as rasterio's objects."""
    with gdal() as rasterio:
        return (
            None if crs is None else rasterio.CRS.from_user_input(crs),
            None if transform is None else rasterio.Affine(*transform[:6]),
        )


def nodata_for(classes: Array) -> tuple[str, int]:
    """The smallest type that holds these whole numbers and one more, and that one."""
    for kind in "uint8", "uint16", "int16", "int32":
        limits = np.iinfo(kind)
        if limits.min <= classes.min() and classes.max() < limits.max:
            return kind, int(limits.max)
    raise ValueError(
        f"classes must fit 32 bits, but they reach {classes.min()} and {classes.max()}"
    )


@contextmanager
def creating(
    path: PathLike, shape: tuple[int, int], crs: Any, transform: Any, kind: str, nodata: int
) -> Iterator[Any]:
    """A GeoTIFF of one band, which takes its name only when it is whole."""
    layout = {"height": shape[0], "width": shape[1], "count": 1, "dtype": kind, "nodata": nodata}
    with gdal() as rasterio, replacing(path) as temporary:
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
        # GDAL does not report a write that fails as it closes the file.
        with rasterio.open(temporary) as written:
            written.checksum(1)
