"""Read the Netflix Prize's files: each movie has a heading such as `12:`, then a line a user."""

from __future__ import annotations

import re
from functools import partial

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.threads import run
from ptree.readers._fast_parse import count_lines, parse_plain
from ptree.readers.lazy import pl
from ptree.readers.source import Text

_START = re.compile(r"\s*\d+:[ \t]*\n")
_FIRST_ROW = re.compile(r"^[ \t]*\d[^:\n]*$", re.MULTILINE)
_PADDING = re.compile(r"(?<![\d-])[ \t]++|[ \t]++(?![\d-])")
# The fields' kinds and roles in a line with 0, 1 or 2 commas: the probe file, the qualifying file,
# and the training files.
_LAYOUTS = [(b"i", ("user",)), (b"id", ("user", "time")), (b"ifd", ("user", "rating", "time"))]
_FORMS = {"user": "user", "rating": "rating", "time": "YYYY-MM-DD"}
_SPARE_DIVISOR = 32  # an array that is full grows to 1/32 more than it needs


def is_netflix(text: Text) -> bool:
    """Tell whether the text starts with a movie's heading."""
    return bool(_START.match(text.head))


class NetflixRows:
    """The rows of one file or more: user, item and, where the files have them, rating and time.

    The whole data set has 100 million rows. So each field is one array that grows in place, and has
    the narrowest type that holds its values.
    """

    def __init__(self) -> None:
        self._fields: dict[str, Array] = {}
        self._count = 0

    def read(self, text: Text) -> None:
        """Append the rows of one file."""
        first = _FIRST_ROW.search(text.head)
        if first is None and len(text.head.split()) == text.head.count(":"):
            return  # the file has only headings
        kinds, roles = _LAYOUTS[min(first[0].count(",") if first else 2, 2)]
        movie, lines = -1, 0
        for block, fields in run(partial(_parse, kinds, roles), text.blocks):
            if isinstance(fields, int):
                form = ",".join(_FORMS[role] for role in roles)
                content = block.split("\n", fields + 1)[fields][:60]
                raise ValueError(
                    f"line {lines + fields + 1}, {content!r}, is neither MOVIE: nor {form}"
                )
            item_type = np.result_type(fields["item"], _narrow(movie))
            items = fields["item"] = fields["item"].astype(item_type)
            items[items < 0] = movie  # the lines before the block's first heading
            if (colon := block.rfind(":")) >= 0:
                movie = int(block[block.rfind("\n", 0, colon) + 1 : colon])
            lines += count_lines(block)
            self._extend(fields)

    def as_frame(self) -> pl.DataFrame:
        """Return all the rows that have been read."""
        if not self._count:
            raise ValueError("there are movies, but no lines under them")
        columns = (pl.Series(role, held[: self._count]) for role, held in self._fields.items())
        return pl.DataFrame(each.cast(pl.Date) if each.name == "time" else each for each in columns)

    def _extend(self, fields: dict[str, Array]) -> None:
        if self._fields and self._fields.keys() != fields.keys():
            raise ValueError("the files do not have the same fields")
        start, self._count = self._count, self._count + len(fields["user"])
        for role, values in fields.items():
            held = self._fields.get(role, np.empty(0, values.dtype))
            held = self._fields[role] = held.astype(np.result_type(held, values), copy=False)
            if len(held) < self._count:
                held.resize(self._count + self._count // _SPARE_DIVISOR, refcheck=False)
            held[start : self._count] = values


def _parse(kinds: bytes, roles: tuple[str, ...], block: str) -> tuple[str, dict[str, Array] | int]:
    """Return the block, and either its fields or the index of its first bad line."""
    found = parse_plain(block, b",", kinds, True)
    if isinstance(found, int):
        found = parse_plain(_PADDING.sub("", block), b",", kinds, True)
    if isinstance(found, int):
        return block, found
    fields = dict(zip((*roles, "item"), found[1], strict=True))
    return block, {role: _compact(role, fields[role]) for role in ("user", "item", *roles[1:])}


def format_answers(text: str, predictions: Array) -> str:
    """Return the answers to a qualifying or probe file: its headings, and a prediction a line."""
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
    return values.astype(np.int32 if role == "time" else _narrow(values.max(initial=0)))


def _narrow(highest: int) -> type:
    return np.int16 if highest < 2**15 else np.int32 if highest < 2**31 else np.int64
