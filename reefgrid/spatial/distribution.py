"""What a whole raster's values are like, found in passes whose memory does not grow with it."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.window import Window
from reefgrid.io.stages import recall_arrays, remember_arrays, stage_folder
from reefgrid.temporal.reductions import refuse_angles
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import is_rehearsing
from reefgrid.tiling.scheduler import map_blocks
from reefgrid_kernels import drawing, moments
from reefgrid_kernels.jit import Array

_BIN_BITS = 20


def survey(
    layers: list[Layer],
    per_block: Callable[..., Any],
    pool: Callable[[Iterable[Any]], Iterable[Array]],
    *key: object,
    copies: float = 1,
) -> list[Array]:
    """Pool `per_block(window, steps, *blocks)` where there are values. A catalog keeps that."""
    folder = stage_folder([(layer, layer.steps) for layer in layers], *key)
    if not (found := recall_arrays(folder)):
        parts = map_blocks(functools.partial(_unless_empty, per_block), layers, "Surveying", copies)
        pooled = pool(part for part in parts if part is not None)
        found = {str(n): np.asarray(x) for n, x in enumerate(pooled)}
        remember_arrays(folder, found)
    return list(found.values())


def _unless_empty(
    function: Callable[..., Any], window: Window, steps: Array, *inputs: Array
) -> Any:
    return None if any(map(blocks.is_empty, inputs)) else function(window, steps, *inputs)


def cell_chances(window: Window, width: int, seed: int) -> Array:
    """A uniform random number for each cell, which does not depend on the tiles."""
    out = np.empty(window.shape)
    drawing.cell_chances(window.top * width + window.left, width, seed, out)
    return out


class Summary(NamedTuple):
    n: int
    low: float
    high: float
    mean: float
    # The summed squares of the deviations.
    squares: float

    def deviation(self, sample: bool = False) -> float:
        return math.sqrt(self.squares / (self.n - sample))


def require_spread(layer: Layer, low: float, high: float, argument: str) -> None:
    """`low` and `high` are the layer's extremes: inf and -inf if it has no value."""
    if not low < high:
        problem = f"is {low:g} everywhere" if low == high else "is all nodata"
        message = f"'{layer}' {problem}, and its values must vary."
        raise InputError(f"{message} Check its inputs.", argument)


def summary_of(layer: Layer, argument: str) -> Summary:
    """Refuses a layer whose values do not vary."""
    refuse_angles(layer)
    if is_rehearsing():
        return Summary(100, 0, 1, 0.5, 10)
    ((n, *others),) = survey([layer], _exact_sums, _pool_sums, "summary")
    summary = Summary(int(n), *map(float, others))
    require_spread(layer, summary.low, summary.high, argument)
    return summary


def _exact_sums(window: Window, steps: Array, block: Array) -> Any:
    sums = np.zeros((3, 256), np.int64)
    return moments.sum_exactly(blocks.dense(block).reshape(-1), sums), sums


def _pool_sums(parts: Iterable[Any]) -> list[Array]:
    """In Python's integers, so that the mean does not depend on how the raster was cut up."""
    n = 0
    low = math.inf
    high = -math.inf
    totals = np.zeros((3, 256), object)
    for (count, lowest, highest), sums in parts:
        n = n + count
        low = min(low, lowest)
        high = max(high, highest)
        totals = totals + sums.astype(object)
    total = sum(x << exponent for exponent, x in enumerate(totals[0]))
    squares = sum(((a << 24) + b) << 2 * exponent for exponent, (a, b) in enumerate(totals[1:].T))
    # A float32 is its mantissa times 2 ** (exponent - 150).
    mean = total / (max(n, 1) << 150)
    deviations = (n * squares - total**2) / (max(n, 1) << 300)
    return [np.array([n, low, high, mean, deviations])]


class Histogram(NamedTuple):
    """Ascending bins that are not empty: the extremes and the number of the values in each."""

    lows: Array
    highs: Array
    counts: Array


def _keys(values: Array) -> Array:
    """Integers in the same order as the float32 values."""
    bits = (np.asarray(values, np.float32) + np.float32(0)).view(np.int32)
    return np.where(bits < 0, bits ^ np.int32(0x7FFFFFFF), bits).astype(np.int64)


def histogram(layer: Layer, ranges: Iterable[tuple[float, float]]) -> Histogram:
    """Of the values in some ascending ranges, ends included, in at most about a million bins.

    The bins are even steps of float32's own spacing, so narrow ranges get a bin for each value.
    """
    ends = np.array(list(ranges), np.float32)
    keys = _keys(ends)
    spans = keys[:, 1] - keys[:, 0] + 1
    shift = max(int(spans.sum() - 1).bit_length() - _BIN_BITS, 0)
    firsts = np.concatenate([[0], np.cumsum((spans >> shift) + 1)])

    def per_block(window: Window, steps: Array, block: Array) -> tuple[Array, ...]:
        ordered = np.sort(block, axis=None)
        starts = np.searchsorted(ordered, ends[:, 0])
        stops = np.searchsorted(ordered, ends[:, 1], "right")
        parts = [ordered[start:stop] for start, stop in zip(starts, stops, strict=True)]
        bins = np.concatenate(
            [firsts[k] + (_keys(x) - keys[k, 0] >> shift) for k, x in enumerate(parts)]
        )
        values = np.concatenate(parts)
        starts = np.flatnonzero(np.diff(bins, prepend=-1, append=-1))
        return bins[starts[:-1]], values[starts[:-1]], values[starts[1:] - 1], np.diff(starts)

    def pool(parts: Iterable[tuple[Array, ...]]) -> list[Array]:
        lows, highs = (np.full(firsts[-1], x, np.float32) for x in (np.inf, -np.inf))
        counts = np.zeros(firsts[-1], np.int64)
        for bins, low, high, count in parts:
            lows[bins] = np.minimum(lows[bins], low)
            highs[bins] = np.maximum(highs[bins], high)
            counts[bins] += count
        return [each[counts > 0] for each in (lows, highs, counts)]

    return Histogram(*survey([layer], per_block, pool, "histogram", ends, copies=14))


def refined(layer: Layer, coarse: Histogram, bins: Array) -> Histogram:
    """The same histogram with these bins split up, down to single values if there are few."""
    bins = np.unique(bins)
    if not (bins := bins[coarse.lows[bins] < coarse.highs[bins]]).size:
        return coarse
    fine = histogram(layer, zip(coarse.lows[bins], coarse.highs[bins], strict=True))
    joined = [
        np.concatenate([np.delete(old, bins), new]) for old, new in zip(coarse, fine, strict=True)
    ]
    order = np.argsort(joined[0])
    return Histogram(*(each[order] for each in joined))
