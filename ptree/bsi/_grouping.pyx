"""Totals of codes for each distinct code of a key."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from ptree.bsi._aggregates cimport Span, count_pairs, count_rows, extreme_of
from ptree.bsi._decoder cimport Decoder
from ptree.bsi._node_reader cimport NodeReader
from ptree.native._dispatch cimport NODE_ROWS, Block, Leaves, kernels, popcount

import numpy as np

ctypedef fused Code:
    uint16_t
    uint32_t
    uint64_t

# What a measure keeps for each group. Every total starts at zero, so a minimum is kept as the
# maximum of the codes' complements. The sums take codes of up to 32 bits, and cannot overflow.
# PRODUCTS is followed by HIGH_PRODUCTS, which keeps the multiples of 2^32.
cpdef enum Kind:
    SUM, PRODUCTS, HIGH_PRODUCTS, MAX, INVERTED_MIN

cdef enum:
    MAX_BLOCKS = 96  # a node with more groups than this is decoded
    NODES_BETWEEN_TRIES = 8  # after a node with too many groups, the next ones are probably alike
    SAMPLE_ROWS = 512  # this many rows show whether equal keys come in runs
    MIN_MEAN_RUN = 5

# What a node costs, in passes over one leaf of a slice: for each row that is put in its group or
# added to a total, and for each slice of a leaf that is decoded.
cdef double ROW_COST = 0.35, DECODING_COST = 6
cdef uint64_t HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2^64 divided by the golden ratio


cdef struct Measure:
    int64_t kind
    Span x, y  # y is the other factor of PRODUCTS, or the presence tree of an extreme


cdef inline uint64_t hash_of(uint64_t code) noexcept nogil:
    return (code ^ code >> 32) * HASH_MULTIPLIER


@cython.final
cdef class Tally:
    """The groups of a mask's rows under some node keys, with the totals of each.

    A group has a *slot*. That is the key's code if `is_direct`, and otherwise a number that a hash
    table hands out. `totals` has a column for each slot. Its first row counts the group's rows, and
    each measure has a row after that.

    A node with few groups is split by the key's slices, and its totals come from root counts. Any
    other node is decoded. Both ways give the same totals.
    """

    cdef readonly object totals
    cdef object codes, key_slices, keys
    cdef object hash_table, measure_table  # these keep the memory behind the pointers alive
    cdef int64_t key_bits, n_slots, capacity, n_measures, hash_shift
    cdef readonly bint is_direct
    cdef uint64_t* total_at
    cdef uint64_t* code_at
    cdef int32_t* hashed  # one more than a slot, or 0 where the hash table is empty
    cdef int32_t[::1] slots  # the slot of each of a node's rows, or of each run
    cdef int32_t[::1] run_starts, misses
    cdef uint32_t[::1] second  # the codes of a measure's y
    cdef int64_t n_runs  # 0 if the node's rows are taken one by one
    cdef Measure* measures
    cdef Block* blocks[MAX_BLOCKS + 1]
    cdef uint64_t block_codes[MAX_BLOCKS + 1]

    def __init__(self, key_slices, slice keys, bint is_direct):
        self.key_slices, self.key_bits = key_slices, len(key_slices)
        self.keys, self.is_direct = keys, is_direct
        self.slots, self.run_starts, self.misses = np.empty((3, NODE_ROWS + 1), np.int32)
        self.second = np.empty(NODE_ROWS, np.uint32)

    def add(self, mask, value_trees, const int64_t[:, ::1] measures):
        """Tally the rows. A row of `measures` is a Measure, whose spans count all these trees."""
        cdef NodeReader reader = NodeReader([mask, *self.key_slices, *value_trees], MAX_BLOCKS + 3)
        cdef Decoder decoder = Decoder(reader)
        cdef int64_t key, i, n_blocks, first = self.keys.start, stop = self.keys.stop, next_try = 0
        self.measures, self.n_measures = <Measure*>&measures[0, 0], measures.shape[0]
        self.measure_table = measures
        self.totals, self.codes = np.zeros((1 + self.n_measures, 0), "u8"), np.zeros(0, "u8")
        n_hashed = min(1 << mask.count().bit_length(), 2 * NODE_ROWS)
        self.reserve(1 << self.key_bits if self.is_direct else n_hashed)
        with nogil:
            reader.rewind(first)
            for key in range(first, stop):
                reader.key = key
                if not reader.load(0, reader.blocks):
                    continue
                if not self.is_direct and self.n_slots + count_rows(reader.blocks) > self.capacity:
                    with gil:
                        self.reserve(2 * self.capacity)
                if key >= next_try:
                    n_blocks = self.split(reader)
                    for i in range(n_blocks):
                        self.add_block(reader, self.blocks[i], self.slot_of(self.block_codes[i]))
                    if n_blocks:
                        continue
                    next_try = key + NODES_BETWEEN_TRIES
                self.add_decoded(decoder)

    def found_codes(self):
        """Return the codes that have rows, in the order of their slots."""
        if self.is_direct:
            return np.flatnonzero(self.totals[0] != 0).view(np.uint64)
        return self.codes[:self.n_slots]

    def absorb(self, Tally other):
        """Add another tally's totals to these. Return its slots with rows, and ours for them."""
        cdef const uint64_t[::1] codes = other.found_codes()
        theirs = np.asarray(codes).view(np.int64) if self.is_direct else np.arange(len(codes))
        ours = np.empty(len(codes), np.int64)
        cdef const int64_t[::1] their_slots = theirs
        cdef int64_t[::1] our_slots = ours
        cdef int64_t i, field
        cdef uint64_t* total
        cdef const uint64_t* more
        for i in range(codes.shape[0]):
            if self.n_slots == self.capacity:
                self.reserve(2 * self.capacity)
            our_slots[i] = self.slot_of(codes[i])
        for field in range(1 + self.n_measures):
            total = self.total_at + field * self.capacity
            more = other.total_at + field * other.capacity
            if field and self.measures[field - 1].kind in (MAX, INVERTED_MIN):
                for i in range(codes.shape[0]):
                    total[our_slots[i]] = max(total[our_slots[i]], more[their_slots[i]])
            else:
                for i in range(codes.shape[0]):
                    total[our_slots[i]] += more[their_slots[i]]
        return theirs, ours

    def collect(self, mask, slices, int64_t[::1] starts, Code[::1] out):
        """Write each row's code in `slices` to `out`, at the next place from its slot's start.

        The mask's rows must be among those that were added.
        """
        cdef NodeReader reader = NodeReader([mask, *self.key_slices, *slices], 0)
        cdef Decoder decoder = Decoder(reader)
        cdef int64_t key, i, run, at, shift, first = self.keys.start, stop = self.keys.stop
        cdef int32_t* changes = &self.misses[0]
        cdef Span values = Span(1 + self.key_bits, len(slices))
        cdef const int32_t* slots = &self.slots[0]
        cdef const int32_t* run_starts = &self.run_starts[0]
        cdef const uint64_t* codes
        with nogil:
            reader.rewind(first)
            for key in range(first, stop):
                reader.key = key
                if not self.find_slots(decoder):
                    continue
                codes = decoder.read(values.first, values.bits)
                if not self.n_runs:
                    for i in range(decoder.count):
                        at = starts[slots[i]]
                        out[at], starts[slots[i]] = <Code>codes[i], at + 1
                    continue
                # A loop over each run would mispredict its end. So note where the distance from a
                # row to its place changes, and add those changes up.
                memset(changes, 0, 4 * decoder.count)
                shift = 0
                for run in range(self.n_runs):
                    at = starts[slots[run]] - run_starts[run]
                    changes[run_starts[run]], shift = at - shift, at
                    starts[slots[run]] = at + run_starts[run + 1]
                shift = 0
                for i in range(decoder.count):
                    shift += changes[i]
                    out[i + shift] = <Code>codes[i]

    cdef reserve(self, int64_t capacity):
        """Make room for this many slots, which must be a power of two."""
        totals = np.zeros((1 + self.n_measures, capacity), np.uint64)
        totals[:, :self.capacity] = self.totals
        cdef uint64_t[:, ::1] total_view = totals
        self.totals, self.total_at, self.capacity = totals, &total_view[0, 0], capacity
        if self.is_direct:
            return
        cdef uint64_t[::1] known = self.codes[:self.n_slots]
        self.codes = np.empty(capacity + 1, np.uint64)[1:]  # `look_up` reads slot -1
        cdef uint64_t[::1] codes = self.codes
        cdef int32_t[::1] hashed = np.zeros(2 * capacity, np.int32)
        self.hash_table, self.hashed, self.code_at = hashed, &hashed[0], &codes[0]
        self.hash_shift, self.n_slots = 64 - popcount(2 * capacity - 1), 0
        cdef int64_t slot
        with nogil:
            for slot in range(known.shape[0]):
                self.slot_of(known[slot])

    cdef inline int64_t slot_of(self, uint64_t code) noexcept nogil:
        if self.is_direct:
            return code
        cdef uint64_t at = hash_of(code) >> self.hash_shift
        while self.hashed[at]:
            if self.code_at[self.hashed[at] - 1] == code:
                return self.hashed[at] - 1
            at = (at + 1) & (2 * self.capacity - 1)
        self.code_at[self.n_slots] = code
        self.n_slots += 1
        self.hashed[at] = self.n_slots
        return self.n_slots - 1

    cdef void look_up(self, const uint64_t* codes, int64_t count) noexcept nogil:
        """Find the slots of many codes. The first try has no branch, so its reads overlap."""
        cdef int32_t* slots = &self.slots[0]
        cdef int32_t* misses = &self.misses[0]
        cdef const int32_t* hashed = self.hashed
        cdef const uint64_t* code_at = self.code_at
        cdef int64_t i, n_misses = 0, shift = self.hash_shift
        if self.is_direct:
            for i in range(count):
                slots[i] = codes[i]
            return
        for i in range(count):
            slots[i] = hashed[hash_of(codes[i]) >> shift] - 1
        for i in range(count):
            misses[n_misses] = i
            n_misses += (slots[i] < 0) | (code_at[slots[i]] != codes[i])
        for i in range(n_misses):
            slots[misses[i]] = self.slot_of(codes[misses[i]])

    cdef int64_t split(self, NodeReader reader) noexcept nogil:
        """Split the rows in the reader's first block into a block for each group.

        Return the number of blocks, or 0 as soon as decoding is seen to be quicker.
        """
        cdef int64_t i, bit, n_blocks = 1, n_leaves = popcount(reader.blocks.live), passes = 3
        cdef int64_t bits = self.key_bits
        cdef int64_t n_rows = count_rows(reader.blocks)
        cdef const Leaves* by
        cdef Block* ones
        cdef Measure measure
        for i in range(self.n_measures):
            measure = self.measures[i]
            if measure.kind != HIGH_PRODUCTS:  # of the pairs of slices, most are skipped
                bits += measure.x.bits + measure.y.bits
                passes += measure.x.bits + measure.x.bits * measure.y.bits // 3
        cdef double budget = ROW_COST * n_rows * (1 + self.n_measures)
        budget += DECODING_COST * n_leaves * bits
        for i in range(MAX_BLOCKS + 1):
            self.blocks[i], self.block_codes[i] = reader.blocks + i, 0
        for bit in reversed(range(self.key_bits)):
            by = reader.at(1 + bit)
            for i in range(n_blocks if by.full | by.mixed else 0):
                ones = self.blocks[n_blocks]
                n_leaves -= popcount(self.blocks[i].live)
                budget -= 2 * popcount(self.blocks[i].live) + 8
                kernels().split(self.blocks[i], by, self.blocks[i], ones)
                n_leaves += popcount(self.blocks[i].live) + popcount(ones.live)
                if not self.blocks[i].live:
                    self.blocks[i], self.blocks[n_blocks] = ones, self.blocks[i]
                    self.block_codes[i] |= <uint64_t>1 << bit
                elif ones.live:
                    self.block_codes[n_blocks] = self.block_codes[i] | <uint64_t>1 << bit
                    n_blocks += 1
                # Each pass over a block also costs about as much as four of its leaves.
                if n_blocks > MAX_BLOCKS or (n_leaves + 4 * n_blocks) * passes > budget:
                    return 0
        return n_blocks

    cdef void add_block(self, NodeReader reader, Block* rows, int64_t slot) noexcept nogil:
        cdef uint64_t* total = self.total_at + slot
        cdef int64_t i, bit, ones
        cdef Measure measure
        total[0] += count_rows(rows)
        for i in range(self.n_measures):
            measure = self.measures[i]
            total += self.capacity
            if measure.kind == SUM:
                for bit in range(measure.x.bits):
                    ones = kernels().count_within(rows, reader.at(measure.x.first + bit))
                    total[0] += ones << bit
            elif measure.kind == PRODUCTS:
                add_products(reader, rows, measure, total, total + self.capacity)
            elif measure.kind != HIGH_PRODUCTS:
                total[0] = max(total[0], extreme(reader, rows, measure))

    cdef int64_t find_slots(self, Decoder decoder) noexcept nogil:
        """Find the slots of the mask's rows in this node, and return the number of rows.

        The lines of one order tend to be together. A run of equal keys is looked up only once.
        """
        cdef int64_t i, n_runs = 1, count = decoder.select()
        if not count:
            return 0
        cdef uint64_t* codes = decoder.read(1, self.key_bits)
        cdef int32_t* run_starts = &self.run_starts[0]
        for i in range(1, min(count, SAMPLE_ROWS)):
            n_runs += codes[i] != codes[i - 1]
        if n_runs * MIN_MEAN_RUN > min(count, SAMPLE_ROWS):
            self.n_runs = 0
            self.look_up(codes, count)
            return count
        run_starts[0], n_runs = 0, 1
        for i in range(1, count):
            run_starts[n_runs] = i
            n_runs += codes[i] != codes[i - 1]
        run_starts[n_runs], self.n_runs = count, n_runs
        for i in range(n_runs):
            codes[i] = codes[run_starts[i]]
        self.look_up(codes, n_runs)
        return count

    cdef void end_runs(self) noexcept nogil:
        """Give each row the slot of its run."""
        cdef int64_t run, i
        cdef int32_t slot
        for run in reversed(range(self.n_runs)):
            slot = self.slots[run]
            for i in range(self.run_starts[run], self.run_starts[run + 1]):
                self.slots[i] = slot
        self.n_runs = 0

    cdef void add_decoded(self, Decoder decoder) noexcept nogil:
        cdef int64_t i, m, count = self.find_slots(decoder)
        cdef const int32_t* slots = &self.slots[0]
        cdef const int32_t* run_starts = &self.run_starts[0]
        cdef uint64_t* total = self.total_at
        for i in range(0 if self.n_runs else count):
            total[slots[i]] += 1
        for i in range(self.n_runs):
            total[slots[i]] += run_starts[i + 1] - run_starts[i]
        for m in range(self.n_measures):
            total += self.capacity
            if self.measures[m].kind == SUM:
                self.add_sums(decoder, self.measures[m].x, total)
            elif self.measures[m].kind != HIGH_PRODUCTS:
                self.end_runs()
                self.add_others(decoder, self.measures[m], total)

    cdef void add_sums(self, Decoder decoder, Span x, uint64_t* total) noexcept nogil:
        cdef const int32_t* slots = &self.slots[0]
        cdef uint64_t* codes = decoder.read(x.first, x.bits)
        cdef uint64_t so_far = 0, before = 0
        cdef int64_t i, count = decoder.count
        if not self.n_runs:
            for i in range(count):
                total[slots[i]] += codes[i]
            return
        for i in range(count):  # a run's sum is then a difference, which needs no branch
            codes[i] = so_far = so_far + codes[i]
        for i in range(self.n_runs):
            so_far = codes[self.run_starts[i + 1] - 1]
            total[slots[i]] += so_far - before
            before = so_far

    cdef void add_others(self, Decoder decoder, Measure measure, uint64_t* total) noexcept nogil:
        cdef const int32_t* slots = &self.slots[0]
        cdef const uint64_t* codes = decoder.codes
        cdef uint32_t* second = &self.second[0]
        cdef uint64_t* high = total + self.capacity
        cdef uint64_t product
        cdef int64_t i, count = decoder.count
        if measure.kind != MAX:
            decoder.read(measure.y.first, measure.y.bits)
            for i in range(count):
                second[i] = codes[i]
        decoder.read(measure.x.first, measure.x.bits)
        if measure.kind == PRODUCTS:
            for i in range(count):
                product = codes[i] * second[i]
                total[slots[i]] += <uint32_t>product
                high[slots[i]] += product >> 32
        elif measure.kind == MAX:
            for i in range(count):
                total[slots[i]] = max(total[slots[i]], codes[i])
        else:  # a missing row's code is 0, which changes no other measure but must be skipped here
            for i in range(count):
                total[slots[i]] = max(total[slots[i]], ~codes[i] & -<uint64_t>second[i])


