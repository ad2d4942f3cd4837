"""Classifying a scene into a map, and a picture of the map."""

import colorsys
import os
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.parallel.dask import distribute
from ptree.raster.geotiff import WINDOW_PIXELS, Bands, creating, gdal, listed, nodata_for
from ptree.storage.atomic_write import PathLike, replacing

_PREVIEW_SIDE = 1024
# Paul Tol's muted scheme, which readers with colour blindness can tell apart.
_COLORS = "DDCC77", "CC6677", "117733", "332288", "88CCEE", "882255", "44AA99", "999933", "AA4499"


def classify(
    classifier: Any,
    paths: Any,
    out_path: PathLike,
    *,
    window: int = WINDOW_PIXELS,
    client: Any = None,
) -> dict[Any, int]:
    """Write each pixel's class as a GeoTIFF, `window` pixels at a time. Returns their counts.

    `classifier` is any of scikit-learn's kind, fitted to the bands in their order. A pixel that
    lacks a band is nodata. Classes that are not whole numbers are written as their places in
    `classes_`, and named in the tags CLASS_0, CLASS_1... With a Dask `client`, whose workers must
    see the files, each window is a task.
    """
    if not hasattr(classifier, "classes_"):
        raise ValueError("the classifier is not fitted: call fit(pixels, classes) first")
    if os.path.exists(out_path) and any(
        os.path.exists(p) and os.path.samefile(out_path, p) for p in listed(paths)
    ):
        raise ValueError(f"the map would replace the band {out_path}")
    classes = np.asarray(classifier.classes_)
    is_whole = classes.dtype.kind in "biuf" and not (classes.astype(float) % 1).any()
    codes = classes.astype(np.int64) if is_whole else np.arange(len(classes))
    (kind, nodata), counts = nodata_for(codes), np.zeros(len(classes), np.int64)
    with Bands.open(paths) as bands:
        if (fitted := getattr(classifier, "n_features_in_", None)) not in (None, len(bands.names)):
            raise ValueError(f"the classifier was fitted to {fitted} bands, not {len(bands.names)}")
        windows = bands.windows(check_whole(window, "window", 1))
        work, source = (_places, bands) if client is None else (_places_in_files, bands.paths)
        found = distribute(client, work, (classifier, source), windows, "classifying")
        with creating(out_path, bands.shape, bands.crs, bands.transform, kind, nodata) as out:
            if not is_whole:
                out.update_tags(**{f"CLASS_{at}": str(name) for at, name in enumerate(classes)})
            if kind == "uint8":
                out.write_colormap(
                    1, dict(zip(codes.tolist(), colors(len(codes)).tolist(), strict=True))
                )
            for part, (places, is_valid) in zip(windows, found, strict=True):
                image = np.full(is_valid.shape, nodata, kind)
                image[is_valid] = codes[places]
                counts += np.bincount(places, minlength=len(counts))
                out.write(image, 1, window=part)
    return dict(zip(classes.tolist(), counts.tolist(), strict=True))


def _places(shared: tuple[Any, Any], window: Any) -> tuple[Array, Array]:
    """For the pixels that have every band, their places in `classes_`; and their mask."""
    classifier, bands = shared
    (pixels, is_valid), classes = bands.pixels(window), np.asarray(classifier.classes_)
    order = classes.argsort().astype(np.min_scalar_type(len(classes)))
    if not len(pixels):
        return order[:0], is_valid
    if hasattr(classifier, "feature_names_in_"):  # it was fitted to a frame, and expects one
        import polars as pl

        pixels = pl.DataFrame(pixels, list(classifier.feature_names_in_), orient="row")
    return order[np.sort(classes).searchsorted(classifier.predict(pixels))], is_valid


def _places_in_files(shared: tuple[Any, Any], window: Any) -> tuple[Array, Array]:
    with Bands.open(shared[1]) as bands:
        return _places((shared[0], bands), window)


def colors(count: int) -> Array:
    """A row of red, green, blue and opacity for each class."""
    named = [[*bytes.fromhex(color), 255] for color in _COLORS]
    hues = (colorsys.hsv_to_rgb(0.618 * at % 1, 0.75, 0.95 - at % 3 / 4) for at in range(count))
    more = [[*(round(255 * part) for part in color), 255] for color in hues]
    return np.array([*named, *more][:count], np.uint8)


def preview(map_path: PathLike, classes: Array, out_path: PathLike) -> None:
    """A PNG of a map of these rising classes, in `colors`. Nodata is transparent."""
    with gdal() as rasterio, rasterio.open(map_path) as source, replacing(out_path) as temporary:
        step = max(1, max(source.shape) / _PREVIEW_SIDE)
        height, width = (max(1, round(side / step)) for side in source.shape)
        image = source.read(1, out_shape=(height, width), masked=True)
        picture = colors(len(classes)).take(classes.searchsorted(image.data), axis=0, mode="clip")
        picture[np.ma.getmaskarray(image)] = 0
        with rasterio.open(temporary, "w", "PNG", width, height, 4, dtype="uint8") as out:
            out.write(picture.transpose(2, 0, 1))
