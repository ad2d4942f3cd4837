"""Readers of one value, which both native parsers use.

Each returns where the text goes on, or NULL if the value does not fit. The text must not end in a
digit.
"""

from libc.stdint cimport int64_t

cdef extern from *:
    """
    static const double TENS[16] = {
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    static const int DAYS_BEFORE[13] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    """
    const double TENS[16]
    const int DAYS_BEFORE[13]


cdef inline const char* read_digits(const char* at, int64_t* value, int most) noexcept nogil:
    """Append up to `most` digits to `value`."""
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


cdef inline const char* read_time(const char* at, int64_t* out) noexcept nogil:
    cdef int64_t hour = 0, minute = 0, second = 0
    at = read_date(at, out)
    if at == NULL or not (at[0] == b" " or at[0] == b"T"):
        return NULL
    if read_digits(at + 1, &hour, 2) != at + 3 or at[3] != b":" or hour > 23:
        return NULL
    if read_digits(at + 4, &minute, 2) != at + 6 or at[6] != b":" or minute > 59:
        return NULL
    if read_digits(at + 7, &second, 2) != at + 9 or second > 59:
        return NULL
    out[0] = (((out[0] * 24 + hour) * 60 + minute) * 60 + second) * 1_000_000
    return at + 9 + (at[9] == b"Z")
