"""Opening one raster file, or a series of them, without reading any cells."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.io.rasters.finding import describe_all
from reefgrid.io.rasters.joining import common_grid, dated, in_one_unit, is_series, time_axis
from reefgrid.io.rasters.series import FileLayer, Place
from reefgrid.io.rasters.stored import Choices
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import operation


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
        The variable, or a table's column. `sst_clim_{month}` reads the twelve variables from
        `sst_clim_january` on as a climatology.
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
    grid, windows = common_grid(files)
    files, meaning = in_one_unit(files, units, positive)
    if date_pattern or is_series(files, windows, overlap is not None):
        files = [dated(file, date_pattern) for file in files]
    places = [
        Place(file, step, window)
        for file, window in zip(files, windows, strict=True)
        for step in range(1 if file.stamps is None else file.stamps.size)
    ]
    if not places:
        raise InputError(f"{first.path} has no time steps. Fetch it again.", "path")
    times, groups = None, [np.arange(len(places))]
    if files[0].stamps is not None:
        times, groups = time_axis(files)
    steps = [
        [places[index] for index in group[:: -1 if overlap == "last" else 1]] for group in groups
    ]
    return FileLayer(
        grid, steps, times, meaning, overlap is not None, (choices, units, positive, overlap)
    )
