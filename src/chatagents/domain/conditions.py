"""Conditions on a call's arguments, such as `amount > 100 or currency != "EUR"`. They are read, never executed."""

import ast
import functools
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from chatagents.domain.text import straight_quotes

LONGEST = 300
_FIX = 'Compare arguments with values, like amount > 100 or currency != "EUR".'
_ORDER: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}
_WORDS = {"true": True, "false": False}
_SIGNS = {"≥": ">=", "≤": "<=", "≠": "!=", "=": "==", "$": "", "AND": "and", "OR": "or", "NOT": "not", "IN": "in"}
_SIGN = re.compile(r"""("[^"]*"|'[^']*')|[≥≤≠$]|(?<![<>=!])=(?!=)|\b(?:AND|OR|NOT|IN)\b""")


class _UndecidedError(Exception):
    pass


@functools.lru_cache(maxsize=1000)
def _tree(text: str) -> ast.expr:
    plain = _SIGN.sub(lambda found: found[1] or _SIGNS[found[0]], straight_quotes(text))
    return ast.parse(plain.strip(), mode="eval").body


def arguments_in(text: str) -> set[str]:
    """The arguments that a condition reads. Raises ValueError if it is not a condition."""
    try:
        if len(text) > LONGEST:
            raise ValueError
        return _read_by(_tree(text))
    except (SyntaxError, ValueError, RecursionError):
        raise ValueError(f"`{text[:LONGEST]}` is not a condition. {_FIX}") from None


def may_hold(text: str, arguments: Mapping[str, Any]) -> bool:
    """True unless it plainly does not hold: a missing or odd value, or another letter case, must not slip past."""
    try:
        return any(_holds(_tree(text), arguments, tidy) for tidy in (str, lambda word: word.strip().casefold()))
    except _UndecidedError:
        return True


def _read_by(node: ast.expr) -> set[str]:
    match node:
        case ast.BoolOp(values=parts):
            return set().union(*map(_read_by, parts))
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            return _read_by(inner)
        case ast.Compare(left=left, ops=[sign], comparators=[right]):
            value, is_list = _literal(right), isinstance(right, ast.List | ast.Tuple)
            fits = isinstance(sign, ast.In | ast.NotIn) if is_list else isinstance(sign, ast.Eq | ast.NotEq)
            if fits or (type(sign) in _ORDER and type(value) in (int, float)):
                return {_path(left)[0]}
    raise ValueError


def _path(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Attribute):
        return [*_path(node.value), node.attr]
    if isinstance(node, ast.Name):
        return [node.id]
    raise ValueError


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    if isinstance(node, ast.Name) and node.id in _WORDS:
        return _WORDS[node.id]
    if not isinstance(value := ast.literal_eval(node), str | int | float):
        raise ValueError
    return value


def _holds(node: ast.expr, arguments: Mapping[str, Any], tidy: Callable[[str], str]) -> bool:
    if isinstance(node, ast.BoolOp):
        return (all if isinstance(node.op, ast.And) else any)(_holds(part, arguments, tidy) for part in node.values)
    if isinstance(node, ast.UnaryOp):
        return not _holds(node.operand, arguments, tidy)
    assert isinstance(node, ast.Compare)
    given: Any = arguments
    for key in _path(node.left):
        if not isinstance(given, Mapping) or key not in given:
            raise _UndecidedError
        given = given[key]
    sign, wanted = node.ops[0], _literal(node.comparators[0])
    if type(sign) in _ORDER:
        return _ORDER[type(sign)](_number(given), wanted)
    equal = any(_equal(given, each, tidy) for each in (wanted if isinstance(wanted, list) else [wanted]))
    return equal == isinstance(sign, ast.Eq | ast.In)


def _equal(given: Any, wanted: Any, tidy: Callable[[str], str]) -> bool:
    if type(wanted) in (int, float):
        return bool(_number(given) == wanted)
    if type(given) is not type(wanted):
        raise _UndecidedError
    return bool(tidy(given) == tidy(wanted) if isinstance(wanted, str) else given == wanted)


def _number(given: Any) -> float:
    # As text, 1.000 may be a thousand, so only up to two decimals are taken.
    if isinstance(given, str) and re.fullmatch(r"-?\d{1,15}(\.\d\d?)?", given, re.ASCII):
        return float(given)
    if type(given) is int or (type(given) is float and math.isfinite(given)):
        return given
    raise _UndecidedError
