"""Layers that apply a function to blocks of other layers on the same grid."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.periods import unit_of
from reefgrid.grid.time import TimeAxis
from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer, Planned
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


def common_grid(layers: Mapping[str, Layer], remedy: str) -> Grid:
    first, *others = layers.values()
    if all(first.grid.matches(other.grid) for other in others):
        return first.grid
    listing = "".join(f"\n  {name}: {layer.grid}" for name, layer in layers.items())
    raise InputError(f"The rasters are on different grids. {remedy}{listing}")


def common_times(layers: Sequence[Layer]) -> TimeAxis | None:
    """The steps that all the time series have. Beside those, a climatology recurs every year."""
    axes = [(layer, layer.times) for layer in layers if layer.times is not None]
    if not axes:
        return None
    first = min((times for _, times in axes), key=lambda times: times.is_cyclic)
    shared = np.ones(len(first), bool)
    for _, times in axes:
        steps = times.locate(first.starts)
        holds_it = times.is_cyclic and first.period in ("day", unit_of(times.period))
        shared &= (steps >= 0) & (times.period == first.period or holds_it)
    listing = "; ".join(f"'{layer}' has {times}" for layer, times in axes)
    if not shared.any():
        raise InputError(
            f"The rasters have no time step in common: {listing}. Use `aggregate` to give them "
            "the same periods, or to make one of them static."
        )
    if any(len(times) > shared.sum() for _, times in axes if times.period == first.period):
        logger.warning("Using only the %d time steps in common: %s.", shared.sum(), listing)
    return first.take(shared)


def in_step(layers: Sequence[Layer]) -> list[Layer]:
    """The layers with each time series cut to, or repeated for, the steps that they share."""
    if (times := common_times(layers)) is None:
        return list(layers)
    return [take_steps(x, x.times.locate(times.starts), times) if x.times else x for x in layers]


class Mapped(Layer):
    """`function(window, *blocks)`, where each block has `halo` more cells on every side.

    A halo that differs from place to place is a function that gives a window's rows and columns.

    Static inputs arrive with one step, for the function to broadcast. If `skips_empty`, a block
    with an empty input is empty. `task_cells` spreads a costly function over several tasks.
    While it runs, it takes the memory of `copies` blocks besides its result.
    """

    def __init__(
        self,
        function: Callable[..., Array],
        inputs: Sequence[Layer],
        meaning: Meaning,
        *,
        identity: object = None,
        halo: int | Callable[[Window], tuple[int, int]] = 0,
        skips_empty: bool = True,
        task_cells: int | None = None,
        copies: float = 1,
    ) -> None:
        super().__init__(inputs[0].grid, common_times(inputs), meaning, inputs, identity)
        self._function, self._halo, self._copies = function, halo, copies
        self._skips_empty, self._task_cells = skips_empty, task_cells
        # A time series' pieces are too large to keep for the next tile.
        self.overlaps_inputs = halo != 0 and self.times is None
        for source in (x for x in inputs if skips_empty and x.blank_steps.size):
            is_blank = np.isin(self._input_steps(source, self.steps), source.blank_steps)
            self.blank_steps = np.union1d(self.blank_steps, np.flatnonzero(is_blank))

    def _padded(self, window: Window) -> Window:
        return window.grow(*(self._halo(window) if callable(self._halo) else (self._halo,) * 2))

    def input_windows(self, window: Window) -> list[Window]:
        return [self._padded(window)] * len(self.inputs)

    def _input_steps(self, source: Layer, steps: Array) -> Array:
        if source.times is None or self.times is None:
            return source.steps
        return source.times.locate(self.times.starts[steps])

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        padded = self._padded(window)
        sources = [(x, plan.series(x, padded, self._input_steps(x, steps))) for x in self.inputs]
        for block in plan.blocks(self, window, steps):
            refs = [series.take(self._input_steps(source, block)) for source, series in sources]
            bands, results = self._bands(window, block.size), []
            for band in bands:
                cut = (slice(None), *self._padded(band).within(padded).slices)
                call = self._function, self._skips_empty, band, block.size
                task = Task(_apply, *call, *(ref.at(cut) for ref in refs))
                results.append(
                    plan.computes(self, self._padded(band), block, task, self._copies)[1]
                )
            if len(bands) == 1:
                yield block, results[0]
            else:
                shape, places = (block.size, *window.shape), [x.within(window) for x in bands]
                yield plan.computes(
                    self, window, block, Task(blocks.assemble, shape, places, *results)
                )

    def _bands(self, window: Window, n_steps: int) -> list[Window]:
        if self._task_cells is None:
            return [window]
        rows = 16 * max(self._task_cells // (16 * n_steps * window.shape[1]), 1)
        tops = range(window.top, window.bottom, rows)
        return [window._replace(top=top, bottom=min(top + rows, window.bottom)) for top in tops]


def _apply(
    function: Callable[..., Array], skips_empty: bool, window: Window, n_steps: int, *inputs: Any
) -> Array:
    shape = (n_steps, *window.shape)
    if skips_empty and any(map(blocks.is_empty, inputs)):
        return blocks.empty(shape)
    result = np.asarray(function(window, *inputs), np.float32)
    return result if result.shape == shape else np.broadcast_to(result, shape)


class View(Layer):
    """Some of a layer's cells and steps, or the same ones under new coordinates. Copies nothing."""

    def __init__(
        self, source: Layer, grid: Grid, times: TimeAxis | None, window: Window, steps: Array
    ) -> None:
        super().__init__(grid, times, source.meaning, [source], (window, steps.tobytes()))
        self._corner, self._steps = (window.top, window.left), steps
        self.chunking = source.chunking and source.chunking.shift(-window.top, -window.left)
        self.blank_steps = np.flatnonzero(np.isin(steps, source.blank_steps))

    def input_windows(self, window: Window) -> list[Window]:
        return [window.shift(*self._corner)]

    def recipe(self, step: int) -> object:
        return self._corner

    def input_steps(self, step: int) -> list[Sequence[int]]:
        return [[self._steps[step]]]

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        series = plan.series(self.inputs[0], window.shift(*self._corner), self._steps[steps])
        for block in plan.blocks(self, window, steps):
            yield block, series.take(self._steps[block])


def crop(layer: Layer, grid: Grid, window: Window) -> Layer:
    """`layer` on a grid that is a window of its own."""
    return layer if grid == layer.grid else View(layer, grid, layer.times, window, layer.steps)


def take_steps(layer: Layer, steps: Array, times: TimeAxis | None) -> Layer:
    return View(layer, layer.grid, times, layer.grid.window, steps)


class Constant(Layer):
    def __init__(self, value: float, grid: Grid, meaning: Meaning) -> None:
        super().__init__(grid, None, meaning, identity=[value])
        self._value = value

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        task = Task(np.full, (1, *window.shape), self._value, np.float32)
        yield plan.computes(self, window, steps, task)
