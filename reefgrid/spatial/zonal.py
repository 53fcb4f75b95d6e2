"""Statistics of rasters within polygons."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.periods import year_numbers
from reefgrid.grid.units import parse_length
from reefgrid.spatial import place_tables
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.spatial.shapes import buffered
from reefgrid.spatial.zone_reading import Request, Statistics, read_zones
from reefgrid.spatial.zones import Zones
from reefgrid.temporal.reductions import check_level, check_options, refuse_angles
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import Raster, Table, operation, rehearsed
from reefgrid.tiling.plan import split_at_changes
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

ZonalStatistic = Literal[
    "mean", "min", "max", "sum", "std", "median", "percentile", "mode",
    "area", "area_above", "share_above",
]  # fmt: skip
_IN_OWN_UNITS = ("mean", "min", "max", "median", "percentile", "mode")


@operation
@rehearsed
def zonal(
    zones: Table,
    rasters: Mapping[str, Raster] | Sequence[Raster],
    *,
    how: ZonalStatistic | Sequence[ZonalStatistic] = "mean",
    buffer: float | str | None = None,
    percentile: float | None = None,
    level: float | None = None,
    max_distance: float | str | None = None,
    keep: Sequence[str] | None = None,
) -> Table:
    """Add a column `<raster>_<statistic>` for each zone. Computes at once.

    A cell counts by its true area within the zone, so a reef may be far smaller than a cell. With
    a time series there is a row for each zone and date, without the shapes.

    Parameters
    ----------
    zones
        A table of polygons, or of any shapes with `buffer`. They may overlap.
    rasters
        Names mapped to rasters, on any grids. In a list, each goes by its own name.
    how
        One or a list. `sum` adds each value times the share of its cell. `area` is the km² that
        have a value, and `area_above` and `share_above` are the part of that which exceeds `level`.
    buffer
        How far to grow each shape, in metres or as a length such as "2 km".
    percentile, level
        As for `aggregate`. A percentile is the lowest value with that much of the area at or below.
    max_distance
        A zone with only nodata takes the value nearest to its middle within this reach, as in
        `sample`, and `<raster>_distance_m` says how far that is.
    keep
        The zones' own columns to keep. By default, all.
    """
    hows: tuple[str, ...] = tuple(dict.fromkeys([how] if isinstance(how, str) else how))
    if not hows:
        raise InputError("`how` is empty. Name at least one statistic.", "how")
    check_options(hows, percentile, level)
    table, shapes = zone_shapes(zones, buffer, "zones")
    layers, times = place_tables.on_common_steps(place_tables.named_layers(rasters))
    for layer in layers.values():
        check_level(layer, level)
    labels = place_tables.labelling(table, keep, "zones")
    names = {(name, x): f"{name}_{x}" for name in layers for x in hows}
    names |= {(name, "distance"): f"{name}_distance_m" for name in layers}
    place_tables.require_new_columns(
        labels, names.values(), "Name the raster otherwise, or give `keep`."
    )
    place_tables.require_room(labels, len(times) if times else 1, len(names))
    levels = () if level is None else (level,)
    requests = requests_for(list(layers.values()), shapes, hows, max_distance, percentile, levels)
    found = _read_all(dict(zip(layers, requests, strict=True)))
    columns = {}
    for (name, statistic), column in names.items():
        values = found[name][f"{statistic}_0" if statistic.endswith("_above") else statistic]
        if statistic in _IN_OWN_UNITS:
            values = place_tables.as_column(values, layers[name].meaning)
        columns[column] = values
    if times:
        result = place_tables.by_place_and_step(labels, times, columns)
    else:
        kept = [x for x in table if x in labels or x == table.active_geometry_name]
        result = table[kept].assign(**{name: values[0] for name, values in columns.items()})
        dates = {layer.meaning.date for layer in layers.values()} - {None}
        if len(dates) == 1:  # Such as the latest, which the table would not otherwise show.
            result["raster_date" if "date" in result else "date"] = dates.pop()
    return place_tables.with_files(result, table, layers.values())


def _read_all(requests: Mapping[str, Request]) -> dict[str, Statistics]:
    """The static rasters in one pass, and the time series in another."""
    found: dict[str, Statistics] = {}
    for is_series in (False, True):
        if group := {name: x for name, x in requests.items() if bool(x.layer.times) == is_series}:
            found |= zip(group, whole_series(list(group.values())), strict=True)
    return found


def zone_shapes(zones: Any, buffer: float | str | None, argument: str) -> tuple[Any, Any]:
    """The table, and its rows' polygons."""
    table = place_tables.with_shapes(zones, argument)
    if buffer is not None and (metres := parse_length(buffer, "buffer")):
        if metres > 2e6:
            raise InputError(f"`buffer` may be at most 2000 km, not {buffer}.", "buffer")
        return table, buffered(table.geometry, metres)
    if others := set(table.geom_type.dropna()) - {"Polygon", "MultiPolygon", "GeometryCollection"}:
        message = f"`{argument}` holds {min(others)} shapes, which have no area."
        raise InputError(f"{message} Give `buffer`, such as '500 m'.", argument)
    return table, table.geometry


def requests_for(
    layers: Sequence[Layer],
    shapes: Any,
    hows: tuple[str, ...],
    max_distance: float | str | None,
    percentile: float | None = None,
    levels: tuple[float, ...] = (),
) -> list[Request]:
    placed: dict[Any, Zones] = {}
    for layer in layers:
        refuse_angles(layer)
        if (grid := layer.grid.require_regular(layer)) in placed:
            continue
        zones = placed[grid] = Zones.of(shapes, grid)
        if zones.count and not zones.owners.size:
            raise InputError(
                f"No zone lies on '{layer}', which is {grid}. "
                "Check the zones' coordinates and `crs`."
            )
        if beyond := int(zones.overhangs.sum()):
            logger.warning("%d zones reach beyond '%s'. Only the part on it counts.", beyond, layer)
    return [
        Request(
            x, placed[x.grid], Interpolator.of(x, "nearest", max_distance), hows, percentile, levels
        )
        for x in layers
    ]


def by_span(requests: Sequence[Request], spans: Sequence[Array]) -> Iterator[list[Statistics]]:
    """`read_zones`, with the zones that got no value of their own counted in the log."""
    lacking, reached = np.zeros((2, len(requests), requests[0].zones.count), bool)
    farthest = np.zeros(len(requests))
    for found in read_zones(requests, spans):
        for index, distances in enumerate(each["distance"] for each in found):
            lacking[index] |= np.isnan(distances).any(axis=0)
            reached[index] |= (distances > 0).any(axis=0)
            farthest[index] = np.nanmax(distances, initial=farthest[index])
        yield found
    for request, without, moved, metres in zip(requests, lacking, reached, farthest, strict=True):
        if moved.any():
            message = "%d zones have only nodata in '%s', and take a value from up to %.0f m away."
            logger.warning(message, moved.sum(), request.layer, metres)
        if without.any():
            when = " on some or all dates" * bool(request.layer.times)
            message = "%d of %d zones have no value of '%s'%s. See `max_distance`."
            logger.warning(message, without.sum(), without.size, request.layer, when)


def whole_series(requests: Sequence[Request]) -> list[Statistics]:
    """Each request's statistics at all the steps that the layers share."""
    layer = requests[0].layer
    spans = [layer.steps]
    if layer.times:
        spans = split_at_changes(layer.steps, year_numbers(layer.times.starts))
    parts = list(zip(*by_span(requests, spans), strict=True))
    return [{key: np.concatenate([x[key] for x in each]) for key in each[0]} for each in parts]
