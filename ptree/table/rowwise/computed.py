"""Columns that are computed from others. An exact result stays a formula until it is needed."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, reduce
from typing import Any, Self, TypeVar

import numpy as np

from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree.bsi import operations
from ptree.encoding.encodings import Categories, Coding, Numbers, printed_decimal
from ptree.table.rowwise.formulas import Formula
from ptree.table.rowwise.results import Pieces, Stored, float_slices, formula_pieces, stored
from ptree.table.sliced import SlicedColumn, check_mask
from ptree.tree._ptree import PTree, in_order

CONSTANTS = numbers.Real | Decimal | np.bool
Computed = TypeVar("Computed", bound="ComputedColumn")
_QUERIES_BEFORE_STORING = 2  # after this many, reading stored slices beats working them out again


class _Result:
    """A formula, and its slices once they are needed. The views of one column share this."""

    def __init__(self, formula: Formula) -> None:
        self.formula: Formula | None = formula
        self.size = len(formula.trees[0])
        self.queries = 0
        self._stored: Stored | None = None
        self._present: PTree  # which is set before the formula is let go

    @property
    def present(self) -> PTree:
        formula = self.formula
        return formula.present if formula else self._present

    @property
    def is_stored(self) -> bool:
        return self._stored is not None

    def store(self) -> Stored:
        formula = self.formula
        if self._stored is None and formula is not None:
            coding, slices = stored(formula)
            order = formula.present.row_order
            self._stored = coding, tuple(in_order(tree, order) for tree in slices)
            if isinstance(coding, Numbers):  # the slices are exact, so the operands can be let go
                self._present, self.formula = formula.present, None
        assert self._stored is not None
        return self._stored


class ComputedColumn(SlicedColumn):
    """A column whose trees may be made on first use. Those that are given hide these properties."""

    _result: _Result | None = None
    _table: Mapping[str, Any] | None = None

    @cached_property
    def present(self) -> PTree:  # type: ignore[override]
        """The tree of the rows that have a value."""
        assert self._result is not None
        return self._result.present

    @cached_property
    def coding(self) -> Coding:  # type: ignore[override]
        """What the codes stand for."""
        assert self._result is not None
        return self._result.store()[0]

    @cached_property
    def slices(self) -> tuple[PTree, ...]:  # type: ignore[override]
        """A tree for each bit of the codes, lowest first."""
        assert self._result is not None
        return self._result.store()[1]

    def __len__(self) -> int:
        return len(self.present) if self._result is None else self._result.size

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    def within(self, columns: Mapping[str, Any] | None) -> Self:
        """Return a view of this column, whose `where` may be a condition on `columns` as text."""
        return self._new(**vars(self) | {"_table": columns})

    def _new(self, **attributes: Any) -> Self:
        new = type(self).__new__(type(self))
        vars(new).update({"_table": self._table} | attributes)
        return new

    def derived(self, coding: Coding, slices: tuple[PTree, ...], present: PTree) -> Self:
        """Return a column of the same table, which has these trees."""
        slices = tuple(in_order(tree, present.row_order) for tree in slices)
        return self._new(coding=coding, slices=slices, present=present)

    def derived_by(self, formula: Formula) -> Self:
        """Return a column of the same table, which has the values of a formula."""
        for tree in formula.trees[1:]:  # unequal sizes and row orders are refused now, not later
            check_mask(tree, len(formula.trees[0]), formula.trees[0].row_order)
        return self._new(_result=_Result(formula))

    @property
    def is_stored(self) -> bool:
        """Whether the slices exist. Those of a computed column are made when they are needed."""
        return self._result is None or self._result.is_stored

    @property
    def formula(self) -> Formula | None:
        """The formula of a computed column, unless exact slices have taken its place."""
        formula = self._result.formula if self._result else None
        if formula is None or "present" not in vars(self):
            return formula
        return replace(formula, trees=(self.present,), divisors=())

    def formula_for_query(self) -> Formula | None:
        """Return `formula`, but first store a sum or a product that is queried again and again."""
        result = self._result
        if result and result.formula and not result.formula.is_quotient:
            result.queries += 1
            if result.queries > _QUERIES_BEFORE_STORING:
                result.store()
        return self.formula


class TooLargeError(ValueError):
    """Exact arithmetic would need numbers too wide, or too many adders."""


def exact_value(operand: Any) -> Formula | None:
    """Return a column or a constant as a formula, or None if it is not a grid's kind of number."""
    if isinstance(operand, ComputedColumn):
        if formula := operand.formula:
            return formula
        return Formula.of_column(operand) if isinstance(operand.coding, Numbers) else None
    if isinstance(operand, numbers.Integral | np.bool):
        return Formula.of_constant(Fraction(int(operand)))
    if isinstance(operand, Fraction):
        return Formula.of_constant(operand)
    if isinstance(operand, CONSTANTS) and math.isfinite(operand):
        return Formula.of_constant(Fraction(printed_decimal(operand)))
    return None


def calculate(operation: Callable[..., Any], *operands: Any, may_round: bool = True) -> Any:
    """Apply an operation to columns and constants, exactly unless one of them is of floats.

    If the formula would be too large, the operands are stored first. If that is not enough, the
    operation is done in floats. Without `may_round`, TooLargeError is raised instead of either.
    """
    columns = [each for each in operands if isinstance(each, ComputedColumn)]
    formulas = list(map(exact_value, operands))
    if all(formulas):
        formula = operation(*formulas)
        if not formula.is_too_large:
            return columns[0].derived_by(formula)
        if not may_round:
            raise TooLargeError
        if any(column.formula for column in columns):
            return calculate(operation, *map(_as_stored, operands))
    return calculate_in_floats(operation, *operands)


def calculate_in_floats(operation: Callable[..., Any], *operands: Any) -> Any:
    """Apply an operation to decoded float64 values. A result that is not a number is missing."""
    columns = [each for each in operands if isinstance(each, ComputedColumn)]
    rows = reduce(operator.and_, (column.present for column in columns))
    readers = list(map(_pieces_of, operands))

    def results(keys: slice) -> Array:
        arrays = [read(keys) for read in readers]
        with np.errstate(all="ignore"):
            values: Array = operation(*arrays)
        if operation is operator.truediv:
            np.copyto(values, np.nan, where=arrays[1] == 0)
        return values

    (coding, slices), has_value = float_slices(results, rows)
    rows = in_order(PTree.from_bools(has_value), rows.row_order)
    return columns[0].derived(coding, slices, rows)


def floats_of(column: ComputedColumn) -> Array:
    """Return every row of a column as float64. Missing rows are arbitrary."""
    check_free_memory(8 * len(column), f"a column of {len(column):,} floats")
    values, read = np.empty(len(column)), _pieces_of(column)
    operations.map_pieces(
        lambda keys: np.copyto(values[operations.rows_under(keys)], read(keys)), len(column)
    )
    return values


def _pieces_of(operand: Any) -> Pieces:
    if not isinstance(operand, ComputedColumn):
        constant = np.array(operand, np.float64)
        return lambda keys: constant
    if not operand.is_stored and (formula := operand.formula):
        return formula_pieces(formula)
    coding, slices, every_row = operand.coding, operand.slices, PTree.full(len(operand))
    if isinstance(coding, Categories):
        raise TypeError(f"arithmetic needs numbers, not a column of {coding.name} values")
    return lambda keys: coding.values(operations.codes_under(slices, every_row, keys)).astype(
        np.float64, copy=False
    )


def _as_stored(operand: Any) -> Any:
    if isinstance(operand, ComputedColumn):
        return operand.derived(operand.coding, operand.slices, operand.present)
    return operand
