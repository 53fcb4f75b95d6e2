"""Random forests: grown by scikit-learn, kept as plain arrays, and evaluated by our kernel."""

import functools
import importlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reefgrid.models.design import Design, Method, Settings
from reefgrid.tiling.budget import require_memory
from reefgrid.tiling.resources import current_resources
from reefgrid_kernels import forest
from reefgrid_kernels.jit import Array

# For each node: as scikit-learn grows it and as it is converted; then packed for the kernel too.
_BYTES_TO_GROW, _BYTES_TO_KEEP = 140, 45


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees' nodes, one tree after another. Children count from their tree's root.

    A cell goes left if its feature is at most the threshold. A leaf's children are -1. With
    more than two classes, `value` is (node, class).
    """

    sizes: Array
    left: Array
    right: Array
    feature: Array
    threshold: Array
    value: Array

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Forest:
        """From a regressor or classifier that is one tree, or the mean of several."""
        trees = [each.tree_ for each in getattr(estimator, "estimators_", [estimator])]

        def joined(attribute: str) -> Array:
            return np.concatenate([getattr(tree, attribute) for tree in trees])

        values = joined("value")[:, 0]
        thresholds = joined("threshold")
        if hasattr(estimator, "classes_"):
            values = values / values.sum(axis=1, keepdims=True)
        # scikit-learn compares float32 values with float64 thresholds, so these round down.
        nearest = thresholds.astype(np.float32)
        return cls(
            np.array([tree.node_count for tree in trees], np.int32),
            joined("children_left").astype(np.int32),
            joined("children_right").astype(np.int32),
            joined("feature").astype(np.int32),
            np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest),
            values if values.shape[1] > 2 else np.ascontiguousarray(values[:, -1]),
        )

    def check(self, n_columns: int) -> None:
        """The kernel checks no bounds, so the arrays must be proven to be trees."""
        arrays = self.sizes, self.left, self.right, self.feature, self.threshold, self.value
        if (
            [each.dtype.name for each in arrays] != ["int32"] * 4 + ["float32", "float64"]
            or self.sizes.ndim != 1
            or self.sizes.min() < 1
            or any(each.shape != (self.sizes.sum(),) for each in arrays[1:-1])
            or self.value.shape[:1] != self.left.shape
            or self.value.ndim > 2
            or not np.isfinite(self.value).all()
        ):
            raise ValueError("its trees' arrays do not fit together")
        splits = self.left >= 0
        roots = np.repeat(self._roots, self.sizes)
        children = np.array([self.left, self.right])[:, splits]
        own_index = (np.arange(roots.size) - roots)[splits]
        tree_sizes = np.repeat(self.sizes, self.sizes)[splits]
        features = self.feature[splits]
        lead_onward = ((own_index < children) & (children < tree_sizes)).all()
        have_one_parent = np.unique(children + roots[splits]).size == children.size
        are_columns = ((features >= 0) & (features < n_columns)).all()
        if not (lead_onward and have_one_parent and are_columns):
            raise ValueError("its trees point to nodes or predictors that they lack")

    @property
    def _roots(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def _ballot(self, outputs: Array, passes: int) -> _Ballot:
        """For the leaves' (output, leaf) values.

        A second pass counts what the first rounded off.
        """
        splits = self.left >= 0
        roots = np.repeat(self._roots, self.sizes)
        child_nodes = np.column_stack([self.left + roots, self.right + roots])[splits]
        # As fine a unit as lets all the trees' votes add up within 32 bits.
        most = min((2**32 - 1) // self.sizes.size, 2**31 - 1)
        lows, units, votes = [], [], []
        for _ in range(passes):
            lows.append(outputs.min())
            units.append((np.ptp(outputs) or 1.0) / most)
            votes.append(np.rint((outputs - lows[-1]) / units[-1]))
            outputs = outputs - (lows[-1] + votes[-1] * units[-1])
        # The kernel skips code 0, so the table's first column is a spare.
        table = np.pad(np.concatenate(votes).astype(np.int32), [(0, 0), (1, 0)])
        codes = (np.cumsum(splits) - 1).astype(np.int32)
        codes[~splits] = ~(table[0, 1:] if len(table) == 1 else np.arange(1, table.shape[1]))
        thresholds, starts, ranks = _ranked(self.feature[splits], self.threshold[splits])
        nodes = np.column_stack([ranks, codes[child_nodes]])
        arguments = thresholds, starts, codes[self._roots], nodes, int(self.sizes.max())
        return _Ballot(arguments, table, sum(lows), np.array(units) / self.sizes.size)

    @functools.cached_property
    def _exact_ballot(self) -> _Ballot:
        leaves = np.atleast_2d(self.value[self.left < 0].T)
        small = np.quantile(np.abs(leaves[leaves != 0]), 0.05) if leaves.any() else 0
        is_skewed = len(leaves) == 1 and np.ptp(leaves) > 1000 * small
        return self._ballot(leaves, passes=2 if is_skewed else 1)

    @functools.cached_property
    def _quick_ballot(self) -> _Ballot:
        return self._ballot(self.value[None, self.left < 0], passes=1)

    @functools.cached_property
    def _range(self) -> tuple[float, float]:
        return self.value.min(), self.value.max()

    def predict(self, values: Array) -> Array:
        """The trees' mean, which keeps small leaves exact among large ones."""
        means = self._exact_ballot.tally(values)
        means.clip(*self._range, out=means)  # Rounding must not give a probability over 1.
        return means if self.value.ndim == 2 else means[0]

    def total(self, values: Array) -> Array:
        return np.asarray(self._quick_ballot.tally(values)[0] * self.sizes.size)


