"""Read text that has a basket on each line, and tell it from text that has columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ptree._util.arrays import Array
from ptree.readers._fast_parse import count_lines
from ptree.readers._fields import split_items
from ptree.readers.basket_titles import MOST_TITLES, Basket, below_header, find_headings
from ptree.readers.column_roles import counts_up, find_basket_and_item
from ptree.readers.dates import DATE
from ptree.readers.delimited import field_column, split_rows
from ptree.readers.lazy import pl
from ptree.readers.sniff import Evidence, Layout, Shape, sniff
from ptree.readers.values import LINE, NUMBER, typed_ids

# A header that names a basket and an item shows that a file has columns after all.
BASKETS = Shape(
    needed=frozenset({"basket", "item"}),
    find_roles=lambda fields: {"basket", "item"} if find_basket_and_item(fields) else set(),
    header_within=8,
    doubt=Evidence.NAMES,
    is_ragged=True,
)
# How a matrix says that a basket has an item, and that it has not.
PRESENT = frozenset({"1", "1.0", "true", "t", "yes", "y", "x"})
ABSENT = frozenset({"0", "0.0", "false", "f", "no", "n", "?", "na", "nan", "-"})

_COMMENT = re.compile(r'\n(?:"?#+[ \t]|#+(?=\n)|```|sep=.(?=\n)|@(?:ITEM=|CONVERTED_FROM)).*')
_QUOTED_LINE = re.compile(r'(?m)^[ \t]*"((?:[^"\n]|"")*+)"(?:[ \t,;]|(?<=[,;])"")*$')
_BRACKETED_LINE = re.compile(r"(?m)^[ \t]*[\[{(](.*)[\]})][ \t,]*$")
_SEVERAL_LISTS = re.compile(r"[\]})]\s*[,;|\t ]\s*[\[{(]")
_STRING = re.compile(r""""(?:[^"\n]|"")*"|(?<!\w)'([^'\n]*)'(?!\w)""")
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 1 << 16, 200
_OUTLINE_LINES = _SAMPLE_LINES + 2 * MOST_TITLES
_FEWEST_PLAIN = 5 * _OUTLINE_LINES  # Fewer lines than this are split in Python.
_LONGEST_PLAIN = 1 << 29  # characters, which the native parser can count even if each has 4 bytes
_NOT_PLAIN = '"\v\f\r\x1c\x1d\x1e\x1f'  # a quote, and the rarer codes that Python takes for spaces
_PADDING = frozenset({"NA", "NaN", "nan", "None", "NULL", "null"})
_FEWEST_IDS, _FEWEST_LINE_NUMBERS = 4, 10  # fewer lines could look numbered by chance


def sniff_baskets(text: str, separator: str | None) -> tuple[str, Layout]:
    """Return the text without its comments and the wrapping of each line, and its layout."""
    text = _unwrap(without_comments(text), separator)
    return text, sniff(text, BASKETS._replace(separator=separator))


def without_comments(text: str) -> str:
    """Make the lines that are comments blank."""
    if not any(mark in text for mark in "#`=@"):  # Each kind has one, and this search is quick.
        return text
    return _COMMENT.sub("\n", "\n" + text)[1:]


def parse_baskets(
    text: str,
    layout: Layout,
    kind: type | None = None,
    *,
    header: bool | None = None,
    has_ids: bool | None = None,
    ids_advice: str = "",
) -> pl.DataFrame:
    """Parse a basket a line into the columns basket, counted from 1, and item, of type `kind`.

    `header` says whether titles or headings come first, and `has_ids` whether each line starts
    with an id, which is then dropped. If one is None and the text looks as though it
    does, the text is refused, in the second case with `ids_advice`.
    """
    if layout.header and header is not False:
        raise ValueError(
            f"line {layout.above[-1].line} is a header of columns: read this without baskets"
        )
    text = _without_decoration(text, layout.separator)
    baskets, rows = _outline(text, layout.separator) or (_split(text, layout.separator), None)
    has_headings = False
    if header is not False and len(baskets) > 1:
        baskets, has_headings = below_header(baskets, layout.separator, header, bool(has_ids))
    baskets = _without_blanks(baskets)
    if has_ids is None and not has_headings and _start_with_ids(baskets):
        line, (first, *_) = baskets[0]
        raise ValueError(f"is {first!r}, at the start of line {line}, an id? {ids_advice}")
    if rows is None:
        lines = np.repeat([line for line, _ in baskets], [len(items) for _, items in baskets])
        items = pl.Series([item for _, items in baskets for item in items], dtype=pl.String)
        rows = pl.DataFrame({LINE: lines, "item": items})
    else:
        rows = rows.slice(rows[LINE].search_sorted(baskets[0][0]))
    if has_ids:
        rows = rows.filter(~_starts_line(rows))
    numbers = _starts_line(rows).cumsum(dtype=np.uint32)
    return pl.DataFrame({"basket": numbers, "item": typed_ids(rows, "item", kind)})


