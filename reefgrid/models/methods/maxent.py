"""Maxent, with the features, penalties and cloglog output of R's maxnet 0.1.4."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError, TooFewError
from reefgrid.models.design import Design, Method, Parts, Settings, require, require_shapes
from reefgrid.models.methods.lasso import lasso_logit
from reefgrid_kernels import surfaces
from reefgrid_kernels.jit import Array

_KNOTS = 50
_BACKGROUND_WEIGHT = 100
# Numbers of presences, and the penalty's factor at each.
_FACTORS = {
    "l": ((10, 30, 100), (1, 0.2, 0.05)),
    "q": ((0, 10, 17, 30, 100), (1.3, 0.8, 0.5, 0.25, 0.05)),
    "p": ((0, 10, 17, 30, 100), (2.6, 1.6, 0.9, 0.55, 0.05)),
    "category": ((0, 10, 17), (0.65, 0.5, 0.25)),
}
# The features that are used for fewer than so many presences.
_USUAL_KINDS = {10: "l", 15: "lq", 80: "lqh", np.inf: "lqph"}


@dataclass(frozen=True, eq=False)
class Maxent:
    """A feature is the product of a pair of columns, held within its limits, less the lower one.

    The column after the last is all ones. `offset` holds the entropy and the normalising constant.
    """

    ranges: Array
    pairs: Array
    limits: Array
    weights: Array
    offset: float = 0.0
    entropy: float = 0.0

    def check(self, n_columns: int) -> None:
        count = self.weights.size
        require_shapes("int64", (self.pairs, (count, 2)))
        require_shapes(
            "float64",
            (self.ranges, (n_columns, 2)),
            (self.limits, (count, 2)),
            (self.weights, (count,)),
        )
        require(((self.pairs >= 0) & (self.pairs <= n_columns)).all())

    def take(self, features: Any) -> Maxent:
        return Maxent(
            self.ranges, self.pairs[features], self.limits[features], self.weights[features]
        )

    def link(self, values: Array) -> Array:
        out = np.empty((1, values.shape[1]))
        arrays = self.ranges, self.pairs, self.limits, self.weights
        surfaces.clamped_features(np.ascontiguousarray(values), *arrays, out)
        return out[0]

    def columns(self, values: Array) -> Array:
        links = [self.take([feature]).link(values) for feature in range(self.weights.size)]
        return np.reshape(links, (-1, values.shape[1]))

    def predict(self, values: Array) -> Array:
        return np.asarray(-np.expm1(-np.exp(np.minimum(self.link(values) + self.offset, 10))))


class _Candidates:
    """Products of columns first, and then each numeric column's rising and levelling hinges."""

    def __init__(self, values: Array, is_indicator: Array, kinds: str) -> None:
        ranges = np.column_stack([values.min(axis=1), values.max(axis=1)])
        varies = ranges[:, 0] < ranges[:, 1]
        ones = len(values)
        numeric = np.flatnonzero(varies & ~is_indicator)
        linear = np.flatnonzero(varies & (is_indicator | ("l" in kinds)))
        pairs: list[Any] = [(i, ones) for i in linear]
        pairs += [(i, i) for i in numeric if "q" in kinds]
        pairs += itertools.combinations(numeric, 2) if "p" in kinds else []
        self._values = np.vstack([values, np.ones(values.shape[1])])
        products = (self._values[i] * self._values[j] for i, j in pairs)
        limits = [(each.min(), each.max()) for each in products]
        self.n_products = len(pairs)
        self._knots = {
            i: np.linspace(ranges[i, 0], ranges[i, 1], _KNOTS) for i in numeric if "h" in kinds
        }
        self._bins = {i: np.searchsorted(x, values[i], "right") - 1 for i, x in self._knots.items()}
        for i, knots in self._knots.items():
            limits += [(a, knots[-1]) for a in knots[:-1]] + [(knots[0], b) for b in knots[1:]]
            pairs += [(i, ones)] * (2 * _KNOTS - 2)
        ends = np.array(limits, float).reshape(-1, 2)
        self.spans = np.diff(ends)[:, 0]
        self.is_hinge = np.arange(len(pairs)) >= self.n_products
        scales = 1 / np.where(self.is_hinge, self.spans, 1)
        self.features = Maxent(ranges, np.array(pairs, np.int64).reshape(-1, 2), ends, scales)

    def gradient(self, errors: Array) -> Array:
        """A hinge is the difference of two ramps, which are summed from knot to knot."""
        first, second = self.features.pairs[: self.n_products].T
        found = [(self._values * errors @ self._values.T)[first, second]]
        for i, knots in self._knots.items():
            counted, summed = (
                np.bincount(self._bins[i], each, _KNOTS)[::-1].cumsum()[::-1]
                for each in (errors, errors * (self._values[i] - knots[0]))
            )
            ramps = summed - (knots - knots[0]) * counted
            found += [ramps[:-1], ramps[0] - ramps[1:]]
        return np.asarray(np.concatenate(found) * self.features.weights)

    def penalties(self, presences: Array, is_indicator: Array, kinds: str) -> Array:
        count, features = presences.shape[1], self.features
        spreads = np.array(
            [features.take([at]).link(presences).std(ddof=1) for at in range(self.spans.size)]
        )
        richest = next((kind for kind in "pq" if kind in kinds), "l")
        of_numbers = np.interp(count, *_FACTORS[richest])
        of_categories = np.interp(count, *_FACTORS["category"])
        factors = np.where(is_indicator[features.pairs[:, 0]], of_categories, of_numbers)
        least = np.where(self.is_hinge, 0.5 * np.maximum(spreads, count**-0.5), spreads * factors)
        floor = np.maximum(0.001 * self.spans * features.weights, 1e-300)
        return np.maximum(least / count**0.5, floor)


