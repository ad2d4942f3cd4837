"""Real scenes, from the folders in PTREE_DATA."""

from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray

from benchmarks.harness import workloads

FILES = {
    "landsat5-tm": ("*_B?.TIF", "labels.tif"),
    "landsat8-zion": ("landsat_b?.tif", "nlcd2011.tif"),
}


def find(name: str) -> tuple[list[Path], Path] | None:
    """The paths of a scene's bands and of its labels, or None if they are not there."""
    bands, labels = FILES[name]
    path = workloads.find_real(name, labels)
    return None if path is None else (sorted(path.parent.glob(bands)), path)


def read(path: Path) -> NDArray:
    with rasterio.open(path) as file:
        return file.read(1)


def tiled(image: NDArray, height: int, width: int) -> NDArray:
    """Repeat an image until it has this size."""
    repeats = -(-height // image.shape[0]), -(-width // image.shape[1])
    return np.ascontiguousarray(np.tile(image, repeats)[:height, :width])
