"""Satellite scenes as P-trees. Files are read and written by rasterio, the `raster` extra."""

from ptree.raster.classification import classify
from ptree.raster.raster import Raster, read
from ptree.raster.training_pixels import labeled_pixels

__all__ = ["Raster", "classify", "labeled_pixels", "read"]
