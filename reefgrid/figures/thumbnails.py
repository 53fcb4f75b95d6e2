"""A few steps of a raster at about the size of a figure."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.io.publishing import file_system
from reefgrid.locations import Location
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.spatial.regridding import resampled
from reefgrid.tiling.layer import Layer, require_times
from reefgrid.tiling.mapped import take_steps
from reefgrid.tiling.scheduler import iter_blocks, map_blocks
from reefgrid_kernels.jit import Array

MOST_STEPS = 6
_SIDE = 800


@dataclass(frozen=True)
class Thumbnail:
    """(step, row, column) values on a grid of their own."""

    values: Array
    grid: Grid
    meaning: Meaning
    labels: Sequence[str]

    @functools.cached_property
    def statistics(self) -> dict[str, float]:
        known = self.values[np.isfinite(self.values)].astype(float)
        if not known.size:
            return {}
        return {
            "MINIMUM": known.min(),
            "MAXIMUM": known.max(),
            "MEAN": known.mean(),
            "STDDEV": known.std(),
        }

    @property
    def occupied(self) -> Window:
        """The cells around all the values, with a margin."""
        rows, columns = (np.flatnonzero(np.isfinite(self.values).any(axis=(0, x))) for x in (2, 1))
        if not rows.size:
            return self.grid.window
        box = Window(int(rows[0]), int(rows[-1]) + 1, int(columns[0]), int(columns[-1]) + 1)
        return box.grow(*[max(box.shape) // 30 + 1] * 2) & self.grid.window

    def cropped(self) -> Thumbnail:
        box = self.occupied
        return replace(self, values=self.values[:, *box.slices], grid=self.grid.crop(box))


def _coarsened(grid: Grid) -> Grid:
    factor = math.ceil(max(grid.window.shape) / _SIDE)
    height, width = math.ceil(grid.height / factor), math.ceil(grid.width / factor)
    return replace(
        grid,
        dx=grid.dx * grid.width / width,
        dy=grid.dy * grid.height / height,
        height=height,
        width=width,
    )


def telling_steps(layer: Layer, means: Array) -> tuple[Array, list[str]]:
    """All of a few steps, or else the latest and the highest of the others; and their labels."""
    if layer.times is None:
        return layer.steps, [layer.meaning.date or ""]
    steps, count = layer.steps, 1 if layer.times.period == "day" else MOST_STEPS - 1
    if steps.size > MOST_STEPS:
        highest = np.argsort(np.nan_to_num(means[:-1], nan=-np.inf), kind="stable")[-count:]
        steps = np.append(np.sort(highest), steps[-1])
    return steps, layer.times.take(steps).labels


def _sums(window: Window, steps: Array, block: Array) -> tuple[Array, Array]:
    return steps, np.array(
        [np.nansum(block, axis=(1, 2), dtype=float), np.isfinite(block).sum(axis=(1, 2))]
    )


def of_layer(layer: Layer) -> Thumbnail:
    """Streamed. A long series takes a first pass, to find its highest steps."""
    totals = np.zeros((2, layer.steps.size))
    if layer.steps.size > MOST_STEPS:
        for steps, sums in map_blocks(_sums, [layer], "Surveying", 2):
            totals[:, steps] += sums
    steps, labels = telling_steps(layer, totals[0] / np.where(totals[1], totals[1], np.nan))
    if steps.size < layer.steps.size:
        layer = take_steps(layer, steps, require_times(layer, "data").take(steps))
    grid = _coarsened(layer.grid.require_regular(layer, "data"))
    small = layer
    if grid.window != layer.grid.window:
        blend = "nearest" if layer.meaning.kind == "angle" else "mean"
        method = "mode" if layer.meaning.is_categorical else blend
        small = resampled(layer, grid, Interpolator(layer.grid, 0, 0), method)
    values = np.empty((layer.steps.size, *grid.window.shape), np.float32)
    for window, steps, block in iter_blocks(small):
        values[steps, *window.slices] = block
    return Thumbnail(values, grid, layer.meaning, labels).cropped()


@contextlib.contextmanager
def opened(path: Location) -> Iterator[Any]:
    if isinstance(path, Path):
        with rasterio.open(path) as file:
            yield file
    else:
        system, key = file_system(path)
        with rasterio.open(key, opener=system) as file:
            yield file


def of_files(
    layer: Layer, bands: Sequence[tuple[Location, int]], labels: Sequence[str]
) -> Thumbnail:
    """From COGs' overviews: first to find where the values are, and then again for just there."""

    def read(window: Window) -> Thumbnail:
        grid, frames = _coarsened(layer.grid.crop(window)), []
        for path, band in bands:
            with opened(path) as file:
                frame = file.read(
                    band, window=(window[:2], window[2:]), out_shape=grid.window.shape, masked=True
                )
                frames.append(
                    frame.astype(np.float32).filled(np.nan) * np.float32(file.scales[band - 1])
                )
        return Thumbnail(np.array(frames), grid, layer.meaning, labels)

    whole = read(layer.grid.window)
    box = whole.occupied
    down, across = np.divide(layer.grid.window.shape, whole.grid.window.shape)
    if max(down, across) == 1 or max(box.shape) > 0.7 * _SIDE:
        return whole.cropped()
    edges = np.multiply(box, [down, down, across, across]).round().astype(int).tolist()
    return read(Window(*edges) & layer.grid.window)
