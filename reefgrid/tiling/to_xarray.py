"""Showing a layer as a dask-backed DataArray, whose graph is made of the layer's own tasks."""

import functools
import itertools
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import dask.array
import numpy as np
import rioxarray  # noqa: F401 (gives DataArrays their .rio accessor)
import xarray as xr
from dask import task_spec
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

from reefgrid.grid.calendars import STANDARD
from reefgrid.grid.grid import Grid
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.tasks import Ref, Task, follow, in_time_order
from reefgrid_kernels.jit import Array


class LayerGraph(Mapping[Hashable, Any]):
    """A layer's dask graph, planned only if dask asks: reefgrid takes the layer back out of it."""

    def __init__(self, layer: Layer) -> None:
        self.layer, self.name = layer, f"{layer.meaning.name}-{uuid.uuid4().hex}"
        plan = Plan()
        self._tiles = list(plan.tiles(layer, layer.grid.window))
        largest = max(self._tiles, key=lambda tile: tile.size)
        self._blocks = plan.blocks(layer, largest, layer.steps)
        # Each chunk warms up for itself, so that one date does not depend on all before it.
        together = max(layer.warm_up_steps // (3 * plan.block_steps(largest)), 1)
        starts = range(0, len(self._blocks), together)
        self._blocks = [np.concatenate(self._blocks[i : i + together]) for i in starts]

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        rows = tuple(tile.shape[0] for tile in self._tiles if tile.left == 0)
        columns = tuple(tile.shape[1] for tile in self._tiles if tile.top == 0)
        return (tuple(map(len, self._blocks)), rows, columns)[self.layer.times is None :]

    @functools.cached_property
    def _graph(self) -> dict[Hashable, Any]:
        layer, plan, roots = self.layer, Plan(), []
        plan.focus([(layer, layer.grid.window)])
        indices = itertools.product(*(range(len(sizes)) for sizes in self.chunks))
        for (steps, tile), index in zip(
            itertools.product(self._blocks, self._tiles), indices, strict=True
        ):
            block = plan.read(layer, tile, steps)
            chunk = block if layer.times else block.at(0)
            roots.append(Task(blocks.dense, chunk, key=(self.name, *index)))
        tasks = in_time_order(roots)
        keys: dict[Task, Any] = {t: t.key or (f"part-{self.name}", i) for i, t in enumerate(tasks)}
        return {
            key: task_spec.Task(
                key, _Call(task), *(task_spec.TaskRef(keys[x]) for x in task.inputs)
            )
            for task, key in keys.items()
        }

    def __getitem__(self, key: Hashable) -> Any:
        return self._graph[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._graph)

    def __len__(self) -> int:
        return len(self._graph)


class _Call:
    """A task's function with its literal arguments, hidden from dask's search for keys in them."""

    def __init__(self, task: Task) -> None:
        self._function: Callable[..., Any] = task.function
        self._args = [(isinstance(a, Ref), a.path if isinstance(a, Ref) else a) for a in task.args]

    def __call__(self, *inputs: Any) -> Any:
        results = iter(inputs)
        args = [follow(next(results), arg) if is_ref else arg for is_ref, arg in self._args]
        return self._function(*args)


def layer_behind(data: Any) -> Layer | None:
    """The layer that a dask array shows, unless the array has been changed since."""
    mapping = getattr(data.dask.layers.get(data.name), "mapping", None)
    return mapping.layer if isinstance(mapping, LayerGraph) else None


def layers_in(data: Any) -> list[Layer]:
    """The layers that a dask array was made from."""
    mappings = (getattr(each, "mapping", None) for each in data.dask.layers.values())
    return [mapping.layer for mapping in mappings if isinstance(mapping, LayerGraph)]


def to_dataarray(layer: Layer) -> xr.DataArray:
    graph, grid = LayerGraph(layer), layer.grid
    layers = HighLevelGraph({graph.name: MaterializedLayer(graph)}, {graph.name: set()})
    meta: Array = np.empty((0,) * len(graph.chunks), np.float32)
    data = dask.array.Array(layers, graph.name, graph.chunks, meta=meta)
    coords = _spatial_coordinates(grid)
    if layer.times is not None:
        stamps = layer.times.stamps
        # Nanoseconds are what xarray's own files give, but they reach only from 1678 to 2262.
        if "1678" < str(stamps[0]) <= str(stamps[-1]) < "2262":
            stamps = stamps.astype("M8[ns]")
        model = {} if layer.times.calendar == STANDARD else {"model_calendar": layer.times.calendar}
        coords = {"time": ("time", stamps, model), **coords}
        # A coordinate survives selecting but, unlike an attribute, not resampling.
        coords["period"] = ("time", np.full(stamps.size, layer.times.period))
    array = xr.DataArray(
        data,
        dims=("time", "y", "x")[layer.times is None :],
        coords=coords,
        name=layer.meaning.name,
        attrs={**layer.meaning.attrs, "history": "\n".join(layer.history)},
    )
    array.encoding["_FillValue"] = np.float32(np.nan)
    array.encoding |= {} if grid.mesh else {"grid_mapping": "spatial_ref"}
    return array


def _spatial_coordinates(grid: Grid) -> dict[str, Any]:
    if grid.mesh is not None:
        return {"lon": (("y", "x"), grid.mesh.longitudes), "lat": (("y", "x"), grid.mesh.latitudes)}
    y, x = grid.cf_axes
    return {"y": ("y", *y), "x": ("x", *x), "spatial_ref": ((), 0, grid.georeference)}
