"""Writing GeoTIFFs on a scene's grid, together with the sidecar files that GDAL keeps by them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree.raster.pixel_grid import PixelGrid
from ptree.raster.session import rasterio_session
from ptree.storage.atomic_write import PathLike, replacing

_METADATA = ".aux.xml"  # It holds what the format cannot, such as a CRS with a rotated pole.
# What is added to an image's name for its metadata, overviews, mask and table of classes.
_SIDECAR_ENDINGS = _METADATA, ".aux", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr", ".vat.dbf"
_WORLD_FILES = {"GTiff": ".tfw", "PNG": ".pgw"}  # These take the place of the image's own suffix.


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
def create_geotiff(path: PathLike, grid: PixelGrid, dtype: str, nodata: int) -> Iterator[Any]:
    """Open a one-band GeoTIFF for writing. It appears under `path` only once it is complete."""
    with rasterio_session() as rasterio, replacing_image(path) as temporary:
        layout = {"count": 1, "dtype": dtype, "nodata": nodata, **grid.creation_options()}
        with rasterio.open(
            temporary, "w", "GTiff", compress="deflate", bigtiff="if_safer", **layout
        ) as out:
            yield out
        # GDAL does not report a write that fails while closing, so the file is read back.
        with rasterio.open(temporary) as written:
            written.checksum(1)


@contextmanager
def replacing_image(path: PathLike) -> Iterator[Path]:
    """Like `replacing`, but the new image's sidecar moves with it, and the old image's go."""
    # GDAL looks for sidecars by the name that it was given, which may be that of a link.
    names = {os.path.abspath(path), os.path.realpath(path)}
    with replacing(path) as temporary:
        stale = [sidecar for name in names for sidecar in _sidecars(name)]
        yield temporary
        new = Path(f"{temporary}{_METADATA}")
        metadata = new.read_bytes() if new.exists() else None
    for sidecar in stale:
        sidecar.unlink(missing_ok=True)
    if metadata is not None:
        for name in names:
            with replacing(name + _METADATA) as temporary:
                temporary.write_bytes(metadata)
            shutil.copymode(name, name + _METADATA)


def _sidecars(image: str) -> list[Path]:
    """List the files that may describe the image of this name, and no other."""
    found = [image + ending for lower in _SIDECAR_ENDINGS for ending in (lower, lower.upper())]
    # Overviews in `map.aux` are the image's only if GDAL says so. Its list is not taken whole,
    # because it also has shared files, such as a Landsat scene's metadata.
    with suppress(OSError), rasterio_session() as rasterio, rasterio.open(image) as old:
        if world_file := _WORLD_FILES.get(old.driver):
            found += [name for name in old.files[1:] if name.lower().endswith((".aux", ".rrd"))]
            found.append(os.path.splitext(image)[0] + world_file)
    return list(map(Path, found))
