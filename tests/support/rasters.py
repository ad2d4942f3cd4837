"""A small generated scene, and a writer of GeoTIFF files.

`CLASSES` is an image of 70 by 90 pixels in three classes. `BANDS` has three noisy bands, each of
which separates the classes perfectly.
"""

import numpy as np
import rasterio

TRANSFORM = rasterio.Affine(30, 0, 600_000, 0, -30, 4_000_000)
CRS = "EPSG:32612"
CLASSES = (np.arange(70)[:, None] // 20 + np.arange(90) // 25) % 3
BANDS = (40 + 50 * CLASSES + np.random.default_rng(0).integers(0, 30, (3, 70, 90))).astype("u1")


def write_raster(path, bands, nodata=None, transform=TRANSFORM, crs=CRS, mask=None):
    """Write one image, or a stack of them, as a GeoTIFF, and return its path."""
    bands = bands.reshape(-1, *bands.shape[-2:])
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, bands.dtype, nodata
    ) as out:
        out.write(bands)
        if mask is not None:
            out.write_mask(mask)
    return path


def write_bands_with_nodata(folder):
    """Write a file for each of `BANDS`, and return the paths.

    The first band lacks row 0, marked by a nodata value; the second row 1, marked by NaN; and the
    third row 2, marked by a mask. One pixel of the first band is 0, which is an ordinary value.
    """
    first, second, third = BANDS[0].astype("i2"), BANDS[1].astype("f4"), BANDS[2].astype("u2")
    first[0] = -9999
    first[9, 9] = 0
    second[1] = np.nan
    mask = np.broadcast_to(np.arange(70)[:, None] != 2, (70, 90))
    return [
        write_raster(folder / "1.tif", first, -9999),
        write_raster(folder / "2.tif", second),
        write_raster(folder / "3.tif", third, mask=mask),
    ]
