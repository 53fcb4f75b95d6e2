"""Moran's I and Geary's C."""

import logging
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse, special

from reefgrid.errors import InputError
from reefgrid.grid.units import parse_length
from reefgrid.models.model import Model
from reefgrid.spatial.place_tables import with_files
from reefgrid.statistics.observations import Observations
from reefgrid.tiling.operation import Table, is_rehearsing, operation, rehearsed

logger = logging.getLogger(__name__)

_COLUMNS = [
    "estimate",
    "expected",
    "variance",
    "z",
    "p_value",
    "variance_normal",
    "z_normal",
    "p_value_normal",
]


@operation
@rehearsed
def autocorrelation(
    points: Table,
    *,
    value: str | None = None,
    model: Model | None = None,
    neighbours: int | None = None,
    radius: float | str | None = None,
    weights: Literal["row_standardised", "binary"] = "row_standardised",
) -> Table:
    """A row each for Moran's I and Geary's C, with their tests. Computes at once.

    `z` is positive for clustering in both rows, and `p_value` is two-sided. They assume that the
    values could have fallen anywhere at random; the `_normal` columns assume normal values.

    Parameters
    ----------
    points
        A table with shapes. Lines and polygons count at their middles.
    value
        A column, or an expression.
    model
        In place of `value`, a model whose residuals on these rows to test.
    neighbours
        How many of the nearest points are each one's neighbours. By default 8.
    radius
        In place of `neighbours`, all other places within so many metres, or a length ("9 km").
    weights
        Whether each point's neighbours share a weight of 1, or each have 1.
    """
    if neighbours is not None and radius is not None:
        raise InputError("Give `neighbours` or `radius`, and not both.", "radius")
    metres = None if radius is None else parse_length(radius, "radius")
    found = Observations.of(points, value, model, "points")
    rows = np.zeros((2, len(_COLUMNS)))
    counts = (0, 0)
    if not is_rehearsing():
        links = _links(found, neighbours, metres)
        w = links
        if weights != "binary":
            w = sparse.diags_array(1 / links.sum(axis=1).clip(1)) @ links
        rows = _tests(w.tocoo(), found.values)
        counts = found.values.size, links.nnz
    table = pd.DataFrame(rows, columns=_COLUMNS).assign(n=counts[0], links=counts[1])
    table.insert(0, "statistic", ["moran_i", "geary_c"])
    return with_files(table, points, [model] if model else [])


def _links(found: Observations, neighbours: int | None, metres: float | None) -> Any:
    if metres is None:
        return found.nearest(min(8, found.values.size - 2) if neighbours is None else neighbours)
    links = found.within(metres, "radius", coincident=False)
    if not links.nnz:
        raise InputError(f"No two points are within {metres:g} m. Widen `radius`.", "radius")
    if alone := int((links.sum(axis=1) == 0).sum()):
        message = "%d points have no neighbour, and count only in the mean and variance."
        logger.warning(message, alone)
    return links


def _tests(w: Any, values: Any) -> Any:
    """Cliff and Ord's moments."""
    n, d = float(values.size), values - values.mean()
    s0 = w.sum()
    s1 = (w + w.T).power(2).sum() / 2
    s2 = ((w.sum(axis=0) + w.sum(axis=1)) ** 2).sum()
    kurtosis, mean_i = n * (d**4).sum() / (d @ d) ** 2, -1 / (n - 1)
    moran = n / s0 * (w.data @ (d[w.row] * d[w.col])) / (d @ d)
    moran_normal = (n * n * s1 - n * s2 + 3 * s0**2) / (s0**2 * (n * n - 1)) - mean_i**2
    moran_random = n * ((n * n - 3 * n + 3) * s1 - n * s2 + 3 * s0**2)
    moran_random -= kurtosis * ((n * n - n) * s1 - 2 * n * s2 + 6 * s0**2)
    moran_random = moran_random / ((n - 1) * (n - 2) * (n - 3) * s0**2) - mean_i**2
    geary = (n - 1) / (2 * s0) * (w.data @ (d[w.row] - d[w.col]) ** 2) / (d @ d)
    geary_normal = ((2 * s1 + s2) * (n - 1) - 4 * s0**2) / (2 * (n + 1) * s0**2)
    geary_random = (n - 1) * s1 * (n * n - 3 * n + 3 - (n - 1) * kurtosis)
    geary_random -= (n - 1) * s2 * (n * n + 3 * n - 6 - (n * n - n + 2) * kurtosis) / 4
    geary_random += s0**2 * (n * n - 3 - (n - 1) ** 2 * kurtosis)
    geary_random /= n * (n - 2) * (n - 3) * s0**2
    if not min(moran_random, geary_random, moran_normal) > 1e-12 / n:
        raise InputError(
            "Every point is a neighbour of every other, which leaves nothing to test. "
            "Lessen `radius`.",
            "radius",
        )

    def test(excess: float, variance: float) -> list[float]:
        z = excess / np.sqrt(variance)
        return [variance, z, 2 * special.ndtr(-abs(z))]

    moran_tests = test(moran - mean_i, moran_random) + test(moran - mean_i, moran_normal)
    geary_tests = test(1 - geary, geary_random) + test(1 - geary, geary_normal)
    return np.array([[moran, mean_i, *moran_tests], [geary, 1, *geary_tests]])
