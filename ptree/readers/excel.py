"""Turn a sheet of an Excel workbook into delimited text.

People lay a sheet out as they do a CSV file, with titles, totals and columns of mixed types. As
text, it gets the same treatment from every reader.
"""

from __future__ import annotations

from typing import Any

from ptree._util.optional import require_extra
from ptree.parallel.threads import run_all
from ptree.readers.lazy import pl

SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def sheet_as_text(workbook: bytes, sheet: str | None) -> str:
    """Return the named sheet, or else the only one that has cells, with tabs between the fields."""
    with require_extra("excel"):
        import fastexcel

    try:
        book = fastexcel.read_excel(workbook)
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"sheet={sheet!r} must name one of the sheets {book.sheet_names}")
        names = book.sheet_names if sheet is None else [sheet]
        if len(names) > 1:
            sheets = [book.load_sheet(name, header_row=None, n_rows=1) for name in names]
            names = [each.name for each in sheets if each.width and each.visible == "visible"]
        if len(names) > 1:
            raise ValueError(f"it has the sheets {names}: choose one with sheet=, or save it alone")
        name = (names or book.sheet_names)[0]

        def load(task: tuple[Any, Any]) -> pl.DataFrame:
            reader, dtype = task
            return pl.DataFrame(reader.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))

        # A reader serves one thread at a time.
        twin = fastexcel.read_excel(workbook)
        texts, numbers = run_all(load, [(book, "string"), (twin, "float")])
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise ValueError(f"cannot read it as Excel: {str(error).splitlines()[0]}") from None
    cells = pl.DataFrame([_as_typed(*pair) for pair in zip(texts, numbers, strict=True)])
    return cells.write_csv(include_header=False, separator="\t", quote_style="non_numeric")


def _as_typed(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Undo fastexcel's changes: it rounds to nine decimals, and fills in dates and times."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(is_rounded, text)
    text = text.str.strip_prefix("1899-12-31 ")
    times = text.str.extract(r"^\d{4}-\d\d-\d\d (.*)").drop_nulls()
    return text.str.strip_suffix(" 00:00:00") if (times == "00:00:00").all() else text
