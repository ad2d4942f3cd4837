"""What a scene's files say about their bands and their place, and the files written beside them."""

import os
import threading
import warnings

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from support.rasters import BANDS, CLASSES, TRANSFORM, write_raster

import ptree
from ptree.mining import ClosedKNNClassifier
from ptree.raster import Raster
from ptree.raster.session import rasterio_session

pytestmark = pytest.mark.native

IMAGE = BANDS[0, :6, :8]
ROTATED_POLE = "+proj=ob_tran +o_proj=longlat +o_lat_p=40 +lon_0=10 +datum=WGS84"


def amend(path, **attributes):
    with rasterio.open(path, "r+") as file:
        for name, value in attributes.items():
            setattr(file, name, value)
    return path


@pytest.mark.parametrize(
    "named",
    [
        {"LC08_T1_B1": "b1", "LC08_T1_B10": "b10", "LC08_T1_B2": "b2", "LC08_T1_SR_B4": "b4"},
        {"S2B_B04_10m": "b4", "S2B_B08_10m": "b8", "S2B_B11_10m": "b11", "S2B_B8A_10m": "b8a"},
        {"LE07_B6_VCID_1": "b6_vcid_1", "LE07_B6_VCID_2": "b6_vcid_2", "LE07_B7": "b7"},
        {"HLS.S30.v2.0.B05": "b5"},
        {"x_sr_band5": "b5", "sur_refl_b02": "b2"},
        {"LC08_T1_QA_PIXEL": "qa_pixel", "LC08_T1_SR_B2": "b2"},
        {"may_B4": "b4_1", "may_B5": "b5", "june_B4": "b4_2"},
        {"sceneB10": "b10", "sceneB4": "b4", "sceneBand5": "b5"},
        {"feb2": "b1", "web10": "b2", "b2b": "b3"},
    ],
)
def test_a_band_has_the_number_in_its_files_name(tmp_path, named):
    paths = [write_raster(tmp_path / f"{stem}.TIF", IMAGE + at) for at, stem in enumerate(named)]
    scene = ptree.raster.read(paths)
    assert [scene[name].min() - IMAGE.min() for name in named.values()] == list(range(len(named)))
    assert scene.info().select("column", "file").rows() == [
        *zip(named.values(), map(str, paths), strict=True)
    ]


def test_a_file_of_several_bands_is_numbered_by_position(tmp_path):
    assert ptree.raster.read(write_raster(tmp_path / "x_B7.tif", BANDS)).columns == [
        "b1",
        "b2",
        "b3",
    ]


@pytest.mark.parametrize(
    ("dtype", "scale", "offset", "expected"),
    [
        ("u2", 2.75e-05, -0.2, [0.075, 0.35, -0.1999725]),
        ("i2", float(np.float32(0.01)), 0, [100, 200, 0.01]),
        ("i4", 20, 5, [200_005, 400_005, 25]),
        ("u2", -0.5, 1, [-4999, -9999, 0.5]),
        ("f4", 0.25, 1 / 3, [2500 + 1 / 3, 5000 + 1 / 3, 0.25 + 1 / 3]),
    ],
)
def test_queries_see_physical_values(tmp_path, dtype, scale, offset, expected):
    path = write_raster(tmp_path / "a.tif", np.array([[10_000, 20_000, 1, 7]], dtype), nodata=7)
    ptree.raster.read(amend(path, scales=[scale], offsets=[offset])).save(tmp_path / "saved")
    for scene in ptree.raster.read(path), ptree.load(tmp_path / "saved"):
        band = scene["b1"]
        assert band.to_series().to_list() == [*expected, None]
        assert (band == expected[0]).to_indices().tolist() == [0]
        assert (band > min(expected)).count() == 2
        assert [band.sum(), band.var(), band.median(), band.dot(band)] == pytest.approx(
            [sum(expected), np.var(expected), np.median(expected), np.dot(expected, expected)]
        )
    assert ptree.raster.read(path, raw=True)["b1"].max() == 20_000

    labels = write_raster(tmp_path / "labels.tif", np.array([[1, 2, 3, 9]], "u1"), 9)
    assert ptree.raster.labeled_pixels(path, labels).bands.ravel().tolist() == expected
    model = ClosedKNNClassifier(k=1).fit(np.c_[expected], [1, 2, 3])
    assert ptree.raster.classify(model, path, tmp_path / "map.tif") == {1: 1, 2: 1, 3: 1}


