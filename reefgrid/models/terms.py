"""From a model's predictors to the columns that its method sees."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from reefgrid.expressions import Expression
from reefgrid.models.formula import SMOOTHS, Atom, Product
from reefgrid.models.predictors import Predictor
from reefgrid.models.transforms import Transform
from reefgrid_kernels.jit import Array

# Each predictor's finite values. A category is the position of its level.
Values = Mapping[str, Array]


@dataclass(frozen=True)
class Factor:
    """`kind` is column, expression, angle, category, or a smooth's name."""

    kind: str
    text: str
    names: tuple[str, ...]
    power: int = 1
    levels: tuple[str, ...] = ()
    transform: Transform | None = None

    @classmethod
    def of(cls, atom: Atom, predictors: Mapping[str, Predictor]) -> Factor:
        first = predictors[atom.names[0]]
        if atom.kind in ("column", "category") and first.levels:
            return cls("category", atom.text, atom.names, levels=first.levels)
        if atom.kind == "column" and first.is_angle and atom.power == 1:
            return cls("angle", atom.text, atom.names)
        return cls(*atom, levels=predictors[atom.names[-1]].levels)

    @property
    def name(self) -> str:
        text = f"I{self.text}" if self.kind == "expression" and self.text[0] == "(" else self.text
        return text if self.power == 1 else f"{text}^{self.power}"

    @property
    def labels(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.text}[{level}]" for level in self.levels]
        if self.kind in SMOOTHS:
            return list(self.names)
        if self.kind == "angle":
            return [f"sin({self.text})", f"cos({self.text})"]
        return [self.name]

    @functools.cached_property
    def _expression(self) -> Expression:
        return Expression(self.text, self.names, "formula")

    def base(self, values: Values) -> Array:
        if self.kind != "expression":
            return values[self.text]
        return np.asarray(self._expression.evaluate({x: values[x] for x in self.names}), float)

    def columns(self, values: Values) -> list[Array]:
        if self.kind in SMOOTHS:
            return [values[name] for name in self.names]
        base = self.base(values)
        if self.kind == "category":
            return [base == level for level in range(len(self.levels))]
        if self.kind == "angle":
            return [wave(np.radians(base, dtype=float)) for wave in (np.sin, np.cos)]
        base = self.transform(base) if self.transform else base
        return [base if self.power == 1 else np.asarray(base, float) ** self.power]


@dataclass(frozen=True)
class Term:
    factors: tuple[Factor, ...]

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors)

    @property
    def names(self) -> list[str]:
        return [name for factor in self.factors for name in factor.names]

    @property
    def is_smooth(self) -> bool:
        return any(factor.kind in SMOOTHS for factor in self.factors)

    def rests_on(self, other: Term) -> bool:
        """As a product rests on its factors, and a square on its column."""
        powers = {factor.text: factor.power for factor in self.factors}
        return self != other and all(x.power <= powers.get(x.text, 0) for x in other.factors)


class Column(NamedTuple):
    """A linear model leaves out each `is_reference` column, which the others imply."""

    name: str
    term: Term
    is_indicator: bool
    is_reference: bool


def terms_of(
    products: Sequence[Product],
    predictors: Sequence[Predictor],
    values: Values,
    transform: str | None,
) -> tuple[Term, ...]:
    by_name = {predictor.name: predictor for predictor in predictors}

    @functools.cache
    def factor(atom: Atom) -> Factor:
        plain = Factor.of(atom, by_name)
        if transform in (None, "none") or plain.kind not in ("column", "expression"):
            return plain
        base = plain.base(values)
        return replace(plain, transform=Transform.learn(base[np.isfinite(base)], str(transform)))

    return tuple(dict.fromkeys(Term(tuple(map(factor, product))) for product in products))


def describe_columns(terms: Sequence[Term]) -> list[Column]:
    """As in R, a first level is the reference if the rest of its term is in the model."""
    present = {frozenset(), *(frozenset(term.factors) for term in terms)}
    columns = []
    for term in terms:
        factors = term.factors
        is_indicator = all(factor.kind == "category" for factor in factors)
        contrasted = [x.kind == "category" and frozenset(factors) - {x} in present for x in factors]
        for parts in itertools.product(*(enumerate(factor.labels) for factor in factors)):
            places, labels = zip(*parts, strict=True)
            is_reference = any(x and at == 0 for x, at in zip(contrasted, places, strict=True))
            columns.append(Column(":".join(labels), term, is_indicator, is_reference))
    return columns


def design_matrix(terms: Sequence[Term], values: Values) -> Array:
    """(column, row) values. They stay float32 where that loses nothing."""

    def rows() -> Iterator[Array]:
        for term in terms:
            for first, *others in itertools.product(*(x.columns(values) for x in term.factors)):
                yield functools.reduce(functools.partial(np.multiply, dtype=float), others, first)

    found = list(rows())
    if not found:
        return np.empty((0, len(next(iter(values.values())))))
    return np.array(found, np.result_type(np.float32, *{row.dtype for row in found}))
