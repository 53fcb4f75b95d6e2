"""Opening one raster file, or a series of them, without reading any cells."""

import datetime
import functools
import operator
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.time import TimeAxis, order_steps
from reefgrid.grid.units import CELSIUS, KELVIN, metres_per, same_units, temperature_scale
from reefgrid.grid.window import Window
from reefgrid.io.rasters.finding import describe_all
from reefgrid.io.rasters.series import FileLayer, Place
from reefgrid.io.rasters.stored import Choices, Stored
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import operation

_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)([01]\d)\2([0-3]\d)(?:\d{4}|\d{6})?(?!\d)"
)
_DIRECTIVES = {"%Y": r"\d{4}", "%j": r"\d{3}", "%b": "[A-Za-z]{3}", "%B": "[A-Za-z]+"}


@operation
def open_raster(
    path: Path | str | Sequence[Path | str],
    *,
    variable: str | None = None,
    band: int | str | None = None,
    level: float | None = None,
    units: str | None = None,
    positive: Literal["up", "down"] | None = None,
    crs: str | None = None,
    nodata: float | None = None,
    date_pattern: str | None = None,
    overlap: Literal["first", "last"] | None = None,
    time: str | None = None,
    site: Sequence[float] | None = None,
) -> Layer:
    """Open a raster, a series of files as one time series, or a set of tiles as one mosaic.

    It may be NetCDF, Zarr, anything that GDAL reads, an ERDDAP dataset, or a table of one site's
    dates. Each option is found from the file where the file says. Values are unpacked, but keep
    the file's units and sign.

    Parameters
    ----------
    path
        A file, a folder, a pattern such as `sst/*.nc`, an https:// or s3:// address, or a list.
    variable
        The variable, or a table's column.
    band
        A band, by number from 1 or by description. Bands described by dates are otherwise read as
        a time series.
    level
        The coordinate value to take from a depth or other extra axis.
    units
        The values' units, such as `degC`, `kelvin`, `m` or `ft`.
    positive
        `up` for heights, `down` for depths.
    crs
        An EPSG code or WKT.
    nodata
        A stored value to read as nodata, besides any that the file declares.
    date_pattern
        How file names or a table give their dates, such as `%Y%j`. `20160326` and `2016-03-26`
        need none.
    overlap
        Whether the `first` or the `last` file wins where two give a cell different values. By
        default that is an error.
    time
        A table's date column, if not under a usual name.
    site
        A table's longitude and latitude. Without any, its values hold everywhere.
    """
    choices = Choices(
        variable, band, level, crs, nodata, time, date_pattern, tuple(site) if site else None
    )
    files = describe_all(path, choices)
    first = files[0]
    grid, windows = _common_grid(files)
    files = [_conforming(file, first, units) for file in files]
    # Undated files are tiles if each has its own place, and otherwise steps.
    is_series = len(set(windows)) < len(files) or any(file.stamps is not None for file in files)
    if is_series or date_pattern:
        files = [_dated(file, date_pattern) for file in files]
    places = [
        Place(file, step, window)
        for file, window in zip(files, windows, strict=True)
        for step in range(1 if file.stamps is None else file.stamps.size)
    ]
    if not places:
        raise InputError(f"{first.path} has no time steps. Fetch it again.", "path")
    times, groups = None, [np.arange(len(places))]
    if files[0].stamps is not None:
        stamps = np.concatenate([file.stamps for file in files if file.stamps is not None])
        groups = order_steps(stamps, f"The series that starts with {first.path}")
        times = TimeAxis.from_model(stamps[[x[0] for x in groups]], files[0].period, first.calendar)
    steps = [
        [places[index] for index in group[:: -1 if overlap == "last" else 1]] for group in groups
    ]
    meaning = replace(
        first.meaning,
        units=units or first.meaning.units,
        positive=positive or first.meaning.positive,
    )
    return FileLayer(grid, steps, times, meaning, overlap is not None, (choices, units, overlap))


def _common_grid(files: list[Stored]) -> tuple[Grid, list[Window]]:
    """The smallest grid that holds all the files, and each one's window in it."""
    first = files[0].orientation.grid
    found: dict[Grid, Window] = {first: first.window}
    for file in files:
        if (grid := file.orientation.grid) in found:
            continue
        window = first.window_of(grid)
        if window is None or (first.wraps and window & first.window != window):
            raise InputError(
                "Files that are opened together must have cells of one size that line up. Narrow "
                f"`path`, or open them apart and use `regrid`.\n  {files[0].path}: {first}\n"
                f"  {file.path}: {grid}",
                "path",
            )
        found[grid] = window
    whole = functools.reduce(operator.or_, found.values())
    grid = first if whole == first.window else first.crop(whole)
    return grid, [found[file.orientation.grid].within(whole) for file in files]


def _conforming(file: Stored, first: Stored, units: str | None) -> Stored:
    """A file in the first one's units and sign."""
    if file.calendar != first.calendar:
        message = f"{file.path} and {first.path} have different calendars."
        raise InputError(f"{message} Open them apart.", "path")
    own, wanted = file.meaning.units, first.meaning.units
    factor, shift = (
        -1.0 if {file.meaning.positive, first.meaning.positive} == {"up", "down"} else 1.0,
        0.0,
    )
    if not (own and wanted) or own == wanted or same_units(own, wanted):
        pass
    elif {temperature_scale(own), temperature_scale(wanted)} == {CELSIUS, KELVIN}:
        shift = 273.15 if temperature_scale(wanted) == KELVIN else -273.15
    elif (own_metres := metres_per(own)) and (wanted_metres := metres_per(wanted)):
        factor *= own_metres / wanted_metres
    elif units is None:
        raise InputError(
            f"{file.path} is in '{own}', but {first.path} is in '{wanted}'. If those mean the "
            "same, give `units`.",
            "units",
        )
    if (factor, shift) == (1, 0):
        return file
    scale, offset = file.packing.scale * factor, file.packing.offset * factor + shift
    return replace(file, packing=replace(file.packing, scale=scale, offset=offset))


def _dated(file: Stored, pattern: str | None) -> Stored:
    """Date a single-step file by its name, if it holds no date or `pattern` overrules it."""
    if file.stamps is not None and (pattern is None or file.stamps.size > 1):
        return file
    name, dates = file.path.name, set()
    if pattern is None:
        texts, form = ["".join(x.group(1, 3, 4)) for x in _DATE_IN_NAME.finditer(name)], "%Y%m%d"
    else:
        shape = re.sub("%.", lambda x: _DIRECTIVES.get(x[0], r"\d\d"), re.escape(pattern))
        texts, form = re.findall(shape, name)[:1], pattern
    for text in texts:
        try:
            dates.add(datetime.datetime.strptime(text, form))
        except ValueError:
            continue
    if len(dates) != 1:
        raise InputError(
            f"{file.path} holds no date, and its name does not give exactly one. Say how to read "
            "it with `date_pattern`, such as 'sst_%Y%j', or narrow `path` to one file a place.",
            "date_pattern",
        )
    period: Literal["month", "year"] | None = None
    if not re.search("%[dj]", form):
        period = "month" if re.search("%[mbB]", form) else "year"
    return replace(file, stamps=np.array(list(dates), "M8[s]"), period=period)
