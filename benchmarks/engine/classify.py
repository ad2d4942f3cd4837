"""Closed k-NN over a whole scene, fit included, beside scikit-learn's k-d tree.

Both sides have the same threads and repeats. Training pixels are drawn at random, and neither side
drops repeated pixels. The Landsat 5 scene has 4,410 labelled pixels, so its classes here are those
of a map made from them. The Landsat 7 scene has none, so its classes are k-means clusters, and its
empty border is left out. scikit-learn has no HOBBit distance.

The workload landsat5-tiled repeats the Landsat 5 scene to 7,000 by 8,000 pixels, and classifies it
by the command, in an address space limited to 2 GB.
"""

import resource
import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier

import ptree
from benchmarks.harness import scenes, workloads
from benchmarks.harness.measure import Settings, best_times, require, timed
from benchmarks.harness.report import Row, compare_times, duration
from ptree.mining import ClosedKNNClassifier

WORKLOADS = (*scenes.FILES, "landsat7-rgb", "landsat5-tiled")
TARGET = 6
K = 5
TRAINING_SIZES = (3_000, 30_000)
NORMS = {"chebyshev": np.inf, "euclidean": 2, "manhattan": 1}
N_CLUSTERS = 6
MAX_PIXELS = 600_000  # the peer would take over a minute on the whole of the Landsat 8 scene
CHECKED_PIXELS = 200
FULL_HEIGHT, FULL_WIDTH = 7000, 8000
LIMIT_BYTES = 2 * 10**9


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload == "landsat5-tiled":
        if found := scenes.find("landsat5-tm"):
            yield _full_size(*found, settings)
        return
    scene = _clustered(workload) if workload == "landsat7-rgb" else _labeled(workload)
    if scene is None:
        return
    known, classes, pixels = *scene[:2], scene[2][:MAX_PIXELS]
    for size, metric in product(TRAINING_SIZES, NORMS):
        chosen = np.random.RandomState(0).choice(len(known), size, replace=False)
        data = known[chosen], classes[chosen], pixels
        model = ClosedKNNClassifier(K, metric, settings.threads)
        peer = KNeighborsClassifier(K, metric=metric, algorithm="kd_tree", n_jobs=settings.threads)
        (ours, our_map), (theirs, their_map) = best_times(
            settings.repeats, *(partial(_fit_predict, side, *data) for side in (model, peer))
        )
        _check(metric, our_map, their_map, *data)
        work = f"classify {len(pixels):,} pixels from {size:,}, {metric}"
        checked = f"{CHECKED_PIXELS} pixels, by brute force"
        yield compare_times(work, workload, ours, "scikit-learn", theirs, TARGET, checked=checked)


def _labeled(workload: str) -> tuple[NDArray, NDArray, NDArray] | None:
    """The pixels whose classes are known, those classes, and all the pixels."""
    if (found := scenes.find(workload)) is None:
        return None
    pixels = np.stack([scenes.read(path).ravel() for path in found[0]], axis=1)
    with warnings.catch_warnings(action="ignore"):  # it warns that it reprojects the labels
        known, classes, *_ = ptree.raster.labeled_pixels(*found)
    if len(known) < max(TRAINING_SIZES):
        known, classes = pixels, ClosedKNNClassifier().fit(known, classes).predict(pixels)
    return known, classes, pixels


def _clustered(workload: str) -> tuple[NDArray, NDArray, NDArray] | None:
    if (path := workloads.find_real(workload, "RGB.byte.tif")) is None:
        return None
    with rasterio.open(path) as file:
        pixels = np.ascontiguousarray(file.read()[:, file.dataset_mask() > 0].T)
    return pixels, KMeans(N_CLUSTERS, random_state=0).fit(pixels[::50]).predict(pixels), pixels


def _fit_predict(model, rows, classes, pixels):
    return model.fit(rows, classes).predict(pixels)


def _check(metric, our_map, their_map, rows, classes, pixels) -> None:
    """The peer takes exactly K neighbours, so its vote is only checked where none ties the K-th."""
    for index in np.linspace(0, len(pixels) - 1, CHECKED_PIXELS, dtype=int):
        distances = np.linalg.norm(rows.astype(int) - pixels[index], NORMS[metric], axis=1)
        voters = classes[distances <= np.partition(distances, K - 1)[K - 1]]
        votes = np.bincount(voters, minlength=classes.max() + 1)
        require(votes[our_map[index]] == votes.max(), f"pixel {index} has another class")
        if len(voters) == K:
            require(votes[their_map[index]] == votes.max(), f"the peer is wrong at pixel {index}")


def _write_full_size(source: Path, target: Path, is_labels: bool) -> None:
    with rasterio.open(source) as file:
        image, profile = file.read(1), file.profile
    if is_labels:
        # Padding adds no training pixels, so the large scene gets the small one's classifier.
        height, width = image.shape
        image = np.pad(image, [(0, FULL_HEIGHT - height), (0, FULL_WIDTH - width)])
    else:
        image = scenes.tiled(image, FULL_HEIGHT, FULL_WIDTH)
    profile |= {"height": FULL_HEIGHT, "width": FULL_WIDTH}
    with rasterio.open(target, "w", **profile) as file:
        file.write(image, 1)


def _limit_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (LIMIT_BYTES, LIMIT_BYTES))


def _full_size(bands: list[Path], labels: Path, settings: Settings) -> Row:
    """Classify the tiled scene by the command. Its map must be the small scene's map, tiled."""
    with workloads.scratch_file("map.tif") as out:
        for source in *bands, labels:
            _write_full_size(source, out.with_name(source.name), is_labels=source == labels)
        command = [sys.executable, "-m", "ptree", "classify"]
        command += [out.with_name(band.name) for band in bands]
        command += ["--labels", out.with_name(labels.name), "-o", out]
        command += ["--threads", str(settings.threads)]
        seconds, _ = timed(lambda: subprocess.check_output(command, preexec_fn=_limit_memory))
        found = scenes.read(out)
        model = ClosedKNNClassifier().fit(*ptree.raster.labeled_pixels(bands, labels)[:2])
        ptree.raster.classify(model, bands, out, window=5000)
        expected = scenes.tiled(scenes.read(out), FULL_HEIGHT, FULL_WIDTH)
        require(np.array_equal(found, expected), "the maps differ")
    return Row(
        "ptree classify, 7,000 by 8,000, in 2 GB",
        "landsat5-tm, tiled",
        duration(seconds),
        checked="only that the map is the small scene's, tiled",
    )
