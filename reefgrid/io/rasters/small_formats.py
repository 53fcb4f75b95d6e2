"""Rasters that are read whole: a table of one site's dates, and GMT's old flat grids."""

from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.fitting import Orientation, choose_crs, fit_grid
from reefgrid.grid.grid import LONGITUDE_LATITUDE, Grid
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.packing import Packing
from reefgrid.io.rasters.stored import Choices, InMemory, Stored
from reefgrid.io.rasters.variables import choose_variable
from reefgrid.locations import Location


def describe_site(path: Location, choices: Choices) -> Stored:
    """One cell at the site. With no site, the cell is the whole globe, and so serves anywhere."""
    from reefgrid.io.tables.columns import USUAL_NAMES, numeric_column, usual_column
    from reefgrid.io.tables.dates import date_spans
    from reefgrid.io.tables.opening import open_table

    markers = [] if choices.nodata is None else [choices.nodata]
    options = {"time": choices.time, "date_format": choices.date_pattern, "nodata": markers}
    table: Any = open_table(path, **options)  # type: ignore[arg-type]
    if not (time := table.attrs["time"]):
        raise InputError(f"As a raster, {path} must be a time series. Give `time`.", "time")
    table = table[table[time].notna()]
    serving = [usual_column(table, role, "variable", str(path)) for role in USUAL_NAMES]
    names = [name for name in table.select_dtypes("number") if name not in serving]
    is_named = choices.variable in table.columns
    name = str(choices.variable) if is_named else choose_variable(names, choices.variable, path)
    starts, ends = date_spans(table[time])
    periods: Any = {
        "day" if n == 1 else "month" if n <= 31 else "year" for n in (ends - starts).astype(int)
    }
    if len(periods) != 1:
        raise InputError(f"{path} needs dates, and all days, all months or all years.", "time")
    values = numeric_column(table, name, "variable").reshape(-1, 1, 1)
    meaning = Meaning(name, table.attrs["units"].get(name))
    period = periods.pop()
    return InMemory(
        path, _site(table, choices, path), meaning, Packing.from_attrs({}, values.dtype), (1, 1, 1),
        starts.astype("M8[s]"), None if period == "day" else period, values,
    )  # fmt: skip


def _site(table: Any, choices: Choices, path: Location) -> Orientation:
    wkt, site = choose_crs(None, True, str(path)), choices.site
    if site is None and hasattr(table, "crs"):
        places = table.geometry.to_crs(LONGITUDE_LATITUDE).get_coordinates().drop_duplicates()
        if len(places) > 1:
            message = f"{path} holds {len(places)} places, and a raster from a table has one."
            raise InputError(f"{message} If they are one site, give `site`.", "site")
        site = tuple(places.to_numpy().ravel()) or None
    if site is None:
        return Orientation(Grid(wkt, -180, 90, 360, 180, 1, 1), False, False)
    if len(site) != 2 or abs(site[1]) > 90:
        raise InputError(f"`site` must be a longitude and a latitude, not {list(site)}.", "site")
    return fit_grid(np.array(site[:1]), np.array(site[1:]), wkt, str(path))


def describe_flat_grid(file: Any, path: Location, choices: Choices) -> Stored:
    """GMT before version 4.1 stored the rows end to end, from the north."""
    (width, height), attrs = file.read("dimension"), file.attrs("z")
    # Registered by pixel, the ranges reach the cells' edges instead of their centres.
    insets = file.read("spacing") / 2 * attrs.get("node_offset", 0)
    (west, east), (south, north) = (
        file.read(f"{axis}_range") + np.array([x, -x]) for axis, x in zip("xy", insets, strict=True)
    )
    label = str(file.attrs("x_range").get("units", "")).lower()
    wkt = choose_crs(choices.crs, "degree" in label or "longitude" in label, str(path))
    orientation = fit_grid(
        np.linspace(west, east, width), np.linspace(north, south, height), wkt, str(path)
    )
    values = file.read("z").reshape(1, height, width)
    meaning, packing = Meaning("z"), Packing.from_attrs(attrs, values.dtype, choices.nodata)
    return InMemory(path, orientation, meaning, packing, (1, 512, 512), None, None, values)
