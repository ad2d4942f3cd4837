"""Guests: finding the rows that have no user, and making a user of each of their visits.

A guest's id depends on the session alone, so it is the same in every file, shard and update.
"""

from __future__ import annotations

import re
from hashlib import blake2b

import numpy as np

from ptree.parallel.fork import has_polars_threads
from ptree.readers.lazy import pl
from ptree.readers.values import NO_VALUE, distinct_texts

_WHOLE_NUMBER = r"^\d+([.,]0+)?$"
_PREFIX = "guest:"
# Among integer ids, session n is the user -_BASE - n. Other sessions are hashed to below those.
_BASE = 10**18
_HASHES = 7 * _BASE
_SESSION_NUMBER = r"^(0|[1-9]\d{0,17})(?:\.0+)?$"


def are_guests(users: pl.Series) -> pl.Series:
    """Mark the rows with no user. `NA` or `NULL` means that too, if every other id is a number."""
    if users.dtype.is_float():
        return users.fill_nan(None).is_null()
    if users.dtype == pl.String:
        for text in users.head(100), users:  # the first few rule out most columns quickly
            words = text.filter(text.cast(pl.Float64, strict=False).fill_nan(None).is_null())
            if not words.str.contains(f"{NO_VALUE}|^$|{_WHOLE_NUMBER}").all():
                return users.is_null()
        if words.count():
            return users.str.contains(f"{NO_VALUE}|^$").fill_null(True)
    return users.is_null()


def may_have_guests(users: pl.Series) -> bool:
    """Return whether `are_guests` could mark a row. This needs none of Polars' threads."""
    if users.has_nulls() or users.dtype.is_float():
        return True
    if str(users.dtype) != "String":
        return False
    return has_polars_threads() or any(
        not user or re.search(NO_VALUE, user) for user in set(users.to_list())
    )


def no_ids(dtype: object) -> pl.Series:
    """Return the `users` for `with_guests`, if a column of this type has nothing but guests."""
    is_text = dtype in (str, pl.String, pl.Categorical, pl.Enum)
    return pl.Series("user", [], pl.String if is_text else pl.Int64)


def with_guests(users: pl.Series, sessions: pl.Series) -> pl.Series:
    """Return the user of every row.

    Args:
        users: The ids of the rows that have one, as integers or strings.
        sessions: The session of each guest's row, and null for each of the other rows.
    """
    is_guest = sessions.is_not_null()
    if not is_guest.any():
        return users
    names, spread = distinct_texts(sessions.drop_nulls().cast(pl.String))
    names = names.str.replace(_SESSION_NUMBER, "${1}")
    if users.dtype == pl.String:
        guests = _PREFIX + names
    else:
        if not users.is_empty() and users.cast(pl.Int64, strict=False).has_nulls():
            raise ValueError("user ids past 63 bits must be given as strings")
        users, guests = users.cast(pl.Int64), _numbers(names)
    if (is_taken := guests.is_in(users.unique().implode())).any():
        at = is_taken.arg_true()[0]
        raise ValueError(
            f"the guest of session {names[at]!r} would get the id {guests[at]!r}, which a real "
            "user has: give that user another id"
        )
    rows = np.empty(len(is_guest), np.uint32)  # where each is, once users and guests are joined
    rows[is_guest.to_numpy().argsort(kind="stable")] = np.arange(len(rows))
    return pl.concat([users, spread(guests).alias(users.name)]).gather(rows)


def _numbers(names: pl.Series) -> pl.Series:
    distinct = names.unique()
    numbers = distinct.str.extract(_SESSION_NUMBER).cast(pl.Int64)
    hashes = [
        _BASE + int.from_bytes(blake2b(name.encode(), digest_size=16).digest()) % _HASHES
        for name in distinct.filter(numbers.is_null())
    ]
    if hashes:
        numbers = numbers.scatter(numbers.is_null().arg_true(), hashes)
    return names.replace_strict(distinct, -_BASE - numbers, return_dtype=pl.Int64)
