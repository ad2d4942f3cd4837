"""The Netflix Prize's files: blocks that start with a line `MOVIE:`, and have a line a user."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ptree.arrays import Array
from ptree.text._plain import parse_plain
from ptree.text.source import Text

if TYPE_CHECKING:
    import polars as pl

_START = re.compile(r"\s*\d+:[ \t]*\n")
_FIRST_ROW = re.compile(r"^[ \t]*\d[^:\n]*$", re.MULTILINE)
# By a line's commas: the probe file, the qualifying file, and the training files.
_LAYOUTS = [(b"i", ("user",)), (b"id", ("user", "time")), (b"ifd", ("user", "rating", "time"))]
_FORMS = {"user": "user", "rating": "rating", "time": "YYYY-MM-DD"}


def is_netflix(text: Text) -> bool:
    return bool(_START.match(text.head))


def parse(text: Text) -> Iterator[dict[str, Array]]:
    """For each block of text: user, item and, where the file has them, rating and time."""
    first = _FIRST_ROW.search(text.head)
    if first is None and len(text.head.split()) == text.head.count(":"):
        return  # movies with no lines
    kinds, roles = _LAYOUTS[min(first[0].count(",") if first else 2, 2)]
    movie, lines = -1, 0
    for block in text.blocks:
        found = parse_plain(block, b",", kinds, True)
        if isinstance(found, int):
            found = parse_plain(
                re.sub(r"(?<![\d-])[ \t]++|[ \t]++(?![\d-])", "", block), b",", kinds, True
            )
        if isinstance(found, int):
            form = ",".join(_FORMS[role] for role in roles)
            content = block.split("\n", found + 1)[found][:60]
            raise ValueError(f"line {lines + found + 1}, {content!r}, is neither MOVIE: nor {form}")
        *values, movies = found[1]
        movies[movies < 0] = movie
        if (colon := block.rfind(":")) >= 0:
            movie = int(block[block.rfind("\n", 0, colon) + 1 : colon])
        lines += block.count("\n")
        fields = dict(zip(roles, values, strict=True)) | {"item": movies}
        yield {role: _compact(role, fields[role]) for role in ("user", "item", *roles[1:])}


def as_frame(blocks: list[dict[str, Array]]) -> pl.DataFrame:
    """Empties `blocks`, to hold a hundred million rows only once."""
    import polars as pl

    if not blocks:
        raise ValueError("there are movies, but no lines under them")
    if len({tuple(block) for block in blocks}) > 1:
        raise ValueError("the files do not have the same fields")
    columns = [
        pl.Series(role, np.concatenate([block.pop(role) for block in blocks]))
        for role in list(blocks[0])
    ]
    return pl.DataFrame(each.cast(pl.Date) if each.name == "time" else each for each in columns)


def answers(text: str, predictions: Array) -> str:
    """The answer file for a qualifying or probe file: its movie lines, and a prediction a line."""
    import polars as pl

    lines = pl.Series([text]).str.split("\n")[0].str.strip_chars()
    lines = lines.filter(lines != "")
    rounded = pl.DataFrame({"": predictions}).write_csv(include_header=False, float_precision=4)
    lines = lines.scatter((~lines.str.ends_with(":")).arg_true(), rounded.split())
    return f"{lines.str.join(chr(10)).item()}\n"


def _compact(role: str, values: Array) -> Array:
    if role == "rating":
        ratings = values.view(np.float64)
        stars = ratings.clip(0, 100).astype(np.int8)
        return stars if (stars == ratings).all() else ratings.copy()
    return values.astype(np.int32 if values.max(initial=0) < 2**31 else np.int64)
