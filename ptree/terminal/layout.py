"""Laying out a table of text so that no number breaks across lines.

Text is wrapped between its words. If the table is still wider than the terminal, its columns are
printed in several parts, one below another, and each part repeats the first column.
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import click

_MAX_RICH_ROWS = 1000  # Rich lays out about a thousand rows a second.
_PIPE_WIDTH = 1 << 20  # A pipe has no right edge, so its lines should not be folded.
_GAP = 3  # between columns
_READABLE_WIDTH = 16  # Text is not wrapped to less than this.
_LONGEST_WORD = 40  # A longer word, such as a URL, may be folded. No number is this long.


class TextColumn(NamedTuple):
    """A column's heading and cells, and whether it is text that may wrap, or is right-aligned."""

    heading: str
    cells: list[str]
    wraps: bool
    is_right_aligned: bool


def print_table(columns: list[TextColumn]) -> None:
    """Print columns to standard output, within the width of the terminal if it is one."""
    from rich.cells import cell_len
    from rich.console import Console

    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    room = console.width - 1  # Rich's margins take one character more than a gap.
    is_long = any(len(column.cells) > _MAX_RICH_ROWS for column in columns)
    measure = len if is_long else cell_len
    full = [max(map(measure, [column.heading, *column.cells])) for column in columns]
    least = list(full)
    for at, column in enumerate(columns):
        if column.wraps and not is_long:
            words = " ".join([column.heading, *column.cells]).split(" ")
            longest = min(max(map(cell_len, words)), _LONGEST_WORD, room - _GAP)
            least[at] = min(full[at], max(longest, _READABLE_WIDTH))
    for number, part in enumerate(_parts(least, room)):
        widths = {at: least[at] for at in part}
        for _ in range(min(room - _span(least, part), sum(full[at] - least[at] for at in part))):
            widths[min((at for at in part if widths[at] < full[at]), key=widths.__getitem__)] += 1
        sized = [(columns[at], widths[at]) for at in part]
        if is_long:
            click.echo("\n" * (number > 0) + _padded(sized))
        else:
            console.print(_rich_table(sized))


def _span(widths: list[int], part: list[int]) -> int:
    return sum(widths[at] + _GAP for at in part)


def _parts(widths: list[int], room: int) -> Iterator[list[int]]:
    """Divide the columns' positions into lists that each fit in `room`."""
    part: list[int] = []
    for at in range(len(widths)):
        if part and _span(widths, [*part, at]) > room:
            yield part
            part = [0] if _span(widths, [0, at]) <= room else []
        part.append(at)
    yield part


def _padded(columns: list[tuple[TextColumn, int]]) -> str:
    padded = []
    for column, width in columns:
        pad = str.rjust if column.is_right_aligned else str.ljust
        padded.append([pad(cell, width) for cell in (column.heading, *column.cells)])
    return "\n".join((" " * _GAP).join(row).rstrip() for row in zip(*padded, strict=True))


def _rich_table(columns: list[tuple[TextColumn, int]]) -> object:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD)
    for column, width in columns:
        table.add_column(
            column.heading,
            justify="right" if column.is_right_aligned else "left",
            overflow="fold",
            width=width,
        )
    for row in zip(*(column.cells for column, _ in columns), strict=True):
        table.add_row(*row)
    return table
