"""Conditions written as text. They are parsed as Python, and never run."""

from __future__ import annotations

import ast
import operator
import re
from functools import reduce
from typing import TYPE_CHECKING, Any

from ptree.table.column import Column
from ptree.tree._ptree import PTree

if TYPE_CHECKING:
    from ptree.table.table import Table

# Each comparison, and its opposite among the rows that have values.
_COMPARISONS: dict[type, tuple[Any, Any]] = {
    ast.Eq: (operator.eq, operator.ne),
    ast.NotEq: (operator.ne, operator.eq),
    ast.Lt: (operator.lt, operator.ge),
    ast.LtE: (operator.le, operator.gt),
    ast.Gt: (operator.gt, operator.le),
    ast.GtE: (operator.ge, operator.lt),
}
_TOKEN = re.compile(
    r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|`(?P<quoted>[^`]*)`|(?<![\w.])(?P<word>[^\W\d]\w*)|[<>=!]?="""
)
_WORDS = {"and", "or", "not", "in", "is", "True", "False", "None"}
_SPELLINGS = {word.lower(): word for word in _WORDS} | {"null": "None", "missing": "None"}
_HINT = "use comparisons, in (...), is None, and, or, not; quote text, and put odd names in `...`"


def rows_where(table: Table, condition: str) -> PTree:
    """A row with a missing value meets neither a comparison nor its negation."""
    names: list[str] = []

    def as_python(token: re.Match[str]) -> str:
        word = token["word"]
        if word and word not in table.columns and word.lower() in _SPELLINGS:
            return _SPELLINGS[word.lower()]
        if word is None and token["quoted"] is None:
            return "==" if token[0] == "=" else token[0]
        names.append(word or token["quoted"])  # which may be a keyword, such as `class`
        return f"_{len(names) - 1}"

    try:
        tree = ast.parse(_TOKEN.sub(as_python, condition).strip(), mode="eval")
        return _Reader([table[name] for name in names]).rows(tree.body, negated=False)
    except (SyntaxError, RecursionError):
        raise ValueError(f"cannot read the condition {condition!r}: {_HINT}") from None


class _Reader:
    def __init__(self, columns: list[Column]) -> None:
        self._columns = columns

    def rows(self, node: ast.expr, negated: bool) -> PTree:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self.rows(operand, not negated)
            case ast.BoolOp(joint, operands):
                trees = [self.rows(operand, negated) for operand in operands]
                return _join(trees, isinstance(joint, ast.And) != negated)
            case ast.Compare(first, comparisons, others):
                sides = [self._value(side) for side in (first, *others)]
                steps = zip(sides, comparisons, sides[1:], strict=False)
                return _join([_compare(*step, negated) for step in steps], not negated)
            case ast.Name() if self._value(node).coding.name == "boolean":
                return _compare(self._value(node), ast.Eq(), True, negated)
        raise SyntaxError

    def _value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return self._columns[int(node.id[1:])]
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise SyntaxError from None


def _join(trees: list[PTree], by_and: bool) -> PTree:
    return reduce(operator.and_ if by_and else operator.or_, trees)


def _compare(left: Any, comparison: ast.cmpop, right: Any, negated: bool) -> PTree:
    is_opposite = isinstance(comparison, ast.NotIn | ast.IsNot) != negated
    found = None
    if type(comparison) in _COMPARISONS and right is not None:
        found = _COMPARISONS[type(comparison)][negated](left, right)
    elif isinstance(left, Column) and isinstance(comparison, ast.In | ast.NotIn):
        found = left.isin(right if isinstance(right, tuple | list | set) else [right])
        found = left.present ^ found if is_opposite else found
    elif isinstance(left, Column) and isinstance(comparison, ast.Is | ast.IsNot) and right is None:
        found = left.present if is_opposite else ~left.present
    if not isinstance(found, PTree):
        raise SyntaxError
    return found
