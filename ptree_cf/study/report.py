"""Writing the study's tables as CSV files and as one Markdown page."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from ptree.storage.atomic_write import replacing
from ptree.terminal import csv_batches, escape_control_codes
from ptree_cf.study.experiments import TABLES, StudyTable

PAGE = "study.md"
FILES = (PAGE, *(f"{name}.{suffix}" for name in TABLES for suffix in ("csv", "png")))
_HEADING = "# Similarity study"
_MARKUP = re.compile(r"[\\`*_\[\]<>&~$|]")


def write_report(
    results: Mapping[str, StudyTable], plots: Mapping[str, Path], summary: str, folder: Path
) -> None:
    """Write a CSV file for each table, and `study.md` with the tables and any `plots`."""
    # The summary names the user's files, and a name must not become a link or HTML.
    blocks = [_HEADING, _MARKUP.sub(r"\\\g<0>", escape_control_codes(summary))]
    for name, (title, note, table) in results.items():
        _write(folder / f"{name}.csv", csv_batches(table))
        blocks += [f"## {title}", note, _markdown(table)]
        if name in plots:
            blocks.append(f"![{title}]({plots[name].name})")
    _write(folder / PAGE, ["\n\n".join(blocks), "\n"])


def is_in(folder: Path) -> bool:
    """Return whether a folder holds the report of an earlier study."""
    page = folder / PAGE
    return page.is_file() and page.read_bytes().startswith(_HEADING.encode())


def _write(path: Path, texts: Iterable[str]) -> None:
    with replacing(path) as temporary:
        temporary.write_text("".join(texts), encoding="utf-8")


def format_rows(table: pl.DataFrame) -> list[dict[str, str]]:
    """Return the rows with every value as text, rounded for reading."""
    return [
        {name: _format_cell(name, value) for name, value in row.items()} for row in table.to_dicts()
    ]


def _format_cell(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.1%}" if name == "enlarged" else f"{value:.4f}"


def _markdown(table: pl.DataFrame) -> str:
    rule = ["---:" if dtype.is_numeric() else "---" for dtype in table.dtypes]
    rows = [table.columns, rule, *(row.values() for row in format_rows(table))]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