@pytest.mark.parametrize(
    ("n_bands", "dtype", "opaque", "nodata"),
    [
        (1, "u1", 255, None),
        (4, "u1", 255, None),
        (3, "u1", 255, 7),
        (3, "u2", 255, None),
        (3, "u2", 65535, None),
        (3, "f4", 255, None),
        (2, "f4", 1, 7),
    ],
)
def test_alpha_is_a_mask(tmp_path, n_bands, dtype, opaque, nodata):
    bands = np.array([[[5, 6, 7, 8]]] * n_bands + [[[0, opaque, opaque, opaque]]], dtype)
    meanings = [ColorInterp.gray, *[ColorInterp.undefined] * (n_bands - 1), ColorInterp.alpha]
    path = amend(write_raster(tmp_path / "a.tif", bands, nodata), colorinterp=meanings)
    values = [None, 6, None if nodata else 7, 8]
    assert ptree.raster.read(path).rows().rows() == [(value,) * n_bands for value in values]


def write_unrectified(path, kind, east):
    points = [GroundControlPoint(r, c, east + c, 50 - r) for r, c in [(0, 0), (0, 8), (6, 0)]]
    terms = [1.0] + [0.0] * 19
    rpcs = RPC(0, 1, 50, 1, terms, terms, 3, 3, east, 1, terms, terms, 4, 4)
    place = {"gcps": points, "crs": "EPSG:4326"} if kind == "points" else {"rpcs": rpcs}
    with rasterio.open(path, "w", "GTiff", 8, 6, 1, dtype="uint8", **place) as out:
        out.write(IMAGE, 1)
    return path


@pytest.mark.parametrize("kind", ["points", "rpcs"])
def test_control_points_are_compared_and_kept(tmp_path, kind):
    here, same, there = (
        write_unrectified(tmp_path / f"{at}.tif", kind, east) for at, east in enumerate([9, 9, 70])
    )
    for refused in ptree.raster.read, ptree.raster.labeled_pixels:
        with pytest.raises(ValueError, match=r"around \(7\d"):
            refused(here, there)
    ptree.raster.read(here, same).save(tmp_path / "saved")
    scene = ptree.load(tmp_path / "saved")
    with pytest.raises(ValueError, match="different grids"):
        scene[0].dot(ptree.raster.read(there)[0])
    scene.write(tmp_path / "mask.tif", scene[0] > 50)
    ptree.raster.classify(ClosedKNNClassifier(k=1).fit([[0]], [1]), here, tmp_path / "map.tif")

    def place(path):
        with rasterio.open(path) as file:
            points, crs = file.gcps
            return [(p.row, p.col, p.x, p.y) for p in points], crs, file.rpcs

    assert place(tmp_path / "mask.tif") == place(tmp_path / "map.tif") == place(here)


def test_sidecars_move_with_their_file_and_stale_ones_go(tmp_path):
    path = tmp_path / "LT05_B1.tif"
    (tmp_path / "LT05_MTL.txt").write_text("GROUP = L1_METADATA_FILE\nEND")  # GDAL lists it too.
    first = Raster.from_array(np.ones((64, 64)), crs=ROTATED_POLE, transform=TRANSFORM)
    first.write(path, first[0] == 1)
    assert sorted(os.listdir(tmp_path)) == ["LT05_B1.tif", "LT05_B1.tif.aux.xml", "LT05_MTL.txt"]
    assert ptree.raster.read(path).crs == first.crs
    with (
        rasterio.Env(TIFF_USE_OVR=True, GDAL_TIFF_INTERNAL_MASK=False),
        rasterio.open(path, "r+") as file,
    ):
        file.write_mask(False)
        file.build_overviews([2])
    assert {"LT05_B1.tif.ovr", "LT05_B1.tif.msk"} < set(os.listdir(tmp_path))
    (tmp_path / "LT05_B1.tfw").write_text("1\n0\n0\n-1\n5\n5\n")

    second = Raster.from_array(np.ones((64, 64)), crs=32612, transform=TRANSFORM)
    second.write(path, second[0] == 0)
    assert sorted(os.listdir(tmp_path)) == ["LT05_B1.tif", "LT05_MTL.txt"]
    assert ptree.raster.read(path).crs == second.crs


def test_a_map_may_not_replace_the_source_of_a_vrt(tmp_path):
    from rasterio.shutil import copy

    source = write_raster(tmp_path / "a.tif", CLASSES.astype("u1"))
    copy(source, tmp_path / "a.vrt", driver="VRT")
    with pytest.raises(ValueError, match="would replace"):
        ptree.raster.classify(ClosedKNNClassifier(k=1).fit([[0]], [1]), tmp_path / "a.vrt", source)


def test_overlapping_threads_leave_no_setting_changed():
    def settings():
        return list(warnings.filters), rasterio.env.get_gdal_config("GDAL_CACHEMAX")

    def outlast_the_first():
        with rasterio_session():
            has_started.set()
            first_has_ended.wait()

    before, has_started, first_has_ended = settings(), threading.Event(), threading.Event()
    second = threading.Thread(target=outlast_the_first)
    with rasterio_session():
        second.start()
        has_started.wait()
    during = settings()
    first_has_ended.set()
    second.join()
    assert during[1] == 128 << 20
    assert settings() == before
