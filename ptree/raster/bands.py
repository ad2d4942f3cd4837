"""Reading a scene's bands from its files, whole or a window at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.chunking import chunks
from ptree.raster.band_names import band_names
from ptree.raster.pixel_grid import PixelGrid
from ptree.raster.scaling import Scaling
from ptree.raster.session import rasterio_session
from ptree.storage.atomic_write import PathLike

WINDOW_PIXELS = 1 << 20
_ALPHA_SAMPLE_SIDE = 512  # The side of the reduced image that shows whether a band is alpha.


class Band(NamedTuple):
    """One band of an open file, with the file's alpha bands. Their numbers count from 1."""

    file: Any
    number: int
    alphas: Sequence[int] = ()

    def read(self, window: Any = None) -> Any:
        """Read the band's stored numbers, or a window of them, as a masked array."""
        # GDAL's own mask follows only one of a mask band, a nodata value and an alpha band, and it
        # may take a band of data for alpha. So the last two are applied here.
        use_mask = all(flag.name != "alpha" for flag in self.file.mask_flag_enums[self.number - 1])
        image = np.ma.asarray(self.file.read(self.number, window=window, masked=use_mask))
        for alpha in self.alphas:
            image = np.ma.masked_where(~(self.file.read(alpha, window=window) > 0), image, False)
        nodata = self.file.nodatavals[self.number - 1]
        return image if nodata is None else np.ma.masked_where(image.data == nodata, image, False)


class Bands:
    """The bands of one scene, in one or more open files that share a grid.

    With `raw`, the files' scales and offsets are ignored.
    """

    def __init__(self, files: Sequence[Any], raw: bool = False) -> None:
        grids = {file.name: PixelGrid.of_file(file) for file in files}
        # Only a file with control points can show that another's differ.
        self.placed_by = max(grids, key=lambda name: bool(grids[name].control))
        self.grid = grids[self.placed_by]
        for name, grid in grids.items():
            if not grid.coincides(self.grid):
                raise ValueError(
                    f"these are on different grids: {self.placed_by} is {self.grid}; "
                    f"and {name} is {grid}"
                )
        # Absolute paths let a Dask worker with another working directory open the same files.
        self.paths = [os.path.abspath(f.name) if os.path.exists(f.name) else f.name for f in files]
        self._bands = [band for file in files for band in data_bands(file)]
        self.files = [band.file.name for band in self._bands]
        self.declare_nodata = all(file.nodata is not None for file in files)
        self.names = band_names(
            self.files, [file.descriptions[number - 1] for file, number, _ in self._bands]
        )
        self.scalings = [
            Scaling() if raw else Scaling(file.scales[number - 1], file.offsets[number - 1])
            for file, number, _ in self._bands
        ]

    @classmethod
    @contextmanager
    def open(cls, paths: Any, raw: bool = False) -> Iterator[Bands]:
        """Open the files at `paths`, which is one path or lists of paths nested to any depth."""
        with rasterio_session() as rasterio, ExitStack() as stack:
            files = [stack.enter_context(rasterio.open(path)) for path in flatten_paths(paths)]
            if not files:
                raise ValueError("a scene needs at least one file")
            yield cls(files, raw)

    def describe(self) -> str:
        """Say which file gave which bands, as in "b3 from B3.tif, b4 (scaled) from B4.tif"."""
        by_file: dict[str, list[str]] = {}
        for name, file, scaling in zip(self.names, self.files, self.scalings, strict=True):
            by_file.setdefault(file, []).append(
                name if scaling == Scaling() else f"{name} (scaled)"
            )
        return ", ".join(
            f"{', '.join(names)} from {os.path.basename(file)}" for file, names in by_file.items()
        )

    def read(self, band: int, window: Any = None) -> Any:
        """Read the stored numbers of the band with this index as a masked array."""
        return self._bands[band].read(window)

    def pixels(self, window: Any) -> tuple[Array, Array]:
        """Read the physical values of a window's pixels that have data in every band.

        Returns an array with a row for each such pixel and a column for each band, and a boolean
        image that shows where in the window those pixels are.
        """
        images = [self.read(band, window) for band in range(len(self._bands))]
        is_valid = np.ones(images[0].shape, bool)
        for image in images:
            is_valid &= ~np.ma.getmask(image)
            if image.dtype.kind == "f":
                is_valid &= np.isfinite(image.data)
        values = [
            scaling.apply(image.data[is_valid])
            for scaling, image in zip(self.scalings, images, strict=True)
        ]
        return np.stack(values, axis=1), is_valid

    def windows(self, pixels: int = WINDOW_PIXELS) -> list[Any]:
        """Cover the scene with windows of at most `pixels`, of whole rows if one row fits."""
        from rasterio.windows import Window

        height, width = self.grid.shape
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


def files_behind(paths: Any) -> list[str]:
    """List every file that GDAL reads for these, such as an ENVI header or a VRT's sources."""
    found: list[str] = []
    with rasterio_session() as rasterio:
        for path in flatten_paths(paths):
            with rasterio.open(path) as file:
                found += file.files
    return found


def data_bands(file: Any) -> list[Band]:
    """Return the file's bands, leaving out an alpha band that only masks the others."""
    alphas = [
        number
        for number, meaning in zip(file.indexes, file.colorinterp, strict=True)
        if meaning.name == "alpha" and file.count > 1 and _is_mostly_opaque(file, number)
    ]
    return [Band(file, number, alphas) for number in file.indexes if number not in alphas]


def _is_mostly_opaque(file: Any, number: int) -> bool:
    """Whether at least half of the pixels that are not transparent are fully opaque.

    GDAL calls any fourth 8-bit band alpha, even near infrared, and copies of such a file keep that
    name. Elsewhere the opaque value varies with the writer: 1, 255 and 65,535 are all in use.
    """
    sample_shape = tuple(min(side, _ALPHA_SAMPLE_SIDE) for side in file.shape)
    sample = file.read(number, out_shape=sample_shape)
    visible = sample[sample > 0]
    opaque = 255 if file.count == 4 and sample.dtype == np.uint8 else visible.max(initial=0)
    return bool(2 * np.count_nonzero(visible == opaque) >= visible.size)
