"""Reading training labels, and their legend, from an image of classes or from polygons."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree.raster.bands import Band, Bands, data_bands
from ptree.raster.legend import Legend, as_hex, legend_of_band
from ptree.raster.pixel_grid import PixelGrid
from ptree.raster.session import rasterio_session
from ptree.raster.vector.layers import Layer, is_vector_file
from ptree.raster.vector.polygons import Shapes
from ptree.storage.atomic_write import PathLike

_CLASS_FIELD = "class"
# The usual names of the fields that describe a class, with the likeliest first.
_NAME_FIELDS = r"class_?name", r"class", r"label", r"(land_?)?cover", r"name"
_COLOR_FIELDS = r"(class_?)?colou?r", r"fill", r"rgb", r"hex"


class PolygonLabels:
    """Labels drawn from a layer's features. `read` gives them as indices into `classes`.

    Attributes:
        classes: The distinct labels, sorted ascending.
        n_disputed: How many of the pixels read so far lay in features of different classes. They
            have no label, so that the order of the features does not matter.
    """

    def __init__(self, layer: Layer, field: str | None, unlabeled: Any, grid: PixelGrid) -> None:
        labels = _labels_of(layer, field)
        if n_blank := len(labels) - labels.count():
            text = f"left out {n_blank:,} features of {layer.path}, which have no class"
            warnings.warn(text, stacklevel=5)
        has_label = ~np.ma.getmaskarray(labels) & (labels.data != unlabeled)
        self.classes, indices = np.unique(labels.data[has_label], return_inverse=True)
        self._codes = np.zeros(len(labels), np.int64)  # These count from 1, and 0 is no label.
        self._codes[has_label] = indices + 1
        self._shapes = Shapes(layer, grid)
        self.n_disputed = 0

    def read(self, window: Any) -> Any:
        """Draw a window of the labels, as a masked image."""
        (top, bottom), (left, right) = window.toranges()
        box = top, bottom, left, right
        features = self._shapes.touching(*box)
        features = features[self._codes[features].argsort()]
        pairs = [(each, int(self._codes[each])) for each in features if self._codes[each]]
        highest, lowest = self._shapes.burn(pairs, box), self._shapes.burn(pairs[::-1], box)
        is_disputed = highest != lowest
        self.n_disputed += int(np.count_nonzero(is_disputed))
        return np.ma.MaskedArray(highest - 1, is_disputed | (highest == 0))


def _labels_of(layer: Layer, field: str | None) -> Any:
    """Return each feature's class, as a masked array of integers or of text."""
    if field is None:
        usual = [name for name in layer.fields if name.lower() == _CLASS_FIELD]
        if not (usual or len(layer.fields) == 1):
            fields = ", ".join(layer.fields) or "none"
            raise ValueError(f"name the classes' field= in {layer.path}, which has {fields}")
        field = (usual or list(layer.fields))[0]
    values = layer.field(field)
    if values.dtype.hasobject:
        texts = np.array([str(text).strip() for text in values.filled("")], str)
        return np.ma.MaskedArray(texts, texts == "")
    if values.dtype.kind not in "biuf" or (values.compressed() % 1 != 0).any():
        raise ValueError(f"classes must be integers or text, but {field} in {layer.path} is not")
    return values.astype(np.int64)


def _read_layer(labels: PathLike, field: str | None, layer: str | None) -> Layer | None:
    """Read the labels' features, or return None if the labels are an image."""
    if is_vector_file(labels):
        return Layer.read(labels, layer)
    if field is not None or layer is not None:
        raise ValueError(f"field= and layer= are for polygons, and {labels} is taken for an image")
    return None


@contextmanager
def open_labels(
    labels: PathLike, bands: Bands, field: str | None, layer: str | None, unlabeled: Any
) -> Iterator[Band | PolygonLabels]:
    """Open the labels on the grid of the bands, reprojected if they are on another."""
    if features := _read_layer(labels, field, layer):
        yield PolygonLabels(features, field, unlabeled, bands.grid)
        return
    with rasterio_session() as rasterio, rasterio.open(labels) as file, ExitStack() as stack:
        band, *others = data_bands(file)
        if others:
            raise ValueError(f"labels must have one band, but {labels} has {file.count}")
        grid = PixelGrid.of_file(file)
        if not grid.coincides(bands.grid):
            band = bands.regridded(band, stack)
            own, scenes = grid.briefly(), bands.grid.briefly()
            grids = f"{file.name} is {own}, and {bands.placed_by} is {scenes}"
            warnings.warn(f"the labels are reprojected by nearest neighbour: {grids}", stacklevel=4)
        yield band


def read_legend(labels: PathLike, *, field: str | None = None, layer: str | None = None) -> Legend:
    """Read the names and colours that a file of labels gives its classes, for `classify`.

    An image has them in its palette, its category names or attribute table, or tags such as
    `CLASS_3`. Polygons have them in fields with usual names, such as `color` and `class_name`.

    Args:
        labels: An image of classes, or a file of polygons.
        field: The polygons' field of classes, as for `labeled_pixels`.
        layer: The layer to read, if the file has several.

    Returns:
        The legend, which is empty if the file has none.

    Examples:
        >>> scene = ptree.raster.Raster.from_array([[9, 70]])
        >>> scene.write("bright.tif", scene["b1"] > 50)
        >>> model = ptree.mining.ClosedKNNClassifier(k=1).fit([[0], [1]], ["water", "land"])
        >>> _ = ptree.raster.classify(model, "bright.tif", "map.tif")
        >>> ptree.raster.read_legend("map.tif").names
        {0: 'land', 1: 'water'}
    """
    features = _read_layer(labels, field, layer)
    if features is None:
        with rasterio_session() as rasterio, rasterio.open(labels) as file:
            return legend_of_band(file)
    classes = _labels_of(features, field)
    names = {} if classes.dtype.kind == "U" else _by_class(features, classes, _NAME_FIELDS)
    colors = {}
    for label, color in _by_class(features, classes, _COLOR_FIELDS).items():
        try:
            colors[label] = as_hex(color)
        except ValueError as error:
            warnings.warn(f"class {label} gets another colour: {error}", stacklevel=2)
    return Legend(names, colors)


def _by_class(layer: Layer, classes: Array, patterns: tuple[str, ...]) -> dict[Any, str]:
    """Find a text field of a usual name that has one value for each class, and return those."""
    for pattern in patterns:
        for name, values in layer.fields.items():
            if values.dtype.hasobject and re.fullmatch(pattern, name.lower()):
                rows = zip(classes.tolist(), values.tolist(), strict=True)
                pairs = {(label, str(text)) for label, text in rows if label is not None and text}
                if pairs and len(dict(pairs)) == len(pairs):
                    return dict(sorted(pairs))
    return {}
