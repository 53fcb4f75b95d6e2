"""Opening one raster file, or a series of them, without reading any cells."""

import datetime
import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.time import TimeAxis, order_steps
from reefgrid.grid.units import CELSIUS, KELVIN, metres_per, same_units, temperature_scale
from reefgrid.io.files import require_file, user_path
from reefgrid.io.stored import Choices, FileLayer, Stored, reading
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import operation

_NETCDF_SIGNATURES = (b"CDF", b"\x89HDF")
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
) -> Layer:
    """Open a GeoTIFF or NetCDF raster, or a series of files as one time series.

    Each option is found from the file where the file says. Values are unpacked, but keep the
    file's units and sign.

    Parameters
    ----------
    path
        A file, a pattern such as `sst/*.nc`, or a list of either.
    variable
        The NetCDF variable.
    band
        A GeoTIFF band, by number from 1 or by description. Bands described by dates are
        otherwise read as a time series.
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
        How file names give their date, such as `%Y%j`. `20160326` and `2016-03-26` need none.
    """
    paths = _find_files(path)
    choices = Choices(variable, band, level, crs, nodata)
    files: list[Stored] = []
    for each in paths:
        files.append(_describe(each, choices, files[-1] if files else None))
    if len(files) > 1 or date_pattern:
        files = [_dated(_conforming(x, files[0], units), date_pattern) for x in files]
    first = files[0]
    meaning = replace(
        first.meaning,
        units=units or first.meaning.units,
        positive=positive or first.meaning.positive,
    )
    how = choices, date_pattern, units
    if first.stamps is None:
        return FileLayer([[(first, 0)]], None, meaning, how)
    dated = [(file, file.stamps) for file in files if file.stamps is not None]
    places = [(file, index) for file, stamps in dated for index in range(stamps.size)]
    if not places:
        raise InputError(f"{first.path} has no time steps. Fetch it again.", "path")
    stamps = np.concatenate([stamps for _, stamps in dated])
    days = order_steps(stamps, f"The series that starts with {first.path}")
    times = TimeAxis.of(stamps[[day[0] for day in days]], first.period)
    return FileLayer([[places[index] for index in day] for day in days], times, meaning, how)


def _find_files(path: Path | str | Sequence[Path | str]) -> list[Path]:
    found: list[Path] = []
    for each in [path] if isinstance(path, str | os.PathLike) else path:
        pattern = user_path(each).absolute()
        if pattern.exists() or not glob.has_magic(str(pattern)):
            found.append(require_file(pattern))
            continue
        # A folder that exists is not a pattern, whatever brackets its name holds.
        root = next(folder for folder in pattern.parents if folder.exists())
        names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / name for name in names]
        if not matches:
            raise InputError(f"No file matches {os.path.normpath(pattern)}. Check `path`.", "path")
        found += sorted(matches)
    if not found:
        raise InputError("`path` is an empty list. Name at least one file.", "path")
    return list(dict.fromkeys(found))


def _describe(path: Path, choices: Choices, previous: Stored | None) -> Stored:
    with reading(path):
        with path.open("rb") as file:
            is_netcdf = file.read(4).startswith(_NETCDF_SIGNATURES)
        if is_netcdf:
            from reefgrid.io import netcdf

            return netcdf.describe(path, choices, previous)
        from reefgrid.io import geotiff

        return geotiff.describe(path, choices)


def _conforming(file: Stored, first: Stored, units: str | None) -> Stored:
    """A file of a series, on the first's grid and in its units."""
    grid, first_grid = file.orientation.grid, first.orientation.grid
    if not first_grid.matches(grid):
        raise InputError(
            f"The files of a series must share one grid. Narrow the pattern in `path`.\n"
            f"  {first.path}: {first_grid}\n  {file.path}: {grid}",
            "path",
        )
    own, wanted = file.meaning.units, first.meaning.units
    if not (own and wanted) or own == wanted or same_units(own, wanted):
        return file
    scale, offset = file.packing.scale, file.packing.offset
    if {temperature_scale(own), temperature_scale(wanted)} == {CELSIUS, KELVIN}:
        offset += 273.15 if temperature_scale(wanted) == KELVIN else -273.15
    elif (own_metres := metres_per(own)) and (wanted_metres := metres_per(wanted)):
        scale, offset = (each * own_metres / wanted_metres for each in (scale, offset))
    elif units is None:
        raise InputError(
            f"{file.path} is in '{own}', but {first.path} is in '{wanted}'. If those mean the "
            "same, give `units`.",
            "units",
        )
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
            "it with `date_pattern`, such as 'sst_%Y%j'.",
            "date_pattern",
        )
    period: Literal["month", "year"] | None = None
    if not re.search("%[dj]", form):
        period = "month" if re.search("%[mbB]", form) else "year"
    return replace(file, stamps=np.array(list(dates), "M8[s]"), period=period)
