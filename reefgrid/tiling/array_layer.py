"""A layer whose cells come from a user's own DataArray."""

import functools
from collections.abc import Mapping
from typing import Any

import dask.array
import dask.core
import numpy as np
import xarray as xr
from dask import task_spec

from reefgrid.grid.axes import Axes
from reefgrid.grid.fitting import Orientation
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.packing import Packing
from reefgrid.grid.time import TimeAxis
from reefgrid.grid.window import Chunking, Window
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer, Planned
from reefgrid.tiling.plan import Plan, split_at_changes
from reefgrid.tiling.tasks import Task
from reefgrid.tiling.to_xarray import layers_in
from reefgrid_kernels.jit import Array


class ArrayLayer(Layer):
    """A DataArray in memory, in a file that xarray reads lazily, or behind any dask graph."""

    def __init__(
        self,
        array: xr.DataArray,
        axes: Axes,
        orientation: Orientation,
        times: TimeAxis | None,
        order: Array,
        meaning: Meaning,
        packing: Packing,
    ) -> None:
        variable = array.variable.transpose(*(axis for axis in axes[:3] if axis))
        flips = [slice(None, None, -1 if flip else None) for flip in orientation[1:]]
        self._variable, self._order, self._packing = variable[..., *flips], order, packing
        self._chunked: Any = None
        if variable.chunks:
            self._chunked = self._variable.data if axes.time else self._variable.data[None]
        # The same array given to two operations is read once. The reference keeps its id unique.
        self._origin = array.variable._data
        name = getattr(self._origin, "name", None) if variable.chunks else id(self._origin)
        identity = name, array.dims, axes, orientation, order.tolist(), packing
        super().__init__(orientation.grid, times, meaning, identity=identity)
        if source := array.encoding.get("source"):
            self.files = frozenset([str(source)])
        self.files |= _zarr_stores(self._origin)
        if variable.chunks:
            self.files = self.files.union(*(each.files for each in layers_in(self._origin)))
        if times is not None and (chunks := self._variable.chunks):
            steps, rows, columns = map(max, chunks)
            self.chunking = Chunking(steps, rows, columns, chunks[1][0], chunks[2][0])

    def recipe(self, step: int) -> None:
        return None

    @functools.cached_property
    def _graph(self) -> Mapping[Any, Any]:
        return dict(self._chunked.__dask_graph__())

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        if self._chunked is not None:
            yield from self._plan_chunks(plan, window, steps)
            return
        for block in plan.blocks(self, window, steps):
            indices = self._order[block]
            consecutive = np.array_equal(indices, np.arange(indices[0], indices[-1] + 1))
            when = slice(indices[0], indices[-1] + 1) if consecutive else indices
            cut = self._variable[*([when] if self.times else []), *window.slices]
            load = Task(_load, cut, self._packing)
            yield plan.computes(self, window, block, load, copies=4)

    def _plan_chunks(self, plan: Plan, window: Window, steps: Array) -> Planned:
        data = self._chunked
        times, rows, columns = (np.cumsum([0, *sizes]).tolist() for sizes in data.chunks)
        chunk_of_step = np.searchsorted(times, self._order, side="right") - 1
        touched = [
            (i, j, Window(rows[i], rows[i + 1], columns[j], columns[j + 1]))
            for i in _chunks_between(rows, window.top, window.bottom)
            for j in _chunks_between(columns, window.left, window.right)
        ]
        places = [(chunk & window).within(window) for *_, chunk in touched]
        for block in plan.blocks(self, window, steps):
            for run in split_at_changes(block, chunk_of_step[block]):
                t = int(chunk_of_step[run[0]])
                indices = self._order[run] - times[t]
                pieces = [
                    self._adopt(plan, (data.name, t, i, j))
                    .ref.at((slice(None), *(chunk & window).within(chunk).slices))
                    .at(indices)
                    for i, j, chunk in touched
                ]
                shape = (run.size, *window.shape)
                task = Task(_join, shape, places, self._packing, *pieces)
                yield plan.computes(self, window, run, task)

    def _adopt(self, plan: Plan, wanted: Any) -> Task:
        """A dask key as a task of ours, so that its reads are shared and ordered like any other."""
        data, stack = self._chunked, [wanted]
        nbytes = int(np.prod(data.chunksize)) * data.dtype.itemsize
        while stack:
            key = stack.pop()
            if plan.known_task(key):
                continue
            inputs = {x: plan.known_task(x) for x in dask.core.get_dependencies(self._graph, key)}
            if unknown := [each for each, task in inputs.items() if task is None]:
                stack += [key, *unknown]
                continue
            refs = [task.ref for task in inputs.values() if task]
            task = Task(
                _run_dask, key, self._graph[key], list(inputs), *refs, nbytes=nbytes, key=key
            )
            plan.remember(key, task)
        adopted = plan.known_task(wanted)
        assert adopted is not None
        return adopted


def _zarr_stores(data: Any) -> set[str]:
    """xarray notes a variable's file, but not its store, which lies under its wrappers."""
    layers = data.dask.layers if isinstance(data, dask.array.Array) else {}
    stores = set()
    for each in [data, *(x[name] for name, x in layers.items() if name.startswith("original-"))]:
        while (inner := getattr(each, "array", None)) is not None:
            each = inner
        if root := getattr(getattr(getattr(each, "_array", None), "store", None), "root", None):
            stores.add(str(root))
    return stores


def _chunks_between(edges: list[int], start: int, stop: int) -> range:
    return range(int(np.searchsorted(edges, start, "right")) - 1, int(np.searchsorted(edges, stop)))


def _run_dask(key: Any, node: Any, input_keys: list[Any], *inputs: Any) -> Any:
    if isinstance(node, task_spec.GraphNode):
        return node(dict(zip(input_keys, inputs, strict=True)))
    known = {k: task_spec.DataNode(k, value) for k, value in zip(input_keys, inputs, strict=True)}
    return dask.core.get({**known, key: node}, [key])[0]


def _unpack(stored: Any, packing: Packing) -> Array:
    if np.ma.isMaskedArray(stored):
        stored = np.ma.filled(stored.astype(float), np.nan)
    return blocks.mark_if_empty(packing.unpack(np.asarray(stored)))


def _load(variable: xr.Variable, packing: Packing) -> Array:
    return _unpack(variable.to_numpy().reshape(-1, *variable.shape[-2:]), packing)


def _join(
    shape: tuple[int, int, int], places: list[Window], packing: Packing, *pieces: Any
) -> Array:
    unpacked = [_unpack(piece, packing) for piece in pieces]
    return unpacked[0] if len(pieces) == 1 else blocks.assemble(shape, places, *unpacked)
