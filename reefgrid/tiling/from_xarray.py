"""Bringing any DataArray into normal form."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import dask.array
import dask.core
import dask.utils
import numpy as np
import xarray as xr

from reefgrid.errors import InputError
from reefgrid.grid.axes import Axes, Coordinate, axis_kind, find_axes
from reefgrid.grid.calendars import calendar_named, to_stamps
from reefgrid.grid.fitting import Orientation, choose_crs, fit_grid, in_crs_units, stated_cell_size
from reefgrid.grid.meaning import UNKNOWN, Meaning
from reefgrid.grid.packing import Packing
from reefgrid.grid.periods import MONTH, MONTH_OF_YEAR, NOMINAL_YEAR, PERIODS
from reefgrid.grid.time import TimeAxis, order_steps, require_one_a_day
from reefgrid.grid.units import metres_per
from reefgrid.tiling.array_layer import ArrayLayer
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import View
from reefgrid.tiling.to_xarray import layer_behind, layers_in
from reefgrid_kernels.jit import Array

# As dask names them.
_MAY_CONVERT = {"mul", "multiply", "truediv", "divide"}
_MAY_CHANGE_SIGN = _MAY_CONVERT | {"neg", "negative", "abs", "absolute", "fabs"}


def from_dataarray(array: xr.DataArray, name: str) -> Layer:
    """The grid comes from the coordinates, because a stored transform goes stale."""
    subject = f"'{array.name or name}'"
    if array.dtype.kind not in "biuf":
        raise InputError(f"{subject} holds {array.dtype} values, but a raster holds numbers.", name)
    array, axes = _only_time_and_space(_with_months_as_time(array), subject)
    orientation = _orientation(array, axes, subject)
    times, order = _time_axis(array, axes, subject)
    is_chunked = isinstance(array.variable._data, dask.array.Array)
    layer = layer_behind(array.data) if is_chunked else None
    meaning = Meaning.from_attrs(array.name or name, array.attrs, array.dtype)
    if layer is None:
        meaning = _without_stale_labels(meaning, array, layers_in(array.data) if is_chunked else [])
    grid, packing = orientation.grid, _packing(array, subject)
    as_planned = array.dims[-2:] == (axes.y, axes.x) and not any(orientation[1:])
    as_planned &= array.shape[-2:] == grid.window.shape
    if layer is None or not as_planned or packing != Packing.from_attrs({}, array.dtype):
        layer = ArrayLayer(array, axes, orientation, times, order, meaning, packing)
    elif not (_same_cells(layer, orientation) and _same_steps(layer.times, times)):
        layer = View(layer, grid, times, grid.window, order)
    history = str(array.attrs.get("history", "")).splitlines()
    unchanged = bool(layer.history)
    return layer.described(meaning, None if unchanged else [*history, f"{layer} = DataArray"])


def _without_stale_labels(meaning: Meaning, array: xr.DataArray, origins: list[Layer]) -> Meaning:
    """xarray keeps attributes through arithmetic, so that `-depth` still says it is a depth."""
    if meaning.kind == "mask" and array.dtype != np.bool_:
        meaning = replace(meaning, kind="continuous")
    operations = (
        {dask.utils.key_split(name) for name in array.data.dask.layers} if origins else set()
    )
    inherited = [origin.meaning for origin in origins]
    if operations & _MAY_CHANGE_SIGN and meaning.positive in {x.positive for x in inherited} - {
        None
    }:
        meaning = replace(meaning, positive=UNKNOWN)
    is_convertible = metres_per(meaning.units) not in (None, 1)
    if (
        operations & _MAY_CONVERT
        and is_convertible
        and meaning.units in {x.units for x in inherited}
    ):
        meaning = replace(meaning, units=f"{meaning.units} before it was scaled")
    return meaning


def _same_cells(layer: Layer, orientation: Orientation) -> bool:
    return (
        layer.grid.matches(orientation.grid)
        and abs(layer.grid.west - orientation.grid.west) < layer.grid.dx
    )


def _same_steps(first: TimeAxis | None, second: TimeAxis | None) -> bool:
    if first is None or second is None:
        return first is second
    return (first.period, first.calendar) == (second.period, second.calendar) and np.array_equal(
        first.stamps, second.stamps
    )


def _with_months_as_time(array: xr.DataArray) -> xr.DataArray:
    """xarray's groupby gives a climatology a dimension of month numbers."""
    months = array.indexes.get("month")
    if months is None or "time" in array.dims or months.dtype.kind != "i" or months.size < 2:
        return array
    if not months.isin(range(1, 13)).all():
        return array
    stamps = (NOMINAL_YEAR + (months.to_numpy() - 1) * MONTH).astype("M8[s]")
    periods = "time", np.full(stamps.size, MONTH_OF_YEAR)
    renamed = array.drop_vars(["time", "period"], errors="ignore").rename(month="time")
    return renamed.assign_coords(time=stamps, period=periods)


