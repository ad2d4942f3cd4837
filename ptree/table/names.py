"""Finding a table's column by its name or its position."""

from collections.abc import Collection

import numpy as np


class UnknownColumnError(KeyError, ValueError):
    """A failed look-up. It is also a ValueError, because the name may come from a condition."""

    __str__ = ValueError.__str__  # a KeyError would put the message in quotes


def resolve_name(names: Collection[str], column: str | int) -> str:
    """Return the name of a column that is given by name, or by position as in a list."""
    if isinstance(column, int | np.integer) and -len(names) <= column < len(names):
        return list(names)[column]
    if not isinstance(column, str) or column not in names:
        raise UnknownColumnError(f"no column {column!r} among {', '.join(names)}")
    return column
