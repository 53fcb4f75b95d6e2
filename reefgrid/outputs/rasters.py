"""Streaming rasters into files, all in one pass."""

import contextlib
import functools
import importlib.metadata
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import DAYS_SINCE_1970
from reefgrid.grid.window import Window
from reefgrid.io.cache import is_remembering
from reefgrid.io.cog.directories import palette_tags
from reefgrid.io.cog.encoding import Encoding
from reefgrid.io.cog.georeferencing import Band, gdal_tags
from reefgrid.io.cog.spool import Spool
from reefgrid.io.cog.writer import write_cog
from reefgrid.io.cubes import ChunkEncoding, write_cube
from reefgrid.io.publishing import sidecars_of
from reefgrid.io.styles.ramps import rgb, style_of
from reefgrid.io.styles.sidecars import attribute_tables, qgis_style
from reefgrid.locations import Location
from reefgrid.outputs.destination import Destination, band_descriptions
from reefgrid.outputs.records import Written, note_written, up_to_date
from reefgrid.tiling import blocks
from reefgrid.tiling.budget import Job, Part
from reefgrid.tiling.fingerprints import digest, step_digests
from reefgrid.tiling.layer import Layer, require_times
from reefgrid.tiling.mapped import take_steps
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.progress import progress_bar
from reefgrid.tiling.scheduler import expected_memory, run_jobs, run_tasks, tile_blocks
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_ALL_NODATA = "all nodata"


class _Output(NamedTuple):
    """Each file's steps, and the digest of what it is made from if that is known."""

    layer: Layer
    files: dict[Location, tuple[Array, str | None]]
    spool: Spool
    target: Destination


def write_rasters(rasters: Sequence[tuple[Layer, Destination]]) -> list[Written]:
    """Write the files that are not up to date."""
    written: dict[Location, Written | None] = {}
    with contextlib.ExitStack() as stack:
        outputs = []
        for layer, target in rasters:
            encoding, files = target.encoding(layer), target.files(layer)
            made_from = _digests(layer, encoding, files, target)
            written |= {path: up_to_date(path, made_from[path]) for path in files}
            if not (stale := [path for path in files if written[path] is None]):
                continue
            if len(stale) < len(files):  # So each file is one step.
                steps = np.concatenate([files[path] for path in stale])
                layer = take_steps(layer, steps, require_times(layer, "raster").take(steps))
                files = {path: np.array([step]) for step, path in enumerate(stale)}
            spool = Spool(encoding, layer.steps.size, target.path)
            stack.enter_context(contextlib.closing(spool))
            outputs.append(
                _Output(layer, {x: (files[x], made_from[x]) for x in stale}, spool, target)
            )
        if outputs:
            written |= {each.path: each for each in _compute(outputs)}
    for layer, target in rasters:
        if all(
            x and x.summary.endswith(_ALL_NODATA) for x in map(written.get, target.files(layer))
        ):
            logger.warning("Every cell of %s is nodata.", target.path)
    return [each for each in written.values() if each]


def _digests(
    layer: Layer, encoding: Encoding, files: dict[Location, Array], target: Destination
) -> dict[Location, str | None]:
    if not is_remembering() or (digests := step_digests(layer)) is None:
        return dict.fromkeys(files)
    labels = band_descriptions(layer)
    common = digest(
        replace(encoding, name=""), layer.meaning, layer.history, target.ramp, target.limits
    )
    return {
        path: digest(common, [(labels[i], digests[i]) for i in steps])
        for path, steps in files.items()
    }


def _compute(outputs: list[_Output]) -> list[Written]:
    encoded = [(each.layer, each.spool.encoding) for each in outputs]
    with contextlib.closing(
        run_jobs(_jobs(encoded), "Computing", _index_bytes(encoded))
    ) as results:
        for index, parts in results:
            outputs[index].spool.add(parts)
    for level in range(max(len(each.spool.encoding.levels) for each in outputs)):
        for _ in run_tasks(task for each in outputs for task in each.spool.unfinished(level)):
            pass
    tasks = [
        Task(_publish, each, path, descriptions)
        for each in outputs
        for descriptions in [band_descriptions(each.layer)]
        for path in each.files
    ]
    written = []
    with (
        progress_bar("Writing", len(tasks)) as advance,
        contextlib.closing(run_tasks(tasks)) as results,
    ):
        for facts in results:
            written.append(note_written(*facts))
            advance(1)
    return written


def _index_bytes(outputs: list[tuple[Layer, Encoding]]) -> int:
    return sum(Spool.index_bytes(encoding, layer.steps.size) for layer, encoding in outputs)


