"""Streaming rasters into COGs, all in one pass."""

import contextlib
import functools
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reefgrid.grid.grid import Grid
from reefgrid.grid.window import Window
from reefgrid.io.cog.directories import Band, gdal_tags
from reefgrid.io.cog.encoding import Encoding
from reefgrid.io.cog.writer import CogWriter
from reefgrid.outputs.destination import Destination, band_descriptions
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.progress import progress_bar
from reefgrid.tiling.scheduler import Job, expected_memory, run_jobs, run_tasks
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array


class _Output(NamedTuple):
    layer: Layer
    files: dict[Path, Array]
    writer: CogWriter


def write_rasters(rasters: Sequence[tuple[Layer, Destination]]) -> dict[Path, dict[str, float]]:
    """Write the files, and return each one's statistics in the raster's own units."""
    with contextlib.ExitStack() as stack:
        outputs = []
        for layer, target in rasters:
            writer = CogWriter(target.encoding(layer), layer.steps.size, target.path)
            outputs.append(
                _Output(layer, target.files(layer), stack.enter_context(contextlib.closing(writer)))
            )
        jobs = _jobs([(each.layer, each.writer.encoding) for each in outputs])
        results = stack.enter_context(contextlib.closing(run_jobs(jobs, "Computing")))
        for index, parts in results:
            outputs[index].writer.add(parts)
        for level in range(max(len(each.writer.encoding.levels) for each in outputs)):
            for _ in run_tasks(task for each in outputs for task in each.writer.unfinished(level)):
                pass
        tasks = [
            Task(_publish, each, path, steps, descriptions)
            for each in outputs
            for descriptions in [band_descriptions(each.layer)]
            for path, steps in each.files.items()
        ]
        statistics = {}
        with (
            progress_bar("Writing", len(tasks)) as advance,
            contextlib.closing(run_tasks(tasks)) as published,
        ):
            for path, found in published:
                statistics[path] = found
                advance(1)
        return statistics


def expected_bytes(rasters: Sequence[tuple[Layer, Destination]]) -> tuple[int, list[int]]:
    """The memory for writing the rasters, and the disk that each takes before compression."""
    encoded = [(layer, target.encoding(layer)) for layer, target in rasters]
    sizes = [
        layer.steps.size * np.dtype(encoding.dtype).itemsize * sum(x.size for x in encoding.levels)
        for layer, encoding in encoded
    ]
    return expected_memory(_jobs(encoded)), sizes


def _jobs(outputs: list[tuple[Layer, Encoding]]) -> list[Job]:
    """A job for each grid, coarsest first, so that the finer ones can reuse its tiles."""
    groups: dict[Grid, list[int]] = {}
    for index, (layer, _) in enumerate(outputs):
        grid = next((x for x in groups if x.matches(layer.grid)), layer.grid)
        groups.setdefault(grid, []).append(index)

    def build(members: list[int], plan: Plan, tile: Window) -> list[Task]:
        tasks = []
        for index in members:
            layer, encoding = outputs[index]
            series = plan.series(layer, tile, layer.steps)
            for steps in plan.blocks(layer, tile, layer.steps):
                task = Task(_encode, index, encoding, tile, steps, series.take(steps))
                task.nbytes = blocks.block_bytes(steps.size, tile) * 4 // 3
                tasks.append(task)
        return tasks

    jobs = [
        Job(
            [outputs[index][0] for index in members],
            grid.window,
            functools.partial(build, members),
        )
        for grid, members in groups.items()
    ]
    return sorted(jobs, key=lambda job: job.window.size)


def _encode(index: int, encoding: Encoding, tile: Window, steps: Array, block: Array) -> Any:
    return index, encoding.encode(tile, steps, block)


@functools.cache
def _software() -> str:
    return f"reefgrid {importlib.metadata.version('reefgrid')}"


def _publish(
    output: _Output, path: Path, steps: Array, descriptions: list[str]
) -> tuple[Path, dict[str, float]]:
    layer, _, writer = output
    bands = []
    for index, step in enumerate(steps):
        statistics = writer.statistics(steps[index : index + 1])
        tags = {f"STATISTICS_{name}": repr(value) for name, value in statistics.items()}
        bands.append(Band(descriptions[step], tags))
    about = {key: text for key, text in layer.meaning.attrs.items() if key not in ("units", "date")}
    about |= {"period": layer.times.period} if layer.times else {}
    about |= {"software": _software(), "history": "\n".join(layer.history)}
    writer.publish(
        path, steps, gdal_tags(layer.grid, writer.encoding, layer.meaning.units, about, bands)
    )
    scales = {"VALID_PERCENT": 1.0}
    found = writer.statistics(steps)
    return path, {
        key: value * scales.get(key, writer.encoding.scale) for key, value in found.items()
    }
