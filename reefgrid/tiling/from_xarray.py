"""Bringing any DataArray into normal form."""

import functools
from collections.abc import Hashable, Mapping
from typing import Any

import dask.array
import dask.core
import numpy as np
import xarray as xr
from dask import task_spec

from reefgrid.errors import InputError
from reefgrid.grid.axes import (
    Axes,
    Orientation,
    axis_kind,
    choose_crs,
    find_axes,
    fit_grid,
    in_crs_units,
    stated_cell_size,
)
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.packing import Packing
from reefgrid.grid.time import TimeAxis, order_steps, to_stamps
from reefgrid.grid.window import Chunking, Window
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer, Planned
from reefgrid.tiling.mapped import View
from reefgrid.tiling.plan import Plan, split_at_changes
from reefgrid.tiling.tasks import Task
from reefgrid.tiling.to_xarray import layer_behind, layers_in
from reefgrid_kernels.jit import Array


def from_dataarray(array: xr.DataArray, name: str) -> Layer:
    """The grid comes from the coordinates, because a stored transform goes stale."""
    subject = f"'{array.name or name}'"
    if array.dtype.kind not in "biuf":
        raise InputError(f"{subject} holds {array.dtype} values, but a raster holds numbers.", name)
    array, axes = _only_time_and_space(array, subject)
    orientation = _orientation(array, axes, subject)
    times, order = _time_axis(array, axes, subject)
    meaning = Meaning.from_attrs(array.name or name, array.attrs, array.dtype)
    grid = orientation.grid
    layer = layer_behind(array.data) if isinstance(array.variable._data, dask.array.Array) else None
    as_planned = not (orientation.flip_rows or orientation.flip_columns)
    if layer is None or not as_planned or array.dims[-2:] != (axes.y, axes.x):
        layer = _ArrayLayer(
            array, axes, orientation, times, order, meaning, _packing(array, subject)
        )
    elif not (_same_cells(layer, orientation) and _same_steps(layer.times, times)):
        layer = View(layer, grid, times, grid.window, order)
    history = str(array.attrs.get("history", "")).splitlines()
    unchanged = bool(layer.history)
    return layer.described(meaning, None if unchanged else [*history, f"{layer} = DataArray"])


def _same_cells(layer: Layer, orientation: Orientation) -> bool:
    return (
        layer.grid.matches(orientation.grid)
        and abs(layer.grid.west - orientation.grid.west) < layer.grid.dx
    )


