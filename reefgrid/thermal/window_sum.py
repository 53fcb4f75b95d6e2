"""Summing a temperature excess over a window that slides through the days in order."""

import functools

import numpy as np

from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.temporal.windows import Windowed
from reefgrid.thermal.temperature import Thermometer
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer, Planned
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.tasks import Ref, Task
from reefgrid_kernels import heat
from reefgrid_kernels.jit import Array


class WindowSum(Windowed):
    """Step `i` sums the days `i` to `i + days - 1` of `daily`.

    Each task takes the sums from the one before, adds a block of days and drops the block that
    leaves the window. So a day is read once, and one window's worth of days is held.
    """

    def __init__(
        self,
        daily: Layer,
        baseline: Layer,
        threshold: Layer,
        thermometer: Thermometer,
        sign: int,
        days: int,
        meaning: Meaning,
    ) -> None:
        identity = thermometer.scale, sign
        fixed = [baseline, threshold]
        super().__init__(daily, days, "days", meaning, identity, fixed)
        self._slide = functools.partial(_slide, thermometer, sign, days)

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        daily, days = self.inputs[0], self.length
        fixed = [plan.read(layer, window, layer.steps) for layer in self.inputs[1:]]
        for run in self.runs(steps):
            first = run[0]
            needed = np.arange(run[0], run[-1] + days)
            series = plan.series(daily, window, needed)
            state: Ref | None = None
            for entering in plan.blocks(daily, window, needed):
                leaving = entering[entering - days >= first] - days
                results = entering[entering - days + 1 >= first] - days + 1
                left = series.take(leaving) if leaving.size else None
                task = Task(
                    self._slide, window, state, series.take(entering), left, *fixed, results.size
                )
                task.nbytes = blocks.block_bytes(2, window)
                state = task.ref.at(0)
                if results.size:
                    yield results, plan.computes(self, window, results, task, copies=0)[1].at(1)


def _slide(
    thermometer: Thermometer,
    sign: int,
    days: int,
    window: Window,
    before: Array | None,
    entering: Array,
    leaving: Array | None,
    baseline: Array,
    threshold: Array,
    n_results: int,
) -> tuple[Array | None, Array]:
    """The next state and the results. The state is None until there has been a value to sum."""
    shape = (n_results, *window.shape)
    if before is None:
        if blocks.is_empty(entering) or blocks.is_empty(baseline):
            return None, blocks.empty(shape)
        before = np.zeros((2, window.size), np.int32)
        before[1] = days
    after, weeks = allocate(before.shape, np.int32), allocate(shape)
    plausible = heat.slide_window(
        blocks.by_step(entering), blocks.by_step(entering[:0] if leaving is None else leaving),
        blocks.by_step(baseline)[0], blocks.by_step(threshold)[0],
        np.float32(sign), thermometer.kelvin_above, np.int32(days),
        before, after, blocks.by_step(weeks),
    )  # fmt: skip
    if not plausible:
        thermometer.celsius(window, entering)  # Raises, naming the value.
    return after, weeks


def sums_in_memory(hotspots: Array, days: int) -> Array:
    """Degree heating weeks of (day, place) HotSpots, with NaN until the first full window."""
    out = np.empty_like(hotspots)
    zero, one = np.full((2, hotspots.shape[1]), [[0], [1]], np.float32)
    state = np.full((2, hotspots.shape[1]), [[0], [days]], np.int32)
    heat.slide_window(
        hotspots, hotspots[:-days], zero, one, np.float32(1), np.float32(np.inf), np.int32(days),
        state, np.empty_like(state), out,
    )  # fmt: skip
    return out
