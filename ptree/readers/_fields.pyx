"""The native parser for strict CSV, lines of items and flat JSON records. It releases the GIL.

It first finds where the fields are. Each column is then made of numbers if all its fields are
plain, and otherwise of strings, which Polars takes over without a copy.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memchr, memcmp, memcpy, memset

from ptree._util._arrow cimport INLINE_BYTES, ArrowArray, ArrowSchema, StringView
from ptree.readers._plain_values cimport read_date, read_decimal, read_time, read_whole

import numpy as np

from ptree.readers._fast_parse import count_lines

cdef extern from *:
    int trailing_zeros "__builtin_ctzll"(uint64_t) noexcept nogil
    bint is_unicode_space "Py_UNICODE_ISSPACE"(Py_UCS4) noexcept nogil

cdef uint64_t EACH_BYTE = 0x0101010101010101
cdef uint8_t KEEP[2 * INLINE_BYTES]  # a mask of the first n bytes starts n before the middle
KEEP[:] = [0xFF] * INLINE_BYTES + [0] * INLINE_BYTES


# Where a field is in the text, without its quotes and padding.
cdef struct Span:
    int32_t start
    int32_t size


# One allocation has this, and then the views, the validity bits and the long strings.
cdef struct Buffers:
    void* pointers[4]
    int64_t long_bytes
    int64_t padding  # so that the views start at a multiple of 16 bytes


@cython.final
cdef class Fields:
    """Columns of fields in a text. `lines` has the number of each row's line, counted from 0."""

    cdef readonly object lines
    cdef str text
    cdef const char* start
    cdef const char* end
    cdef int64_t[:, ::1] spans  # a Span for each column and row
    cdef int64_t rows
    cdef bint has_doubled_quotes

    def __init__(self, str text, int64_t columns, int64_t most_rows):
        cdef Py_ssize_t size
        self.text, self.start = text, PyUnicode_AsUTF8AndSize(text, &size)
        if size > INT32_MAX or not text.endswith("\n"):
            raise ValueError("a block of text must end with a newline, and be under 2 GB")
        self.end = self.start + size
        self.lines = np.empty(most_rows, np.int32)
        self.spans = np.empty((columns, most_rows), np.int64)

    def numbers(self, int64_t column, bytes kind):
        """Return a column as `parse_plain` would, or None if a field is not of that kind.

        Here a whole number may also be negative.
        """
        values = np.empty(self.rows, np.int64)
        cdef int64_t[::1] out = values
        cdef const Span* spans = <Span*>&self.spans[column, 0]
        cdef char letter = kind[0]
        cdef const char* at
        cdef int64_t row = 0
        with nogil:
            while row < self.rows:
                at = self.start + spans[row].start
                if read_value(at, letter, &out[row]) != at + spans[row].size:
                    break
                row += 1
        return values if row == self.rows else None

    def strings(self, int64_t column):
        """Return a column for `polars.Series`. An empty field is null."""
        cdef const Span* spans = <Span*>&self.spans[column, 0]
        cdef int64_t row, long_bytes = 0, validity_bytes = (self.rows + 7) // 8
        cdef Strings strings = Strings()
        with nogil:
            for row in range(self.rows):
                long_bytes += spans[row].size if spans[row].size > INLINE_BYTES else 0
        cdef Buffers* buffers = <Buffers*>malloc(
            sizeof(Buffers) + self.rows * sizeof(StringView) + validity_bytes + long_bytes
        )
        if buffers == NULL:
            raise MemoryError
        cdef StringView* views = <StringView*>(buffers + 1)
        cdef uint8_t* validity = <uint8_t*>(views + self.rows)
        cdef char* long_text = <char*>validity + validity_bytes
        buffers.pointers[:] = [<void*>validity, <void*>views, <void*>long_text, &buffers.long_bytes]
        buffers.long_bytes = long_bytes
        strings.array = ArrowArray(
            self.rows, 0, 0, 4, 0, &buffers.pointers[0], NULL, NULL, release_array, buffers
        )
        with nogil:
            memset(validity, 0xFF, validity_bytes)
            long_bytes = 0
            for row in range(self.rows):
                long_bytes += self.write_view(spans[row], &views[row], long_text, long_bytes)
                if spans[row].size == 0:
                    validity[row >> 3] &= ~(1 << (row & 7))
                    strings.array.null_count += 1
        return strings

    cdef inline int64_t write_view(
        self, Span span, StringView* view, char* long_text, int64_t offset
    ) noexcept nogil:
        """Return how many bytes went to `long_text`, from `offset` on."""
        cdef const char* text = self.start + span.start
        cdef uint8_t* inside = <uint8_t*>view + sizeof(view.size)
        cdef char short_text[INLINE_BYTES]
        cdef char* copy = long_text + offset if span.size > INLINE_BYTES else short_text
        cdef int64_t size = span.size
        if self.has_doubled_quotes and memchr(text, b'"', size):
            size = copy_unquoted(copy, text, size)
        elif size > INLINE_BYTES or text + INLINE_BYTES > self.end:
            memcpy(copy, text, size)
        else:  # A copy of a fixed size is several times quicker.
            view.size = size
            copy_masked(inside, text, KEEP + INLINE_BYTES - size)
            return 0
        memset(view, 0, sizeof(StringView))
        view.size = size
        if size <= INLINE_BYTES:
            memcpy(inside, copy, size)
            return 0
        memcpy(inside, copy, sizeof(view.prefix))
        view.offset = offset
        return size


