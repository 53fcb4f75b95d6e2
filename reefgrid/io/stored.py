"""What every raster format provides, and the layer made from one or more such files."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reefgrid.errors import InputError, ReefgridError
from reefgrid.grid.axes import Orientation
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.packing import Packing
from reefgrid.grid.time import Period, TimeAxis
from reefgrid.grid.window import Chunking, Window
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer, Planned
from reefgrid.tiling.plan import Plan, split_at_changes
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array

_STATIC_PIECE_CELLS = 512 * 512


@dataclass(frozen=True)
class Choices:
    """The arguments of `open_raster` that a format needs."""

    variable: str | None
    band: int | str | None
    level: float | None
    crs: Any
    nodata: float | None


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame the file for whatever its library raises."""
    try:
        yield
    except (ReefgridError, MemoryError):
        raise
    except Exception as error:
        reason = str(error.__cause__ or error).rstrip(".")
        raise InputError(
            f"Cannot read {path}: {reason}. If the file is damaged or incomplete, fetch it again.",
            about=str(path),
        ) from error


@dataclass(frozen=True)
class Stored:
    """One raster in one file. `chunks` is (steps, rows, columns), and `stamps` None if undated."""

    path: Path
    orientation: Orientation
    meaning: Meaning
    packing: Packing
    chunks: tuple[int, int, int]
    stamps: Array | None
    period: Period | None

    def decode(self, first: int, window: Window, out: Array) -> None:
        """Fill `out` with the steps from `first` on, in a window of the axes as they are stored.

        The rows must be flipped if the orientation says so.
        """
        raise NotImplementedError

    def read(self, first: int, window: Window, out: Array) -> None:
        grid, flip_rows, flip_columns = self.orientation
        if flip_rows:
            window = window._replace(
                top=grid.height - window.bottom, bottom=grid.height - window.top
            )
        if flip_columns:
            window = window._replace(left=grid.width - window.right, right=grid.width - window.left)
        with reading(self.path):
            self.decode(first, window, out)
        if flip_columns:
            out[:] = out[..., ::-1].copy()

    @property
    def chunking(self) -> Chunking:
        grid, flip_rows, flip_columns = self.orientation
        return Chunking(*self.chunks, grid.height * flip_rows, grid.width * flip_columns)


# A file, and a step in it.
Place = tuple[Stored, int]


class FileLayer(Layer):
    """`places` says where each step is stored; more than one place means that files overlap."""

    is_pieced = True

    def __init__(
        self,
        places: Sequence[Sequence[Place]],
        times: TimeAxis | None,
        meaning: Meaning,
        how: object,
    ) -> None:
        self._first, self._places = places[0][0][0], places
        paths = list(dict.fromkeys(file.path for step in places for file, _ in step))
        versions = [(path, path.stat().st_mtime_ns, path.stat().st_size) for path in paths]
        super().__init__(self._first.orientation.grid, times, meaning, identity=(versions, how))
        self.files = frozenset(map(str, paths))
        self.chunking = self._first.chunking if times else None

    def pieces(self, plan: Plan, window: Window) -> list[Window]:
        if self.times is not None:
            return list(super().pieces(plan, window))
        chunking = self._first.chunking
        cells = max(chunking.cells, _STATIC_PIECE_CELLS)
        return [tile & self.grid.window for tile in chunking.tiles(window, cells, whole=True)]

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        for block in self._blocks(plan, window, steps):
            places = [self._places[step] for step in block]
            key = (f"read-{self.token}", *window, *block.tolist())
            yield plan.computes(self, window, block, Task(_read, places, window, key=key))

    def _blocks(self, plan: Plan, window: Window, steps: Array) -> list[Array]:
        depth = self._first.chunks[0]
        if depth == 1 or self.times is None:
            return plan.blocks(self, window, steps)
        # A block must end where a chunk does, or that chunk is decoded twice.
        span = depth * max(plan.block_steps(window) // depth, 1)
        places = (self._places[step][0] for step in steps)
        keys = np.array([hash((file.path, index // span)) for file, index in places])
        return split_at_changes(steps, keys)


def _read(places: Sequence[Sequence[Place]], window: Window) -> Array:
    out = allocate((len(places), *window.shape))
    start = 0
    while start < len(places):
        file, first = places[start][0]
        stop = start + 1
        while stop < len(places) and _is_at(places[stop][0], file, first + stop - start):
            stop += 1
        file.read(first, window, out[start:stop])
        start = stop
    for values, (original, *repeats) in zip(out, places, strict=True):
        for repeat in repeats:
            _check_repeat(values, original, repeat, window)
    return blocks.mark_if_empty(out)


def _is_at(place: Place, file: Stored, index: int) -> bool:
    return place[0] is file and place[1] == index


def _check_repeat(values: Array, original: Place, repeat: Place, window: Window) -> None:
    (first, _), (second, index) = original, repeat
    again = np.empty((1, *window.shape), np.float32)
    second.read(index, window, again)
    packed = [abs(file.packing.scale) for file in (first, second) if file.packing.scale != 1]
    if not np.allclose(values, again[0], 1e-6, 0.51 * sum(packed), equal_nan=True):
        assert second.stamps is not None
        raise InputError(
            f"{second.stamps[index].astype('M8[D]')} is in both {first.path} and {second.path}, "
            "with different values. Remove one, or narrow the pattern in `path`.",
            about=str(second.path),
        )
