"""What every raster format provides."""

import math
from dataclasses import dataclass, field
from typing import Any

from reefgrid.grid.calendars import STANDARD
from reefgrid.grid.fitting import Orientation
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.packing import Packing
from reefgrid.grid.periods import Period
from reefgrid.grid.window import Chunking, Window
from reefgrid.io.files import reading
from reefgrid.locations import Location
from reefgrid.tiling.fingerprints import digest
from reefgrid_kernels.jit import Array


@dataclass(frozen=True)
class Choices:
    """The arguments of `open_raster` that a format needs."""

    variable: str | None
    band: int | str | None
    level: float | None
    crs: Any
    nodata: float | None
    time: str | None
    date_pattern: str | None
    site: tuple[float, ...] | None


@dataclass(frozen=True)
class Stored:
    """One raster in one file. `chunks` is (steps, rows, columns), and `stamps` None if undated."""

    path: Location
    orientation: Orientation
    meaning: Meaning
    packing: Packing
    chunks: tuple[int, int, int]
    stamps: Array | None
    period: Period | None
    # Other files that it is read from, such as a VRT's sources.
    companions: tuple[str, ...] = field(default=(), kw_only=True)
    # Whether its values may come from files that are not among those.
    has_links: bool = field(default=False, kw_only=True)
    calendar: str = field(default=STANDARD, kw_only=True)

    @property
    def variable(self) -> str | None:
        """Its name inside the file, if it has one."""
        return None

    def contents(self, step: int) -> object:
        """A digest of a step's values, if at hand. It outlasts the file's growing."""
        return None

    def scratch_bytes(self, window: Window) -> int:
        """A chunk is held compressed, inflated and unshuffled, however little of it is wanted."""
        return 3 * self.packing.item_bytes * math.prod(self.chunks)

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


@dataclass(frozen=True)
class InMemory(Stored):
    """For small files that can only be read whole. `values` is (step, row, column), north-up."""

    values: Array

    def contents(self, step: int) -> object:
        return digest(self.values[step])

    def decode(self, first: int, window: Window, out: Array) -> None:
        out[:] = self.packing.unpack(self.values[first : first + len(out), *window.slices])
