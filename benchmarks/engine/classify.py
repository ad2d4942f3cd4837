"""Closed k-NN over a whole scene, fit included, beside scikit-learn's k-d tree.

Training pixels are drawn at random, and neither side drops repeated pixels. The Landsat 5 scene has
4,410 labelled pixels, so its classes here are those of a map made from them. It is then tiled to
7,000 by 8,000 and classified by the command, in an address space limited to 2 GB.
"""

import resource
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
from sklearn.neighbors import KNeighborsClassifier

import ptree
from benchmarks.harness import scenes, workloads
from benchmarks.harness.measure import Settings, best_time, require, timed
from benchmarks.harness.report import Row, compare_times, duration, verdict
from ptree.mining import ClosedKNNClassifier

WORKLOADS = tuple(scenes.FILES)
TARGET = 5
K = 5
CHECKED_PIXELS = 200
FULL_HEIGHT, FULL_WIDTH = 7000, 8000
LIMIT_BYTES = 2 * 10**9


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (found := scenes.find(workload)) is None:
        return
    pixels = np.stack([scenes.read(path).ravel() for path in found[0]], axis=1)
    with warnings.catch_warnings(action="ignore"):  # it warns that it reprojects the labels
        known, classes, *_ = ptree.raster.labeled_pixels(*found)
    if len(known) < 30_000:
        known, classes = pixels, ClosedKNNClassifier().fit(known, classes).predict(pixels)
    for size in 3_000, 30_000:
        chosen = np.random.RandomState(0).choice(len(known), size, replace=False)
        for metric in "chebyshev", "euclidean":
            data = known[chosen], classes[chosen], pixels
            model = ClosedKNNClassifier(K, metric, settings.threads)
            peer = KNeighborsClassifier(
                K, metric=metric, algorithm="kd_tree", n_jobs=settings.threads
            )
            ours, predicted = best_time(settings.repeats, _fit_predict, model, *data)
            theirs, _ = best_time(settings.repeats, _fit_predict, peer, *data)
            _check(metric, predicted, *data)
            work = f"classify {len(pixels):,} pixels from {size:,}, {metric}"
            yield compare_times(work, workload, ours, "scikit-learn", theirs, TARGET)
    if workload == "landsat5-tm":
        yield _full_size(*found, settings)


def _fit_predict(model, rows, classes, pixels):
    return model.fit(rows, classes).predict(pixels)


def _check(metric, predicted, rows, classes, pixels) -> None:
    for index in np.linspace(0, len(pixels) - 1, CHECKED_PIXELS, dtype=int):
        gaps = np.abs(rows.astype(int) - pixels[index])
        distances = gaps.max(axis=1) if metric == "chebyshev" else (gaps**2).sum(axis=1)
        votes = np.bincount(
            classes[distances <= np.sort(distances)[K - 1]], minlength=predicted[index] + 1
        )
        require(votes[predicted[index]] == votes.max(), f"pixel {index} has another class")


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
        "ptree classify, 7,000 by 8,000",
        "landsat5-tm, tiled",
        duration(seconds),
        target=verdict("in 2 GB", True),
    )
