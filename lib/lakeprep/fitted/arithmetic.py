"""The expressions of `derive`. They are parsed, never evaluated as code or pasted into SQL."""

import ast
import math
import re
from functools import lru_cache
from typing import NamedTuple

from lakeprep.errors import suggest_name

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_FUNCTIONS = ("abs", "sqrt", "log", "log1p", "exp")
FUNCTION_NAMES = frozenset([*_OPERATORS.values(), *_FUNCTIONS])  # as in NumPy


class Call(NamedTuple):
    function: str
    arguments: tuple["Node", ...]


Node = str | float | Call  # a column, a constant or a call


@lru_cache(maxsize=4096)
def parse_expression(expression: str) -> Node:
    """Raise ValueError unless `expression` is arithmetic. Backticks quote a name that is not an identifier."""
    source = re.sub(r"`((?:[^`]|``)+)`", lambda match: repr(match[1].replace("``", "`")), expression)
    if re.search("['\"]", re.sub(r"`[^`]*`", "", expression)):
        raise ValueError("string literals are not allowed in an expression. Quote column names with `backticks`")
    try:
        tree = _convert_node(ast.parse(source.strip(), mode="eval").body)
    except SyntaxError:
        raise ValueError(f'"{expression}" is not arithmetic. Put a name with spaces in `backticks`') from None
    except (RecursionError, MemoryError, OverflowError):
        raise ValueError("the expression is nested too deeply, or a number in it overflows") from None
    if not find_columns(tree):
        raise ValueError(f'"{expression}" uses no column')
    return tree


def _convert_node(node: ast.expr) -> Node:
    match node:
        case ast.Name(id=name) | ast.Constant(value=str(name)):
            return name
        case ast.Constant(value=int(number) | float(number)) if math.isfinite(number):
            return float(number)
        case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
            return Call(_OPERATORS[type(operator)], (_convert_node(operand),))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return Call(_OPERATORS[type(op)], (_convert_node(left), _convert_node(right)))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
            if name not in _FUNCTIONS:
                raise ValueError(f'there is no function "{name}". {suggest_name(name, _FUNCTIONS)}')
            return Call(name, (_convert_node(argument),))
    raise ValueError(f'"{ast.unparse(node)}" is not allowed. Use + - * / **, comparisons and {", ".join(_FUNCTIONS)}')


def find_columns(node: Node) -> list[str]:
    if isinstance(node, Call):
        return list(dict.fromkeys(name for argument in node.arguments for name in find_columns(argument)))
    return [node] if isinstance(node, str) else []
