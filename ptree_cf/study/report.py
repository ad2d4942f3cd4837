"""Writing the study's tables as CSV files and as one Markdown page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from ptree_cf.study.experiments import StudyTable


def write_report(
    results: Mapping[str, StudyTable], plots: Mapping[str, Path], summary: str, folder: Path
) -> None:
    """Write a CSV file for each table, and `study.md` with the tables and any `plots`."""
    blocks = ["# Similarity study", summary]
    for name, (title, note, table) in results.items():
        table.write_csv(folder / f"{name}.csv")
        blocks += [f"## {title}", note, _markdown(table)]
        if name in plots:
            blocks.append(f"![{title}]({plots[name].name})")
    (folder / "study.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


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
