"""A scene's trees and columns go only with those of the same pixels."""

import pickle

import numpy as np
import pytest
import rasterio
from support.rasters import BANDS, CRS, TRANSFORM

import ptree
from ptree.raster import Raster

pytestmark = pytest.mark.native

IMAGE, OTHER = BANDS[0, :6, :8], BANDS[1, :6, :8]
SCENE = Raster.from_array(IMAGE, crs=CRS, transform=TRANSFORM)
SHIFTED = TRANSFORM @ rasterio.Affine.translation(1, 0)

USES = {
    "compare": lambda column: (SCENE[0] > column).count(),
    "compare, reversed": lambda column: (column != SCENE[0]).count(),
    "between": lambda column: SCENE[0].between(column, 60).count(),
    "dot": lambda column: column.dot(SCENE[0]),
    "and": lambda column: ((SCENE[0] > 50) & (column > 50)).count(),
    "or": lambda column: (~(column > 50) | SCENE[0].isin(range(0, 99, 2))).count(),
    "count_all": lambda column: ptree.count_all(ptree.PTree.full(48), column > 50, SCENE[0] > 50),
    "where": lambda column: SCENE[0].sum(column > 50),
    "rows": lambda column: SCENE.rows(column.top_k(5)).rows(),
    "groups": lambda column: SCENE.group_by(0).count(where=column > 50).rows(),
    "table": lambda column: ptree.Table({"a": SCENE[0], "b": column}).rows().rows(),
    "raster": lambda column: Raster({"a": SCENE[0], "b": column}, (6, 8)).transform,
    "image of a column": lambda column: SCENE.to_image(column).tolist(),
    "image of a tree": lambda column: SCENE.to_image(column > 50).tolist(),
    "quadrants": lambda column: SCENE.quadrant_counts(column > 50).tolist(),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_rows_of_another_grid_or_order_are_refused(use):
    for stranger in (
        Raster.from_array(OTHER, crs=CRS, transform=SHIFTED),
        Raster.from_array(OTHER, crs=4326, transform=TRANSFORM),
        Raster.from_array(OTHER.T),
    ):
        with pytest.raises(ValueError, match="different grids"):
            use(stranger[0])
    with pytest.raises(ValueError, match=r"Peano order.*to_column\(image\)"):
        use(ptree.Column(OTHER.ravel()))
    twin = Raster.from_array(OTHER, crs=CRS, transform=TRANSFORM)
    for same_pixels in SCENE.to_column(OTHER), Raster.from_array(OTHER)[0]:
        assert use(same_pixels) == use(pickle.loads(pickle.dumps(twin))[0])


def test_a_flattened_mask_is_refused_and_the_advice_is_right(tmp_path):
    mask = OTHER > 50
    for tree in ptree.PTree.from_bools(mask.ravel()), ptree.PTree.from_indices([2], 48):
        with pytest.raises(ValueError, match=r"to_tree\(image\)"):
            SCENE.write(tmp_path / "mask.tif", tree)
    assert SCENE[0].sum(SCENE.to_tree(mask)) == IMAGE[mask].sum()
    assert np.array_equal(SCENE.to_image(SCENE[0] > SCENE.to_column(OTHER)), IMAGE > OTHER)


def test_the_constructor_takes_flat_arrays_only_if_told_their_order():
    with pytest.raises(ValueError, match="peano_order=True"):
        Raster({"a": IMAGE.ravel()}, IMAGE.shape)
    again = Raster({"a": SCENE[0].to_numpy()}, IMAGE.shape, peano_order=True)
    assert np.array_equal(again.to_image(again["a"]), IMAGE)


def test_a_saved_tree_of_a_scene_still_goes_with_it(tmp_path):
    (SCENE[0] > 50).save(tmp_path / "tree")
    assert SCENE[0].sum(ptree.load(tmp_path / "tree")) == IMAGE[IMAGE > 50].sum()
