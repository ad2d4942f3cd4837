"""Working out an `Integer` on the slices, with ripple-carry adders.

A sum is taken modulo a power of two that its bounds show to be large enough, so nothing overflows.
Only the final bits become trees. All the others last for a few leaves, in the cache.
"""

from functools import reduce

from ptree.bsi._circuit import ONE, ZERO, Circuit
from ptree.bsi.integers import Absolute, Codes, Field, Integer, Part, Product, signed_digits
from ptree.bsi.operations import (
    Slices,
    count_and_sum_codes,
    joined_slices,
    passing,
    sums_of_pair,
    tasks,
)
from ptree.parallel.threads import run_all
from ptree.tree._ptree import PTree

Wires = list[int]  # the bits of a number, lowest first


class Calculation:
    """Turns integers and tests on them into the wires of one circuit, and then runs it."""

    def __init__(self) -> None:
        self.circuit = Circuit()
        self._parts: dict[Part, tuple[Wires, int]] = {}
        self._signed: dict[Integer, Wires] = {}

    def trees(self, outputs: Wires, rows: PTree) -> tuple[PTree, ...]:
        """Return a tree for each output, which is empty outside `rows`."""
        program = self.circuit.compile(outputs, self.circuit.read(rows))
        written = run_all(lambda keys: program.run(rows, keys), tasks(len(rows), program.cost))
        return joined_slices(len(rows), written)

    def rows_passing(self, tests: Wires, rows: PTree) -> PTree:
        """Return those of `rows` in which every test is a one, as a deferred tree."""
        return passing(self.circuit.compile([reduce(self.circuit.both, tests)], ONE), rows)

    def bits(self, number: Integer, width: int) -> Wires:
        """Return the lowest `width` bits of a number, in two's complement."""
        constant, addends = number.constant, []
        for part, factor in number.terms:
            wires, offset = self._part(part)
            constant += factor * offset
            addends.append((wires, factor))
        return self._add(width, addends, constant)

    def is_negative(self, number: Integer) -> int:
        low, high = number.bounds
        return ZERO if low >= 0 else ONE if high < 0 else self._with_sign(number)[-1]

    def is_nonzero(self, number: Integer) -> int:
        low, high = number.bounds
        if low > 0 or high < 0:
            return ONE
        return reduce(self.circuit.either, self._with_sign(number), ZERO)

    def _with_sign(self, number: Integer) -> Wires:
        """Return all the bits of a number. The last is its sign, which all higher bits repeat."""
        if number not in self._signed:
            if number.bounds[0] < 0:
                self._signed[number] = self.bits(number, number.width + 1)
            else:
                self._signed[number] = [*self.bits(number, number.width), ZERO]
        return self._signed[number]

    def _unsigned(self, number: Integer) -> tuple[Wires, int]:
        """Return unsigned bits and an offset, which is quick to multiply by: 0 or -2^k."""
        low, high = number.bounds
        offset = -1 << (~low).bit_length() if low < 0 else 0
        return self.bits(number - offset, (high - offset).bit_length()), offset

    def _add(self, width: int, addends: list[tuple[Wires, int]], constant: int) -> Wires:
        """Return the lowest bits of a constant plus unsigned numbers times their factors."""
        shifted = sorted(  # the low ones come first, so that carries stop early
            (shift, sign, wires)
            for wires, factor in addends
            for sign, shift in signed_digits(factor)
        )
        # Flipping the bits of x gives all ones less x, so the ones are taken off again.
        constant -= sum(
            (1 << len(wires)) - 1 << shift for shift, sign, wires in shifted if sign < 0
        )
        total = [ONE if constant >> bit & 1 else ZERO for bit in range(width)]
        for shift, sign, wires in shifted:
            self.circuit.add(total, wires, shift, ONE, sign < 0)
        return total

    def _part(self, part: Part) -> tuple[Wires, int]:
        """Return an unsigned number and an offset, whose sum is the part."""
        if part not in self._parts:
            match part:
                case Codes():
                    self._parts[part] = [self.circuit.read(tree) for tree in part.slices], 0
                case Product():
                    self._parts[part] = self._product(part)
                case Absolute():
                    self._parts[part] = self._absolute(part.x), 0
                case Field():
                    self._parts[part] = self._field(part)
        return self._parts[part]

    def _product(self, product: Product) -> tuple[Wires, int]:
        (xs, x_offset), (ys, y_offset) = self._unsigned(product.x), self._unsigned(product.y)
        low, high = product.bounds
        total = [ZERO] * (high - low).bit_length()
        for shift, bit in enumerate(ys):
            self.circuit.add(total, xs, shift, bit)
        addends = [(total, 1), (xs, y_offset), (ys, x_offset)]
        return self._add(len(total), addends, x_offset * y_offset - low), low

    def _absolute(self, number: Integer) -> Wires:
        *wires, sign = self._with_sign(number)
        total = [self.circuit.differ(wire, sign) for wire in wires]
        self.circuit.add(total, [sign], 0)
        return total

    def _field(self, field: Field) -> tuple[Wires, int]:
        *wires, sign = self._with_sign(field.x)
        wires = wires[field.shift :]
        if field.mask == -1:
            return [*wires, self.circuit.invert(sign)], -1 << len(wires)
        width = field.mask.bit_length()
        wires += [sign] * (width - len(wires))
        return [wires[i] if field.mask >> i & 1 else ZERO for i in range(width)], 0


def slices_of(number: Integer, width: int, rows: PTree) -> tuple[PTree, ...]:
    """Return the lowest `width` slices of a number, which are zero outside `rows`."""
    calculation = Calculation()
    return calculation.trees(calculation.bits(number, width), rows)


def sum_of(number: Integer, rows: PTree) -> int:
    """Add up a number over `rows`. A product's sum comes from root counts of its factors."""
    total = number.constant * rows.count()
    for part, factor in number.terms:
        if isinstance(part, Product):
            (xs, a, b), (ys, c, d) = as_codes(part.x, rows), as_codes(part.y, rows)
            x, y, xy = sums_of_pair(xs, ys, rows)
            total += factor * (a * c * xy + a * d * x + b * c * y + b * d * rows.count())
        else:
            xs, _, low = as_codes(Integer.of(part), rows)
            total += factor * (count_and_sum_codes(xs, rows)[1] + low * rows.count())
    return total


def extremes(number: Integer, rows: PTree) -> tuple[int, int]:
    """Return the lowest and the highest value in `rows`, however wide the number is."""
    slices, step, offset = as_codes(number, rows)
    lowest = highest = 0
    at_lowest = at_highest = rows
    for tree in reversed(slices):
        zeros, ones = at_lowest ^ (at_lowest & tree), at_highest & tree
        lowest, at_lowest = (2 * lowest, zeros) if zeros.count() else (2 * lowest + 1, at_lowest)
        highest, at_highest = (2 * highest + 1, ones) if ones.count() else (2 * highest, at_highest)
    ends = offset + step * lowest, offset + step * highest
    return min(ends), max(ends)


def as_codes(number: Integer, rows: PTree) -> tuple[Slices, int, int]:
    """Return slices, a step and an offset such that the number is `step * code + offset`."""
    match number.terms:
        case [(Codes() as codes, step)]:
            return codes.slices, step, number.constant
    low, high = number.bounds
    return slices_of(number - low, (high - low).bit_length(), rows), 1, low
