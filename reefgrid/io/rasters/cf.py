"""Rasters in NetCDF files, Zarr stores and ERDDAP datasets, which follow the CF conventions."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj

from reefgrid.errors import InputError, abridge
from reefgrid.grid.axes import Axes, Coordinate, axis_kind, find_axes
from reefgrid.grid.fitting import choose_crs, fit_grid, in_crs_units, stated_cell_size
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.packing import Packing
from reefgrid.grid.window import Window
from reefgrid.io.rasters.cf_time import read_times
from reefgrid.io.rasters.containers import Container
from reefgrid.io.rasters.stored import Choices, Stored
from reefgrid.io.rasters.variables import choose_variable
from reefgrid.locations import Location
from reefgrid_kernels.jit import Array

_PER_FILE_ATTRS = (
    *("units", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"),
    *("valid_min", "valid_max", "valid_range", "positive"),
)
_UNCHUNKED = (1, 512, 512)


@dataclass(frozen=True, eq=False)
class Layout:
    """How a variable is laid out, which a series of files usually has in common."""

    variable: str
    dimensions: tuple[str, ...]
    sizes: dict[str, int]
    axes: Axes
    # The coordinate that dates the steps, which may be a scalar.
    clock: str | None
    levels: dict[str, int]
    coordinates: dict[str, Array]


@dataclass(frozen=True)
class StoredVariable(Stored):
    layout: Layout
    open: Callable[[], Container]

    @property
    def variable(self) -> str:
        return self.layout.variable

    def decode(self, first: int, window: Window, out: Array) -> None:
        dimensions, axes = self.layout.dimensions, self.layout.axes
        spans = {name: (level, level + 1) for name, level in self.layout.levels.items()}
        spans |= {axes.time: (first, first + len(out)), axes.y: window[:2], axes.x: window[2:]}
        roles = [dimensions.index(name) for name in axes[:3] if name]
        order = [dimensions.index(name) for name in self.layout.levels] + roles
        flip = self.orientation.flip_rows
        with self.open() as file:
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


def describe(file: Container, path: Location, choices: Choices, like: Stored | None) -> Stored:
    """Describe a file. Only what differs is read from one that is laid out as `like` is."""
    if not (isinstance(like, StoredVariable) and _has_layout(file, like.layout)):
        return _describe_afresh(file, path, choices)
    layout = like.layout
    attrs, dtype = file.attrs(layout.variable, _PER_FILE_ATTRS), file.dtype(layout.variable)
    own = Meaning.from_attrs(layout.variable, attrs, dtype)
    stamps, period, calendar = read_times(file, layout.clock, path)
    return dataclasses.replace(
        like, path=path, open=file.reopener(), stamps=stamps, period=period, calendar=calendar,
        meaning=dataclasses.replace(like.meaning, units=own.units, positive=own.positive),
        packing=Packing.from_attrs(attrs, dtype, choices.nodata),
        has_links=file.is_linked(layout.variable),
    )  # fmt: skip


def _has_layout(file: Container, layout: Layout) -> bool:
    if not all(
        name in file for name in (layout.variable, *layout.coordinates, layout.clock) if name
    ):
        return False
    shape = file.shape(layout.variable)
    sizes = dict(zip(layout.dimensions, shape, strict=False))
    # The shape of a square grid does not show which axis is which.
    square = sizes.get(layout.axes.x) == sizes.get(layout.axes.y)
    return (
        len(shape) == len(layout.dimensions)
        and all(sizes[name] == size for name, size in layout.sizes.items())
        and all(np.array_equal(file.read(name), x) for name, x in layout.coordinates.items())
        and (not square or file.last_dimension_is(layout.variable, layout.dimensions[-1]))
    )


def _describe_afresh(file: Container, path: Location, choices: Choices) -> StoredVariable:
    if choices.band is not None:
        raise InputError(f"{path} has variables, not bands. Give `variable` instead.", "band")
    variables = file.variables()
    about = {name: file.attrs(name) for name in variables}
    coordinates = {
        name: Coordinate(
            variables[name], axis_kind(name, attrs), " since " in str(attrs.get("units"))
        )
        for name, attrs in about.items()
    }
    name = _choose_variable(coordinates, about, choices.variable, path)
    subject, dimensions, attrs = f"'{name}' in {path}", variables[name], about[name]
    mapping = about.get(attrs.get("grid_mapping", "")) or about.get("spatial_ref", {})
    crs = choices.crs or _mapped_crs(mapping) or attrs.get("_CRS", {}).get("wkt")
    # A model may have several staggered grids, and says which one each variable is on.
    if listed := str(attrs.get("coordinates", "")).split():
        coordinates = {k: x for k, x in coordinates.items() if len(x.dimensions) < 2 or k in listed}
    coordinates.pop(name, None)
    axes = find_axes(dimensions, coordinates, crs is not None, subject)

    sizes = dict(zip(dimensions, file.shape(name), strict=True))
    others = [dimension for dimension in dimensions if dimension not in axes[:3]]
    if choices.level is not None and not others:
        raise InputError(f"{subject} has no levels. Leave out `level`.", "level")
    longest = max(others, key=sizes.__getitem__, default=None)
    levels = {
        d: _choose_level(
            file,
            variables,
            d,
            sizes[d],
            choices.level if sizes[d] > 1 or d == longest else None,
            subject,
        )
        for d in others
    }
    placed = [axes.x_name, axes.y_name, *(each for each in others if each in variables)]
    clock = axes.clock or ("time" if variables.get("time") == () else None)
    fixed = {dimension: size for dimension, size in sizes.items() if dimension != axes.time}
    layout = Layout(name, dimensions, fixed, axes, clock, levels, {x: file.read(x) for x in placed})

    wkt = choose_crs(crs, axes.in_degrees, subject)
    x, y = (_coordinate(layout.coordinates[each], about[each], wkt) for each in placed[:2])
    chunks = dict(zip(dimensions, file.chunk_shape(name), strict=False))
    shape: Any = tuple(min(chunks.get(axis, 1), sizes.get(axis, 1)) for axis in axes[:3])
    stamps, period, calendar = read_times(file, clock, path)
    return StoredVariable(
        path, fit_grid(x, y, wkt, subject, stated_cell_size(mapping)),
        Meaning.from_attrs(name, attrs, file.dtype(name)),
        Packing.from_attrs(attrs, file.dtype(name), choices.nodata),
        shape if chunks else _UNCHUNKED, stamps, period, layout, file.reopener(),
        calendar=calendar, has_links=file.is_linked(name),
    )  # fmt: skip


def _choose_variable(
    variables: dict[str, Coordinate],
    about: dict[str, dict[str, Any]],
    wanted: str | None,
    path: Location,
) -> str:
    if wanted in variables:
        return str(wanted)
    serving = " ".join(f"{x.get('bounds')} {x.get('coordinates')}" for x in about.values()).split()
    rasters = [
        name
        for name, each in variables.items()
        if len(each.dimensions) > 1
        and name not in serving
        and each.kind not in ("longitude", "latitude")
    ]
    return choose_variable(rasters, wanted, path)


def _choose_level(
    file: Container, variables: Any, dimension: str, size: int, level: float | None, subject: str
) -> int:
    if size == 1 and (level is None or dimension not in variables):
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


def _coordinate(values: Array, attrs: dict[str, Any], wkt: str) -> Array:
    if "scale_factor" in attrs or "add_offset" in attrs:
        values = values * float(attrs.get("scale_factor", 1)) + float(attrs.get("add_offset", 0))
    return in_crs_units(values, attrs.get("units"), wkt)
