"""The terminal code that the `ptree` and `ptree-cf` commands share.

- `errors` runs a command, and prints each error, warning or note as one line.
- `flags` has the arguments and options that both commands take, and refuses those that cannot
  have an effect.
- `output` prints results as a table, CSV or JSON, and `layout` fits a table to the terminal.
- `overwriting` refuses an output that is also an input.
- `progress` shows a progress bar.
- `subcommands` imports each subcommand when it is used.
- `streams` turns a closed stream or a short write into an error.

Rich and Polars are imported only when they are needed, so that `--help` is quick.
"""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, which keeps start-up quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
