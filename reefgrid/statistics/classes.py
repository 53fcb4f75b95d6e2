"""Cutting a raster into classes, and measuring them."""

import functools
import itertools
import logging
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from reefgrid.errors import InputError, abridge
from reefgrid.grid.areas import cell_areas
from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.spatial.distribution import Summary, histogram, refined, summary_of, survey
from reefgrid.temporal.reductions import refuse_angles
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid.tiling.operation import Raster, Table, as_layer, is_rehearsing, operation, rehearsed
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
    if breaks is None:
        cuts = _found(layer, method, (len(labels) if labels else 5) if classes is None else classes)
    else:
        cuts = np.array(breaks, np.float32, ndmin=1)
        if not (
            0 < cuts.size < _MOST_GIVEN and np.isfinite(cuts).all() and (np.diff(cuts) > 0).all()
        ):
            raise InputError(
                f"`breaks` must be from 1 to {_MOST_GIVEN - 1} ascending numbers, "
                f"not {abridge(cuts)}.",
                "breaks",
            )
    if labels is not None and len(labels) != cuts.size + 1:
        raise InputError(
            f"There are {cuts.size + 1} classes, but {len(labels)} `labels`. Give one each.",
            "labels",
        )
    texts = [str(cut) for cut in cuts]
    ranges = [
        f"up to {texts[0]}",
        *(f"{a} to {b}" for a, b in itertools.pairwise(texts)),
        f"over {texts[-1]}",
    ]
    named = f"Classes of {layer.meaning.long_name or layer}"
    meaning = Meaning(
        "classes", None, named, "classes", labels=tuple(enumerate(labels or ranges, 1))
    )
    return Mapped(
        functools.partial(_classified, cuts), [layer], meaning, identity=cuts.tobytes(), copies=2
    )


def _classified(cuts: Array, window: Window, values: Array) -> Array:
    out = np.where(np.isnan(values), values, np.float32(1))
    for cut in cuts:
        out += values > cut
    return out


def _found(layer: Layer, method: str, count: int) -> Array:
    if not 2 <= count <= _MOST_FOUND:
        raise InputError(f"`classes` must be from 2 to {_MOST_FOUND}, not {count}.", "classes")
    refuse_angles(layer)
    if is_rehearsing():
        return np.arange(count - 1, dtype=np.float32)
    cuts = (_quantiles if method == "quantile" else _natural_breaks)(layer, count)
    if cuts.size + 1 < count:
        message = (
            f"So many cells of '{layer}' are equal that it gives only {cuts.size + 1} class(es)."
        )
        raise InputError(f"{message} Ask for fewer `classes`, or give `breaks`.", "classes")
    logger.info("The breaks of '%s' are %s.", layer, ", ".join(map(str, cuts)))
    return np.asarray(cuts)


def _quantiles(layer: Layer, count: int) -> Array:
    found = histogram(layer, [(-np.inf, np.inf)])
    n, low, high = (
        found.counts.sum(),
        found.lows.min(initial=np.inf),
        found.highs.max(initial=-np.inf),
    )
    Summary(n, low, high, np.nan, np.nan).require_spread(layer, "raster")
    ranks = [-(-n * number // count) for number in range(1, count)]
    found = refined(layer, found, np.searchsorted(np.cumsum(found.counts), ranks))
    cuts = np.unique(found.highs[np.searchsorted(np.cumsum(found.counts), ranks)])
    return cuts[cuts < high]


def _natural_breaks(layer: Layer, count: int) -> Array:
    summary = summary_of(layer, "raster").require_spread(layer, "raster")
    found = histogram(layer, [(summary.low, summary.high)])
    middles = (found.lows.astype(float) + found.highs) / 2 - summary.mean
    counts, sums = (np.append(0.0, np.cumsum(x)) for x in (found.counts, found.counts * middles))
    kernels.natural_breaks(counts, sums, below := np.empty(min(count, middles.size) - 1, np.int64))
    return found.highs[below - 1]


@operation
@rehearsed
def class_areas(raster: Raster) -> Table:
    """Each class's `cells`, true `km2`, and `percent` of the area with a value. Computes at once.

    A time series has these rows for each date.

    Parameters
    ----------
    raster
        Classes, a mask, or other whole numbers of up to 32767 either way.
    """
    import pandas as pd

    from reefgrid.spatial.place_tables import by_place_and_step, require_room, with_files

    layer = as_layer(raster, "raster")
    grid = layer.grid.require_regular(layer, "raster")
    names = dict(layer.meaning.labels)
    rows = np.empty((4, 0))
    if not is_rehearsing():
        (rows,) = survey(
            [layer], functools.partial(_tally, repr(layer), grid), _joined, "areas", copies=12
        )
    names = names if layer.meaning.kind == "classes" else {}
    codes = np.union1d(
        rows[1], list(names) or ([0, 1] if layer.meaning.kind == "mask" else [])
    ).astype(int)
    table = pd.DataFrame(
        {"class": codes, "label": [names.get(code, "") for code in codes.tolist()]}
    )
    require_room(table, layer.steps.size, 3)
    cells, metres = np.zeros((2, layer.steps.size, codes.size))
    for total, amounts in ((cells, rows[2]), (metres, rows[3])):
        np.add.at(total, (rows[0].astype(int), np.searchsorted(codes, rows[1])), amounts)
    with np.errstate(invalid="ignore"):
        percent = 100 * metres / metres.sum(axis=1, keepdims=True)
    # Rounded, since the last digits depend on the order of the tiles.
    columns = {
        "cells": cells.astype(int),
        "km2": (metres / 1e6).astype(np.float32),
        "percent": percent.astype(np.float32),
    }
    if layer.times:
        return with_files(by_place_and_step(table, layer.times, columns), None, [layer])
    return with_files(
        table.assign(**{name: each[0] for name, each in columns.items()}), None, [layer]
    )


def _tally(name: str, grid: Grid, window: Window, steps: Array, block: Array) -> Array:
    """Rows of steps, classes, cells and square metres."""
    found = [np.empty((4, 0))]
    areas = cell_areas(grid, np.arange(*window[:2])[:, None], np.arange(*window[2:]))
    each_area = np.broadcast_to(areas, window.shape)
    cells, metres = np.zeros(2**16, np.int64), np.zeros(2**16)
    for step, frame in zip(steps, block, strict=True):
        if not np.isnan(odd := kernels.tally(blocks.dense(frame), each_area, cells, metres)):
            message = f"'{name}' holds {odd:g}, which is not a class."
            raise InputError(f"{message} Cut it into some with `classify`.", "raster")
        seen = np.flatnonzero(cells > 0)
        found.append(np.array([np.full(seen.size, step), seen - 2**15, cells[seen], metres[seen]]))
        cells[seen] = metres[seen] = 0
    return np.concatenate(found, axis=1)


def _joined(parts: Iterable[Array]) -> list[Array]:
    return [np.concatenate([np.empty((4, 0)), *parts], axis=1)]
