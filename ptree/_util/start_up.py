"""Reporting an error that comes while the package is imported, before a command can catch it."""

import os
import sys

_COMMANDS = ("ptree", "ptree-cf", "ptree_cf")


def exit_if_command(error: Exception) -> None:
    """If this process is one of the commands, end it with `error` as one line."""
    program = sys.argv[0]
    if program == "-m":  # Until Python has imported the module, it is named only here.
        program = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    if os.path.basename(program) in _COMMANDS:
        sys.exit(f"Error: {error}")
