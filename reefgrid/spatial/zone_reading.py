"""Statistics of rasters in zones, from one pass over only the chunks that the zones touch."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reefgrid.grid.window import Window, boxes_in, enclosing
from reefgrid.io.stages import recall_arrays, remember_arrays, stage_folder
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.spatial.zone_ranking import Ranking
from reefgrid.spatial.zones import Cover, Zones, box_cells
from reefgrid.tiling import blocks
from reefgrid.tiling.budget import Budget, Job, Part, require_memory
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import is_rehearsing
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.resources import current_resources
from reefgrid.tiling.scheduler import run_jobs
from reefgrid.tiling.tasks import Task
from reefgrid_kernels import zones as kernels
from reefgrid_kernels.jit import Array

# Each statistic as a (step, zone) array. Those of a level are `area_above_0`, and so on.
Statistics = dict[str, Array]

_RANKED = ("median", "percentile", "mode")
_BYTES_PER_ZONE_STEP = 160
_BYTES_PER_COVERED_CELL = 48


@dataclass(frozen=True)
class Request:
    """A zone with only nodata takes the value nearest to its anchor, within the reach."""

    layer: Layer
    zones: Zones
    interpolator: Interpolator
    hows: tuple[str, ...]
    percentile: float | None = None
    levels: tuple[float, ...] = ()

    @functools.cached_property
    def anchor_boxes(self) -> Array:
        return self.interpolator.boxes(*self.zones.anchors.T)


def read_zones(requests: Sequence[Request], spans: Sequence[Array]) -> Iterator[list[Statistics]]:
    """For each span of the steps that the layers share, each request's statistics and `distance`.

    A catalog keeps each span's apart, so that a new day costs only its own span.
    """
    if is_rehearsing():
        yield from ([_Tally(x, span.size).statistics(None) for x in requests] for span in spans)
        return
    step_bytes = _BYTES_PER_ZONE_STEP * sum(each.zones.count for each in requests)
    longest = max(span.size for span in spans)
    require_memory("The zones' statistics", step_bytes * longest, "or split the table")
    together = max(Budget.of(current_resources()).tile // (3 * step_bytes * longest + 1), 1)
    for first in range(0, len(spans), together):
        batch = spans[first : first + together]
        folders = [[_folder(request, span) for request in requests] for span in batch]
        found = [[recall_arrays(folder) for folder in row] for row in folders]
        if unread := [index for index, row in enumerate(found) if not all(row)]:
            steps = np.concatenate([batch[index] for index in unread])
            fresh = _read(requests, steps, step_bytes * steps.size)
            for index in unread:
                here = np.searchsorted(steps, batch[index])
                found[index] = [{key: x[here] for key, x in each.items()} for each in fresh]
                for folder, arrays in zip(folders[index], found[index], strict=True):
                    remember_arrays(folder, arrays or {})
        yield from found  # type: ignore[misc]


def _folder(request: Request, steps: Array) -> Any:
    zones = request.zones
    options = request.hows, request.percentile, request.levels
    shapes = zones.count, zones.owners, zones.rings, zones.ring_starts, zones.points
    return stage_folder([(request.layer, steps)], request.interpolator, options, *shapes)


def _read(requests: Sequence[Request], steps: Array, reserved: int) -> list[Statistics]:
    with contextlib.ExitStack() as stack:
        tallies = [_Tally(request, steps.size) for request in requests]
        rankings = {
            index: stack.enter_context(contextlib.closing(Ranking(request.zones)))
            for index, request in enumerate(requests)
            if set(_RANKED) & set(request.hows)
        }
        by_grid: dict[Any, list[tuple[int, Request, Cover | None]]] = {}
        for index, request in enumerate(requests):
            whole = rankings[index].cover if index in rankings else None
            by_grid.setdefault(request.layer.grid, []).append((index, request, whole))
        jobs = [_job(group, steps) for group in by_grid.values()]
        for part in run_jobs(jobs, "Reading zones", reserved):
            if part is not None:
                tallies[part.request].add(part)
                if part.ranked is not None:
                    rankings[part.request].add(part.first_step, part.window, part.ranked)
        return [tally.statistics(rankings.get(index)) for index, tally in enumerate(tallies)]


def _job(group: list[tuple[int, Request, Cover | None]], steps: Array) -> Job:
    layers = [request.layer for _, request, _ in group]
    zones = group[0][1].zones
    boxes = np.concatenate([zones.boxes, *(request.anchor_boxes for _, request, _ in group)])

    def build(plan: Plan, tile: Window, part: Part) -> list[Task]:
        wanted, near = np.array_split(steps, part.count)[part.number], boxes_in(boxes, tile)[1]
        tasks = []
        for piece in plan.chunks(layers, tile) if near.size and wanted.size else ():
            if (window := enclosing(boxes_in(near, piece)[1])) is None:
                continue
            plan.focus((layer, window) for layer in layers)
            covered = box_cells(boxes_in(zones.boxes, window)[1])
            cover = Task(_cover, zones, window, nbytes=_BYTES_PER_COVERED_CELL * covered).ref
            for index, request, whole in group:
                series = plan.series(request.layer, window, wanted)
                reader = _Reader(index, request, window, whole)
                for block in plan.blocks(request.layer, window, wanted):
                    first = int(np.searchsorted(steps, block[0]))
                    task = Task(reader, cover, first, series.take(block))
                    task.nbytes = block.size * reader.bytes_per_step
                    task.scratch = blocks.block_bytes(block.size, window)
                    tasks.append(task)
        return tasks

    step_bytes = sum(
        _BYTES_PER_ZONE_STEP * zones.count + (4 * x.rows.size if x else 0) for *_, x in group
    )
    window = enclosing(boxes_in(boxes, zones.grid.window)[1]) or Window(0, 1, 0, 1)
    return Job(layers, window, build, math.ceil(step_bytes * steps.size / window.size))


def _cover(zones: Zones, window: Window) -> tuple[Cover, Array]:
    cover = zones.cover(window)
    return cover, cover.cells_in(window)


class _Partial(NamedTuple):
    """What one block of one raster gives to the zones."""

    request: int
    first_step: int
    window: Window
    zones: Array
    sums: Array
    # The steps and zones without cells of their own here, their nearest values, and how far.
    reached: tuple[Array, Array, Array, Array]
    ranked: Array | None


class _Reader:
    def __init__(self, index: int, request: Request, window: Window, whole: Cover | None) -> None:
        self._index, self._request, self._window = index, request, window
        self._anchored = boxes_in(request.anchor_boxes, window)[0]
        self._ranked = None if whole is None else whole.cells_in(window)[whole.is_in(window)]
        zones = self._anchored.size + boxes_in(request.zones.boxes, window)[0].size
        self.bytes_per_step = 80 * zones + (0 if self._ranked is None else 4 * self._ranked.size)

    def __call__(self, covering: tuple[Cover, Array], first: int, block: Array) -> _Partial | None:
        (cover, cells), request = covering, self._request
        if blocks.is_empty(block):
            return None
        block = blocks.dense(block)
        levels = np.array(request.levels, np.float32)
        values = blocks.by_step(block)
        sums = np.empty((kernels.ABOVE + levels.size, len(block), cover.zones.size))
        kernels.sum_zones(values, cover.starts, cells, cover.shares, cover.areas, levels, sums)
        reached = self._reach(block, cover.zones, sums[kernels.AREA])
        ranked = None if self._ranked is None else values.take(self._ranked, axis=1)
        return _Partial(self._index, first, self._window, cover.zones, sums, reached, ranked)

    def _reach(
        self, block: Array, summed: Array, areas: Array
    ) -> tuple[Array, Array, Array, Array]:
        """`_Partial.reached`, given the (step, zone) `areas` with a value in the `summed` zones."""
        has_value = np.zeros((len(block), self._anchored.size), bool)
        _, anchored, covered = np.intersect1d(self._anchored, summed, True, return_indices=True)
        has_value[:, anchored] = areas[:, covered] > 0
        steps, lacking = (each.copy() for each in np.nonzero(~has_value))
        zones = self._anchored[lacking]
        rows, columns = self._request.zones.anchors[zones].T.copy()
        distances = np.empty(steps.size)
        nearest = self._request.interpolator.read(
            self._window.corner, block, steps, rows, columns, distances
        )
        return steps, zones, nearest, distances


class _Tally:
    def __init__(self, request: Request, n_steps: int) -> None:
        self._request = request
        shape = n_steps, request.zones.count
        self._sums = np.zeros((kernels.ABOVE + len(request.levels), *shape))
        self._sums[kernels.LOWEST], self._sums[kernels.HIGHEST] = np.inf, -np.inf
        self._nearest, self._distances = np.full(shape, np.nan, np.float32), np.full(shape, np.inf)

    def add(self, part: _Partial) -> None:
        first, zones, sums = part.first_step, part.zones, part.sums
        here = self._sums[:, first : first + sums.shape[1]]
        before = here[:, :, zones]
        with np.errstate(invalid="ignore"):  # The extremes start infinite.
            merged = before + sums
        for row, extreme in ((kernels.LOWEST, np.minimum), (kernels.HIGHEST, np.maximum)):
            merged[row] = extreme(before[row], sums[row])
        here[:, :, zones] = merged
        steps, zones, values, distances = part.reached
        nearest, held = self._distances[first + steps, zones], self._nearest[first + steps, zones]
        is_nearer = (distances < nearest) | ((distances == nearest) & (values < held))
        at = first + steps[is_nearer], zones[is_nearer]
        self._nearest[at], self._distances[at] = values[is_nearer], distances[is_nearer]

    def statistics(self, ranking: Ranking | None) -> Statistics:
        request = self._request
        area, weighted, squares, total, lowest, highest, *above = self._sums
        nearest, has_cells = self._nearest, area > 0
        unknown = np.float32(np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = weighted / area
            deviation = np.where(lowest == highest, 0, np.sqrt((squares / area - mean**2).clip(0)))
            # Each statistic from the zone's own cells, and from the nearest value.
            found: dict[str, tuple[Any, Any]] = {
                "mean": (mean, nearest),
                "min": (lowest, nearest),
                "max": (highest, nearest),
                "std": (deviation, 0 * nearest),
                "sum": (total, unknown),
                "area": (area / 1e6, 0),
                "distance": (0, np.where(np.isnan(nearest), np.nan, self._distances.round(1))),
            }
            for number, (level, each) in enumerate(zip(request.levels, above, strict=True)):
                found[f"area_above_{number}"] = each / 1e6, unknown
                nearest_is_above = (nearest > np.float32(level)) + 0 * nearest
                found[f"share_above_{number}"] = each / area, nearest_is_above
        shares = [0.5, (request.percentile or 0) / 100]
        ranks = ranking.finish(len(area), shares) if ranking else [unknown] * len(_RANKED)
        found |= {name: (each, nearest) for name, each in zip(_RANKED, ranks, strict=True)}
        wanted = (*request.hows, "distance")
        return {
            name: np.where(has_cells, *either).astype(np.float32)
            for name, either in found.items()
            if name.rstrip("_0123456789") in wanted
        }
