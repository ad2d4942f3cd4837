"""Storing the result of arithmetic: as integers or decimals if they hold it, or else as floats."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree.bsi import operations
from ptree.bsi.arithmetic import Calculation, as_codes, extremes, slices_of, sum_of
from ptree.bsi.integers import Integer
from ptree.encoding.encodings import MAX_UNITS, Coding, Floats, Numbers
from ptree.encoding.fixed_point import EXACT_IN_FLOAT, MAX_DECIMALS, Grid
from ptree.table.rowwise.formulas import Formula
from ptree.tree._ptree import PTree

Stored = tuple[Coding, tuple[PTree, ...]]
# Returns the floats under a few keys. Working a piece at a time keeps every step in cache.
Pieces = Callable[[slice], Array]
_FLOATS = Floats("float64")


def stored(formula: Formula) -> Stored:
    """Return the coding and the slices of a formula's values."""
    return _on_grid(formula) or float_slices(formula_pieces(formula), formula.present)[0]


def decimals_of(formula: Formula) -> int | None:
    """Return the decimal places that hold any value of a formula, or None if no grid has enough."""
    if formula.is_quotient:
        return None
    divisor = formula.denominator.constant
    return next((places for places in range(MAX_DECIMALS + 1) if 10**places % divisor == 0), None)


def _on_grid(formula: Formula) -> Stored | None:
    if (decimals := decimals_of(formula)) is None:
        return None
    units, rows = (
        formula.numerator * (10**decimals // formula.denominator.constant),
        formula.present,
    )
    low, high = units.bounds
    if units.magnitude >= MAX_UNITS:  # the bounds may be far wider than the values
        low, high = extremes(units, rows) if rows.count() else (0, 0)
    origin = min(low, 0)
    fits = origin >= -(2**63) and high < (2**63 if origin else 2**64)
    if not fits or (decimals and max(high, -origin) >= MAX_UNITS):
        return None
    above_origin = units - origin
    step = math.gcd(above_origin.factored()[0], 10**decimals)
    grid = Grid(origin, step, decimals, (high - origin) // step)
    return Numbers(grid), slices_of(above_origin.divided(step), grid.bits, rows)


def formula_pieces(formula: Formula, rows: PTree | None = None) -> Pieces:
    """Read a formula's floats in `rows`, or in every row. A row without a value gets any float.

    Each is the nearest float to the exact ratio, if floats hold both of its parts exactly.
    """
    rows = PTree.full(len(formula.trees[0])) if rows is None else rows
    numerators, denominators = (
        _integer_pieces(number, rows) for number in (formula.numerator, formula.denominator)
    )

    def quotients(keys: slice) -> Array:
        values = numerators(keys)
        with np.errstate(all="ignore"):
            values /= denominators(keys)
        return values

    return quotients


def _integer_pieces(number: Integer, rows: PTree) -> Pieces:
    low, high = number.bounds
    if low == high or 2 * number.magnitude <= EXACT_IN_FLOAT:  # a constant is rounded only once
        slices, step, offset = as_codes(number, rows)

        def scaled(keys: slice) -> Array:
            values = operations.codes_under(slices, rows, keys).astype(np.float64)
            if step != 1:
                values *= step
            if offset or step < 0:  # adding 0 turns -0 into 0
                values += offset
            return values

        return scaled
    # Adding a large offset would cancel digits, so the sign and the size are found on the slices.
    calculation = Calculation()
    wires = [calculation.is_negative(number), *calculation.bits(abs(number), number.width)]
    sign, *size = calculation.trees(wires, rows)

    def signed(keys: slice) -> Array:
        is_negative = operations.codes_under([sign], rows, keys).view(bool)
        values = np.zeros(len(is_negative))
        for bit in range(0, len(size), 64):
            values += operations.codes_under(size[bit : bit + 64], rows, keys) * np.float64(2**bit)
        np.negative(values, out=values, where=is_negative)
        return values

    return signed


def total_of(formula: Formula, rows: PTree) -> Fraction | float:
    """Add up a formula over `rows`, which must all have a value. Only quotients are decoded."""
    if not formula.is_quotient:
        return Fraction(sum_of(formula.numerator, rows), formula.denominator.constant)
    pieces = formula_pieces(formula, rows)
    sums = operations.map_pieces(lambda keys: float(pieces(keys).sum()), len(rows))
    return operations.add_up(sums)


def float_slices(pieces: Pieces, rows: PTree) -> tuple[Stored, Array]:
    """Slice the floats in `rows`. Also return whether each row is one of those, and not a NaN."""
    check_free_memory(17 * len(rows), f"a column of {len(rows):,} floats")
    has_value = rows.to_bools()

    def codes_of(keys: slice) -> Array:
        values, is_kept = pieces(keys), has_value[operations.rows_under(keys)]
        is_kept &= values == values
        codes = _FLOATS.codes(values)
        codes[~is_kept] = 0
        return codes

    return (_FLOATS, operations.from_pieces(codes_of, len(rows), 64)), has_value
