"""Histograms of a whole raster, which can be refined down to single values."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from reefgrid.grid.window import Window
from reefgrid.spatial.distribution import survey
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer
from reefgrid_kernels import breaks as kernels
from reefgrid_kernels.jit import Array

_BIN_BITS = 20


class Histogram(NamedTuple):
    """Ascending bins that are not empty: the extremes and the number of the values in each."""

    lows: Array
    highs: Array
    counts: Array


def histogram(layer: Layer, ranges: Iterable[tuple[float, float]]) -> Histogram:
    """Of the values in some ascending ranges, ends included, in at most about a million bins.

    The bins are even steps of float32's own spacing, so narrow ranges get a bin for each value.
    """
    ends = np.array(list(ranges), np.float32)
    keys = np.empty(ends.shape, np.int64)
    kernels.order_keys(ends.ravel(), keys.ravel())
    keys[:, 1] += 1
    spans = keys[:, 1] - keys[:, 0]
    shift = max(int(spans.sum() - 1).bit_length() - _BIN_BITS, 0)
    firsts = np.concatenate([[0], np.cumsum((spans >> shift) + 1)])
    edges = np.concatenate([[-(2**32)], keys.ravel(), [2**32]])

    def per_block(window: Window, steps: Array, block: Array) -> tuple[Array, ...]:
        counts, extremes = np.zeros(firsts[-1], np.int32), np.empty((firsts[-1], 2), np.float32)
        values, used = blocks.dense(block).reshape(-1), np.empty(firsts[-1], np.int32)
        bins = used[: kernels.count_in_bins(values, edges, firsts, shift, counts, extremes, used)]
        return bins.copy(), *extremes[bins].T, counts[bins]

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
