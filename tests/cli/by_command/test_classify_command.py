"""`ptree classify`."""

import numpy as np
import polars as pl
import pytest
import rasterio
from support.rasters import CLASSES, write_bands_with_nodata, write_raster

from ptree.cli import main

pytestmark = pytest.mark.native


@pytest.fixture
def bands(tmp_path):
    return list(map(str, write_bands_with_nodata(tmp_path)))


@pytest.fixture
def labels(tmp_path):
    return str(write_raster(tmp_path / "labels.tif", CLASSES.astype("u1")))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_the_map_the_confusion_matrix_and_the_preview(bands, labels, tmp_path, capsys):
    out = str(tmp_path / "map.tif")
    assert main(["classify", *bands, "--labels", labels, "-o", out, "--block", "8"]) == 0
    assert "Accuracy 100.0% on 6,030 labelled pixels" in capsys.readouterr().out
    classes = CLASSES[3:].ravel()  # The first three rows each lack a band.
    with rasterio.open(out) as classified:
        assert np.array_equal(classified.read(1, masked=True).compressed(), classes)

    confusion = pl.read_csv(tmp_path / "map-confusion.csv")
    assert np.array_equal(confusion[:, 1:4], np.diag(np.bincount(classes)))

    with rasterio.open(tmp_path / "map.png") as preview:
        without_data, colors = np.split(preview.read().reshape(4, -1).T, [3 * 90])
    assert (without_data == 0).all()
    assert len(np.unique(colors, axis=0)) == 3
    assert len(np.unique(np.column_stack([colors, classes]), axis=0)) == 3  # one colour a class


def test_the_map_may_not_replace_the_labels(bands, labels, capsys):
    assert main(["classify", *bands, "--labels", labels, "-o", labels]) == 2
    assert "would replace" in capsys.readouterr().err
