"""Arithmetic over named arrays. Python's parser reads the text, but Python never runs it."""

import ast
import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from reefgrid.errors import InputError, suggest

MAX_LENGTH = 10_000
MAX_DEPTH = 200

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    # numpy makes NaN ** 0 and 1 ** NaN equal 1, which would turn nodata into a value.
    ast.Pow: lambda base, exponent: _unless_missing(np.power(base, exponent), base, exponent),
}
_TESTS: dict[type, Callable[..., Any]] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.And: np.logical_and,
    ast.BitAnd: np.logical_and,
    ast.Or: np.logical_or,
    ast.BitOr: np.logical_or,
    ast.Not: np.logical_not,
    ast.Invert: np.logical_not,
}
_CONSTANTS = {"pi": np.pi, "nodata": np.nan}


def _is_text(values: Any) -> bool:
    return np.asarray(values).dtype.kind in "OU"


def _missing(values: Any) -> Any:
    return values != values  # True for NaN, among numbers and among text alike.


def _unless_missing(result: Any, *operands: Any) -> Any:
    missing = functools.reduce(np.logical_or, map(_missing, operands))
    return np.where(missing, np.float32(np.nan), result)


def _alike(*operands: Any) -> list[Any]:
    """Text as objects, among which NaN can stand for a gap."""
    return [np.asarray(x, object) if any(map(_is_text, operands)) else x for x in operands]


def _test(operator: ast.AST, *operands: Any) -> Any:
    if len({_is_text(operand) for operand in operands}) > 1:
        raise TypeError("text is compared with a number")
    comparable = [np.where(_missing(x), "", x) if _is_text(x) else x for x in operands]
    return _unless_missing(_TESTS[type(operator)](*comparable), *operands)


def _where(test: Any, yes: Any, no: Any) -> Any:
    return _unless_missing(np.where(test != 0, *_alike(yes, no)), test)


def _date_part(dates: Any, place: slice) -> Any:
    if not _is_text(dates):  # Dates that are only years.
        return np.where((dates >= 1000) & (dates < 10_000) & (place.start == 0), dates, np.nan)
    parts = {date: str(date)[place] for date in set(np.ravel(dates))}
    numbers = {date: float(part) if part.isdigit() else np.nan for date, part in parts.items()}
    return np.fromiter(map(numbers.get, np.ravel(dates)), float)


_FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    "abs": (1, np.abs),
    "sqrt": (1, np.sqrt),
    "exp": (1, np.exp),
    "log": (1, np.log),
    "log10": (1, np.log10),
    "sin": (1, np.sin),
    "cos": (1, np.cos),
    "tan": (1, np.tan),
    "atan": (1, np.arctan),
    "atan2": (2, np.arctan2),
    "hypot": (2, np.hypot),
    "radians": (1, np.radians),
    "degrees": (1, np.degrees),
    "floor": (1, np.floor),
    "ceil": (1, np.ceil),
    "round": (1, np.rint),
    "min": (2, np.minimum),
    "max": (2, np.maximum),
    "clip": (3, np.clip),
    "where": (3, _where),
    "year": (1, lambda dates: _date_part(dates, slice(0, 4))),
    "month": (1, lambda dates: _date_part(dates, slice(5, 7))),
    "isnodata": (1, lambda values: np.float32(1) * _missing(values)),
    "fill": (2, lambda values, other: np.where(_missing(values), *_alike(other, values))),
}


