"""The native parser, for lines whose fields are plain numbers and dates. It releases the GIL."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t

from ptree.readers._plain_values cimport read_date, read_decimal, read_time, read_whole

import numpy as np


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
    a double; `d`, YYYY-MM-DD, as days; `t`, such a date and HH:MM:SS, as microseconds; or `-`,
    anything without a quote, which is left out. Empty lines are skipped. With `has_headings`, a
    line such as `12:` gives its number to the lines below it, as one more field. That field is -1
    above the first heading.
    """
    cdef Py_ssize_t size
    cdef const char* at = PyUnicode_AsUTF8AndSize(text, &size)  # which ends with a newline
    cdef const char* end = at + size
    cdef const char* kind = kinds
    cdef const char* gap = separator
    cdef const char* after
    cdef int64_t field, slot, line = -1, rows = 0, width = len(kinds), gap_size = len(separator)
    cdef int64_t number, heading = -1, room = min(count_lines(text), 1 + size // width)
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
                elif kind[field] == b"t":
                    at = read_time(at, &out[slot, rows])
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