def _starts_line(rows: pl.DataFrame) -> Array:
    return np.diff(rows[LINE].to_numpy(), prepend=0) > 0


def _outline(text: str, separator: str) -> tuple[list[Basket], pl.DataFrame] | None:
    """Split long, plain text natively. Return an outline of its baskets, and a row for each item.

    The search for titles, totals and ids reads the first and last lines, and asks of the others
    only whether they have some item. So the outline has those others' items as a single basket.
    """
    is_spaced = separator == " "
    if any(mark in text for mark in _NOT_PLAIN) or (is_spaced and not text.isascii()):
        return None
    if not text.endswith("\n") or len(text) >= _LONGEST_PLAIN or count_lines(text) < _FEWEST_PLAIN:
        return None
    head_end, tail_start = 0, len(text) - 1
    for _ in range(2 * _OUTLINE_LINES):  # as there may be a blank line after each
        head_end, tail_start = text.index("\n", head_end) + 1, text.rindex("\n", 0, tail_start)
    head, tail = _split(text[:head_end], separator), _split(text[tail_start + 1 :], separator)
    may_be_padded = len({len(fields) for _, fields in tail}) == 1
    has_headings = any(find_headings(a, b) for (_, a), (_, b) in pairwise(head[: MOST_TITLES + 1]))
    if min(len(head), len(tail)) < _OUTLINE_LINES or may_be_padded or has_headings:
        return None
    fields = split_items(text.replace("\t", " ") if is_spaced else text, separator.encode())
    rows = pl.DataFrame({LINE: fields.lines + 1, "item": field_column(fields, 0, "i")})
    above_tail = count_lines(text) - 2 * _OUTLINE_LINES
    start, stop = fields.lines.searchsorted(np.array([2 * _OUTLINE_LINES, above_tail], np.int32))
    others = rows["item"][start:stop].unique().cast(pl.String).to_list()
    tail = [(above_tail + line, items) for line, items in tail]
    return [*head, (above_tail, others), *tail], rows


def split_cells(cells: pl.Series) -> pl.DataFrame:
    """Parse a column in which each cell lists a basket's items, as `parse_baskets` does lines."""
    text = "\n".join(cells.fill_null("").str.replace_all(r"[\r\n]+", ",")) + "\n"
    text = _unwrap(text, None)
    layout = sniff(text, BASKETS._replace(header=False))
    return parse_baskets(text, layout, header=False, has_ids=False)


def is_matrix(layout: Layout) -> bool:
    """Tell whether most columns hold flags, such as 0 and 1. The first may hold ids."""
    rows = _below_titles(layout)
    if len(rows) < 2 or len({len(row) for row in rows[1:]}) > 1:
        return False
    columns = [{cell.lower() for cell in cells} - {""} for cells in zip(*rows[1:], strict=True)]
    flags = [values for values in columns[1:] if values <= PRESENT | ABSENT]
    marks = set().union(*flags)
    is_header = not any(cell.lower() in marks for cell in rows[0][1:]) and not layout.header
    is_wide = len(columns) > 2 or (is_header and columns[0] <= PRESENT | ABSENT)
    is_long = len(rows) > 2 or (is_header and len(rows[0]) == len(columns) > 2)
    present = {mark.removesuffix(".0") for mark in marks & PRESENT} or columns[0] & PRESENT
    has_absences = bool(marks & ABSENT) or any("" in row[1:-1] for row in rows[1:])
    is_mostly_flags = 2 * sum(map(bool, flags)) > sum(map(bool, columns[1:]))
    return is_wide and is_long and len(present) == 1 and has_absences and is_mostly_flags