def _same_steps(first: TimeAxis | None, second: TimeAxis | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.period == second.period and np.array_equal(first.stamps, second.stamps)


def _only_time_and_space(array: xr.DataArray, subject: str) -> tuple[xr.DataArray, Axes]:
    def kind(dimension: Hashable) -> str | None:
        coordinate = array.coords[dimension]
        return "time" if coordinate.dtype.kind == "M" else axis_kind(dimension, coordinate.attrs)

    axes = find_axes({d: kind(d) if d in array.coords else None for d in array.dims}, subject)
    others = [dimension for dimension in array.dims if dimension not in axes[:3]]
    for dimension in others:
        if array.sizes[dimension] != 1:
            raise InputError(
                f"{subject} has {array.sizes[dimension]} values along '{dimension}', which is not "
                "time, y or x. Pick one with .sel() or .isel()."
            )
    return (array.squeeze(others, drop=True) if others else array), axes


def _orientation(array: xr.DataArray, axes: Axes, subject: str) -> Orientation:
    mapping = array.encoding.get("grid_mapping", array.attrs.get("grid_mapping", "spatial_ref"))
    stored = array.coords[mapping].attrs if mapping in array.coords else {}
    wkt = choose_crs(stored.get("crs_wkt") or array.rio.crs, axes.in_degrees, subject)
    x, y = (array.coords[axis] for axis in (axes.x, axes.y))
    centres = [in_crs_units(each.to_numpy(), each.attrs.get("units"), wkt) for each in (x, y)]
    return fit_grid(centres[0], centres[1], wkt, subject, stated_cell_size(stored))


def _time_axis(array: xr.DataArray, axes: Axes, subject: str) -> tuple[TimeAxis | None, Array]:
    """The steps in date order, and where each is in the array."""
    if axes.time is None:
        return None, np.zeros(1, int)
    coordinate = array.coords[axes.time]
    if coordinate.dtype.kind not in "MO" or not coordinate.size:
        raise InputError(f"The '{axes.time}' axis of {subject} holds no dates. Assign it some.")
    stamps = to_stamps(coordinate.to_numpy(), subject)
    days = order_steps(stamps, subject)
    for repeats in days:
        if repeats.size > 1:
            date = stamps[repeats[0]].astype("M8[D]")
            raise InputError(f"{subject} has {date} more than once. Use .drop_duplicates('time').")
    order = np.concatenate(days)
    # xarray's resampling keeps the attribute of the axis that it started from.
    period = coordinate.attrs.get("period")
    inferred = TimeAxis.of(stamps[order])
    if period in ("week", "month", "year") and inferred.period in ("day", period):
        declared = TimeAxis.of(stamps[order], period)
        if np.unique(declared.starts).size == len(declared):
            return declared, order
    return inferred, order


def _packing(array: xr.DataArray, subject: str) -> Packing:
    keys = ("scale_factor", "add_offset", "_FillValue", "missing_value", "nodata", "_Unsigned")
    packing = Packing.from_attrs({k: array.attrs[k] for k in keys if k in array.attrs}, array.dtype)
    if array.dtype.kind == "f" and (packing.scale, packing.offset) != (1, 0):
        raise InputError(
            f"{subject} holds floats and has a scale_factor or add_offset, which may or may not "
            "have been applied. Open it with mask_and_scale=True, or delete those attributes."
        )
    return packing


class _ArrayLayer(Layer):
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
        variable = array.variable if axes.time else array.variable.set_dims(["", *array.dims])
        variable = variable.transpose(axes.time or "", axes.y, axes.x)
        flips = [slice(None, None, -1 if flip else None) for flip in orientation[1:]]
        self._variable, self._order, self._packing = variable[:, *flips], order, packing
        # The same array given to two operations is read once. The reference keeps its id unique.
        self._origin = array.variable._data
        name = getattr(self._origin, "name", None) if variable.chunks else id(self._origin)
        identity = name, array.dims, axes, orientation, order.tolist(), packing
        super().__init__(orientation.grid, times, meaning, identity=identity)
        if source := array.encoding.get("source"):
            self.files = frozenset([str(source)])
        if variable.chunks:
            self.files = self.files.union(*(each.files for each in layers_in(self._origin)))
        if times is not None and (chunks := self._variable.chunks):
            steps, rows, columns = map(max, chunks)
            self.chunking = Chunking(steps, rows, columns, chunks[1][0], chunks[2][0])

    @functools.cached_property
    def _graph(self) -> Mapping[Any, Any]:
        return dict(self._variable.data.__dask_graph__())

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        if self._variable.chunks:
            yield from self._plan_chunks(plan, window, steps)
            return
        for block in plan.blocks(self, window, steps):
            indices = self._order[block]
            consecutive = np.array_equal(indices, np.arange(indices[0], indices[-1] + 1))
            cut = self._variable[slice(indices[0], indices[-1] + 1) if consecutive else indices]
            load = Task(_load, cut[:, *window.slices], self._packing)
            yield plan.computes(self, window, block, load)

    def _plan_chunks(self, plan: Plan, window: Window, steps: Array) -> Planned:
        data = self._variable.data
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
        data, stack = self._variable.data, [wanted]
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
    return _unpack(variable.to_numpy(), packing)


def _join(
    shape: tuple[int, int, int], places: list[Window], packing: Packing, *pieces: Any
) -> Array:
    unpacked = [_unpack(piece, packing) for piece in pieces]
    return unpacked[0] if len(pieces) == 1 else blocks.assemble(shape, places, *unpacked)
