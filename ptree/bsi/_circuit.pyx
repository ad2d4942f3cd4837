"""Circuits of adders over bit slices, which are built once and then run on every node.

A *wire* is the number that stands for one bit of every row: a slice, or a result. A whole number
is a list of wires, from the lowest bit up.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t

from ptree.bsi._node_reader cimport NodeReader
from ptree.native._dispatch cimport (
    ADD_AND, ADD_NAND, FIRST_WIRE, HELD, HIGH, LOW, MAX_WIRE_WORDS, READ, UNUSED, WRITE,
    Gate, Wiring, kernels,
)
from ptree.tree._containers cimport Writer

import numpy as np

from ptree._util.arrays import aligned_empty
from ptree.bsi._transpose import new_writers

ZERO, ONE = LOW, HIGH

# How many times larger than the smallest container a bitset may be. Any other container is slow
# to write, and every query would have to expand it.
cdef double BITSET_ALLOWANCE = 16


@cython.final
cdef class Circuit:
    """A list of gates that grows. A gate whose result is known from constants is left out."""

    cdef Gate* gates
    cdef int32_t count, capacity
    cdef list trees, tree_wires

    def __cinit__(self):
        self.trees, self.tree_wires = [], []

    def __dealloc__(self):
        PyMem_Free(self.gates)

    cdef int32_t append(self, int kind, int32_t a, int32_t b, int32_t c, int32_t d) except -1:
        """Add a gate, and return the wire of its sum. The next wire is that of its carry."""
        cdef void* grown
        a, b, c, d = self.loaded(a), self.loaded(b), self.loaded(c), self.loaded(d)
        if self.count == self.capacity:
            grown = PyMem_Realloc(self.gates, (2 * self.capacity + 256) * sizeof(Gate))
            if grown == NULL:
                raise MemoryError()
            self.gates, self.capacity = <Gate*>grown, 2 * self.capacity + 256
        cdef int32_t wire = FIRST_WIRE + 2 * self.count
        self.gates[self.count] = Gate(kind, a, b, c, d, wire, wire + 1)
        self.count += 1
        return wire

    cdef int32_t loaded(self, int32_t wire) except -1:
        """Read a tree just before its first use, so that the wait for memory overlaps with work."""
        if wire >= 0:
            return wire
        if self.tree_wires[~wire] is None:
            self.tree_wires[~wire] = self.append(READ, LOW, LOW, ~wire, LOW)
        return self.tree_wires[~wire]

    cdef (int32_t, int32_t) adder(
        self, int32_t a, int32_t b, bint invert, int32_t c, int32_t d
    ) except *:
        """Return the sum and the carry of three bits: c, d, and (a AND b) or its inverse."""
        if a == LOW or b == LOW or a == b == HIGH:
            a, b, invert = (a == b == HIGH) != invert, HIGH, False
        if a == HIGH:
            a, b = b, a
        if b == HIGH and not invert:  # two equal bits are the carry, and leave the third as the sum
            if c == d:
                return a, c
            if a == c:
                return d, a
            if a == d:
                return c, a
        cdef int32_t wire = self.append(ADD_NAND if invert else ADD_AND, a, b, c, d)
        return wire, c if c == d else wire + 1

    def read(self, tree):
        """Return a wire that has a tree's bits. Such wires count down from -1."""
        self.trees.append(tree)
        self.tree_wires.append(None)
        return -len(self.trees)

    def both(self, int32_t a, int32_t b):
        return self.adder(a, b, False, LOW, LOW)[0]

    def either(self, int32_t a, int32_t b):
        return HIGH if HIGH in (a, b) else self.adder(b, HIGH, False, HIGH, a)[1]

    def differ(self, int32_t a, int32_t b):
        return self.adder(a, HIGH, False, b, LOW)[0]

    def invert(self, int32_t a):
        return self.adder(a, HIGH, True, LOW, LOW)[0]

    def add(self, list total, list bits, int shift, int32_t where=HIGH, bint invert=False):
        """Add a number, shifted left, to `total` in place. Bits that do not fit are dropped.

        The number counts as 0 outside the rows of `where`. With `invert`, its bits are flipped.
        """
        cdef int32_t bit, carry = LOW
        cdef int at, n_bits = len(bits)
        for at in range(shift, len(total)):
            if at - shift < n_bits:
                bit, carry = self.adder(bits[at - shift], where, invert, total[at], carry)
            else:
                bit, carry = self.adder(LOW, LOW, False, total[at], carry)
            total[at] = bit

    def compile(self, list outputs, int32_t where):
        """Finish the circuit, as a Program that writes `outputs` within the rows of `where`."""
        for index, wire in enumerate(outputs):
            self.append(WRITE, wire, where, index, LOW)
        cdef Program program = Program.__new__(Program)
        program.n_outputs, program.trees = len(outputs), []
        program.schedule(self.gates, self.count, self.trees)
        return program