def has_matrix_header(layout: Layout) -> bool:
    """Tell whether the first row of a matrix names its items, as it may do with numbers."""
    names = [cell.lower() for cell in _below_titles(layout)[0][1:] if cell]
    return 2 * len(set(names) - PRESENT - ABSENT) >= len(names) or (
        len(set(names)) == len(names) and not set(names) <= PRESENT | ABSENT
    )


def may_be_table(layout: Layout) -> bool:
    """Tell whether the lines may be rows of columns, or pairs of a basket and an item.

    Baskets that a spreadsheet padded have one width too, but they have no gaps, and the first is
    seldom the fullest.
    """
    rows = _below_titles(layout)
    if len(rows) < 3 or len(set(map(len, rows))) > 1 or find_headings(rows[0], rows[1]):
        return False
    if layout.separator == " ":
        columns = list(zip(*rows, strict=True))
        kinds = {frozenset(bool(NUMBER.fullmatch(cell)) for cell in cells) for cells in columns}
        has_types = kinds == {frozenset([True]), frozenset([False])}
        return has_types or (len(columns) == 2 and are_pairs(*columns))
    sizes = [sum(bool(cell) and cell not in _PADDING for cell in row) for row in rows]
    has_gaps = sum(not all(row[:size]) for row, size in zip(rows, sizes, strict=True))
    return sizes[0] == max(sizes) or not rows[0][0] or 4 * has_gaps > len(rows)


def are_pairs(firsts: Sequence[object], seconds: Sequence[object]) -> bool:
    """Tell whether baskets of two look like rows of a basket and an item, one basket at a time."""
    ids, items = set(firsts), set(seconds)
    n_runs = 1 + sum(a != b for a, b in pairwise(firsts))
    is_grouped = n_runs == len(ids) or len(ids) > len(items)
    return 2 < len(ids) < len(firsts) - 1 and len(items) > 1 and is_grouped and not ids & items


def _below_titles(layout: Layout) -> list[list[str]]:
    """Return the first rows, without any at the top that are narrower than a table's."""
    rows = [row.fields for row in layout.above + layout.sample]
    width = len(rows[-1])
    is_row = (len(row) >= width and any(row[1:]) for row in rows[:MOST_TITLES])
    start = next((at for at, found in enumerate(is_row) if found), 0)
    is_lone = all(not any(row[1:]) for row in rows[:start])
    return rows[start:] if is_lone or len(rows) > 3 * start + 2 else rows


def _unwrap(text: str, separator: str | None) -> str:
    """Remove the quotes or brackets around each line, as in `"tea,milk"` or `['tea', 'milk']`."""
    start = text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]  # which rules most files out
    if '"' in start and all(_has_quoted_baskets(each, separator) for each in (start, text)):
        text = _QUOTED_LINE.sub(lambda found: found[1].replace('""', '"'), text)
    if not re.search(r"[\]})'][\s,]*\Z", text[-80:]):
        return text
    n_lines = len(re.findall(r"(?m)^.*\S", text)) - 1  # the first may be a heading
    lists = _BRACKETED_LINE.findall(text)
    if len(lists) >= max(n_lines, 1) and not any(map(_SEVERAL_LISTS.search, lists)):
        text = _BRACKETED_LINE.sub(r"\1", text)
    elif len(re.findall(r"(?m)^'.*'[ ,]*$", text)) < max(n_lines, 1):
        return text
    return _STRING.sub(_double_quoted, text)


