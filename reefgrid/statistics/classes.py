"""Cutting a raster into classes."""

import functools
import itertools
import logging
from collections.abc import Sequence
from typing import Literal

import numpy as np

from reefgrid.errors import InputError, abridge
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.spatial.distribution import require_spread, summary_of
from reefgrid.statistics.histograms import histogram, refined
from reefgrid.temporal.reductions import refuse_angles
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid.tiling.operation import Raster, as_layer, is_rehearsing, operation, rehearsed
from reefgrid_kernels import breaks as kernels
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_MOST_FOUND, _MOST_GIVEN = 20, 1000


@operation
@rehearsed
def classify(
    raster: Raster,
    *,
    method: Literal["natural_breaks", "quantile", "fixed"] | None = None,
    classes: int | None = None,
    breaks: Sequence[float] | None = None,
    labels: Sequence[str] | None = None,
) -> Layer:
    """Classes from 1 upward. A value on a break is in the class below it, as in ArcGIS.

    Breaks that are not given are found at once, from all the cells and steps, and logged.

    Parameters
    ----------
    raster
        Any raster.
    method
        `natural_breaks` (Jenks's) leave the least variance within the classes, and `quantile` gives
        each as many cells. By default `fixed` if there are `breaks`, and otherwise natural.
    classes
        How many to find, from 2 to 20. By default as many as the `labels`, or 5.
    breaks
        The ascending values between the classes.
    labels
        The classes' names. By default, their ranges.
    """
    layer = as_layer(raster, "raster")
    method = method or ("natural_breaks" if breaks is None else "fixed")
    if (method == "fixed") != (breaks is not None) or (breaks is not None and classes is not None):
        raise InputError(
            "Give `breaks` for fixed classes, or else `method` and `classes` to find them.",
            "method",
        )
    if classes is None:
        classes = len(labels) if labels else 5
    cuts = _found(layer, method, classes) if breaks is None else _given(breaks)
    if labels is not None and len(labels) != cuts.size + 1:
        raise InputError(
            f"There are {cuts.size + 1} classes, but {len(labels)} `labels`. Give one each.",
            "labels",
        )
    named = f"Classes of {layer.meaning.long_name or layer}"
    numbered = tuple(enumerate(labels or _ranges(cuts), 1))
    meaning = Meaning("classes", None, named, "classes", labels=numbered)
    function = functools.partial(_classified, cuts)
    return Mapped(function, [layer], meaning, identity=cuts.tobytes(), copies=2)


def _ranges(cuts: Array) -> list[str]:
    texts = [str(cut) for cut in cuts]
    between = [f"{low} to {high}" for low, high in itertools.pairwise(texts)]
    return [f"up to {texts[0]}", *between, f"over {texts[-1]}"]


def _classified(cuts: Array, window: Window, values: Array) -> Array:
    out = np.where(np.isnan(values), values, np.float32(1))
    for cut in cuts:
        out += values > cut
    return out


def _given(breaks: Sequence[float]) -> Array:
    cuts = np.array(breaks, np.float32, ndmin=1)
    if not (0 < cuts.size < _MOST_GIVEN and np.isfinite(cuts).all() and (np.diff(cuts) > 0).all()):
        message = f"`breaks` must be from 1 to {_MOST_GIVEN - 1} ascending numbers"
        raise InputError(f"{message}, not {abridge(cuts)}.", "breaks")
    return cuts


def _found(layer: Layer, method: str, count: int) -> Array:
    if not 2 <= count <= _MOST_FOUND:
        raise InputError(f"`classes` must be from 2 to {_MOST_FOUND}, not {count}.", "classes")
    refuse_angles(layer)
    if is_rehearsing():
        return np.arange(count - 1, dtype=np.float32)
    cuts = (_quantiles if method == "quantile" else _natural_breaks)(layer, count)
    if cuts.size + 1 < count:
        raise InputError(
            f"So many cells of '{layer}' are equal that it gives only {cuts.size + 1} class(es). "
            "Ask for fewer `classes`, or give `breaks`.",
            "classes",
        )
    logger.info("The breaks of '%s' are %s.", layer, ", ".join(map(str, cuts)))
    return np.asarray(cuts)


def _quantiles(layer: Layer, count: int) -> Array:
    found = histogram(layer, [(-np.inf, np.inf)])
    low, high = found.lows.min(initial=np.inf), found.highs.max(initial=-np.inf)
    require_spread(layer, low, high, "raster")
    n = found.counts.sum()
    ranks = [-(-n * number // count) for number in range(1, count)]
    found = refined(layer, found, np.searchsorted(np.cumsum(found.counts), ranks))
    cuts = np.unique(found.highs[np.searchsorted(np.cumsum(found.counts), ranks)])
    return cuts[cuts < high]


def _natural_breaks(layer: Layer, count: int) -> Array:
    summary = summary_of(layer, "raster")
    found = histogram(layer, [(summary.low, summary.high)])
    middles = (found.lows.astype(float) + found.highs) / 2 - summary.mean
    counts, sums = (np.append(0.0, np.cumsum(x)) for x in (found.counts, found.counts * middles))
    below = np.empty(min(count, middles.size) - 1, np.int64)
    kernels.natural_breaks(counts, sums, below)
    return found.highs[below - 1]
