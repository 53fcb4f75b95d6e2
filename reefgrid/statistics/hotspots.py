"""Getis and Ord's Gi*: where high or low values cluster."""

import functools
import logging
import math
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.units import parse_length
from reefgrid.grid.window import Window
from reefgrid.spatial.discs import Disc
from reefgrid.spatial.distribution import Summary, summary_of
from reefgrid.statistics.histograms import Histogram, histogram, refined
from reefgrid.tiling.layer import Layer, require_static
from reefgrid.tiling.mapped import Mapped
from reefgrid.tiling.operation import (
    Raster,
    Table,
    as_layer,
    is_raster,
    is_rehearsing,
    operation,
    rehearsed,
)
from reefgrid_kernels import discs
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_ALPHAS = (0.10, 0.05, 0.01)
_UNCORRECTED = [NormalDist().inv_cdf(1 - alpha / 2) for alpha in _ALPHAS]
_CONFIDENCE = [f"{100 - 100 * alpha:.0f}%" for alpha in _ALPHAS]
_LABELS = [
    *(f"Cold spot, {x}" for x in _CONFIDENCE[::-1]),
    "Not significant",
    *(f"Hot spot, {x}" for x in _CONFIDENCE),
]
_STEPS_PER_DEVIATION = 2**30


@operation
@rehearsed
def getis_ord(
    data: Raster | Table,
    *,
    radius: float | str | None = None,
    value: str | None = None,
    output: Literal["z", "classes"] = "z",
    correction: Literal["fdr", "none"] = "fdr",
) -> Any:
    """Gi*: how far the sum around each place, itself included, is from what chance would give.

    A raster gives a raster, whose mean and any correction are computed at once. A table gains the
    columns `gi_z`, `gi_p` and `gi_class`.

    Parameters
    ----------
    data
        A static raster, or a table with shapes.
    radius
        A length such as "2 km". A plain number is cells on a raster, by default 1.5, for 3 x 3. On
        a table it is metres, by default the least that gives every place a neighbour.
    value
        For a table: a column, or an expression.
    output
        For a raster: `z`, or `classes` of 1, 2 and 3 for hot spots at 90, 95 and 99% confidence,
        their negatives for cold spots, and 0.
    correction
        `fdr` holds the classes' false discovery rate, by Benjamini and Hochberg's rule. `none`
        judges each z alone, and so finds spots in pure noise.
    """
    if not is_raster(data):
        return _of_table(data, radius, value, correction)
    if value is not None:
        raise InputError(
            "`value` applies to a table, and `data` is a raster. Leave it out.", "value"
        )
    layer = require_static(as_layer(data, "data"), "data")
    disc = Disc.of(layer, 0, 1.5 if radius is None else radius, "radius")
    summary = summary_of(layer, "data")
    z = _z_scores(layer, disc, summary)
    if output == "z":
        return z
    is_corrected = correction != "none" and not is_rehearsing()
    limits = _raster_limits(z, summary.n) if is_corrected else _UNCORRECTED
    labels = tuple(enumerate(_LABELS, -3))
    meaning = Meaning("gi_class", None, "Getis-Ord Gi* classes", "classes", labels=labels)
    return Mapped(
        lambda window, block: _classes(block, limits), [z], meaning, identity=limits, copies=5
    )


def _z_scores(layer: Layer, disc: Disc, summary: Summary) -> Layer:
    function = functools.partial(
        disc.reduce,
        discs.GETIS_ORD,
        scale=_STEPS_PER_DEVIATION / summary.deviation(),
        factor=1 / summary.deviation(),
        offset=summary.mean,
        population=summary.n,
    )
    meaning = Meaning("gi_z", "1", "Getis-Ord Gi*")
    return Mapped(function, [layer], meaning, identity=(disc, summary), halo=disc.margins, copies=6)


def _raster_limits(z: Layer, count: int) -> list[float]:
    sizes = Mapped(_absolute, [z], z.meaning, identity="absolute")
    found = histogram(sizes, [(_UNCORRECTED[0] * (1 - 1e-6), 1e6)])
    # Only the bins that a limit may fall inside need their single values.
    unsure = [
        _passes(found, found.highs, count, alpha) & (found.lows < _limit(found, count, alpha))
        for alpha in _ALPHAS
    ]
    found = refined(sizes, found, np.flatnonzero(np.any(unsure, axis=0)))
    return [_limit(found, count, alpha) for alpha in _ALPHAS]


def _absolute(window: Window, z: Array) -> Array:
    return np.asarray(np.abs(z))


def _p_values(z: Array) -> Array:
    from scipy import special

    return np.asarray(2 * special.ndtr(-np.abs(z.astype(float))))


def _passes(found: Histogram, z: Array, count: int, alpha: float) -> Array:
    ranks = np.cumsum(found.counts[::-1])[::-1]
    return np.asarray(_p_values(z) <= alpha * ranks / count)


def _limit(found: Histogram, count: int, alpha: float) -> float:
    """The least |z| that is surely significant."""
    return float(found.lows[_passes(found, found.lows, count, alpha)].min(initial=math.inf))


def _classes(z: Array, limits: list[float]) -> Array:
    return np.asarray(np.sign(z) * sum(np.abs(z) >= limit for limit in limits) + 0)


def _of_table(data: Any, radius: float | str | None, value: str | None, correction: str) -> Any:
    from reefgrid.spatial.place_tables import require_new_columns, with_shapes
    from reefgrid.statistics.observations import Observations

    if value is None:
        raise InputError(
            "Give `value`: the column, or an expression, whose clusters to find.", "data"
        )
    table = with_shapes(data, "data")
    found = Observations.of(data, value, None, "data")
    require_new_columns(table, ["gi_z", "gi_p", "gi_class"], "Rename it.")
    metres = found.farthest_from_any() if radius is None else parse_length(radius, "radius")
    if radius is None:
        logger.info("Gi* takes a `radius` of %.0f m, which gives every place a neighbour.", metres)
    links = found.within(metres, "radius", coincident=True)
    n = found.values.size
    standard = (found.values - found.values.mean()) / found.values.std()
    weights = 1 + links.sum(axis=1)
    z = np.full(len(table), np.nan)
    if not is_rehearsing():
        spread = np.sqrt(np.where(weights < n, weights * (n - weights) / (n - 1), np.nan))
        z[found.rows] = (standard + links @ standard) / spread
    sizes, counts = np.unique(np.abs(z[~np.isnan(z)]), return_counts=True)
    limits = [_limit(Histogram(sizes, sizes, counts), n, alpha) for alpha in _ALPHAS]
    classes = _classes(z, _UNCORRECTED if correction == "none" else limits)
    return table.assign(gi_z=z, gi_p=_p_values(z), gi_class=classes).astype({"gi_class": "Int16"})