def _has_quoted_baskets(text: str, separator: str | None) -> bool:
    """Tell whether every line is one field, and some of those in quotes have a separator."""
    cells = _QUOTED_LINE.findall(text)
    # A title may have anything in it, so a few lines at the top do not count.
    rest = _QUOTED_LINE.sub("", text).split("\n", min(MOST_TITLES, len(cells) // 4))[-1]
    mark = re.escape(separator) if separator else r"[,;|\t]"
    if not cells or re.search(rf'{mark} *[^\s,;]|"', rest):
        return False
    if re.search(mark, "".join(cells)):
        return True
    words = [word for cell in set(cells) for word in set(cell.split())]
    if not separator and len(set(words)) < len(words) and not re.search(r"\S \S", rest):
        raise ValueError(
            "each line is in quotes: say separator=' ' if spaces separate its items, or "
            "separator=',' if it is one item"
        )
    return False


def _double_quoted(string: re.Match[str]) -> str:
    return string[0] if string[1] is None else '"' + string[1].replace('"', '""') + '"'


def _without_decoration(text: str, separator: str) -> str:
    if separator == " " and any(mark in text for mark in ";,|"):
        return re.sub(r"(?m)[;,|]+$", "", text)  # a spreadsheet pads short rows with these
    if separator != " " and _has_needless_quotes(text, separator):
        return text.replace('"', "")
    return text


def _split(text: str, separator: str) -> list[Basket]:
    if '"' in text:
        rows = [(row.line, row.fields) for row in split_rows(text, separator)]
        for line, fields in rows:
            if "\n" in "".join(fields):
                raise ValueError(f"line {line} opens a quote that it does not close")
        return rows
    # `str.split` is far quicker, and gives the same where there are no quotes.
    lines = enumerate(text.split("\n"), start=1)
    if separator == " ":
        return [(at, fields) for at, line in lines if (fields := line.split())]
    return [(at, row) for at, line in lines if any(row := [*map(str.strip, line.split(separator))])]


def _has_needless_quotes(text: str, separator: str) -> bool:
    """Tell whether all the quotes go around whole fields that would read the same without them."""
    inside = text.split('"')[1::2]
    if not inside or any(mark in "".join(inside) for mark in (separator, "\n", "\\")):
        return False
    opened = text.count(separator + '"') + text.count('\n"') + text.startswith('"')
    return opened == text.count('"' + separator) + text.count('"\n') == len(inside)


def _without_blanks(baskets: list[Basket]) -> list[Basket]:
    """Drop empty fields, and the words such as NA that pad every line to one width."""
    if len({len(fields) for _, fields in baskets}) == 1:
        # A word that comes before an item is an item too, as NA is among the regions NA and EU.
        pairs = (pair for _, fields in baskets[:_SAMPLE_LINES] for pair in pairwise(fields))
        padding = _PADDING - {word for word, after in pairs if after and after not in _PADDING}
        for _, fields in baskets:
            while fields and fields[-1] in padding:
                fields.pop()
    kept = ((at, row if all(row) else list(filter(None, row))) for at, row in baskets)
    return [basket for basket in kept if basket[1]]


def _start_with_ids(baskets: list[Basket]) -> bool:
    """Tell whether the first fields count the lines, or are of another kind than the rest."""
    sample = [items for _, items in baskets[:_SAMPLE_LINES]]
    firsts, rest = [items[0] for items in sample], [item for row in sample for item in row[1:]]
    are_numbered = all(
        re.fullmatch(r"\D*\d+:?", first) or re.match(DATE, first) for first in firsts
    )
    if len(sample) < _FEWEST_IDS or len(set(rest)) == len(rest) or not are_numbered:
        return False
    is_apart = set(firsts).isdisjoint(rest)
    are_words = not any(item[-1].isdecimal() for item in rest)
    # Codes from a large catalogue seldom recur either, but they are written alike and unsorted.
    are_alike = not set(map(_pattern, firsts)).isdisjoint(map(_pattern, rest))
    are_sorted = firsts == sorted(firsts, key=lambda first: (len(first), first))
    are_distinct = len(set(firsts)) == len(firsts)
    if is_apart and (are_words or (are_distinct and (are_sorted or not are_alike))):
        return True
    is_ragged = len(set(map(len, sample))) > 1
    return counts_up(firsts) and len(sample) >= _FEWEST_LINE_NUMBERS * (1 if is_ragged else 2)


def _pattern(code: str) -> str:
    return re.sub(r"\d", "0", code)
