"""The `ptree` command's input files: their flags, and reading them into a `Table`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import ptree
from ptree import terminal
from ptree.storage import container

_RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".img", ".vrt", ".png", ".bsq", ".bil", ".bip", ".hdr")
_ENVI_SUFFIXES = ("", ".dat", ".raw", ".bin", ".envi")  # These are scenes only beside a header.

files_argument = click.argument(
    "paths", metavar="FILE...", type=terminal.FILE_OR_FOLDER, nargs=-1, required=True
)
text_flags = terminal.together(
    terminal.header_flag,
    click.option(
        "--separator", metavar="TEXT", help="The text between fields.  [default: detected]"
    ),
    terminal.encoding_flag,
    terminal.sheet_flag,
    click.option(
        "--columns", metavar="NAME", multiple=True, help="Read only these columns. Repeatable."
    ),
    click.option(
        "--text", metavar="NAME", multiple=True, help="Keep a column as text. Repeatable."
    ),
    click.option(
        "--null-values",
        metavar="TEXT",
        multiple=True,
        callback=lambda _context, _option, marks: marks or None,
        help="Another mark of a missing value, besides NA and the like. Repeatable.",
    ),
    terminal.date_order_flag,
)
raw_flag = click.option(
    "--raw", is_flag=True, help="Keep a scene's stored numbers, without their scale and offset."
)
TEXT_OPTIONS = (
    "header",
    "separator",
    "encoding",
    "sheet",
    "columns",
    "text",
    "null_values",
    "date_order",
)


def check_geotiff(path: Path) -> None:
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise click.UsageError(f"{path} will be a GeoTIFF, so name it {path.stem}.tif")


def is_raster(paths: Sequence[str]) -> bool:
    return all(
        path.suffix.lower() in _RASTER_SUFFIXES or _is_envi(path) for path in map(Path, paths)
    )


def _is_envi(path: Path) -> bool:
    stems = path.name, path.stem
    headers = (path.parent / f"{stem}.{suffix}" for stem in stems for suffix in ("hdr", "HDR"))
    return (
        path.suffix.lower() in _ENVI_SUFFIXES
        and any(header.is_file() for header in headers)
        and not container.is_stored(path)
    )


def check_output(out: Path, paths: Sequence[str]) -> None:
    """Check `out` against the inputs, and against what a scene's files refer to."""
    from ptree.raster.bands import files_behind

    terminal.check_output(out, files_behind(paths) if is_raster(paths) else paths)


def open_table(
    paths: Sequence[str], raw: bool = False, mmap: bool = False, **text_options: Any
) -> ptree.Table:
    """Read the band files of a scene, the files of a table, or saved trees."""
    terminal.refuse_idle_file_flags()
    with terminal.working("Reading"):
        if is_raster(paths):
            _refuse_text_flags(text_options, "a scene")
            table: ptree.Table = ptree.raster.read(*paths, raw=raw)
        elif raw:
            raise click.UsageError("--raw is for the image files of a scene")
        elif len(paths) > 1 and any(container.is_stored(p) or is_raster([p]) for p in paths):
            raise click.UsageError("several files must be the bands of a scene or parts of a table")
        elif container.is_stored(paths[0]):
            _refuse_text_flags(text_options, "saved trees")
            table = _load_table(paths[0], mmap)
        else:
            return ptree.read_table(paths, **text_options)
    columns = text_options.get("columns")
    return table.select(*columns) if columns else table


def _refuse_text_flags(text_options: dict[str, Any], what: str) -> None:
    """Refuse the flags on how to read a table, apart from --columns, if the user gave any."""
    names = (name for name in text_options if name != "columns")
    terminal.refuse_given(names, f"is for reading a table, so not for {what}")


def _load_table(path: str, mmap: bool) -> ptree.Table:
    stored = ptree.load(path, mmap=mmap)
    if isinstance(stored, ptree.PTree):
        return ptree.Table({"value": stored.to_bools()})
    if isinstance(stored, ptree.ColumnSet):
        raise ValueError(f"{path} holds a set of sparse columns, not a table")
    return stored if isinstance(stored, ptree.Table) else ptree.Table({"value": stored})
