"""One layer from one or more files: steps in time, tiles in space, or both."""

import functools
import uuid
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.time import TimeAxis
from reefgrid.grid.window import Window
from reefgrid.io.files import file_version
from reefgrid.io.rasters.stored import Stored
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer, Planned
from reefgrid.tiling.plan import Plan, split_at_changes
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array

_LONGEST_STRIP = 2**14
_STATIC_PIECE_CELLS = 512 * 512
_described = functools.lru_cache(maxsize=64)(repr)


class Place(NamedTuple):
    """A step of a file, and where the file lies on the layer's grid."""

    file: Stored
    step: int
    window: Window


class FileLayer(Layer):
    """`places` lists each step's files. Overlapping ones must agree, unless the first wins."""

    is_pieced = True

    def __init__(
        self,
        grid: Grid,
        places: Sequence[Sequence[Place]],
        times: TimeAxis | None,
        meaning: Meaning,
        first_wins: bool,
        how: object,
    ) -> None:
        self._places, self._first_wins = places, first_wins
        files = {place.file.path: place.file for step in places for place in step}
        self._versions = {
            path: None if file.has_links else file_version(path, file.companions)
            for path, file in files.items()
        }
        self._how = repr(how)
        super().__init__(
            grid,
            times,
            meaning,
            identity=([x or uuid.uuid4() for x in self._versions.values()], how),
        )
        self.files = frozenset(
            x for path, file in files.items() for x in (str(path), *file.companions)
        )
        self._storage = places[0][0].file.chunking.shift(
            places[0][0].window.top, places[0][0].window.left
        )
        first = places[0][0].file
        # A library returns a copy of the window, and may cache another.
        self._copies = first.packing.item_bytes / 2 + 3 * any(len(step) > 1 for step in places)
        # A row of square tiles would hold too many such strips, or decode each many times.
        has_long_strips = self._storage.columns > _LONGEST_STRIP > 64 * self._storage.rows
        self.chunking = self._storage if times or has_long_strips else None
        self._windows = [
            np.array([x.window for x in step]).T if len(step) > 1 else None for step in places
        ]

    def recipe(self, step: int) -> object:
        sources = [
            (x.file.contents(x.step) or self._versions[x.file.path], x) for x in self._places[step]
        ]
        if not all(version for version, _ in sources):
            return None
        return self._how, [(v, x.step, *x.window, _described(x.file.packing)) for v, x in sources]

    def pieces(self, plan: Plan, window: Window) -> list[Window]:
        if self.times is not None:
            return list(super().pieces(plan, window))
        # Each piece opens the file again, so over a large area they are twice as wide.
        is_large = plan.extent(self, window).size > 64 * _STATIC_PIECE_CELLS
        cells = max(self._storage.cells, _STATIC_PIECE_CELLS * (1 + is_large))
        return [tile & self.grid.window for tile in self._storage.tiles(window, cells, whole=True)]

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        for block in self._blocks(plan, window, steps):
            places = [self._touching(step, window) for step in block.tolist()]
            key = (f"read-{self.token}", plan.current_pass, *window, *block.tolist())
            task = Task(_read, places, window, self._first_wins, key=key)
            task.scratch = self._places[0][0].file.scratch_bytes(window)
            if self._storage.steps > 1 and (span := block[-1] - block[0] + 1) > block.size:
                task.scratch += int((1 + self._copies) * blocks.block_bytes(span, window))
            yield plan.computes(self, window, block, task, copies=self._copies)

    def _touching(self, step: int, window: Window) -> Sequence[Place]:
        if (windows := self._windows[step]) is None:
            return self._places[step]
        top, bottom, left, right = windows
        near = (
            (top < window.bottom)
            & (bottom > window.top)
            & (left < window.right)
            & (right > window.left)
        )
        return [self._places[step][index] for index in np.flatnonzero(near).tolist()]

    def _blocks(self, plan: Plan, window: Window, steps: Array) -> list[Array]:
        depth = self._storage.steps
        if depth == 1 or self.times is None:
            return plan.blocks(self, window, steps)
        # A block must end where a chunk does, or that chunk is decoded twice.
        span = depth * max(plan.block_steps(window) // depth, 1)
        files, positions = self._origins[:, steps]
        return split_at_changes(steps, files << 32 | positions // span)

    @functools.cached_property
    def _origins(self) -> Array:
        """For each step, a number for its first file, and its position in that."""
        numbers = {path: number for number, path in enumerate(self._versions)}
        return np.array([(numbers[x.file.path], x.step) for x, *_ in self._places]).T


def _read(places: Sequence[Sequence[Place]], window: Window, first_wins: bool) -> Array:
    if not any(places):
        return blocks.empty((len(places), *window.shape))
    out, start = allocate((len(places), *window.shape)), 0
    while start < len(places):
        here, stop = places[start], start + 1
        if len(here) == 1 and here[0].window & window == window:
            while stop < len(places) and _follows(places[stop - 1][0], places[stop]):
                stop += 1
            file, first, at = here[0]
            offsets = [each[0].step - first for each in places[start:stop]]
            if offsets[-1] < len(offsets):
                file.read(first, window.within(at), out[start:stop])
            else:
                file.read(
                    first, window.within(at), span := allocate((offsets[-1] + 1, *window.shape))
                )
                span.take(offsets, 0, out[start:stop], "clip")  # Any other mode copies twice.
        else:
            _merge(here, window, first_wins, out[start])
        start = stop
    return blocks.mark_if_empty(out)


def _follows(before: Place, places: Sequence[Place]) -> bool:
    """Whether a step comes next in the same file, or later in the same chunk."""
    if len(places) != 1 or places[0].file is not before.file:
        return False
    gap, depth = places[0].step - before.step, before.file.chunks[0]
    return gap == 1 or 0 < gap < depth - before.step % depth


def _merge(places: Sequence[Place], window: Window, first_wins: bool, out: Array) -> None:
    out.fill(np.nan)
    origins = np.zeros(window.shape, np.int32)
    # Files that are packed differently can agree only to within their rounding.
    rounding = max((x.file.packing.resolution for x in places), default=0)
    for index, place in enumerate(places):
        if not (part := place.window & window).size:
            continue
        values, cut = np.empty((1, *part.shape), np.float32), part.within(window).slices
        place.file.read(place.step, part.within(place.window), values)
        is_new = np.isnan(out[cut])
        if not first_wins and not is_new.all():
            differs = np.abs(out[cut] - values[0]) > 1.01 * rounding + 1e-6 * np.abs(values[0])
            if differs.any():
                raise _disagreement(places[origins[cut][differs][0]], place)
        np.copyto(out[cut], values[0], where=is_new)
        origins[cut][is_new] = index


def _disagreement(first: Place, second: Place) -> InputError:
    stamps = second.file.stamps
    subject = "Some cells are" if stamps is None else f"{stamps[second.step].astype('M8[D]')} is"
    where = f"in both {first.file.path} and {second.file.path}"
    if first.file is second.file:
        where = f"in {first.file.path} more than once"
    return InputError(
        f"{subject} {where}, with different values. Remove one, or give `overlap`: first or last.",
        about=str(second.file.path),
    )
