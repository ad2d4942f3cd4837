"""The sums of a pair of columns."""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Sums(NamedTuple, Generic[T]):
    """Of two columns x and y, over the n rows that both have: n, Σx, Σy, Σx², Σy², Σxy."""

    n: T
    x: T
    y: T
    xx: T
    yy: T
    xy: T
