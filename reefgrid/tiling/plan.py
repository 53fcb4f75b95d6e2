"""Turning requests for windows of layers into tasks, each planned once."""

import bisect
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from reefgrid.grid.grid import Grid
from reefgrid.grid.window import Chunking, Window
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer, Planned
from reefgrid.tiling.tasks import Ref, Task
from reefgrid_kernels.jit import Array

TILE_CELLS = 1024 * 1024
BLOCK_CELLS = 4 * TILE_CELLS
_DEEP_BLOCK_CELLS = 32 * TILE_CELLS
# Divisors and multiples of 84, so that the days leaving a heat stress window form whole blocks.
_BLOCK_STEPS = (1, 2, 3, 4, 6, 7, 12, 14, 21, 28, 42, 84, 336, 1344)
_SQUARE = Chunking(1, 512, 512)
_FEWEST_READ_CELLS = 256 * 256
# The last pass, and a number of days that sets each pass's tasks before all of the next one's.
_LAST_PASS, _DAYS_PER_PASS = 1000, 10**7


def split_at_changes(values: Array, keys: Array) -> list[Array]:
    return np.split(values, np.flatnonzero(keys[1:] != keys[:-1]) + 1)


@dataclass
class Series:
    """Where each planned step of one window of one layer will be found."""

    window: Window
    shared: bool = False
    # For each step: its block, and the steps of that.
    places: dict[int, tuple[Ref, list[int]]] = field(default_factory=dict)
    nbytes: int = 0

    def record(self, planned: Planned) -> Series:
        for covered, ref in planned:
            self.nbytes += blocks.block_bytes(covered.size, self.window)
            steps = covered.tolist()
            self.places |= dict.fromkeys(set(steps).difference(self.places), (ref, steps))
        return self

    def _place(self, step: int) -> tuple[Ref, list[int], int]:
        ref, steps = self.places[step]
        return ref, steps, bisect.bisect_left(steps, step)

    def take(self, steps: Array) -> Ref:
        """The block of these steps: a view if one task makes them all, otherwise a copy."""
        runs: list[tuple[Ref, int, int]] = []
        ref, covered, offset = self._place((wanted := steps.tolist())[0])
        if covered[offset : offset + len(wanted)] == wanted:
            return ref.at(slice(offset, offset + len(wanted)))
        for step in wanted:
            ref, _, offset = self._place(step)
            if runs and runs[-1][0] is ref and runs[-1][2] == offset:
                runs[-1] = ref, runs[-1][1], offset + 1
            else:
                runs.append((ref, offset, offset + 1))
        views = [ref.at(slice(start, stop)) for ref, start, stop in runs]
        return Task(
            blocks.join_steps, *views, nbytes=blocks.block_bytes(steps.size, self.window)
        ).ref


