"""Viewing a file on another grid, so that bands of mixed resolution make one scene."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ptree.raster.areas import PixelAreas
from ptree.raster.pixel_grid import PixelGrid

METHODS = "nearest", "bilinear", "cubic"
_QUALITY = re.compile(r"(?<![a-z])(qa|bqa|scl|[a-z]?mask|msk|quality|clouds?)(?![a-z])", re.I)
_CLEARLY_FINER = 0.8  # A grid takes the place of an earlier one if its pixels' area is this share.


def is_quality_band(name: str) -> bool:
    """Whether this is a usual name for a band of flags, such as `qa_pixel`, `SCL` or `Fmask`."""
    return bool(_QUALITY.search(name))


def finest(grids: dict[str, PixelGrid]) -> str:
    """Return the name of the grid with the smallest pixels, or the first of several alike."""
    sizes = {
        name: PixelAreas(grid).total(np.ones((1, 1), bool), grid.shape[0] // 2, grid.shape[1] // 2)
        for name, grid in grids.items()
    }
    best, *others = grids
    for name in others:
        if sizes[name] < _CLEARLY_FINER * sizes[best]:
            best = name
    return best


def warped(
    file: Any, alphas: Sequence[int], grid: PixelGrid, placed_by: str, method: str = "nearest"
) -> tuple[Any, Sequence[int]]:
    """Open a view of `file` on `grid`, which is that of the file `placed_by`.

    Returns the view, which the caller must close, and the numbers of its alpha bands.
    """
    from rasterio.enums import ColorInterp, Resampling
    from rasterio.vrt import WarpedVRT

    own = PixelGrid.of_file(file)
    problem = None
    if own.control or grid.control:
        problem = "warp files that have only control points to one grid first"
    elif own.crs is None or grid.crs is None:
        problem = "a file cannot be reprojected without a CRS"
    if problem:
        raise ValueError(f"{problem}: {file.name} is {own}, and {placed_by} is {grid}")
    if ColorInterp.alpha in file.colorinterp and not alphas:
        raise ValueError(
            f"{file.name} calls a band of data alpha, which resampling would take for a mask: "
            "correct its colour interpretation first"
        )
    # Without a nodata value, only an alpha band can tell a 0 from what is off the file's edge.
    needs_alpha = file.nodata is None and not alphas
    view = WarpedVRT(
        file,
        tolerance=1e-6,
        add_alpha=needs_alpha,
        resampling=Resampling[method],
        **grid.creation_options(),
    )
    return view, [file.count + 1] if needs_alpha else alphas