def _ranked(features: Array, thresholds: Array) -> tuple[Array, Array, Array]:
    """Each feature's distinct thresholds and a spare, where those start, and each split's place."""
    parts, starts, ranks = [], [0], np.empty(features.size, np.int32)
    for feature in range(features.max(initial=0) + 1):
        splits = np.flatnonzero(features == feature)
        distinct, places = np.unique(thresholds[splits], return_inverse=True)
        ranks[splits] = starts[-1] + places
        parts.append(np.append(distinct, np.float32(np.nan)))
        starts.append(starts[-1] + parts[-1].size)
    return np.concatenate(parts), np.array(starts), ranks


class _Ballot(NamedTuple):
    """The kernel's arguments, then the value of no votes and of a vote in each pass."""

    trees: tuple[Array, Array, Array, Array, int]
    table: Array
    low: float
    units: Array

    def tally(self, values: Array) -> Array:
        votes = np.empty((len(self.table), values.shape[1]), np.uint32)
        forest.count_votes(np.ascontiguousarray(values, np.float32), *self.trees, self.table, votes)
        first, *others = np.split(votes, self.units.size)
        means = first * self.units[0]
        means += self.low + sum(unit * x for unit, x in zip(self.units[1:], others, strict=True))
        return np.asarray(means)


def growth(design: Design, settings: Settings) -> dict[str, Any]:
    """By default as R's randomForest grows them, which is otherwise for a regression."""
    classifies = bool(design.classes) and not settings.get("regression")
    n_columns = len(design.values)
    tries = settings.get("split_predictors", int(n_columns**0.5) if classifies else n_columns // 3)
    return {
        "n_estimators": settings.get("trees", 500),
        "max_features": min(max(tries, 1), n_columns),
        "min_samples_leaf": settings.get("min_leaf", 1 if classifies else 5),
        "max_depth": settings.get("max_depth"),
        "random_state": settings["seed"],
    }


def require_room(design: Design, settings: Settings, forests: int) -> None:
    importlib.import_module("sklearn.ensemble")  # So that its own memory is counted.
    options = growth(design, settings)
    # Each distinct row of a tree's sample may get a leaf, and so a split.
    leaf = 3 if design.classes and options["min_samples_leaf"] == 1 else options["min_samples_leaf"]
    nodes = min(1.3 * design.response.size / leaf, 2.0 ** min((options["max_depth"] or 99) + 1, 99))
    growing = min(current_resources().workers, forests)
    each = (_BYTES_TO_GROW * growing + _BYTES_TO_KEEP * forests) * max(len(design.classes) / 4, 1)
    needed = int(options["n_estimators"] * nodes * each)
    require_memory("The forest", needed, "or lower `trees` or raise `min_leaf`")


def _train(design: Design, settings: Settings) -> Forest:
    from sklearn import ensemble

    classifies = len(design.classes) > 2 or (design.is_binary and not settings.get("regression"))
    kind = ensemble.RandomForestClassifier if classifies else ensemble.RandomForestRegressor
    # On a small table the threads would only queue for Python's lock.
    workers = current_resources().workers if design.response.size > 1000 else 1
    estimator = kind(**growth(design, settings), n_jobs=workers)
    return Forest.from_sklearn(estimator.fit(design.values.T, design.response))


def _ranges(design: Design, settings: Settings) -> dict[str, Any]:
    """More trees only steady a forest, so their number is not searched."""
    return {"split_predictors": (1, len(design.values)), "min_leaf": (1, 30), "max_depth": (2, 30)}


METHOD = Method(
    _train,
    ("probability", "suitability", "class", "value"),
    ("trees", "min_leaf", "max_depth", "split_predictors", "regression"),
    _ranges,
)
