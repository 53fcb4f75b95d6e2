"""Rasters in NetCDF files that follow the CF conventions, however loosely."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cftime
import numpy as np
import pyproj

from reefgrid.errors import InputError, abridge, suggest
from reefgrid.grid.axes import (
    Axes,
    axis_kind,
    choose_crs,
    find_axes,
    fit_grid,
    in_crs_units,
    stated_cell_size,
)
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.packing import Packing
from reefgrid.grid.time import DAY, Period, period_bounds, to_stamps
from reefgrid.grid.window import Window
from reefgrid.io.containers import Container, open_container
from reefgrid.io.stored import Choices, Stored
from reefgrid_kernels.jit import Array

_PER_FILE_ATTRS = (
    *("units", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"),
    *("valid_min", "valid_max", "valid_range"),
)
_UNCHUNKED = (1, 512, 512)


@dataclass(frozen=True, eq=False)
class Layout:
    """How a variable is laid out, which a series of files usually has in common."""

    variable: str
    dimensions: tuple[str, ...]
    axes: Axes
    # The coordinate that dates the steps, which may be a scalar.
    clock: str | None
    levels: dict[str, int]
    coordinates: dict[str, Array]


@dataclass(frozen=True)
class StoredVariable(Stored):
    layout: Layout
    container: type[Container]

    def decode(self, first: int, window: Window, out: Array) -> None:
        dimensions, axes = self.layout.dimensions, self.layout.axes
        spans = {name: (level, level + 1) for name, level in self.layout.levels.items()}
        spans |= {axes.time: (first, first + len(out)), axes.y: window[:2], axes.x: window[2:]}
        roles = [dimensions.index(name) for name in axes[:3] if name]
        order = [dimensions.index(name) for name in self.layout.levels] + roles
        flip = self.orientation.flip_rows
        with self.container(self.path) as file:
            for start, values in file.chunks(self.layout.variable, [spans[d] for d in dimensions]):
                corner = dict(zip(dimensions, start, strict=True))
                levels = tuple(level - corner[name] for name, level in self.layout.levels.items())
                values = values.transpose(order)[levels]
                values = values if axes.time else values[None]
                top, left, earliest = corner[axes.y], corner[axes.x], corner.get(axes.time, 0)
                held = Window(top, top + values.shape[1], left, left + values.shape[2])
                source, target = (held & window).within(held), (held & window).within(window)
                begin, end = max(earliest, first), min(earliest + len(values), first + len(out))
                out_row = window.shape[0] - target.bottom if flip else target.top
                self.packing.unpack_box(
                    values, (begin - earliest, source.top, source.left), flip,
                    out, (begin - first, out_row, target.left), (end - begin, *target.shape),
                )  # fmt: skip


def describe(path: Path, choices: Choices, like: Stored | None) -> Stored:
    """Describe a file. Only what differs is read from one that is laid out as `like` is."""
    with open_container(path) as file:
        if not (isinstance(like, StoredVariable) and _has_layout(file, like.layout)):
            return _describe_afresh(file, path, choices)
        layout = like.layout
        attrs = file.attrs(layout.variable, _PER_FILE_ATTRS)
        return dataclasses.replace(
            like,
            path=path,
            container=type(file),
            meaning=dataclasses.replace(like.meaning, units=attrs.get("units")),
            packing=Packing.from_attrs(attrs, file.dtype(layout.variable), choices.nodata),
            stamps=_times(file, layout.clock, path)[0],
        )


def _has_layout(file: Container, layout: Layout) -> bool:
    if not all(
        name in file for name in (layout.variable, *layout.coordinates, layout.clock) if name
    ):
        return False
    sizes = dict(zip(layout.dimensions, file.shape(layout.variable), strict=False))
    # The shape of a square grid does not show which axis is which.
    square = sizes.get(layout.axes.x) == sizes.get(layout.axes.y)
    return (
        len(file.shape(layout.variable)) == len(layout.dimensions)
        and all(sizes[name] == values.size for name, values in layout.coordinates.items())
        and all(np.array_equal(file.read(name), x) for name, x in layout.coordinates.items())
        and (not square or file.last_dimension_is(layout.variable, layout.dimensions[-1]))
    )


def _describe_afresh(file: Container, path: Path, choices: Choices) -> StoredVariable:
    if choices.band is not None:
        raise InputError(f"{path} has variables, not bands. Give `variable` instead.", "band")
    variables = file.variables()
    name = _choose_variable(file, variables, choices.variable, path)
    subject, dimensions, attrs = f"'{name}' in {path}", variables[name], file.attrs(name)
    kinds = {d: axis_kind(d, file.attrs(d)) if d in variables else None for d in dimensions}
    axes = find_axes(kinds, subject)
    others = [dimension for dimension in dimensions if dimension not in axes[:3]]
    sizes = dict(zip(dimensions, file.shape(name), strict=True))
    if choices.level is not None and not others:
        raise InputError(f"{subject} has no levels. Leave out `level`.", "level")
    levels = {
        d: _choose_level(file, variables, d, sizes[d], choices.level, subject) for d in others
    }
    placed = [axes.x, axes.y, *(dimension for dimension in others if dimension in variables)]
    clock = axes.time or ("time" if variables.get("time") == () else None)
    layout = Layout(name, dimensions, axes, clock, levels, {d: file.read(d) for d in placed})

    mapping = file.attrs(attrs["grid_mapping"]) if attrs.get("grid_mapping") in variables else {}
    mapping = mapping or (file.attrs("spatial_ref") if "spatial_ref" in variables else {})
    wkt = choose_crs(choices.crs or _mapped_crs(mapping), axes.in_degrees, subject)
    x, y = (_coordinate(file, axis, wkt) for axis in (axes.x, axes.y))
    orientation = fit_grid(x, y, wkt, subject, stated_cell_size(mapping))

    chunks = dict(zip(dimensions, file.chunk_shape(name), strict=False))
    shape: Any = tuple(min(chunks.get(axis, 1), sizes.get(axis, 1)) for axis in axes[:3])
    return StoredVariable(
        path, orientation, Meaning.from_attrs(name, attrs, file.dtype(name)),
        Packing.from_attrs(attrs, file.dtype(name), choices.nodata),
        shape if chunks else _UNCHUNKED, *_times(file, clock, path), layout, type(file),
    )  # fmt: skip


def _choose_variable(
    file: Container, variables: dict[str, tuple[str, ...]], wanted: str | None, path: Path
) -> str:
    attrs = {
        name: file.attrs(name, ("bounds", "coordinates", "standard_name")) for name in variables
    }
    ancillary = " ".join(
        f"{a.get('bounds')} {a.get('coordinates')}" for a in attrs.values()
    ).split()
    rasters = [name for name, dims in variables.items() if len(dims) > 1 and name not in ancillary]
    if wanted in variables:
        return str(wanted)
    if wanted is not None:
        raise InputError(
            f"{path} has no variable '{wanted}'. {suggest(wanted, rasters)}", "variable"
        )
    if len(rasters) != 1:
        message = f"{path} holds {len(rasters)} rasters. Give `variable`."
        raise InputError(f"{message} {suggest('', rasters)}", "variable")
    return rasters[0]


def _choose_level(
    file: Container, variables: Any, dimension: str, size: int, level: float | None, subject: str
) -> int:
    if size == 1:
        return 0
    values = file.read(dimension) if dimension in variables else np.arange(size)
    matches: Any = np.flatnonzero(np.isclose(values, level, rtol=1e-5)) if level is not None else []
    if not len(matches):
        listing = abridge((f"{value:g}" for value in values), most=30)
        raise InputError(f"{subject} has a '{dimension}' axis. Give `level`: {listing}.", "level")
    return int(matches[0])


def _mapped_crs(mapping: dict[str, Any]) -> pyproj.CRS | None:
    described = {"crs_wkt", "spatial_ref", "grid_mapping_name"} & mapping.keys()
    return pyproj.CRS.from_cf(mapping) if described else None


def _coordinate(file: Container, name: str, wkt: str) -> Array:
    values, attrs = file.read(name), file.attrs(name)
    if "scale_factor" in attrs or "add_offset" in attrs:
        values = values * float(attrs.get("scale_factor", 1)) + float(attrs.get("add_offset", 0))
    return in_crs_units(values, attrs.get("units"), wkt)


def _times(file: Container, clock: str | None, path: Path) -> tuple[Array | None, Period | None]:
    """The stamps, and the period if the steps have bounds that say."""
    if clock is None:
        return None, None
    attrs, values = (
        file.attrs(clock, ("units", "calendar", "bounds")),
        np.atleast_1d(file.read(clock)),
    )
    if " since " not in attrs.get("units", "") and values.size == 1:
        return None, None
    stamps = _decode(values, attrs, path)
    if "bounds" not in attrs or attrs["bounds"] not in file or not stamps.size:
        return stamps, None
    starts, ends = _decode(file.read(attrs["bounds"]).ravel(), attrs, path).reshape(-1, 2).T
    # Models stamp a mean at the end of its interval, which is already the next day or month.
    stamps = np.where(stamps == ends, starts, stamps)
    for period in ("month", "year"):
        whole = period_bounds(stamps.astype("M8[D]"), period)
        if (abs(whole[0] - starts) <= DAY).all() and (abs(whole[1] - ends) <= DAY).all():
            return stamps, period
    return stamps, None


def _decode(values: Array, attrs: dict[str, Any], path: Path) -> Array:
    units, calendar = attrs.get("units", ""), attrs.get("calendar", "standard").lower()
    try:
        if calendar in ("standard", "gregorian", "proleptic_gregorian"):
            origin, seconds = _clock(units, calendar)
            return origin + np.rint(values.astype(float) * seconds).astype("m8[s]")
        return to_stamps(cftime.num2date(values, units, calendar), str(path))
    except InputError:
        raise
    except ValueError:
        raise InputError(
            f"The times in {path} have the units '{units}' and the calendar '{calendar}'. They "
            "need units such as 'days since 1981-01-01'."
        ) from None


@functools.lru_cache(maxsize=16)
def _clock(units: str, calendar: str) -> tuple[np.datetime64, float]:
    """Time zero and the seconds in a unit, as they hold since the Gregorian reform."""
    days = [cftime.datetime(2000, 1, day, calendar=calendar) for day in (1, 8)]
    first, later = map(float, cftime.date2num(days, units, calendar))
    seconds = float(f"{7 * 86400 / (later - first):.9g}")
    return np.datetime64("2000-01-01", "s") - np.timedelta64(round(first * seconds), "s"), seconds
