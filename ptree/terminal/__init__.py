"""The terminal code that the `ptree` and `ptree-cf` commands share.

- `errors` runs a command, and prints each error, warning or note as one line.
- `flags` has the arguments and options that both commands take, and refuses those that cannot
  have an effect.
- `output` prints results as a table, CSV or JSON, and `layout` fits a table to the terminal.
- `overwriting` refuses an output that is also an input.
- `progress` shows a progress bar.
- `streams` turns a closed stream or a short write into an error.

Rich and Polars are imported only when they are needed, so that `--help` is quick.
"""

from ptree.terminal.errors import note, run_command
from ptree.terminal.flags import (
    FILE,
    FILE_OR_FOLDER,
    Command,
    date_order_flag,
    encoding_flag,
    format_flag,
    header_flag,
    is_given,
    mmap_flag,
    out_flag,
    refuse_given,
    refuse_idle_file_flags,
    scheduler_flag,
    sheet_flag,
    together,
)
from ptree.terminal.output import csv_batches, escape_control_codes, print_rows
from ptree.terminal.overwriting import check_output
from ptree.terminal.progress import working

__all__ = [
    "FILE",
    "FILE_OR_FOLDER",
    "Command",
    "check_output",
    "csv_batches",
    "date_order_flag",
    "encoding_flag",
    "escape_control_codes",
    "format_flag",
    "header_flag",
    "is_given",
    "mmap_flag",
    "note",
    "out_flag",
    "print_rows",
    "refuse_given",
    "refuse_idle_file_flags",
    "run_command",
    "scheduler_flag",
    "sheet_flag",
    "together",
    "working",
]
