"""The latest rows of each benchmark and workload, so that separate runs make up one report."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import plot, report, workloads
from benchmarks.harness.report import Row

FOLDER = workloads.FOLDER / "results"


def keep(benchmark: str, workload: str, heading: str, rows: list[Row], is_partial: bool) -> None:
    """Replace the earlier rows. A run of only some models replaces only the rows that it has."""
    if not rows:  # It was skipped.
        return
    path, when = _path(benchmark, workload), time.strftime("%Y-%m-%d %H:%M")
    earlier = json.loads(path.read_text()) if is_partial and path.exists() else []
    redone = {row[:2] for row in rows}
    entries = [entry for entry in earlier if tuple(entry["row"][:2]) not in redone]
    entries += [{"heading": heading, "when": when, "row": row} for row in rows]
    path.parent.mkdir(parents=True, exist_ok=True)
    with workloads.scratch_file(path.name) as unfinished:
        unfinished.write_text(json.dumps(entries))
        unfinished.replace(path)


def forget(benchmark: str, workload: str) -> None:
    _path(benchmark, workload).unlink(missing_ok=True)


def publish(benchmarks: Iterable[str]) -> None:
    """Write results.md, with a table for each machine and set of versions, and results.png."""
    tables, rows = defaultdict(list), defaultdict(list)
    for name in benchmarks:
        for path in sorted((FOLDER / name).glob("*.json")):
            when = None
            for entry in json.loads(path.read_text()):
                row, lines = Row(*entry["row"]), tables[entry["heading"]]
                if entry["when"] != when:
                    when = entry["when"]
                    lines.append(report.line(Row(f"**{name}**", path.stem, f"run {when}")))
                lines.append(report.line(row))
                rows[name].append(row)
    text = "\n".join("\n".join([heading, *lines, ""]) for heading, lines in tables.items())
    workloads.FOLDER.mkdir(parents=True, exist_ok=True)
    (workloads.FOLDER / "results.md").write_text(text, encoding="utf-8")
    plot.draw(rows, workloads.FOLDER / "results.png")


def _path(benchmark: str, workload: str) -> Path:
    return FOLDER / benchmark / f"{workload}.json"
