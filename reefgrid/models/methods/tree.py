"""One decision tree, split by information gain, with its rules in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from reefgrid.models.design import Design, Method, Parts, Settings
from reefgrid.models.methods.forest import Forest
from reefgrid_kernels.jit import Array

# For each column that a rule tests, the value that it is above and the value that it is at most.
Bounds = dict[int, tuple[float, float]]


def _train(design: Design, settings: Settings) -> Forest:
    from sklearn import tree

    kind = tree.DecisionTreeClassifier if design.classes else tree.DecisionTreeRegressor
    grower = kind(
        criterion="entropy" if design.classes else "squared_error",
        max_depth=settings.get("max_depth", 4),
        min_samples_leaf=settings.get("min_leaf", 5),
        random_state=settings["seed"],
    )
    return Forest.from_sklearn(grower.fit(design.values.T, design.response))


def _leaves(tree: Forest, values: Array) -> Iterator[tuple[int, Bounds, Array]]:
    waiting: list[tuple[int, Bounds, Array]] = [(0, {}, np.arange(values.shape[1]))]
    while waiting:
        node, bounds, rows = waiting.pop()
        if tree.left[node] < 0:
            yield node, bounds, rows
            continue
        column = int(tree.feature[node])
        cut = float(tree.threshold[node])
        low, high = bounds.get(column, (-np.inf, np.inf))
        goes_left = values[column, rows] <= cut
        waiting.append((tree.right[node], bounds | {column: (cut, high)}, rows[~goes_left]))
        waiting.append((tree.left[node], bounds | {column: (low, cut)}, rows[goes_left]))


def _condition(name: str, is_indicator: bool, low: float, high: float) -> str:
    if is_indicator:
        return name if low > 0 else f"not {name}"
    if np.isinf(high):
        return f"{name} > {low:.6g}"
    if np.isinf(low):
        return f"{name} <= {high:.6g}"
    return f"{low:.6g} < {name} <= {high:.6g}"


def _describe(tree: Forest, design: Design, settings: Settings) -> Parts:
    rules, nodes, sizes = [], [], []
    for node, bounds, rows in _leaves(tree, design.values.astype(np.float32)):
        tested = ((design.columns[index], ends) for index, ends in bounds.items())
        conditions = [_condition(x.name, x.is_indicator, *ends) for x, ends in tested]
        rules.append(" and ".join(conditions) or "always")
        nodes.append(node)
        sizes.append(rows.size)
    found = tree.value[nodes]
    outcome = {"prediction": found}
    if design.classes:
        chances = np.column_stack([1 - found, found]) if design.is_binary else found
        labels = np.array(design.classes)[chances.argmax(axis=1)]
        outcome = {"prediction": labels, "probability": chances.max(axis=1)}
    return {"rules": {"rule": rules, **outcome, "rows": sizes}}


def _ranges(design: Design, settings: Settings) -> dict[str, Any]:
    return {"max_depth": (1, 12), "min_leaf": (1, 50)}


METHOD = Method(
    _train,
    ("probability", "suitability", "class", "value"),
    ("max_depth", "min_leaf"),
    _ranges,
    _describe,
    ("rules",),
)
