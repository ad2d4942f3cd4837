"""What a tree's rows stand for, so that trees over different things cannot be combined.

A tree's `row_order` is one of three things:

- `Listed.ORDER`, if the caller listed the rows, as for `PTree.from_bools` or `Column`;
- an object with a `shared_with` method, such as the grid of a scene's pixels;
- None, if it goes with any order: it is all ones or all zeros, or it was loaded on its own.
"""

import enum
from typing import Any


class Listed(enum.Enum):
    """The order in which the caller listed the rows. An enum keeps its identity when pickled."""

    ORDER = enum.auto()


def shared_order(a: Any, b: Any) -> Any:
    """Return the row order of a result made from rows in these two orders.

    Raises:
        ValueError: If a row would not stand for the same thing in both.
    """
    if a is b or b is None:
        return a
    if a is None:
        return b
    return b.shared_with(a) if a is Listed.ORDER else a.shared_with(b)
