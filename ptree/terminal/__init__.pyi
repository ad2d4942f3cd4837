from .errors import note, run_command
from .flags import (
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
from .output import csv_batches, escape_control_codes, print_rows
from .overwriting import check_output
from .progress import working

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