@cython.final
cdef class Strings:
    """An Arrow array of strings, which can be taken once."""

    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)

    def __arrow_c_array__(self, requested_schema=None):
        cdef ArrowSchema* schema = <ArrowSchema*>calloc(1, sizeof(ArrowSchema))
        described = PyCapsule_New(schema, "arrow_schema", free_schema)
        cdef ArrowArray* array = <ArrowArray*>calloc(1, sizeof(ArrowArray))
        moved = PyCapsule_New(array, "arrow_array", free_array)
        schema.format, schema.name, schema.release = "vu", "", release_schema
        schema.flags = 2  # nullable
        array[0] = self.array
        self.array.release = NULL
        return described, moved


def split_table(str text, bytes separator, bytes is_wanted):
    """Find the wanted fields of strict CSV with one row a line, or return None for other text.

    `is_wanted` has a 0 or a 1 for each field of a row. Blank rows are left out. Only a separator of
    one byte goes with quotes.
    """
    cdef Fields fields = Fields(
        text, sum(is_wanted), min(count_lines(text), 1 + len(text) // len(is_wanted))
    )
    cdef int32_t[::1] line_of = fields.lines
    cdef const char* at = fields.start
    cdef const char* wanted = is_wanted
    cdef const char* gap = separator
    cdef const char* first
    cdef int64_t width = len(is_wanted), gap_size = len(separator)
    cdef int64_t field, column, filled, line = -1, rows = 0
    cdef Span span
    with nogil:
        while at != NULL and at < fields.end:
            line += 1
            if at[0] == b"\n":
                at += 1
                continue
            column = filled = 0
            for field in range(width):
                if at[0] == b'"' and gap_size == 1:
                    first = at + 1
                    at = closing_quote(first, fields.end, &fields.has_doubled_quotes)
                    if at == NULL:
                        break
                    span, at = stripped(fields.start, first, at), at + 1
                else:
                    first, at = at, field_end(at, fields.end, gap, gap_size)
                    span = stripped(fields.start, first, at)
                if at[0] != (gap[0] if field + 1 < width else <char>b"\n"):
                    at = NULL
                    break
                at += gap_size if field + 1 < width else 1
                filled |= span.size
                if wanted[field]:
                    (<Span*>&fields.spans[column, rows])[0] = span
                    column += 1
            line_of[rows] = line
            rows += filled != 0
    fields.rows, fields.lines = rows, fields.lines[:rows]
    return None if at == NULL else fields


def split_items(str text, bytes separator):
    """Find the fields that are not empty, as one column, in text that has no quotes."""
    cdef Fields fields = Fields(text, 1, count_lines(text) + text.count(separator.decode()))
    cdef int32_t[::1] line_of = fields.lines
    cdef Span* spans = <Span*>&fields.spans[0, 0]
    cdef const char* at = fields.start
    cdef const char* gap = separator
    cdef const char* after
    cdef int64_t gap_size = len(separator), line = 0, rows = 0
    if '"' in text:
        raise ValueError("the text has quotes")
    with nogil:
        while at < fields.end:
            after = field_end(at, fields.end, gap, gap_size)
            spans[rows], line_of[rows] = stripped(fields.start, at, after), line
            rows += spans[rows].size != 0
            line += after[0] == b"\n"
            at = after + (1 if after[0] == b"\n" else gap_size)
    fields.rows, fields.lines = rows, fields.lines[:rows]
    return fields


def split_records(str text, list keys):
    """Find the values of JSON lines, as they are written, or return None if the keys ever differ.

    `keys` has the bytes before each value, such as `{"user":` and then `"item":`. The values are
    not checked, and one that nests others may be cut short.
    """
    cdef bytes joined = b"".join(keys)
    cdef int64_t[::1] sizes = np.array([len(each) for each in keys], np.int64)
    cdef int64_t field, width = len(keys), rows = 0
    cdef Fields fields = Fields(text, width, min(count_lines(text), 1 + len(text) // width))
    cdef const char* at = fields.start
    cdef const char* first_key = joined
    cdef const char* key
    cdef const char* first
    cdef char mark
    with nogil:
        while at != NULL and at < fields.end:
            key = first_key
            for field in range(width):
                at += at[0] == b" "
                if fields.end - at <= sizes[field] or memcmp(at, key, sizes[field]):
                    at = NULL
                    break
                first = at + sizes[field] + (at[sizes[field]] == b" ")
                mark = b"," if field + 1 < width else b"}"
                at = value_end(first, fields.end, mark)
                if at == first or at[0] != mark or (mark == b"}" and at[1] != b"\n"):
                    at = NULL
                    break
                (<Span*>&fields.spans[field, rows])[0] = Span(first - fields.start, at - first)
                at, key = at + 1 + (mark == b"}"), key + sizes[field]
            rows += 1
    fields.rows = rows
    return None if at == NULL else fields


cdef inline const char* value_end(const char* at, const char* end, char mark) noexcept nogil:
    """Skip a JSON string, or else go on to the next `mark`, quote or newline."""
    if at[0] != b'"':
        return next_mark(at, end, mark)
    at = next_mark(at + 1, end, b"\\")
    while at[0] == b"\\":
        at = next_mark(at + 1 + (at[1] != b"\n"), end, b"\\")
    return at + (at[0] == b'"')


cdef inline const char* read_value(const char* at, char kind, int64_t* out) noexcept nogil:
    if kind == b"f":
        return read_decimal(at, <double*>out)
    if kind != b"i":
        return read_date(at, out) if kind == b"d" else read_time(at, out)
    if at[0] != b"-":
        return read_whole(at, out)
    at = read_whole(at + 1, out)
    out[0] = -out[0]
    return at if out[0] else NULL  # -0 would not print back the same


cdef inline const char* field_end(
    const char* at, const char* end, const char* gap, int64_t gap_size
) noexcept nogil:
    """Find the next separator, newline or quote."""
    cdef int64_t matched
    while True:
        at = next_mark(at, end, gap[0])
        if gap_size == 1 or at[0] != gap[0]:
            return at
        matched = 1
        while matched < gap_size and at[matched] == gap[matched]:
            matched += 1
        if matched == gap_size:
            return at
        at += 1


cdef inline const char* closing_quote(
    const char* at, const char* end, bint* has_doubled
) noexcept nogil:
    """Return NULL if the line ends first."""
    while True:
        at = next_mark(at, end, b'"')
        if at[0] == b"\n":
            return NULL
        if at[1] != b'"':
            return at
        has_doubled[0], at = True, at + 2


cdef inline const char* next_mark(const char* at, const char* end, char mark) noexcept nogil:
    """Find the next `mark`, newline or quote, eight bytes at a time."""
    cdef uint64_t word, found
    while at + 8 <= end:
        memcpy(&word, at, 8)
        found = first_equal(word, mark) | first_equal(word, b"\n") | first_equal(word, b'"')
        if found:
            return at + (trailing_zeros(found) >> 3)
        at += 8
    while at[0] != mark and at[0] != b"\n" and at[0] != b'"':
        at += 1
    return at


cdef inline uint64_t first_equal(uint64_t word, uint8_t byte) noexcept nogil:
    """The lowest bit of the result lies in the first byte of `word` that equals `byte`."""
    word ^= EACH_BYTE * byte
    return (word - EACH_BYTE) & ~word & EACH_BYTE << 7


cdef inline Span stripped(const char* text, const char* first, const char* after) noexcept nogil:
    cdef const char* last
    while first < after and is_space(first):
        first += 1
        while <uint8_t>first[0] >> 6 == 2:  # the later bytes of a character
            first += 1
    while first < after:
        last = after - 1
        while <uint8_t>last[0] >> 6 == 2:
            last -= 1
        if not is_space(last):
            break
        after = last
    return Span(first - text, after - first)


cdef inline bint is_space(const char* at) noexcept nogil:
    cdef const uint8_t* byte = <const uint8_t*>at
    if 32 < byte[0] < 0xC2:
        return False
    if byte[0] <= 32:
        return byte[0] == 32 or 9 <= byte[0] <= 13
    if byte[0] < 0xE0:
        return is_unicode_space((byte[0] & 31) << 6 | byte[1] & 63)
    return byte[0] < 0xF0 and is_unicode_space(
        (byte[0] & 15) << 12 | (byte[1] & 63) << 6 | byte[2] & 63
    )


cdef inline void copy_masked(uint8_t* out, const char* text, const uint8_t* mask) noexcept nogil:
    cdef uint64_t word, keep
    cdef int at
    for at in range(0, 8, 4):  # Two words that overlap cover the 12 bytes.
        memcpy(&word, text + at, 8)
        memcpy(&keep, mask + at, 8)
        word &= keep
        memcpy(out + at, &word, 8)


cdef int64_t copy_unquoted(char* out, const char* text, int64_t size) noexcept nogil:
    """Copy a field with one quote for each two, and return its new size."""
    cdef int64_t at = 0, written = 0
    while at < size:
        out[written] = text[at]
        at += 1 + (text[at] == b'"')
        written += 1
    return written


cdef void release_array(ArrowArray* array) noexcept nogil:
    free(array.private_data)
    array.release = NULL


cdef void release_schema(ArrowSchema* schema) noexcept nogil:
    schema.release = NULL


cdef void free_array(object capsule) noexcept:
    cdef ArrowArray* array = <ArrowArray*>PyCapsule_GetPointer(capsule, "arrow_array")
    if array.release != NULL:
        array.release(array)
    free(array)


cdef void free_schema(object capsule) noexcept:
    free(PyCapsule_GetPointer(capsule, "arrow_schema"))
