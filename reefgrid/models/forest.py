"""Random forests: grown by scikit-learn, kept as plain arrays, and evaluated by our kernel."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from reefgrid.tiling.resources import current_resources
from reefgrid_kernels import forest
from reefgrid_kernels.jit import Array


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees' nodes, one tree after another. Children count from their tree's root.

    A cell goes left if its feature is at most the threshold. A leaf's children are -1.
    """

    sizes: Array
    left: Array
    right: Array
    feature: Array
    threshold: Array
    value: Array

    @classmethod
    def from_sklearn(cls, estimator: Any) -> "Forest":
        """From a regressor or two-class classifier that is one tree, or the mean of several."""
        trees = [each.tree_ for each in getattr(estimator, "estimators_", [estimator])]

        def joined(attribute: str) -> Array:
            return np.concatenate([getattr(tree, attribute) for tree in trees])

        values, thresholds = joined("value")[:, 0], joined("threshold")
        # scikit-learn compares float32 values with float64 thresholds, so these round down.
        nearest = thresholds.astype(np.float32)
        return cls(
            np.array([tree.node_count for tree in trees], np.int32),
            joined("children_left").astype(np.int32),
            joined("children_right").astype(np.int32),
            joined("feature").astype(np.int32),
            np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest),
            values[:, 1] / values.sum(axis=1) if hasattr(estimator, "classes_") else values[:, 0],
        )

    def check(self, n_predictors: int) -> None:
        """The kernel checks no bounds, so the arrays must be proven to be trees."""
        arrays = self.sizes, self.left, self.right, self.feature, self.threshold, self.value
        if (
            [each.dtype.name for each in arrays] != ["int32"] * 4 + ["float32", "float64"]
            or self.sizes.ndim != 1
            or self.sizes.min() < 1
            or any(each.shape != (self.sizes.sum(),) for each in arrays[1:])
            or not np.isfinite(self.value).all()
        ):
            raise ValueError("its trees' arrays do not fit together")
        splits, roots = self.left >= 0, np.repeat(self._roots, self.sizes)
        children = np.array([self.left, self.right])[:, splits]
        own_index = (np.arange(roots.size) - roots)[splits]
        if (
            (
                (children <= own_index) | (children >= np.repeat(self.sizes, self.sizes)[splits])
            ).any()
            or np.unique(children + roots[splits]).size != children.size
            or ((self.feature[splits] < 0) | (self.feature[splits] >= n_predictors)).any()
        ):
            raise ValueError("its trees point to nodes or predictors that they lack")

    @property
    def _roots(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @functools.cached_property
    def _passes(self) -> list[tuple[tuple[Array, Array, Array, Array, int], float, float]]:
        """The kernel's arguments, then the value of no votes and of each further vote.

        Leaves that differ by orders of magnitude get a second pass, for what the first rounded off.
        """
        splits, roots = self.left >= 0, np.repeat(self._roots, self.sizes)
        child_nodes = np.column_stack([self.left + roots, self.right + roots])[splits]
        tests = self.feature[splits].astype(np.int64), self.threshold[splits]
        # As fine a unit as lets all the trees' votes add up within 32 bits.
        most = min((2**32 - 1) // self.sizes.size, 2**31 - 1)
        remainder, passes = self.value[~splits], []
        small = np.quantile(np.abs(remainder[remainder != 0]), 0.05) if remainder.any() else 0
        for _ in range(2 if np.ptp(remainder) > 1000 * small else 1):
            low, unit = remainder.min(), (np.ptp(remainder) or 1.0) / most
            votes = np.rint((remainder - low) / unit)
            remainder = remainder - (low + votes * unit)
            codes = (np.cumsum(splits) - 1).astype(np.int32)
            codes[~splits] = ~votes.astype(np.int32)
            arguments = codes[self._roots], *tests, codes[child_nodes], int(self.sizes.max())
            passes.append((arguments, low, unit / self.sizes.size))
        return passes

    def predict(self, values: Array) -> Array:
        values = np.ascontiguousarray(values, np.float32)
        votes, total = np.empty(values.shape[1], np.uint32), np.zeros(values.shape[1])
        for arguments, low, per_vote in self._passes:
            forest.count_votes(values, *arguments, votes)
            total += low + per_vote * votes
        return total


def fit_forest(
    values: Array, response: Array, binary: bool, trees: int, min_leaf: int | None, seed: int
) -> Forest:
    """Each split tries as many predictors as in R's randomForest."""
    from sklearn import ensemble

    kind = ensemble.RandomForestClassifier if binary else ensemble.RandomForestRegressor
    estimator = kind(
        n_estimators=trees,
        max_features="sqrt" if binary else max(len(values) // 3, 1),
        min_samples_leaf=min_leaf or (1 if binary else 5),
        random_state=seed,
        # On a small table the threads would only queue for Python's lock.
        n_jobs=current_resources().workers if response.size > 1000 else 1,
    )
    return Forest.from_sklearn(estimator.fit(values.T, response))
