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