def _only_time_and_space(array: xr.DataArray, subject: str) -> tuple[xr.DataArray, Axes]:
    coordinates = {}
    for name, each in array.coords.items():
        has_dates = each.dtype.kind == "M" or hasattr(
            each.to_numpy().flat[0] if each.size else None, "calendar"
        )
        kind = "time" if has_dates else axis_kind(name, each.attrs)
        coordinates[name] = Coordinate(each.dims, kind, has_dates)
    axes = find_axes(array.dims, coordinates, _stated_crs(array) is not None, subject)
    others = [dimension for dimension in array.dims if dimension not in axes[:3]]
    for dimension in others:
        if array.sizes[dimension] != 1:
            raise InputError(
                f"{subject} has {array.sizes[dimension]} values along '{dimension}', which is not "
                "time, y or x. Pick one with .sel() or .isel()."
            )
    return (array.squeeze(others, drop=True) if others else array), axes


def _grid_mapping(array: xr.DataArray) -> Mapping[Any, Any]:
    name = array.encoding.get("grid_mapping", array.attrs.get("grid_mapping", "spatial_ref"))
    return array.coords[name].attrs if name in array.coords else {}


def _stated_crs(array: xr.DataArray) -> Any:
    return _grid_mapping(array).get("crs_wkt") or array.rio.crs


def _orientation(array: xr.DataArray, axes: Axes, subject: str) -> Orientation:
    wkt = choose_crs(_stated_crs(array), axes.in_degrees, subject)
    x, y = (array.coords[name] for name in (axes.x_name, axes.y_name))
    centres = [in_crs_units(each.to_numpy(), each.attrs.get("units"), wkt) for each in (x, y)]
    return fit_grid(centres[0], centres[1], wkt, subject, stated_cell_size(_grid_mapping(array)))


def _time_axis(array: xr.DataArray, axes: Axes, subject: str) -> tuple[TimeAxis | None, Array]:
    """The steps in date order, and where each is in the array."""
    if axes.time is None:
        return None, np.zeros(1, int)
    coordinate = array.coords[axes.clock]
    if coordinate.dtype.kind not in "MO" or not coordinate.size:
        raise InputError(f"The '{axes.time}' axis of {subject} holds no dates. Assign it some.")
    stamps = to_stamps(coordinate.to_numpy(), subject)
    require_one_a_day(stamps, subject)
    days = order_steps(stamps)
    for repeats in days:
        if repeats.size > 1:
            date = stamps[repeats[0]].astype("M8[D]")
            raise InputError(f"{subject} has {date} more than once. Use .drop_duplicates('time').")
    order = np.concatenate(days)
    if coordinate.dtype.kind == "O":
        calendar = calendar_named(getattr(coordinate.to_numpy()[0], "calendar", None))
        return TimeAxis.from_model(stamps[order], None, calendar), order
    calendar = calendar_named(coordinate.attrs.get("model_calendar"))
    stated = set(np.ravel(array.coords.get("period", [])).tolist())
    if len(stated) == 1 and stated <= set(PERIODS):
        declared = TimeAxis.of(stamps[order], stated.pop())
        if np.unique(declared.starts).size == len(declared):
            return replace(declared, calendar=calendar), order
    return TimeAxis.of(stamps[order]), order


def _packing(array: xr.DataArray, subject: str) -> Packing:
    if array.dtype == np.bool_:  # The result of a test, whose attributes are its operand's.
        return Packing()
    keys = ("scale_factor", "add_offset", "_FillValue", "missing_value", "nodata", "_Unsigned")
    packing = Packing.from_attrs({k: array.attrs[k] for k in keys if k in array.attrs}, array.dtype)
    if array.dtype.kind == "f" and (packing.scale, packing.offset) != (1, 0):
        raise InputError(
            f"{subject} holds floats and has a scale_factor or add_offset, which may or may not "
            "have been applied. Open it with mask_and_scale=True, or delete those attributes."
        )
    return packing
