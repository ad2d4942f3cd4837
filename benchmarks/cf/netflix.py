"""One command, from text in the Netflix Prize's format to the RMSE of a probe file.

The peer is similaripy's time for only the 100 nearest neighbours, from a matrix in memory.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import peak_memory, peers, workloads
from benchmarks.harness.measure import Settings, best_time, require_close, rmse
from benchmarks.harness.report import Row, compare_times, duration, verdict
from ptree_cf.datasets import Generated

WORKLOADS = ("10M", "100M")
MODELS = {"item-knn": cf.ItemKNN, "slope-one": cf.SlopeOne, "svd": cf.SVD}
PROBE_SHARE = 0.014  # as in the published data, which also comes in four files
FILES = 4
TARGET = 2
MAX_GB = 4


def run(workload: str, settings: Settings) -> Iterator[Row]:
    data, label = workloads.load(workload), workloads.label(workload)
    cut = round(PROBE_SHARE * len(data.values))
    train, probe = workloads.rows(data, slice(cut, None)), workloads.rows(data, slice(cut))
    by_item = sparse.csr_array((train.values.astype(np.float32), (train.items, train.users)))
    theirs, _ = best_time(1, peers.similaripy_cosine, by_item, 100, settings.threads)
    del by_item
    with workloads.scratch_file("netflix") as folder:
        write_files(folder, data, probe)
        for name, make in MODELS.items():
            command = f"evaluate --model {name} --format json --threads {settings.threads}".split()
            command += [str(folder), "--probe", str(folder / "probe.txt")]
            has_target = (name, workload) == ("item-knn", "100M")
            repeats = range(settings.repeats if has_target else 1)
            seconds, peak, printed = min(peak_memory.of_command(command) for _ in repeats)
            (scores,) = json.loads(printed)
            predicted = make().fit(cf.Ratings(*train)).predict(*probe[:2])
            require_close(scores["rmse"], rmse(predicted, probe.values), 1e-9, f"{name}'s RMSE")
            work = f"text to RMSE, {name}"
            target = TARGET if has_target else None
            yield compare_times(work, label, seconds, "similaripy cosine", theirs, target)
            fit, predict = (duration(scores[f"{step}_seconds"]) for step in ("fit", "predict"))
            parts = f"{peak / 1e9:.2f} GB; fit {fit}, predict {predict}; RMSE {scores['rmse']:.4f}"
            goal = verdict(f"at most {MAX_GB} GB", peak <= MAX_GB * 1e9) if has_target else ""
            yield Row(f"{work}: process peak", label, parts, target=goal)


def write_files(folder: Path, data: Generated, probe: Generated) -> None:
    """Write the training files and the probe. A movie's users stay shuffled, as Netflix's are."""
    folder.mkdir()
    for part in range(FILES):
        rows = workloads.rows(
            data, data.items.astype(int) * FILES // (data.items.max() + 1) == part
        )
        days = pl.Series(11_000 + (rows.users * 7 + rows.items) % 2_000).cast(pl.Date)
        _write_blocks(folder / f"combined_data_{part + 1}.txt", rows, stars=rows.values, day=days)
    _write_blocks(folder / "probe.txt", probe)


def _write_blocks(path: Path, rows: Generated, **more: object) -> None:
    frame = pl.DataFrame({"movie": rows.items, "user": rows.users, **more})
    with path.open("wb") as file:
        for (movie,), lines in frame.sort("movie").group_by("movie", maintain_order=True):
            file.write(f"{movie}:\n{lines.drop('movie').write_csv(include_header=False)}".encode())
