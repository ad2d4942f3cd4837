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
from benchmarks.harness.measure import Settings, require, time_peer, timed
from benchmarks.harness.report import Row, duration, race, verdict
from ptree.mining import ClosedKNNClassifier

WORKLOADS = tuple(scenes.FILES)
TARGET, K, CHECKED = 5, 5, 200
FULL_SIZE, LIMIT = (7000, 8000), 2 * 10**9


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (found := scenes.find(workload)) is None:
        return
    pixels = np.stack([scenes.read(path).ravel() for path in found[0]], axis=1)
    with warnings.catch_warnings(action="ignore"):  # that labels are reprojected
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
            ours, predicted = time_peer(settings.repeats, _fit_predict, model, *data)
            theirs, _ = time_peer(settings.repeats, _fit_predict, peer, *data)
            _check(metric, predicted, *data)
            work = f"classify {len(pixels):,} pixels from {size:,}, {metric}"
            yield race(work, workload, ours, "scikit-learn", theirs, TARGET)
    if workload == "landsat5-tm":
        yield _full_size(*found, settings)


def _fit_predict(model, rows, classes, pixels):
    return model.fit(rows, classes).predict(pixels)


def _check(metric, predicted, rows, classes, pixels) -> None:
    for at in np.linspace(0, len(pixels) - 1, CHECKED, dtype=int):
        gaps = np.abs(rows.astype(int) - pixels[at])
        distances = gaps.max(axis=1) if metric == "chebyshev" else (gaps**2).sum(axis=1)
        votes = np.bincount(
            classes[distances <= np.sort(distances)[K - 1]], minlength=predicted[at] + 1
        )
        require(votes[predicted[at]] == votes.max(), f"pixel {at} has another class")


def _full_size(bands: list[Path], labels: Path, settings: Settings) -> Row:
    with workloads.scratch_file("map.tif") as out:
        large = [out.with_name(path.name) for path in (*bands, labels)]
        for source, target in zip((*bands, labels), large, strict=True):
            with rasterio.open(source) as file:
                image, profile = file.read(1), file.profile
            if source == labels:  # the small scene's, so that both have one classifier
                whole = np.pad(
                    image,
                    [(0, full - side) for full, side in zip(FULL_SIZE, image.shape, strict=True)],
                )
            else:
                whole = scenes.tiled(image, *FULL_SIZE)
            with rasterio.open(
                target, "w", **profile | {"height": FULL_SIZE[0], "width": FULL_SIZE[1]}
            ) as file:
                file.write(whole, 1)
        command = [
            sys.executable,
            "-m",
            "ptree",
            "classify",
            *large[:-1],
            "--labels",
            large[-1],
            "-o",
            out,
        ]
        seconds, _ = timed(
            lambda: subprocess.check_output(
                [*command, "--threads", str(settings.threads)],
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (LIMIT, LIMIT)),
            )
        )
        found = scenes.read(out)
        model = ClosedKNNClassifier().fit(*ptree.raster.labeled_pixels(bands, labels)[:2])
        ptree.raster.classify(model, bands, out, window=5000)
        require(
            np.array_equal(found, scenes.tiled(scenes.read(out), *FULL_SIZE)), "the maps differ"
        )
    return Row(
        "ptree classify, 7,000 by 8,000",
        "landsat5-tm, tiled",
        duration(seconds),
        target=verdict("in 2 GB", True),
    )
