"""What both commands share. Rich and Polars are imported late, so that `--help` is quick."""

from ptree.terminal.errors import run, working
from ptree.terminal.flags import (
    FILE,
    FILE_OR_FOLDER,
    Command,
    check_output,
    encoding_flag,
    format_flag,
    out_flag,
    scheduler_flag,
    together,
)
from ptree.terminal.output import plain, write

__all__ = [
    "FILE",
    "FILE_OR_FOLDER",
    "Command",
    "check_output",
    "encoding_flag",
    "format_flag",
    "out_flag",
    "plain",
    "run",
    "scheduler_flag",
    "together",
    "working",
    "write",
]
