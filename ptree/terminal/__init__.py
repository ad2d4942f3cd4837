"""The terminal code that the `ptree` and `ptree-cf` commands share.

- `errors` runs a command, and prints each error, warning or note as one line.
- `flags` has the arguments and options that both commands take.
- `output` prints results as a table, CSV or JSON.
- `progress` shows a progress bar.

Rich and Polars are imported only when they are needed, so that `--help` is quick.
"""

from ptree.terminal.errors import note, run_command
from ptree.terminal.flags import (
    FILE,
    FILE_OR_FOLDER,
    Command,
    check_output,
    date_order_flag,
    encoding_flag,
    format_flag,
    out_flag,
    scheduler_flag,
    together,
)
from ptree.terminal.output import print_rows
from ptree.terminal.progress import working

__all__ = [
    "FILE",
    "FILE_OR_FOLDER",
    "Command",
    "check_output",
    "date_order_flag",
    "encoding_flag",
    "format_flag",
    "note",
    "out_flag",
    "print_rows",
    "run_command",
    "scheduler_flag",
    "together",
    "working",
]
