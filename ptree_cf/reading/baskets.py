"""Read an event log that has one customer's items on each line."""

import warnings

from ptree.readers.baskets import BASKETS, parse_baskets
from ptree.readers.column_roles import counts_up
from ptree.readers.sniff import sniff
from ptree.readers.source import name_of, reading
from ptree.storage.atomic_write import PathLike
from ptree_cf.data.ratings import Ratings

_FEWEST_NUMBERED_LINES = 20  # fewer might count up by chance


def read_baskets(
    path: PathLike,
    *,
    separator: str | None = None,
    like: Ratings | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Ratings:
    r"""Read a text file in which each line lists one customer's items.

    Args:
        path: The file, which may be gzipped, in a zip or an Excel sheet, or "-" for standard input.
        separator: What is between the items. By default, it is whichever of tab, semicolon, comma,
            bar, `::` and spaces most lines have.
        like: Ratings whose type of item id, integer or string, the result must have.
        encoding: The encoding of the text.
        sheet: The sheet to read, if an Excel workbook has several.

    Returns:
        An event log. Its users are numbered from 1, in the order of the lines that are not blank.

    Raises:
        ValueError: If the separator is unclear, or a line is a header or a title.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("baskets.txt").write_text("tea milk\njam\n")
        >>> sorted(cf.read_baskets("baskets.txt").to_frame().select("user", "item").rows())
        [(1, 'milk'), (1, 'tea'), (2, 'jam')]
    """
    with reading(path, encoding, sheet) as source:
        text = source.whole()
        layout = sniff(text, BASKETS._replace(separator=separator))
        users, items = parse_baskets(text, layout, None if like is None else like.id_types[1])
        firsts = [row.fields[0] for row in layout.sample]
        if len(firsts) >= _FEWEST_NUMBERED_LINES and counts_up(firsts):
            message = "the first item of each line counts up, as user ids do"
            advice = "if they are, read the file as ratings with sequences=True (--sequences)"
            warnings.warn(f"{name_of(path)}: {message}: {advice}", stacklevel=2)
        return Ratings(users, items)
