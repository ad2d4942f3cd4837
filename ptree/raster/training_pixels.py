"""Labelled pixels to train on, and an honest measure of a classifier on them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import MAX_ROWS, check_whole
from ptree.parallel.progress import Progress, without_progress
from ptree.raster.geotiff import Band, Bands, data_bands, describe, gdal, is_on_grid
from ptree.storage.atomic_write import PathLike


class Pixels(NamedTuple):
    """A row of `bands` for each pixel, with its class and its place in the scene."""

    bands: Array
    classes: Array
    rows: Array
    columns: Array


def labeled_pixels(
    paths: Any,
    labels: PathLike,
    *,
    most: int | None = None,
    unlabeled: int | None = None,
    seed: int = 0,
) -> Pixels:
    """The pixels that have every band and a label, or a random sample of `most` of them.

    The nodata of `labels` is no label, and nor is the value `unlabeled`. Labels on another grid
    are reprojected by nearest neighbour, with a warning that says so.
    """
    limit = np.iinfo(np.int64).max if most is None else check_whole(most, "most", 1)
    random = np.random.RandomState(check_whole(seed, "seed", 0))
    parts: list[tuple[Array, ...]] = []
    with Bands.open(paths) as bands, _on_grid(labels, bands) as source:
        windows = bands.windows()
        progress = Progress("sampling", len(windows))
        for window in windows:
            image = Band(source, 1, True).read(window)
            has_label = (
                ~np.ma.getmaskarray(image) & np.isfinite(image.data) & (image.data != unlabeled)
            )
            if source.count > 1:  # the alpha band of what was reprojected
                has_label &= source.read(source.count, window=window) > 0
            if has_label.any():
                pixels, is_valid = bands.pixels(window)
                rows, columns = np.nonzero(has_label & is_valid)
                found = pixels[has_label[is_valid]], image.data[rows, columns]
                parts.append(
                    (
                        *found,
                        rows + window.row_off,
                        columns + window.col_off,
                        random.rand(len(rows)),
                    )
                )
            if sum(len(part[0]) for part in parts) > limit:
                whole = list(map(np.concatenate, zip(*parts, strict=True)))
                kept = np.sort(whole[-1].argpartition(limit - 1)[:limit])
                parts = [tuple(array[kept] for array in whole)]
            progress.advance(1)
    if not sum(len(part[0]) for part in parts):
        raise ValueError(f"no pixel has both a label in {labels} and data in every band")
    pixels, classes, rows, columns, _ = map(np.concatenate, zip(*parts, strict=True))
    if classes.dtype.kind == "f" and (fractions := classes % 1 != 0).any():
        raise ValueError(
            f"labels must be whole numbers, but {labels} has {classes[fractions][0]:g}"
        )
    return Pixels(pixels, classes.astype(np.int64), rows, columns)


@contextmanager
def _on_grid(labels: PathLike, bands: Bands) -> Iterator[Any]:
    with gdal() as rasterio, rasterio.open(labels) as file:
        if len(data_bands(file)) != 1:
            raise ValueError(f"labels must have one band, but {labels} has {file.count}")
        if is_on_grid(file, bands.first):
            yield file
            return
        grids = f"{describe(file)}, and {describe(bands.first)}"
        if file.crs is None or bands.crs is None:
            raise ValueError(f"the labels cannot be reprojected without a CRS: {grids}")
        warnings.warn(f"the labels are reprojected by nearest neighbour: {grids}", stacklevel=4)
        from rasterio.vrt import WarpedVRT

        height, width = bands.shape
        grid = {"crs": bands.crs, "transform": bands.transform, "height": height, "width": width}
        # Without a nodata value, only an alpha band can tell class 0 from what is off the map.
        needs_alpha = file.nodata is None and file.count == 1
        with WarpedVRT(file, tolerance=1e-6, add_alpha=needs_alpha, **grid) as warped:
            yield warped


def held_out_predictions(
    classifier: Any, pixels: Pixels, block: int, folds: int = 5, seed: int = 0
) -> Array:
    """Each pixel's class, by a classifier that saw no pixel of its square of `block` by `block`.

    Neighbouring pixels are much alike, so a random split of them would flatter.
    """
    from sklearn.base import clone

    side = min(check_whole(block, "block", 1), MAX_ROWS)
    squares = pixels.rows // side * (pixels.columns.max() + 1) + pixels.columns // side
    distinct, square_of = np.unique(squares, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(f"all the labels lie in one block of {side} pixels: make block smaller")
    folds = min(check_whole(folds, "folds", 2), len(distinct))
    fold_of = np.random.RandomState(seed).permutation(len(distinct))[square_of] % folds
    predicted, progress = np.empty_like(pixels.classes), Progress("testing", folds)
    for fold in range(folds):
        is_held = fold_of == fold
        with without_progress():
            fitted = clone(classifier).fit(pixels.bands[~is_held], pixels.classes[~is_held])
            predicted[is_held] = fitted.predict(pixels.bands[is_held])
        progress.advance(1)
    return predicted
