"""One command, from text in the Netflix Prize's format to the RMSE of a probe file.

No peer does all this work, so there is no ratio. The command prints only scores. Its process is
made to save the predictions behind them too, so that both can be checked.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import peak_memory, workloads
from benchmarks.harness.measure import Settings, best_time, require, require_close, rmse
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, duration
from ptree_cf.datasets import Generated

WORKLOADS = ("1M", "10M", "100M")
CLASSES = {"item-knn": "ItemKNN", "slope-one": "SlopeOne", "svd": "SVD"}
PROBE_SHARE = 0.014  # as in the published data, which also comes in four files
FILES = 4
CHECKED_PAIRS = 20
TOLERANCE = 0.01  # an offset half-way between two units may round either way
SVD_CHECKED = "SGD has no exact answer: the RMSE is recomputed, and must beat the biases'"

_COMMAND_THAT_SAVES = """
import numpy as np, ptree_cf
from ptree_cf.cli import main
name, path, *arguments = sys.argv[1:]
model = getattr(ptree_cf, name)
predict = model.predict
def predict_and_save(self, users, items, **options):
    table = predict(self, users, items, **options)
    np.savez(path, users, items, table["prediction"].to_numpy())
    return table
model.predict = predict_and_save
assert not main(arguments)
"""


def run(workload: str, settings: Settings) -> Iterator[Row]:
    data, label = workloads.load(workload), workloads.label(workload)
    cut = round(PROBE_SHARE * len(data.values))
    probe = _in_order(workloads.rows(data, slice(cut)))
    reference = Reference(workloads.rows(data, slice(cut, None)))
    checked = reference.rows_to_check(probe, CHECKED_PAIRS)
    pairs = probe.users[checked], probe.items[checked]
    expected = {"item-knn": reference.item_knn(*pairs), "slope-one": reference.slope_one(*pairs)}
    bias_error = reference.baseline_rmse(probe)
    del reference
    with workloads.scratch_file("netflix") as folder:
        write_files(folder, data, probe)
        saved = folder.with_name("predictions.npz")
        for name, kind in CLASSES.items():
            command = ["evaluate", folder, "--probe", folder / "probe.txt", "--model", name]
            command += ["--format", "json", "--threads", settings.threads]
            evaluate = partial(peak_memory.of_code, _COMMAND_THAT_SAVES, kind, saved, *command)
            seconds, (_, peak, printed) = best_time(settings.repeats, evaluate)
            (scores,) = json.loads(printed)
            with np.load(saved) as arrays:
                predicted = _in_order(Generated(*arrays.values()))
            require_close(predicted[:2], probe[:2], 0, f"{name}'s pairs")
            require_close(scores["rmse"], rmse(predicted.values, probe.values), 1e-9, "the RMSE")
            if name in expected:
                require_close(predicted.values[checked], expected[name], TOLERANCE, name)
            else:
                require(scores["rmse"] < bias_error, f"{name} is no better than the biases")
            fit, predict = (duration(scores[f"{step}_seconds"]) for step in ("fit", "predict"))
            yield Row(
                f"text to an RMSE of {scores['rmse']:.4f}, {name}",
                label,
                f"{duration(seconds)} (last run: fit {fit}, predict {predict}); "
                f"peak {peak / 1e9:.2f} GB",
                checked="" if name in expected else SVD_CHECKED,
            )


def _in_order(rows: Generated) -> Generated:
    return workloads.rows(rows, np.lexsort(rows[:2]))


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