@cython.final
cdef class Program:
    """The gates that some outputs need, with their wires packed into as few slots as possible."""

    cdef schedule(self, const Gate* gates, int32_t count, list trees):
        # Going backwards, a wire takes a slot at its last use, and frees it at the gate that makes
        # it. A gate is not needed if its wires have no slot by then, and its carry is not held.
        cdef int32_t[::1] slots = np.full(FIRST_WIRE + 2 * count, UNUSED, np.int32)
        cdef int32_t[::1] free = np.empty(2 * count + 1, np.int32)
        cdef int32_t at, i, last_adder, held = -1, n_free = 0
        cdef int32_t* wires[4]
        cdef Gate gate
        self.memory = np.empty((count + 1) * sizeof(Gate), np.uint8)
        self.gates = <Gate*>&self.memory[0] + count
        slots[LOW], slots[HIGH], slots[HELD], self.n_slots = LOW, HIGH, HELD, FIRST_WIRE
        wires[:] = [&gate.a, &gate.b, &gate.c, &gate.d]
        for at in range(count - 1, -1, -1):
            gate = gates[at]
            gate.sum, gate.carry = slots[gate.sum], slots[gate.carry]
            if gate.kind != WRITE and gate.sum == gate.carry == UNUSED and at != held:
                continue
            for i in (gate.sum, gate.carry):
                free[n_free] = i
                n_free += i != UNUSED
            if gate.kind == READ:
                self.trees.append(trees[gate.c])
                gate.c = len(self.trees) - 1
            elif gate.kind != WRITE:
                last_adder = at - 1
                while last_adder >= 0 and gates[last_adder].kind == READ:
                    last_adder -= 1
                if last_adder >= 0 and gate.d == gates[last_adder].carry:
                    gate.d, held = HELD, last_adder
            for i in range(0 if gate.kind == READ else 2 if gate.kind == WRITE else 4):
                if slots[wires[i][0]] == UNUSED and n_free:
                    n_free -= 1
                    slots[wires[i][0]] = free[n_free]
                elif slots[wires[i][0]] == UNUSED:
                    slots[wires[i][0]] = self.n_slots
                    self.n_slots += 1
                wires[i][0] = slots[wires[i][0]]
            self.gates -= 1
            self.gates[0] = gate
            self.n_gates += 1

    @property
    def cost(self):
        """The time for one key, as the number of nodes that could be read in it."""
        return len(self.trees) + self.n_gates // 4 + 4 * self.n_outputs

    cdef object wire(self, Wiring* wiring):
        """Set up one task's wiring, apart from its outputs. Keep the result while it is in use."""
        cdef int64_t n_words = self.n_slots * MAX_WIRE_WORDS
        cdef uint64_t[::1] memory = aligned_empty(n_words + self.n_slots + self.n_outputs, "u8")
        cdef uint64_t** pointers = <uint64_t**>&memory[n_words]
        wiring[0] = Wiring(self.gates, self.n_gates, &memory[0], pointers, pointers + self.n_slots)
        return memory

    def run(self, rows, slice keys):
        """Return a Writer for each output. Nodes in which `rows` has none are skipped."""
        cdef NodeReader reader = NodeReader([*self.trees, rows], 0)
        cdef int64_t i, key, n_inputs = len(self.trees), first = keys.start, stop = keys.stop
        cdef Wiring wiring
        cdef Writer writer
        cdef list writers = new_writers(self.n_outputs, BITSET_ALLOWANCE, keys)
        cdef uintptr_t[::1] targets = np.empty(self.n_outputs + 1, np.uintp)
        _memory = self.wire(&wiring)
        for i, writer in enumerate(writers):
            wiring.outputs[i], targets[i] = writer.words, <uintptr_t><void*>writer
        with nogil:
            reader.rewind(first)
            for key in range(first, stop):
                reader.key = key
                if reader.at(n_inputs).full | reader.at(n_inputs).mixed:
                    run_node(&wiring, reader, 0, n_inputs, ~(<uint64_t>0))
                    for i in range(self.n_outputs):
                        (<Writer><void*>targets[i]).put_words(key)
        return writers


cdef void run_node(
    const Wiring* wiring, NodeReader reader, int64_t first, int64_t stop, uint64_t live
) noexcept nogil:
    """Run a circuit on the `live` leaves of the reader's node. Its inputs are `first:stop`."""
    kernels().run_circuit(wiring, reader.span(first, stop - first), live)
