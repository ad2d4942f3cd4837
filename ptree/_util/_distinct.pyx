"""A hash table that numbers the distinct strings or integers of a column. It releases the GIL.

Strings are read where Polars or PyArrow keeps them, and only the distinct ones are copied.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport INT32_MAX, UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from ptree._util._arrow cimport INLINE_BYTES, ArrowArray, ArrowArrayStream, ArrowSchema, StringView

import numpy as np

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil
    int leading_zeros "__builtin_clzll"(uint64_t) noexcept nogil

cdef enum:
    BATCH = 128  # This many keys are looked up together, so that their cache misses overlap.
    ENTRY_WORDS = 2
    FEW_TO_SORT = 24
    SORTED_BYTES = 7  # of a string, in the `digits` of a Sortable
    NULL_CODE = -1

cdef uint64_t ODD = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, which scatters bits well


# A value to look up. Its last 8 bytes are also in `tail`, which is all there is to a short one.
cdef struct Key:
    const uint8_t* text
    uint64_t tail
    uint32_t size
    uint32_t hash


# A distinct value. Its bytes follow it.
cdef struct Entry:
    uint64_t tail
    uint32_t size
    int32_t code


# A string as it is sorted. `digits` has a few of its bytes, which spares most visits to the entry.
cdef struct Sortable:
    uint64_t digits
    const Entry* entry


cdef struct Slot:
    uint32_t hash
    uint32_t entry  # in words from the start of the entries, or 0 if the slot is free


@cython.final
cdef class Distinct:
    """The distinct values that have been coded, numbered from 0 in order of first appearance."""

    cdef uint64_t[::1] slots, words  # `words` holds the entries
    cdef uint32_t[::1] entry_of  # by code
    cdef int64_t count, used_words

    def __init__(self):
        self.slots, self.words = np.zeros(4 * BATCH, np.uint64), np.empty(8 * BATCH, np.uint64)
        self.entry_of, self.used_words = np.empty(2 * BATCH, np.uint32), 1

    def __len__(self):
        return self.count

    def code_texts(self, texts, int32_t[::1] out, int64_t most=INT32_MAX):
        """Write the code of each string of an Arrow stream, such as a Polars series, or -1 if null.

        Give up and return False on finding more than `most` distinct strings.
        """
        capsule = texts.__arrow_c_stream__()
        cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
            capsule, "arrow_array_stream"
        )
        cdef char layout = layout_of(stream)
        cdef ArrowArray chunk
        cdef int64_t done = 0
        while self.count <= most:
            if stream.get_next(stream, &chunk):
                raise ValueError("the strings cannot be read")
            if chunk.release == NULL:
                return True
            try:
                if done + chunk.length > out.shape[0]:
                    raise ValueError("there are more strings than codes")
                with nogil:
                    self.code_chunk(&chunk, layout, &out[done], most)
                done += chunk.length
            finally:
                chunk.release(&chunk)
        return False

    def code_integers(self, const int64_t[::1] integers, int32_t[::1] out):
        """Write the code of each integer."""
        cdef Key keys[BATCH]
        cdef int64_t i, size, start = 0
        with nogil:
            while start < integers.shape[0]:
                size = min(BATCH, integers.shape[0] - start)
                for i in range(size):
                    keys[i] = key_of(<const uint8_t*>&integers[start + i], 8)
                self.code_keys(keys, size, &out[start])
                start += size

    def integers(self):
        """Return the distinct integers, by code."""
        return np.asarray(self.words).view(np.int64)[np.asarray(self.entry_of)[: self.count]]

    def texts(self, const int32_t[::1] codes):
        """Return the strings that have these codes."""
        cdef Entry* entry
        cdef int64_t i
        texts = []
        for i in range(codes.shape[0]):
            if i + 16 < codes.shape[0]:
                prefetch(self.entry(codes[i + 16]))
            entry = self.entry(codes[i])
            texts.append(PyUnicode_DecodeUTF8(<char*>(entry + 1), entry.size, NULL))
        return texts

    def text_order(self):
        """Return the codes in ascending order of their strings, as Python would sort them."""
        order = np.empty(self.count, np.int32)
        cdef int32_t[::1] codes = order
        cdef uint8_t[::1] room = np.empty((2 * self.count + 1) * sizeof(Sortable), np.uint8)
        cdef Sortable* items = <Sortable*>&room[0]
        cdef int64_t i
        with nogil:
            for i in range(self.count):
                items[i] = sortable(self.entry(i), 0)
            radix_sort(items, items + self.count, self.count, 0)
            for i in range(self.count):
                codes[i] = items[i].entry.code
        return order

    cdef inline Entry* entry(self, int64_t code) noexcept nogil:
        return <Entry*>&self.words[self.entry_of[code]]

    cdef int code_chunk(
        self, const ArrowArray* chunk, char layout, int32_t* out, int64_t most
    ) except -1 nogil:
        cdef const uint8_t* validity = <uint8_t*>chunk.buffers[0] if chunk.null_count else NULL
        cdef Key keys[BATCH]
        cdef int32_t codes[BATCH]
        cdef int64_t rows[BATCH]
        cdef int64_t i, row, at, size, start = 0
        while start < chunk.length and self.count <= most:
            size = 0
            for row in range(start, min(start + BATCH, chunk.length)):
                at = chunk.offset + row
                if validity == NULL or validity[at >> 3] >> (at & 7) & 1:
                    keys[size], rows[size] = key_at(chunk, layout, at), row
                    size += 1
                else:
                    out[row] = NULL_CODE
            self.code_keys(keys, size, codes)
            for i in range(size):
                out[rows[i]] = codes[i]
            start += BATCH
        return 0

    cdef int code_keys(self, const Key* keys, int64_t size, int32_t* out) except -1 nogil:
        cdef int64_t i, most_words = self.used_words
        for i in range(size):
            most_words += words_for(keys[i].size)
        if self.count + size > self.entry_of.shape[0] or most_words > self.words.shape[0]:
            with gil:
                self.grow(self.count + size, most_words)
        cdef Slot* slots = <Slot*>&self.slots[0]
        cdef uint64_t* words = &self.words[0]
        cdef uint32_t at, mask = self.slots.shape[0] - 1
        cdef Entry* entry
        for i in range(size):
            prefetch(slots + (keys[i].hash & mask))
        for i in range(size):
            prefetch(words + slots[keys[i].hash & mask].entry)
        for i in range(size):
            at = keys[i].hash & mask
            while slots[at].entry and not (
                slots[at].hash == keys[i].hash and holds(<Entry*>&words[slots[at].entry], &keys[i])
            ):
                at = (at + 1) & mask
            if not slots[at].entry:
                slots[at] = Slot(keys[i].hash, self.used_words)
                entry = <Entry*>&words[self.used_words]
                entry[0] = Entry(keys[i].tail, keys[i].size, self.count)
                memcpy(entry + 1, keys[i].text, keys[i].size)
                self.entry_of[self.count] = self.used_words
                self.count += 1
                self.used_words += words_for(keys[i].size)
            out[i] = (<Entry*>&words[slots[at].entry]).code
        return 0

    cdef grow(self, int64_t count, int64_t words):
        """Make room for this many entries and words. At least half of the slots stay free."""
        if words > UINT32_MAX:
            raise MemoryError("the distinct values take more than 32 GB")
        if words > self.words.shape[0]:
            self.words = extended(self.words[: self.used_words], min(2 * words, UINT32_MAX))
        if count <= self.entry_of.shape[0]:
            return
        cdef uint64_t[::1] before = self.slots
        self.entry_of = extended(self.entry_of, before.shape[0])
        self.slots = np.zeros(2 * before.shape[0], np.uint64)
        cdef Slot* old = <Slot*>&before[0]
        cdef Slot* slots = <Slot*>&self.slots[0]
        cdef uint32_t at, mask = self.slots.shape[0] - 1
        cdef int64_t i
        with nogil:
            for i in range(before.shape[0]):
                if old[i].entry:
                    at = old[i].hash & mask
                    while slots[at].entry:
                        at = (at + 1) & mask
                    slots[at] = old[i]


def recode(int32_t[::1] codes, const int32_t[::1] new_codes):
    """Replace each code by its element of `new_codes`. Nulls stay -1."""
    cdef int64_t i
    with nogil:
        for i in range(codes.shape[0]):
            if codes[i] != NULL_CODE:
                codes[i] = new_codes[codes[i]]


def mark_offsets(
    const cython.integral[:] integers, int64_t lowest, int32_t[::1] offsets, uint8_t[::1] is_seen
):
    """Write how far above `lowest` each integer is, and mark each such offset as seen."""
    cdef int64_t i, offset
    with nogil:
        for i in range(integers.shape[0]):
            offsets[i] = offset = integers[i] - lowest
            is_seen[offset] = True


cdef extended(values, int64_t size):
    values = np.asarray(values)
    longer = np.empty(size, values.dtype)
    longer[: len(values)] = values
    return longer


cdef char layout_of(ArrowArrayStream* stream) except 0:
    """Return `v` for views of strings, `u` for 32-bit offsets, and `U` for 64-bit offsets."""
    cdef ArrowSchema schema
    if stream.get_schema(stream, &schema):
        raise ValueError("the strings cannot be read")
    cdef bytes layout = schema.format
    schema.release(&schema)
    if layout not in (b"vu", b"u", b"U"):
        raise TypeError(f"expected strings, not the Arrow type {layout.decode()!r}")
    return layout[0]


cdef inline Key key_at(const ArrowArray* chunk, char layout, int64_t at) noexcept nogil:
    cdef const StringView* view
    cdef int64_t start, stop
    if layout == b"v":
        view = <StringView*>chunk.buffers[1] + at
        if view.size <= INLINE_BYTES:
            return key_of(<uint8_t*>view + sizeof(view.size), view.size)
        return key_of(<uint8_t*>chunk.buffers[2 + view.buffer] + view.offset, view.size)
    if layout == b"u":
        start, stop = (<int32_t*>chunk.buffers[1])[at], (<int32_t*>chunk.buffers[1])[at + 1]
    else:
        start, stop = (<int64_t*>chunk.buffers[1])[at], (<int64_t*>chunk.buffers[1])[at + 1]
    return key_of(<uint8_t*>chunk.buffers[2] + start, stop - start)


cdef inline Key key_of(const uint8_t* text, int64_t size) noexcept nogil:
    """Loads that overlap cover a string of any size without reading past it."""
    cdef uint64_t tail = 0, mixed = size * ODD
    cdef int64_t at
    if size >= 8:
        tail = load(text + size - 8, 8)
        for at in range(0, size - 8, 8):
            mixed = mix(mixed ^ load(text + at, 8))
    elif size >= 4:
        tail = load(text, 4) | load(text + size - 4, 4) << 32
    elif size:
        tail = text[0] | text[size >> 1] << 8 | text[size - 1] << 16
    return Key(text, tail, size, <uint32_t>mix(mix(mixed ^ tail)))


cdef inline uint64_t load(const uint8_t* text, size_t size) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, text, size)
    return word


cdef inline uint64_t mix(uint64_t word) noexcept nogil:
    word *= ODD
    return word ^ word >> 32


cdef inline int64_t words_for(int64_t size) noexcept nogil:
    return ENTRY_WORDS + (size + 7 >> 3)


cdef inline bint holds(const Entry* entry, const Key* key) noexcept nogil:
    cdef int64_t at
    if entry.tail != key.tail or entry.size != key.size:
        return False
    for at in range(0, <int64_t>key.size - 8, 8):
        if load(<uint8_t*>(entry + 1) + at, 8) != load(key.text + at, 8):
            return False
    return True


cdef inline Sortable sortable(const Entry* entry, int64_t depth) noexcept nogil:
    """Take the bytes from `depth` on. The last digit counts them, so that a prefix sorts first."""
    cdef const uint8_t* text = <uint8_t*>(entry + 1) + depth
    cdef int64_t at, left = entry.size - depth
    cdef uint64_t digits = min(left, SORTED_BYTES + 1)
    for at in range(min(left, SORTED_BYTES)):
        digits |= <uint64_t>text[at] << 8 * (SORTED_BYTES - at)
    return Sortable(digits, entry)


cdef void radix_sort(Sortable* items, Sortable* spare, int64_t count, int64_t depth) noexcept nogil:
    """Sort distinct strings that share `depth` bytes. UTF-8 sorts as its code points do."""
    cdef int64_t ends[257]
    cdef int64_t i, start, largest, largest_start
    cdef uint64_t differences
    cdef int bucket, shift
    while count > FEW_TO_SORT:
        differences = 0
        for i in range(count):
            differences |= items[i].digits ^ items[0].digits
        if not differences:
            depth += SORTED_BYTES
            for i in range(count):
                items[i] = sortable(items[i].entry, depth)
            continue
        shift = max(0, 56 - leading_zeros(differences))
        memset(ends, 0, sizeof(ends))
        for i in range(count):
            ends[1 + (items[i].digits >> shift & 255)] += 1
        for bucket in range(256):
            ends[bucket + 1] += ends[bucket]
        for i in range(count):
            bucket = items[i].digits >> shift & 255
            spare[ends[bucket]] = items[i]
            ends[bucket] += 1
        memcpy(items, spare, count * sizeof(Sortable))
        # The largest bucket is left to this loop, which keeps the recursion shallow.
        largest_start, largest = 0, ends[0]
        for bucket in range(1, 256):
            start, count = ends[bucket - 1], ends[bucket] - ends[bucket - 1]
            if count > largest:
                start, count, largest_start, largest = largest_start, largest, start, count
            if count > 1:
                radix_sort(items + start, spare, count, depth)
        items, count = items + largest_start, largest
    insertion_sort(items, count)


cdef void insertion_sort(Sortable* items, int64_t count) noexcept nogil:
    cdef int64_t i, at
    cdef Sortable item
    for i in range(1, count):
        item, at = items[i], i
        while at and is_before(item, items[at - 1]):
            items[at] = items[at - 1]
            at -= 1
        items[at] = item


cdef inline bint is_before(Sortable a, Sortable b) noexcept nogil:
    if a.digits != b.digits:
        return a.digits < b.digits
    cdef int order = memcmp(a.entry + 1, b.entry + 1, min(a.entry.size, b.entry.size))
    return order < 0 if order else a.entry.size < b.entry.size