def _is_test(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return getattr(node.func, "id", None) == "isnodata"
    return isinstance(node, ast.Compare) or type(getattr(node, "op", None)) in _TESTS


def _operands(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp():
            return [node.left, node.right]
        case ast.UnaryOp():
            return [node.operand]
        case ast.BoolOp():
            return node.values
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.Call():
            return node.args
    return []


def _objection(node: ast.AST) -> str | None:
    """Why a node is not in the language, if it is not. Its operands are checked in their turn."""
    match node:
        case ast.Constant(value=str()) | ast.Name() | ast.UnaryOp() | ast.BoolOp():
            return None
        case ast.Constant(value=int() | float() as number) if number < 1e308:
            return None
        case ast.BinOp(op=ast.BitXor()):
            return "write powers with **, not ^."
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) if not all(map(_is_test, _operands(node))):
            return "& and | bind tighter than comparisons. Write 'and' or 'or'."
        case ast.BinOp() if type(node.op) in _ARITHMETIC | _TESTS:
            return None
        case ast.Compare() if all(type(operator) in _TESTS for operator in node.ops):
            return None
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            if name not in _FUNCTIONS:
                return f"there is no function '{name}'. {suggest(name, _FUNCTIONS)}"
            count, _ = _FUNCTIONS[name]
            return None if len(node.args) == count else f"{name}() takes {count} argument(s)."
    return (
        "only numbers, names, arithmetic, comparisons and these functions are "
        f"allowed: {', '.join(_FUNCTIONS)}."
    )


class Expression:
    """A checked expression over `available` names. Nodata in an operand gives nodata.

    If it `settles_gaps`, as SQL does, `true or nodata` is true and `false and nodata` is false.
    """

    def __init__(
        self,
        text: str,
        available: Iterable[str],
        argument: str = "expression",
        settles_gaps: bool = False,
    ) -> None:
        self.text, self._argument, self._settles_gaps = text, argument, settles_gaps
        self._available = list(available)
        # The parser turns the µ of a name into a Greek letter.
        self._spellings = {unicodedata.normalize("NFKC", str(x)): x for x in self._available}
        self._quoted: dict[str, str] = {}
        self.names: list[str] = []
        self.depth = 0
        if len(text) > MAX_LENGTH:
            raise InputError(f"An expression may have at most {MAX_LENGTH} characters.", argument)
        source = re.sub(r"`([^`]+)`", self._quote, text)
        try:
            self._tree = ast.parse(f"({source}\n)", mode="eval").body
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise self._error(
                "it is not valid. Check its brackets and operators; equality is ==, and a name "
                "with spaces goes between `backticks`."
            ) from None
        self._check(self._tree, depth=0)

    @property
    def is_test(self) -> bool:
        """Whether the result can only be 0, 1 or nodata."""
        return _is_test(self._tree)

    def texts_compared_with(self, name: str) -> list[str]:
        texts = []
        for node in ast.walk(self._tree):
            sides = _operands(node) if isinstance(node, ast.Compare) else []
            if any(isinstance(side, ast.Name) and side.id == name for side in sides):
                constants = (side.value for side in sides if isinstance(side, ast.Constant))
                texts += [value for value in constants if isinstance(value, str)]
        return texts

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """The result, with NaN wherever it is not finite."""
        try:
            with np.errstate(all="ignore"):
                result = self._evaluate(self._tree, values)
                if _is_text(result):
                    return np.asarray(result, object)
                return np.where(np.isfinite(result), result, np.float32(np.nan))
        except TypeError:
            raise self._error("it uses text as a number, or a number as text or a date.") from None

    def _quote(self, match: re.Match[str]) -> str:
        stand_in = f"quoted_name_{len(self._quoted)}_"
        self._quoted[stand_in] = match[1]
        return stand_in

    def _error(self, reason: str) -> InputError:
        return InputError(f"Cannot use the expression '{self.text}': {reason}", self._argument)

    def _check(self, node: ast.AST, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(f"it nests more than {MAX_DEPTH} deep. Split it into steps.")
        self.depth = max(self.depth, depth)
        if reason := _objection(node):
            raise self._error(reason)
        if isinstance(node, ast.Name):
            self._resolve(node)
        for operand in _operands(node):
            self._check(operand, depth + 1)

    def _resolve(self, node: ast.Name) -> None:
        """Give a name back its own spelling, and note that it is used."""
        node.id = self._quoted.get(node.id) or self._spellings.get(node.id, node.id)
        if node.id in self._available:
            if node.id not in self.names:
                self.names.append(node.id)
        elif node.id not in _CONSTANTS:
            raise self._error(f"'{node.id}' is unknown. {suggest(node.id, self._available)}")

    def _logic(self, operator: ast.AST, *operands: Any) -> Any:
        result = _test(operator, *operands)
        if self._settles_gaps and len(operands) == 2:
            decisive = isinstance(operator, ast.Or | ast.BitOr)
            for operand in operands:
                decides = ~np.asarray(_missing(operand)) & ((operand != 0) == decisive)
                result = np.where(decides, decisive, result)
        return result

    def _evaluate(self, node: Any, values: Mapping[str, Any]) -> Any:
        operands = [self._evaluate(operand, values) for operand in _operands(node)]
        match node:
            case ast.Constant(value=str()):
                return node.value
            case ast.Constant():
                return float(node.value)  # type: ignore[arg-type]
            case ast.Name():
                return values[node.id] if node.id in self.names else _CONSTANTS[node.id]
            case ast.Call(func=ast.Name(id=name)):
                result = _FUNCTIONS[name][1](*operands)
            case ast.BoolOp():
                result = functools.reduce(functools.partial(self._logic, node.op), operands)
            case ast.Compare():
                result = functools.reduce(
                    np.multiply, map(_test, node.ops, operands, operands[1:], strict=False)
                )
            case _ if type(node.op) in _TESTS:
                result = self._logic(node.op, *operands)
            case _:
                result = _ARITHMETIC[type(node.op)](*operands)
        # A Python float takes its operand's precision, so a float32 0.1 is not above 0.1.
        return float(result) if np.ndim(result) == 0 and not _is_text(result) else result