cdef void add_products(
    NodeReader reader, const Block* rows, Measure measure, uint64_t* low, uint64_t* high
) noexcept nogil:
    cdef int64_t counts[33 * 33]
    cdef uint64_t halves[2]
    cdef bint is_square = measure.x.first == measure.y.first and measure.x.bits == measure.y.bits
    cdef int64_t i, j, shift
    count_pairs(reader, rows, reader.blocks + MAX_BLOCKS + 1, measure.x, measure.y, counts)
    halves[0] = halves[1] = 0
    for i in range(measure.x.bits):
        for j in range(i + 1 if is_square else measure.y.bits):
            shift = i + j + (is_square and i != j)
            halves[shift // 32] += counts[(i + 1) * (measure.y.bits + 1) + j + 1] << shift % 32
    low[0] += <uint32_t>halves[0]
    high[0] += halves[1] + (halves[0] >> 32)


cdef uint64_t extreme(NodeReader reader, const Block* rows, Measure measure) noexcept nogil:
    """Return the highest code among `rows`, or the complement of the lowest, or 0 if none."""
    cdef Block* candidates = reader.blocks + MAX_BLOCKS + 1
    kernels().split(rows, reader.at(measure.y.first), NULL, candidates)
    if not candidates.live:
        return 0
    cdef uint64_t code = extreme_of(
        reader, candidates, candidates + 1, measure.x, measure.kind == MAX
    )
    return code if measure.kind == MAX else ~code
