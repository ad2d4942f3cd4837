"""The study's tables as CSV files and one Markdown page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from ptree_cf.study.experiments import Result


def write(
    results: Mapping[str, Result], pictures: Mapping[str, Path], summary: str, folder: Path
) -> None:
    blocks = ["# Similarity study", summary]
    for name, (title, note, table) in results.items():
        table.write_csv(folder / f"{name}.csv")
        blocks += [f"## {title}", note, _markdown(table)]
        if name in pictures:
            blocks.append(f"![{title}]({pictures[name].name})")
    (folder / "study.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def cells(table: pl.DataFrame) -> list[dict[str, str]]:
    """The rows as text, rounded for reading."""
    return [{name: _text(name, value) for name, value in row.items()} for row in table.to_dicts()]


def _text(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.1%}" if name == "enlarged" else f"{value:.4f}"


def _markdown(table: pl.DataFrame) -> str:
    rule = ["---:" if kind.is_numeric() else "---" for kind in table.dtypes]
    rows = [table.columns, rule, *(row.values() for row in cells(table))]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
