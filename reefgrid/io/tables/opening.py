"""Opening survey tables."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import geopandas as gpd
import pandas as pd

from reefgrid.errors import InputError
from reefgrid.grid.grid import parse_crs
from reefgrid.io import formats
from reefgrid.io.files import local_copy, reading
from reefgrid.io.tables import sheets
from reefgrid.io.tables.columns import evaluate, require_columns
from reefgrid.io.tables.dates import with_dates
from reefgrid.io.tables.numbers import parse_numbers, with_types
from reefgrid.io.tables.places import with_points
from reefgrid.io.tables.room import require_room
from reefgrid.locations import as_location
from reefgrid.tiling.operation import Table, operation

logger = logging.getLogger(__name__)


@operation
def open_table(
    path: Path | str,
    *,
    x: str | None = None,
    y: str | None = None,
    time: str | Sequence[str] | None = None,
    date_format: str | None = None,
    crs: str | None = None,
    nodata: Sequence[str | float] = (),
    where: str | None = None,
    layer: str | None = None,
    header_row: int | None = None,
    decimal: Literal[".", ","] | None = None,
    text: Sequence[str] = (),
) -> Table:
    """Open a table of points, lines, polygons or plain rows.

    It may be CSV, TSV, xlsx, GeoPackage, GeoJSON, Shapefile or Parquet. Each option is found from
    the file where the file says.

    Parameters
    ----------
    path
        The file.
    x, y
        The coordinate columns, if not under usual names such as `longitude` and `lat`.
    time
        The date column, or the year, month and day columns. An empty list means none.
    date_format
        How the dates are written, such as `%d/%m/%Y`. Needed where day and month could be swapped.
    crs
        The coordinates' CRS, if they are not longitude and latitude.
    nodata
        Further values that mark a gap, such as -999.
    where
        An expression that rows must satisfy, such as `Depth_m < 30 and Exposure == "Exposed"`.
    layer
        The layer or worksheet, if there are several.
    header_row
        The line that holds the column names, counting from 1.
    decimal
        The decimal mark, `.` or `,`. Needed only where a number such as 1,234 could be either.
    text
        Columns to keep as text, though they look like numbers.
    """
    source = as_location(path)
    subject, file = str(source), local_copy(source)
    markers = [nodata] if isinstance(nodata, str | int | float) else list(nodata)
    suffix = source.suffix.lower()
    units: dict[str, str] = {}
    with reading(source):
        if suffix in formats.DELIMITED + formats.WORKBOOKS:
            if suffix in formats.WORKBOOKS:
                cells, units, favours_points = sheets.read_workbook(
                    file, subject, layer, header_row
                )
            else:
                cells, units, favours_points = sheets.read_csv(file, subject, header_row)
            kept = require_columns(cells, text, "text", subject)
            table, in_cells = with_types(cells, markers, kept, decimal, favours_points, subject)
            table, units = table.rename_axis("line"), units | in_cells
        else:
            table = _without(markers, _read_typed(file, suffix, layer, subject))
    table, dated_by = with_dates(table, time, date_format, subject)
    if where is not None:
        table = rows_where(table, where, source.name)
    table.attrs = {"time": dated_by or [], "files": [subject], "units": units}
    if not isinstance(table, gpd.GeoDataFrame) or x or y:
        table = with_points(table, x, y, crs, subject)
    else:
        table = _with_crs(table, crs, subject)
    return table.reset_index(drop=True)


def rows_where(table: pd.DataFrame, where: str, name: str) -> pd.DataFrame:
    verdicts = pd.Series(evaluate(table, where, "where"))
    if not verdicts.dropna().isin([0, 1]).all():
        raise InputError(f"`where` must be a test, such as `depth < 30`, not '{where}'.", "where")
    kept, failed, unknown = (verdicts == 1).sum(), (verdicts == 0).sum(), verdicts.isna().sum()
    message = "%s: kept %d of %d rows; %d fail '%s' and %d lack a value for it."
    logger.info(message, name, kept, len(table), failed, where, unknown)
    return table[(verdicts == 1).to_numpy()]


def _read_typed(path: Path, suffix: str, layer: str | None, subject: str) -> pd.DataFrame:
    if suffix in formats.PARQUET:
        from pyarrow import parquet

        about = parquet.read_metadata(path)
        require_room(subject, about.num_rows, about.num_columns)
        has_shapes = b"geo" in (parquet.read_schema(path).metadata or {})
        table = gpd.read_parquet(path) if has_shapes else pd.read_parquet(path)
        return table.reset_index(drop=not any(table.index.names))
    import pyogrio  # It loads a second GDAL, which other formats do not need.

    names = [name for name in gpd.list_layers(path)["name"] if name != "layer_styles"]
    layer = sheets.choose_layer(names, layer, subject)
    about = pyogrio.read_info(path, layer=layer, force_feature_count=True)
    require_room(subject, about["features"], len(about["fields"]))
    # As text, since times in several zones would otherwise be moved to UTC, and so to other days.
    return gpd.read_file(path, layer=layer, datetime_as_string=True)


def _without(markers: list[Any], table: pd.DataFrame) -> pd.DataFrame:
    texts = pd.Series([str(marker) for marker in markers], dtype=str)
    for kinds, gaps in (("number", parse_numbers(texts).dropna()), (["object", "string"], texts)):
        for name in table.select_dtypes(kinds).columns if markers else ():
            table[name] = table[name].mask(table[name].isin(gaps))
    return table


def _with_crs(table: gpd.GeoDataFrame, crs: str | None, subject: str) -> gpd.GeoDataFrame:
    if crs is not None:
        table = table.set_crs(parse_crs(crs), allow_override=True)
    if table.crs is None:
        raise InputError(f"{subject} does not say what CRS it is in. Give `crs`.", "crs")
    west, south, east, north = table.total_bounds
    if table.crs.is_geographic and max(-south, north) > 90.001:
        hint = "They look swapped: save it with x as the longitude."
        if max(-west, east) > 90 or max(-south, north) > 360:
            hint = "Give its true `crs`."
        message = f"{subject} is in degrees, but its y runs from {south:g} to {north:g}."
        raise InputError(f"{message} {hint}", "crs")
    return table
