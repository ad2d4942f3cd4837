"""Satellite scenes as P-trees. Files are read and written by rasterio, the `raster` extra."""

from ptree.raster.maps import classify
from ptree.raster.sampling import labeled_pixels
from ptree.raster.scene import Raster, read

__all__ = ["Raster", "classify", "labeled_pixels", "read"]
