"""Reading a formula such as `present ~ depth + depth^2 + slope * C(zone)`. None of it is run."""

import functools
import re
from collections.abc import Collection
from typing import NamedTuple

from reefgrid.errors import InputError, suggest
from reefgrid.expressions import MAX_LENGTH, Expression

MOST_TERMS = 1000
SMOOTHS = ("gp", "t2")
_MOST_BRACKETS = 20
_TOKEN = re.compile(r"`[^`]*`|\"[^\"]*\"|'[^']*'|\*\*|.", re.DOTALL)
_CALL = re.compile(r"(\w*)\s*\((.*)\)", re.DOTALL)


class Atom(NamedTuple):
    """`kind` is column, category, expression, or a smooth's name. `names` are the columns used."""

    kind: str
    text: str
    names: tuple[str, ...]
    power: int = 1

    @property
    def label(self) -> str:
        return self.text if self.power == 1 else f"{self.text}^{self.power}"


Product = tuple[Atom, ...]


def plain(name: str) -> Product:
    return (Atom("column", name, (name,)),)


def split_response(formula: str) -> tuple[str | None, str]:
    if len(formula) > MAX_LENGTH:
        raise InputError(f"A formula may have at most {MAX_LENGTH} characters.", "formula")
    *left, right = _split(formula, "~")
    if len(left) > 1:
        raise _error(formula, "it has more than one ~.")
    return "".join(left) or None, right


def names_in(text: str) -> list[str]:
    """What would be columns in a term, where there is no table to say."""
    found = re.findall(r"`([^`]+)`|(?<![\w.])([^\W\d]\w*)\b(?!\s*\()", text)
    return [quoted or bare for quoted, bare in found if bare not in ("pi", "nodata")]


def parse(text: str, columns: Collection[str], depth: int = 0) -> list[Product]:
    """The terms, once each, in the order written."""
    terms: dict[frozenset[Atom], Product] = {}
    for piece in _pieces(text, "+", columns):
        crossed: list[Product] = []
        for side in _pieces(piece, "*", columns):
            groups = (_group(each, columns, depth) for each in _pieces(side, ":", columns))
            new = functools.reduce(_products, groups)
            crossed += [*new, *_products(crossed, new)]
        for term in filter(None, crossed):
            terms.setdefault(frozenset(term), term)
    return list(terms.values())


def _products(firsts: list[Product], seconds: list[Product]) -> list[Product]:
    if len(firsts) * len(seconds) > MOST_TERMS:
        raise InputError(f"A formula may have at most {MOST_TERMS} terms.", "formula")
    return [tuple(dict.fromkeys(a + b)) for a in firsts for b in seconds]


def _group(text: str, columns: Collection[str], depth: int) -> list[Product]:
    if text == "1":
        return [()]
    if text.strip("`") in columns:
        return [plain(text.strip("`"))]
    if text == "0" or len(_split(text, "-")) > 1:
        raise _error(text, "terms and the intercept cannot be taken away. Subtract inside I().")
    call = _CALL.fullmatch(text)
    if call and not call[1] and depth < _MOST_BRACKETS and len(_split(text, "^", "**")) == 1:
        return parse(call[2], columns, depth + 1)
    return [(_atom(text, columns),)]


def _atom(text: str, columns: Collection[str]) -> Atom:
    base, *powers = _pieces(text, "^", columns, "**")
    if powers:
        if len(powers) > 1 or not re.fullmatch("[1-9]", powers[0]) or base.startswith("("):
            raise _error(text, "a power is 1 to 9, of one column. Put other arithmetic inside I().")
        return _atom(base, columns)._replace(power=int(powers[0]))
    call = None if text.strip("`") in columns else _CALL.fullmatch(text)
    if not call:
        return plain(_column(text, columns))[0]
    function, inside = call[1], call[2].strip()
    if function in ("C", "factor"):
        name = _column(inside, columns)
        return Atom("category", name, (name,))
    if function in SMOOTHS:
        return _smooth(text, function, inside, columns)
    arithmetic = "".join("**" if token == "^" else token for token in _TOKEN.findall(text))
    expression = Expression(arithmetic.removeprefix("I"), columns, "formula")
    if not expression.names:
        raise _error(text, "a term must use a column.")
    return Atom("expression", expression.text, tuple(expression.names))


def _smooth(text: str, function: str, inside: str, columns: Collection[str]) -> Atom:
    arguments = [re.sub(r"^by\s*=\s*", "", each) for each in _split(inside, ",")]
    is_grouped = bool(re.search(r",\s*by\s*=", inside))
    counts = {("gp", False): 1, ("gp", True): 2, ("t2", False): 2}
    if len(arguments) != counts.get((function, is_grouped)):
        raise _error(text, "the smooths are gp(x), gp(x, by=group) and t2(x, y).")
    names = tuple(_column(each, columns) for each in arguments)
    separator = ", by=" if is_grouped else ", "
    return Atom(function, f"{function}({separator.join(names)})", names)


def _column(text: str, columns: Collection[str]) -> str:
    if (name := text.strip("`")) not in columns:
        raise _error(text, f"the table has no such column. {suggest(name, columns)}")
    return name


def _pieces(text: str, mark: str, columns: Collection[str], *others: str) -> list[str]:
    pieces = [text] if text in columns else _split(text, mark, *others)
    if not all(pieces):
        raise _error(text, "a term is missing.")
    return pieces


def _split(text: str, *marks: str) -> list[str]:
    """At the marks outside brackets and quotes."""
    pieces, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token == "(") - (token == ")")
        if depth == 0 and token in marks:
            pieces.append("")
        else:
            pieces[-1] += token
    if depth:
        raise _error(text, "its brackets do not pair.")
    return [piece.strip() for piece in pieces]


def _error(text: str, reason: str) -> InputError:
    return InputError(f"Cannot use '{text}' in a formula: {reason}", "formula")