class Plan:
    """What has been planned for the current tile, and what earlier tiles left that may be shared.

    `share` scales the tiles down from their natural size, which is how memory is saved.

    What a dated layer awaits is planned in an earlier pass over the tile, which reads the series
    for itself. Sharing those reads would hold every day until the last had been reduced.
    """

    def __init__(self) -> None:
        self.share = 1.0
        self._known: dict[Hashable, Series | Task] = {}
        self._extents: dict[Grid, Window] = {}
        self._pieced: set[str] = set()
        self._awaited: set[str] = set()
        self.current_pass = _LAST_PASS

    def focus(self, wanted: Iterable[tuple[Layer, Window]]) -> None:
        """Announce the whole of what will be asked for, so that pieces reach no further."""
        self._extents = {}
        pending, seen = [(layer, window, False) for layer, window in wanted], set()
        while pending:
            layer, window, is_awaited = pending.pop()
            if is_awaited:
                self._awaited.add(layer.token)
            for part, _ in layer.grid.parts(window):
                if (layer.token, part, is_awaited) in seen:
                    continue
                seen.add((layer.token, part, is_awaited))
                self._extents[layer.grid] = self.extent(layer, part)
                for source, under in zip(layer.inputs, layer.input_windows(part), strict=True):
                    is_reduced = source.is_reduced_series
                    pending.append((source, under, is_reduced and (is_awaited or layer.is_dated)))
                if layer.overlaps_inputs:
                    self._pieced.update(each.token for each in layer.inputs)

    def extent(self, layer: Layer, window: Window) -> Window:
        return self._extents.get(layer.grid, window) | window

    def tiles(self, layer: Layer, window: Window, whole: bool = False) -> Iterator[Window]:
        natural = TILE_CELLS
        if chunking := layer.chunking:
            natural = max(chunking.cells, min(natural, _DEEP_BLOCK_CELLS // chunking.steps))
        return (chunking or _SQUARE).tiles(window, max(int(natural * self.share), 1), whole)

    def chunks(self, layers: Iterable[Layer], tile: Window) -> Iterable[Window]:
        """A tile in the smallest pieces that are worth reading apart, for work that is sparse."""
        if (chunking := next((each.chunking for each in layers if each.chunking), None)) is None:
            return [tile]
        return chunking.tiles(tile, max(chunking.cells, _FEWEST_READ_CELLS // chunking.steps))

    def block_steps(self, window: Window) -> int:
        fitting = BLOCK_CELLS * min(self.share * 4, 1) / window.size
        return max(length for length in _BLOCK_STEPS if length <= max(fitting, 1))

    def blocks(self, layer: Layer, window: Window, steps: Array) -> list[Array]:
        """`steps` in groups that each make a task of a good size."""
        if layer.times is None:
            return [steps]
        return split_at_changes(steps, layer.times.ordinals[steps] // self.block_steps(window))

    def series(self, layer: Layer, window: Window, steps: Array) -> Series:
        """Plan those of `steps` that are not yet planned. Cells beyond the grid are nodata."""
        outer = self.current_pass
        if layer.token in self._awaited:
            self.current_pass = layer.earlier_passes
        key = layer.token, window, self.current_pass
        series = self._known.pop(key, None) or Series(window)
        assert isinstance(series, Series)
        if missing := sorted(set(steps.tolist()).difference(series.places)):
            series.record(self._plan(layer, series, np.array(missing)))
        self._known[key], self.current_pass = series, outer
        return series

    def read(self, layer: Layer, window: Window, steps: Array) -> Ref:
        return self.series(layer, window, steps).take(steps)

    def computes(
        self, layer: Layer, window: Window, steps: Array, task: Task, copies: float = 1
    ) -> tuple[Array, Ref]:
        """Size and date a task that returns a block, so that it runs no sooner than it must.

        While it runs, it needs the memory of `copies` more such blocks.
        """
        task.scratch += int(copies * blocks.block_bytes(steps.size, window))
        task.nbytes += blocks.block_bytes(steps.size, window)
        if layer.times and layer.is_dated:
            day = int(layer.times.starts[steps[0]].astype(int))
            task.day = max(task.day, day + self.current_pass * _DAYS_PER_PASS)
        return steps, task.ref

    def known_task(self, key: Hashable) -> Task | None:
        task = self._known.pop((key, self.current_pass), None)
        return self.remember(key, task) if isinstance(task, Task) else None

    def remember(self, key: Hashable, task: Task) -> Task:
        self._known[key, self.current_pass] = task
        return task

    def end_tile(self, kept_bytes: int) -> None:
        """Forget all but the most recently used pieces that fit in `kept_bytes`."""
        kept, room = [], kept_bytes
        for key, entry in reversed(self._known.items()):
            # The floor stops a multitude of tiny entries from slowing every tile down.
            cost = max(entry.nbytes, kept_bytes // 2048)
            if getattr(entry, "shared", True) and 0 < cost <= room:
                kept.append((key, entry))
                room -= cost
        self._known = dict(reversed(kept))

    def _plan(self, layer: Layer, series: Series, steps: Array) -> Planned:
        window = series.window
        parts = layer.grid.parts(window)
        if pieced := layer.is_pieced or layer.token in self._pieced:
            parts = [(piece, shift) for part, shift in parts for piece in layer.pieces(self, part)]
        if parts == [(window, 0)]:
            series.shared = pieced
            return layer.plan(self, window, steps)
        sources = [(self.series(layer, piece, steps), shift) for piece, shift in parts]
        return self.gather(layer, window, steps, sources)

    def gather(
        self, layer: Layer, window: Window, steps: Array, parts: list[tuple[Series, int]]
    ) -> Planned:
        """A window from series that hold its parts, each with the columns to move it by."""
        sources = [series for series, _ in parts]
        placed = [series.window.shift(0, shift) for series, shift in parts]
        cuts = [(slice(None), *(piece & window).within(piece).slices) for piece in placed]
        places = [(piece & window).within(window) for piece in placed]
        # Blocks as long as the pieces' keep a small window from holding many large pieces at once.
        largest = max([window, *placed], key=lambda each: each.size)
        for block in self.blocks(layer, largest, steps):
            views = [source.take(block).at(cut) for source, cut in zip(sources, cuts, strict=True)]
            task = Task(blocks.assemble, (block.size, *window.shape), places, *views)
            yield self.computes(layer, window, block, task, copies=0)