def expected_bytes(rasters: Sequence[tuple[Layer, Destination]]) -> tuple[int, list[int]]:
    """The memory for writing the rasters, and the disk that each takes before compression."""
    encoded = [(layer, target.encoding(layer)) for layer, target in rasters]
    sizes = [
        layer.steps.size * np.dtype(encoding.dtype).itemsize * sum(x.size for x in encoding.levels)
        for layer, encoding in encoded
    ]
    return expected_memory(_jobs(encoded), _index_bytes(encoded)), sizes


def _jobs(outputs: list[tuple[Layer, Encoding]]) -> list[Job]:
    """A job for each grid, coarsest first, so that the finer ones can reuse its tiles."""
    groups: dict[Grid, list[int]] = {}
    for index, (layer, _) in enumerate(outputs):
        grid = next((x for x in groups if x.matches(layer.grid)), layer.grid)
        groups.setdefault(grid, []).append(index)

    def build(members: list[int], plan: Plan, tile: Window, part: Part) -> list[Task]:
        tasks = []
        for index in members:
            layer, encoding = outputs[index]
            for steps, block in tile_blocks(plan, layer, tile, part):
                task = Task(_encode, index, encoding, tile, steps, block)
                task.nbytes = blocks.block_bytes(steps.size, tile) * 4 // 3
                task.scratch = blocks.block_bytes(2 if encoding.is_float else 7, tile) + 3 * 2**20
                tasks.append(task)
        return tasks

    jobs = []
    for grid, members in groups.items():
        layers = [outputs[index][0] for index in members]
        result_bytes = sum(5 * layer.steps.size for layer in layers)
        jobs.append(Job(layers, grid.window, functools.partial(build, members), result_bytes))
    return sorted(jobs, key=lambda job: job.window.size)


def _encode(index: int, encoding: Encoding, tile: Window, steps: Array, block: Array) -> Any:
    return index, encoding.encode(tile, steps, block)


@functools.cache
def _software() -> str:
    return f"reefgrid {importlib.metadata.version('reefgrid')}"


def _publish(output: _Output, path: Location, descriptions: list[str]) -> tuple[Any, ...]:
    (layer, _, spool, target), (steps, made_from) = output, output.files[path]
    about = {"software": _software(), "history": "\n".join(layer.history)}
    if isinstance(spool.encoding, ChunkEncoding):
        times, meaning = layer.times and layer.times.take(steps), layer.meaning
        version = write_cube(
            spool, path, steps, layer.grid, times, meaning.name, meaning.attrs, about
        )
        return path, made_from, version, _summary(output, steps)
    bands = []
    for index, step in enumerate(steps):
        statistics = spool.statistics(steps[index : index + 1])
        figures = {f"STATISTICS_{name}": repr(value) for name, value in statistics.items()}
        bands.append(Band(descriptions[step], figures))
    about |= {
        key: text for key, text in layer.meaning.attrs.items() if key not in ("units", "date")
    }
    about |= {"period": layer.times.period} if layer.times else {}
    tags = gdal_tags(layer.grid, spool.encoding, layer.meaning.units, about, bands)
    sidecars, tables = sidecars_of(path, None, {}) if target.ramp == "none" else {}, {}
    if target.ramp != "none":
        statistics = {key: x * spool.encoding.scale for key, x in spool.statistics(steps).items()}
        style = style_of(layer.meaning, statistics, target.ramp, target.limits)
        if spool.encoding.codes and steps.size == 1:
            tables = attribute_tables(style, spool.counts[steps[0]].tolist())
            if spool.encoding.dtype == "uint8":
                tags |= palette_tags(
                    {int(x.value): rgb(x.colour) for x in style.stops if 0 <= x.value < 256}
                )
        sidecars = sidecars_of(path, qgis_style(style), tables)
    return path, made_from, write_cog(spool, path, steps, tags, sidecars), _summary(output, steps)


def _summary(output: _Output, steps: Array) -> str:
    layer = output.layer
    statistics = output.spool.statistics(steps)
    scale = output.spool.encoding.scale
    text = f"{layer.grid.height} x {layer.grid.width}" + f" x {steps.size} bands" * (steps.size > 1)
    if not statistics["VALID_PERCENT"]:
        return f"{text}, {_ALL_NODATA}"
    if layer.meaning.units == DAYS_SINCE_1970:
        first, last = (
            np.datetime64(round(statistics[x] * scale), "D") for x in ("MINIMUM", "MAXIMUM")
        )
        return f"{text}, {first} to {last}, {statistics['VALID_PERCENT']:.3g}% of cells"
    units = "" if layer.meaning.units in (None, "1") else f" {layer.meaning.units}"
    extremes = f"{statistics['MINIMUM'] * scale:.4g} to {statistics['MAXIMUM'] * scale:.4g}{units}"
    return f"{text}, {extremes}, {statistics['VALID_PERCENT']:.3g}% of cells"
