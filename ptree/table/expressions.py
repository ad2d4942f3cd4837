"""Conditions written as text, such as `40 <= red < 60 and cover in ("crop", "forest")`.

A condition is rewritten as a Python expression and parsed with `ast`. It is never executed: its
syntax tree is translated into comparisons of columns.
"""

import ast
import operator
import re
from collections.abc import Container, Mapping
from functools import reduce
from typing import Any

from ptree.table.column import Column
from ptree.table.names import resolve_name
from ptree.tree._ptree import PTree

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
    r"""
      '(?:\\.|[^'])*' | "(?:\\.|[^"])*"  # text, which is left as it is
    | `(?P<quoted>[^`]*)`                # a column's name in backticks
    | (?<![\w.])(?P<word>[^\W\d]\w*)     # a name or a keyword, but not the e of 1e-3
    | [<>=!]?=                           # an operator, so that a lone = can be told apart
    """,
    re.VERBOSE,
)
_KEYWORDS = {"and", "or", "not", "in", "is", "True", "False", "None"}
_SPELLINGS = {word.lower(): word for word in _KEYWORDS} | {"null": "None", "missing": "None"}
_HINT = "use comparisons, in (...), is None, and, or, not; quote text, and put odd names in `...`"


def rows_where(columns: Mapping[str, Column], condition: str) -> PTree:
    """Return the rows that meet a condition on these columns.

    As in SQL, `not x > 15` is `x <= 15`, and so leaves out the rows in which x is missing.
    """
    expression, names = _as_python(condition, columns)
    try:
        parsed = ast.parse(expression, mode="eval")
        named_columns = [columns[resolve_name(columns, name)] for name in names]
        return _Evaluator(named_columns).rows(parsed.body, negated=False)
    except (SyntaxError, RecursionError):
        raise ValueError(f"cannot read the condition {condition!r}: {_HINT}") from None


def names_in(condition: str) -> list[str]:
    """Return the names of the columns that a condition uses."""
    return _as_python(condition, ())[1]


def _as_python(condition: str, columns: Container[str]) -> tuple[str, list[str]]:
    """Rewrite a condition as a Python expression, and list the names that it has in order."""
    names: list[str] = []

    def as_python(token: re.Match[str]) -> str:
        word = token["word"]
        if word and word not in columns and word.lower() in _SPELLINGS:
            return _SPELLINGS[word.lower()]
        if word is None and token["quoted"] is None:
            return "==" if token[0] == "=" else token[0]
        # A name becomes _0, _1 and so on, because it may be a Python keyword, such as `class`.
        names.append(word or token["quoted"])
        return f"_{len(names) - 1}"

    return _TOKEN.sub(as_python, condition).strip(), names


class _Evaluator:
    """Translates a parsed condition into a tree of rows, or raises SyntaxError.

    A `not` is pushed down to the comparisons by De Morgan's laws. Complementing a tree instead
    would select the rows with missing values.
    """

    def __init__(self, columns: list[Column]) -> None:
        self._columns = columns

    def rows(self, node: ast.expr, negated: bool) -> PTree:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self.rows(operand, not negated)
            case ast.BoolOp(connective, operands):
                trees = [self.rows(operand, negated) for operand in operands]
                return _join(trees, isinstance(connective, ast.And) != negated)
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


def _join(trees: list[PTree], with_and: bool) -> PTree:
    return reduce(operator.and_ if with_and else operator.or_, trees)


def _compare(left: Any, comparison: ast.cmpop, right: Any, negated: bool) -> PTree:
    is_opposite = isinstance(comparison, ast.NotIn | ast.IsNot) != negated
    rows = None
    if type(comparison) in _COMPARISONS and right is not None:
        rows = _COMPARISONS[type(comparison)][negated](left, right)
    elif isinstance(left, Column) and isinstance(comparison, ast.In | ast.NotIn):
        rows = left.isin(right if isinstance(right, tuple | list | set) else [right])
        rows = left.present ^ rows if is_opposite else rows
    elif isinstance(left, Column) and isinstance(comparison, ast.Is | ast.IsNot) and right is None:
        rows = left.present if is_opposite else ~left.present
    if not isinstance(rows, PTree):
        raise SyntaxError
    return rows
