"""k-means of standardised predictors, with the curve from which to choose k."""

import functools
from dataclasses import dataclass

import numpy as np
import threadpoolctl

from reefgrid.errors import InputError
from reefgrid.models.design import Design, Method, Parts, Settings, require_shapes
from reefgrid.models.methods.network import Network
from reefgrid.models.problem import in_parallel
from reefgrid_kernels.jit import Array

_LONGEST_CURVE = 15
# The curve needs only its shape, which a sample has.
_CURVE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Clusters:
    """`means` is (cluster, column), standardised. `curve` is the sum of squares for k from 1."""

    centres: Array
    scales: Array
    means: Array
    curve: Array

    @property
    def _nearness(self) -> Network:
        weights = np.column_stack([-(self.means**2).sum(axis=1), 2 * self.means])
        return Network(self.centres, self.scales, (weights,), "identity")

    def check(self, n_columns: int) -> None:
        require_shapes("float64", (self.means, (len(self.means), n_columns)))
        self._nearness.check(n_columns)

    def predict(self, values: Array) -> Array:
        """Scores, of which the nearest cluster's is the highest."""
        return self._nearness.links(values)


def cluster(rows: Array, count: int, seed: int) -> tuple[Array, Array, float]:
    """The means, each row's cluster, and the sum of squares. The largest cluster is first."""
    from sklearn.cluster import KMeans

    with threadpoolctl.threadpool_limits(1, "openmp"):  # Its sums follow the threads' order.
        found = KMeans(count, n_init=10, random_state=seed).fit(rows)
    order = np.argsort(-np.bincount(found.labels_, minlength=count), kind="stable")
    return found.cluster_centers_[order], np.argsort(order)[found.labels_], found.inertia_


def _elbow(curve: Array) -> int:
    """The k whose point lies farthest below the line between the curve's ends."""
    return max(int(np.argmax(np.linspace(curve[0], curve[-1], curve.size) - curve)) + 1, 2)


def _train(design: Design, settings: Settings) -> Clusters:
    seed = settings["seed"]
    count = settings.get("clusters")
    rows = some = design.standardised()
    if len(rows) > _CURVE_ROWS:
        some = np.random.default_rng(seed).permutation(rows)[:_CURVE_ROWS]
    if (distinct := len(np.unique(some, axis=0))) < (count or 2):
        message = f"There are only {distinct} different rows."
        raise InputError(f"{message} Ask for fewer `clusters`, or add rows.", "clusters")
    counts = range(1, min(max(_LONGEST_CURVE, count or 0), distinct) + 1)
    trials = in_parallel(functools.partial(cluster, some, k, seed) for k in counts)
    curve = np.array([squares for *_, squares in trials]) * len(rows) / len(some)
    return Clusters(*design.standardising(), cluster(rows, count or _elbow(curve), seed)[0], curve)


def _describe(clusters: Clusters, design: Design, settings: Settings) -> Parts:
    counts = np.arange(1, clusters.curve.size + 1)
    found = len(clusters.means)
    sizes = np.bincount(clusters.predict(design.values).argmax(axis=0), minlength=found)
    means = (clusters.means * clusters.scales + clusters.centres).T
    by_column = {column.name: mean for column, mean in zip(design.columns, means, strict=True)}
    return {
        "elbow": {
            "clusters": counts,
            "within_sum_of_squares": clusters.curve,
            "chosen": counts == found,
        },
        "centres": {"cluster": np.arange(1, found + 1), "rows": sizes, **by_column},
    }


METHOD = Method(_train, ("cluster",), ("clusters",), describe=_describe, parts=("elbow", "centres"))
