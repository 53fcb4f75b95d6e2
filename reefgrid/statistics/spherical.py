"""The spherical model of a semivariogram."""

import logging
import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from reefgrid.errors import InputError
from reefgrid.io.tables.columns import as_table, numeric_column
from reefgrid.spatial.place_tables import with_files
from reefgrid.tiling.operation import Table, operation, rehearsed
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

# How many times the last bin's distance the range may be.
_LONGEST_RANGE = 20


@operation
@rehearsed
def spherical_fit(variogram: Table) -> Table:
    """One row with the spherical model of least squares, every bin counting alike.

    It has the `nugget`, `partial_sill`, `sill`, `range_m` and `sum_of_squares`. Beyond the range,
    places are no more alike than any others.

    Parameters
    ----------
    variogram
        From `variogram`, with three or more bins.
    """
    table = as_table(variogram, "variogram")
    distances = numeric_column(table, "distance_m", "variogram")
    observed = numeric_column(table, "semivariance", "variogram")
    if (distances > 0).sum() < 3 or not np.isfinite(distances + observed).all():
        raise InputError(
            "A fit needs three or more bins with values. Lessen the variogram's `width`.",
            "variogram",
        )
    nugget, partial, reach, squares = _least_squares(distances, observed)
    if reach > distances.max():
        logger.warning(
            "The variogram is still rising at its cutoff, so its range and sill are extrapolated."
        )
    row = {
        "nugget": nugget,
        "partial_sill": partial,
        "sill": nugget + partial,
        "range_m": reach,
        "sum_of_squares": squares,
    }
    return with_files(pd.DataFrame([row]), table, [])


def _least_squares(distances: Array, observed: Array) -> tuple[float, float, float, float]:
    """The nugget, the partial sill, the range and the sum of squares."""

    def solve(log_range: float) -> tuple[Any, float]:
        share = np.minimum(distances / math.exp(log_range), 1)
        terms = np.column_stack([np.ones_like(share), 1.5 * share - 0.5 * share**3])
        sills, residual = optimize.nnls(terms, observed)
        return sills, residual**2

    # Given the range, the rest is linear. The sum of squares may dip more than once along it.
    shortest, longest = distances[distances > 0].min(), _LONGEST_RANGE * distances.max()
    tried = np.linspace(math.log(shortest), math.log(longest), 400)
    best = int(np.argmin([solve(each)[1] for each in tried]))
    around = tried[max(best - 1, 0)], tried[min(best + 1, tried.size - 1)]
    found = optimize.minimize_scalar(lambda x: solve(x)[1], bounds=around, options={"xatol": 1e-10})
    (nugget, partial), squares = solve(found.x)
    if best and partial > 1e-9 * nugget:
        return nugget, partial, math.exp(found.x), squares
    return nugget + partial, 0.0, 0.0, squares  # It is level from the first bin on.
