"""The cells within a true radius of each cell."""

import math
from dataclasses import dataclass

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.metres import cell_metres, typical_cell_metres, warn_of_distortion
from reefgrid.grid.units import parse_length
from reefgrid.grid.window import Window
from reefgrid.spatial.neighbourhoods import MAX_SIZE, is_length
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer
from reefgrid_kernels import discs
from reefgrid_kernels.jit import Array

# Beyond about 85° of latitude, a disc stops widening.
_NARROWEST_CELL = 1 / 12
# So many columns' running totals stay in the processor's cache.
_SLAB = 512


@dataclass(frozen=True)
class Disc:
    """The cells whose centres are from `inner` to `outer` away, in metres or else in cells."""

    grid: Grid
    inner: float
    outer: float
    in_metres: bool = False
    is_square: bool = False

    @classmethod
    def of(cls, layer: Layer, inner: float | str, outer: float | str, argument: str) -> Disc:
        grid = layer.grid.require_regular(layer)
        in_metres = is_length(outer)
        if is_length(inner) != in_metres and inner != 0:
            message = "Give `inner` and `outer` both in cells, or both as lengths such as '250 m'."
            raise InputError(message, "inner")
        radii = [parse_length(x, argument) if in_metres else float(x) for x in (inner, outer)]
        if not 0 <= radii[0] <= radii[1] < math.inf:
            if not inner:
                raise InputError(f"`{argument}` cannot be {outer}. Give a radius.", argument)
            message = f"`inner` must be from 0 up to `{argument}`"
            raise InputError(f"{message}, but they are {inner} and {outer}.", argument)
        disc = cls(grid, radii[0], radii[1], in_metres)
        middle = Window(grid.height // 2, grid.height // 2 + 1, 0, 1)
        if not 1 <= (cells := max(disc.margins(middle))) <= MAX_SIZE // 2:
            raise InputError(
                f"`{argument}` must reach from 1 to {MAX_SIZE // 2} cells, but {outer} is "
                f"{cells} of {typical_cell_metres(grid):.4g} m. Change it, or `regrid` the raster.",
                argument,
            )
        (dx,), (dy,) = disc._cell_sizes(middle)
        away = np.hypot.outer(dy * np.arange(cells + 1), dx * np.arange(cells + 1))
        if not ((away >= disc.inner * (1 - 1e-9)) & (away <= disc.outer * (1 + 1e-9))).any():
            raise InputError(
                f"No cell lies from {inner} to {outer} away. Widen the annulus.", argument
            )
        if in_metres:
            warn_of_distortion(grid, layer)
        return disc

    def _cell_sizes(self, window: Window) -> tuple[Array, Array]:
        if not self.in_metres:
            return np.ones(window.shape[0]), np.ones(window.shape[0])
        dx, dy = (sizes[window.top : window.bottom] for sizes in cell_metres(self.grid))
        return np.maximum(dx, dy * _NARROWEST_CELL * self.grid.dx / self.grid.dy), dy

    def margins(self, window: Window) -> tuple[int, int]:
        across, down = (int(self.outer * (1 + 1e-8) / x.min()) for x in self._cell_sizes(window))
        return down, across

    def reduce(
        self,
        rule: int,
        window: Window,
        block: Array,
        scale: float,
        factor: float = 1,
        offset: float = 0,
        population: float = 0,
    ) -> Array:
        """`discs.against_neighbours` on values less `offset`, counted in steps of 1 / `scale`."""
        out = allocate((len(block), *window.shape))
        margin = self.margins(window)[1]
        shape = self.inner, self.outer, *self._cell_sizes(window), self.is_square
        slab = max(_SLAB, 4 * margin)
        for frame, result in zip(block, out, strict=True):
            for left in range(0, window.shape[1], slab):
                z = frame[:, left : left + slab + 2 * margin].copy()
                part = result[:, left : left + slab]
                planes = 5 if rule == discs.ON_PLANE and np.isnan(z).any() else 2
                totals = allocate((planes, len(z), z.shape[1] + 1), np.int64)
                found = np.empty_like(part)
                discs.running_totals(z, float(offset), float(scale), totals)
                discs.against_neighbours(
                    totals, *shape, rule, float(population), factor / scale, found
                )
                part[:] = found
        return out