def _kinds(design: Design, settings: Settings) -> str:
    count = design.response.sum()
    usual = next(kinds for limit, kinds in _USUAL_KINDS.items() if count < limit)
    kinds = str(settings.get("features", usual)).lower()
    if not kinds or set(kinds) - set("lqph"):
        message = "`features` must be some of the letters l, q, p and h"
        raise InputError(f"{message}, not '{kinds}'.", "features")
    return kinds


def _train(design: Design, settings: Settings) -> Maxent:
    presences, others = (design.values[:, design.response == each] for each in (1, 0))
    if (count := presences.shape[1]) < 2:
        raise TooFewError("Maxent needs at least 2 presences. Add surveys.", "response")
    known = set(map(bytes, np.ascontiguousarray(others.T)))
    is_new = [bytes(row) not in known for row in np.ascontiguousarray(presences.T)]
    values = np.ascontiguousarray(np.hstack([presences, others, presences[:, is_new]]))
    response = (np.arange(values.shape[1]) < count).astype(float)
    kinds = _kinds(design, settings)
    candidates = _Candidates(values, design.is_indicator, kinds)
    penalties = candidates.penalties(np.ascontiguousarray(presences), design.is_indicator, kinds)
    chosen, estimates = lasso_logit(
        lambda features: candidates.features.take(features).columns(values),
        candidates.gradient,
        count * settings.get("regularisation", 1.0) * penalties,
        response,
        np.where(response == 1, 1.0, _BACKGROUND_WEIGHT),
    )
    found = candidates.features.take(chosen)
    found = replace(found, weights=found.weights * estimates)
    links = found.link(values[:, count:])
    constant = -np.logaddexp.reduce(links)
    entropy = -float(np.exp(links + constant) @ (links + constant))
    return replace(found, offset=float(entropy + constant), entropy=entropy)


def _written(maxent: Maxent, feature: int, names: list[str]) -> tuple[str, float, float]:
    """A feature's term, its estimate, and the amount by which the feature is below the term."""
    i, j = maxent.pairs[feature]
    low, high = maxent.limits[feature]
    weight = maxent.weights[feature]
    if j < len(names):
        return f"{names[i]}^2" if i == j else f"{names[i]}:{names[j]}", weight, low
    if [low, high] == maxent.ranges[i].tolist():
        return names[i], weight, low
    return f"hinge({names[i]}, {low:.8g}, {high:.8g})", weight * (high - low), 0


def _describe(maxent: Maxent, design: Design, settings: Settings) -> Parts:
    names = [column.name for column in design.columns]
    written = [_written(maxent, feature, names) for feature in range(maxent.weights.size)]
    totals = {"intercept": maxent.offset - maxent.weights @ [low for *_, low in written]}
    for term, estimate, _ in sorted(written):
        totals[term] = totals.get(term, 0) + estimate
    table = {
        "term": list(totals),
        "estimate": list(totals.values()),
        "std_error": [np.nan] * len(totals),
    }
    return {"coefficients": table, "metrics": {"entropy": maxent.entropy}}


def _ranges(design: Design, settings: Settings) -> dict[str, Any]:
    return {"regularisation": (0.5, 8.0), "features": ["l", "lq", "lqp", "lqh", "lqph"]}


METHOD = Method(
    _train, ("suitability",), ("features", "regularisation"), _ranges, _describe, ("coefficients",)
)
