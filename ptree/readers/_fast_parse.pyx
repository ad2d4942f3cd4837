"""The native parser, for lines whose fields are plain numbers and dates. It releases the GIL."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t

import numpy as np

cdef double TENS[16]
TENS[:] = [10.0**power for power in range(16)]
cdef int DAYS_BEFORE[13]
DAYS_BEFORE[:] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]


def count_lines(str text):
    """Count the newlines, several times faster than `str.count` does."""
    cdef Py_ssize_t size
    cdef const char* at = PyUnicode_AsUTF8AndSize(text, &size)
    cdef int64_t start, i, total = 0
    cdef unsigned char few
    with nogil:
        # A count of 240 characters fits in a byte, so the compiler can add many in one vector.
        for start in range(0, size, 240):
            few = 0
            for i in range(start, min(start + 240, size)):
                few += at[i] == b"\n"
            total += few
    return total


def parse_plain(str text, bytes separator, bytes kinds, bint has_headings=False):
    """Parse lines of plain fields, or return the number of the first line that is not plain.

    The result is the lines' numbers, counted from 0, and a row of 64-bit values for each field.
    A field's kind is `i`, a whole number that prints back the same; `f`, a decimal, as the bits of
    a double; `d`, YYYY-MM-DD, as days; or `-`, anything without a quote, which is left out. Empty
    lines are skipped. With `has_headings`, a line such as `12:` gives its number to the lines below
    it, as one more field. That field is -1 above the first heading.
    """
    cdef Py_ssize_t size
    cdef const char* at = PyUnicode_AsUTF8AndSize(text, &size)  # which ends with a newline
    cdef const char* end = at + size
    cdef const char* kind = kinds
    cdef const char* gap = separator
    cdef const char* after
    cdef int64_t field, slot, line = -1, rows = 0, width = len(kinds), gap_size = len(separator)
    cdef int64_t number, heading = -1, room = count_lines(text)
    lines = np.empty(room, np.int32)
    fields = np.empty((width - kinds.count(b"-") + has_headings, room), np.int64)
    cdef int32_t[::1] line_of = lines
    cdef int64_t[:, ::1] out = fields
    with nogil:
        while at != NULL and at < end:
            line += 1
            if at[0] == b"\n":
                at += 1
                continue
            after = read_whole(at, &number) if has_headings else NULL
            if after != NULL and after[0] == b":" and after[1] == b"\n":
                heading, at = number, after + 2
                continue
            slot = 0
            for field in range(width):
                if kind[field] == b"i":
                    at = read_whole(at, &out[slot, rows])
                elif kind[field] == b"f":
                    at = read_decimal(at, <double*>&out[slot, rows])
                elif kind[field] == b"d":
                    at = read_date(at, &out[slot, rows])
                else:
                    while at[0] != gap[0] and at[0] != b"\n" and at[0] != b'"':
                        at += 1
                slot += kind[field] != b"-"
                at = skip(at, gap, gap_size) if field + 1 < width else skip(at, b"\n", 1)
                if at == NULL:
                    break
            if has_headings:
                out[slot, rows] = heading
            line_of[rows], rows = line, rows + 1
    return line if at == NULL else (lines[:rows], fields[:, :rows])


cdef inline const char* skip(const char* at, const char* expected, int64_t size) noexcept nogil:
    if at == NULL or at[0] != expected[0] or (size > 1 and at[1] != expected[1]):
        return NULL
    return at + size


cdef inline const char* read_digits(const char* at, int64_t* value, int most) noexcept nogil:
    """Append up to `most` digits to `value`.

    Like the other readers here, this returns where the text goes on, or NULL if it does not fit.
    """
    cdef const char* first = at
    cdef int64_t total = value[0]
    while <unsigned>(at[0] - 48) < 10:
        if at - first == most:
            return NULL
        total, at = 10 * total + at[0] - 48, at + 1
    value[0] = total
    return at if at > first else NULL


cdef inline const char* read_whole(const char* at, int64_t* out) noexcept nogil:
    out[0] = 0
    return at + 1 if at[0] == b"0" else read_digits(at, out, 18)


cdef inline const char* read_decimal(const char* at, double* out) noexcept nogil:
    """A double holds 15 digits and their power of ten exactly, so the quotient rounds correctly."""
    cdef bint is_negative = at[0] == b"-"
    cdef int64_t digits = 0, decimals = 0
    cdef const char* point = read_digits(at + is_negative, &digits, 15)
    cdef const char* after = point
    if point != NULL and point[0] == b".":
        after = read_digits(point + 1, &digits, 15 - (point - at - is_negative))
        decimals = after - point - 1 if after != NULL else 0
    # 1.200 may mean 1200 if the file has decimal commas, so it is left for `refuse_thousands`.
    if decimals == 3 and digits >= 1000:
        return NULL
    out[0] = (-digits if is_negative else digits) / TENS[decimals]
    return after


cdef inline const char* read_date(const char* at, int64_t* out) noexcept nogil:
    cdef int64_t year = 0, month = 0, day = 0
    if read_digits(at, &year, 4) != at + 4 or at[4] != b"-":
        return NULL
    if read_digits(at + 5, &month, 2) != at + 7 or at[7] != b"-":
        return NULL
    if read_digits(at + 8, &day, 2) != at + 10 or not (year and 1 <= month <= 12):
        return NULL
    cdef bint is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= DAYS_BEFORE[month] - DAYS_BEFORE[month - 1] + (is_leap and month == 2):
        return NULL
    year -= 1
    day += 365 * year + year // 4 - year // 100 + year // 400 + DAYS_BEFORE[month - 1]
    out[0] = day + (is_leap and month > 2) - 719163  # the ordinal of 1970-01-01
    return at + 10
