"""`ptree query` on a scene. The tests of `Table` cover it on tables."""

import json

import numpy as np
import pytest
from support.rasters import BANDS, write_bands_with_nodata

import ptree
from ptree.cli import main

pytestmark = pytest.mark.native


@pytest.fixture
def bands(tmp_path):
    return list(map(str, write_bands_with_nodata(tmp_path)))


def test_a_count_leaves_out_nodata(bands, capsys):
    assert main(["query", *bands, "--where", "b3 >= 100", "--format", "json"]) == 0
    expected = (np.delete(BANDS[2], 2, axis=0) >= 100).sum()
    assert json.loads(capsys.readouterr().out) == [{"count": expected}]


def test_a_mask_has_every_pixel_that_was_counted(bands, tmp_path, capsys):
    main(["query", *bands, "--where", "b2 >= 0", "--mask", str(tmp_path / "mask.tif")])
    assert str(69 * 90) in capsys.readouterr().out
    assert ptree.raster.read(tmp_path / "mask.tif")[0].sum() == 69 * 90
