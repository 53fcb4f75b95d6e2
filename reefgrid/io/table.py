"""Opening survey tables."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from reefgrid.errors import InputError, abridge, suggest
from reefgrid.expressions import Expression
from reefgrid.grid.grid import LONGITUDE_LATITUDE, parse_crs
from reefgrid.io.columns import MISSING, parse_dates, parse_numbers, typed
from reefgrid.io.files import require_file, user_path
from reefgrid.io.stored import reading
from reefgrid.tiling.operation import Table, operation

logger = logging.getLogger(__name__)

_USUAL_NAMES = {
    "x": (
        "longitude",
        "lon",
        "long",
        "lng",
        "decimallongitude",
        "longitudedegrees",
        "x",
        "easting",
    ),
    "y": ("latitude", "lat", "decimallatitude", "latitudedegrees", "y", "northing"),
    "time": ("date", "eventdate", "surveydate", "datetime", "time"),
}


@operation
def open_table(
    path: Path | str,
    *,
    x: str | None = None,
    y: str | None = None,
    time: str | None = None,
    date_format: str | None = None,
    crs: str | None = None,
    nodata: Sequence[str | float] = (),
    where: str | None = None,
) -> Table:
    """Open a UTF-8 CSV file or a GeoPackage as a table, with points if it has coordinates.

    A CSV column is numeric if all its values are numbers or mark a gap (empty, NA, nd and the
    like). Otherwise it stays text, as do identifiers such as 007.

    Parameters
    ----------
    path
        The file.
    x, y
        The coordinate columns, if not under usual names such as `longitude` and `lat`.
    time
        The date column, if not under a usual name such as `date`.
    date_format
        How the dates are written, such as `%d/%m/%Y`. Needed where day and month could be swapped.
    crs
        The coordinates' CRS, if they are not longitude and latitude.
    nodata
        Further values that mark a gap, such as -999.
    where
        An expression that rows must satisfy, such as `Depth_m < 30 and Exposure == "Exposed"`.
    """
    path = require_file(user_path(path))
    markers = [nodata] if isinstance(nodata, str | int | float) else list(nodata)
    with reading(path):
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            table = _read_csv(path, markers)
        else:
            table = _read_vector(path, markers)
    if time := find_column(table, "time", time, str(path)):
        table[time] = parse_dates(table[time], date_format, str(path))
    if not isinstance(table, gpd.GeoDataFrame) or x or y:
        table = with_points(table, x, y, crs, str(path))
    elif crs is not None:
        table = table.set_crs(parse_crs(crs), allow_override=True)
    if where is not None:
        keep = evaluate(table, Expression(where, table.columns, "where")) == 1
        logger.info("%s: `where` keeps %d of %d rows.", path.name, keep.sum(), len(table))
        table = table[keep].reset_index(drop=True)
    table.attrs = {"time": time, "files": [str(path.absolute())]}
    return table


def _read_csv(path: Path, markers: list[Any]) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig") as file:
        header = next((line for line in file if line.strip()), "")
    separator = max(",;\t", key=header.count)
    cells = pd.read_csv(path, sep=separator, header=None, dtype=str, keep_default_na=False)
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any(axis=0)]
    names = [name or f"column_{number + 1}" for number, name in cells.iloc[0].items()]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"{path} has more than one column '{min(repeated)}'. Rename one.", "path")
    rows = cells.iloc[1:].set_axis(names, axis=1).reset_index(drop=True)
    return pd.DataFrame({name: typed(rows[name], markers, separator != ",") for name in names})


def _read_vector(path: Path, markers: list[Any]) -> pd.DataFrame:
    layers = [name for name in gpd.list_layers(path)["name"] if name != "layer_styles"]
    if len(layers) > 1:
        raise InputError(f"{path} has the layers {abridge(layers)}. Save one by itself.", "path")
    table = gpd.read_file(path, layer=layers[0])
    numbers = parse_numbers(pd.Series(markers, dtype=str)).dropna()
    for name in table.select_dtypes("number").columns:
        if (gaps := table[name].isin(numbers)).any():
            table[name] = table[name].mask(gaps)
    return table


def find_column(table: pd.DataFrame, role: str, given: str | None, subject: str) -> str | None:
    """The column that is named, or else the one under the most usual name for its role."""
    if given is not None:
        return require_columns(table, [given], role, subject)[0]
    for usual in _USUAL_NAMES[role]:
        found = [
            name for name in table.columns if re.sub("[^a-z0-9]", "", str(name).lower()) == usual
        ]
        if len(found) > 1:
            raise InputError(f"{subject} has columns {abridge(found)}. Give `{role}`.", role)
        if found:
            return str(found[0])
    return None


def has_longitudes(table: pd.DataFrame) -> bool:
    return "lon" in (find_column(table, "x", None, "The table") or "").lower()


def require_columns(
    table: pd.DataFrame, names: Sequence[str], argument: str, subject: str = "The table"
) -> Sequence[str]:
    for name in names:
        if name not in table.columns:
            hint = suggest(name, table.columns)
            raise InputError(f"{subject} has no column '{name}'. {hint}", argument)
    return names


def numeric_column(
    table: pd.DataFrame, name: str, argument: str, subject: str = "The table"
) -> Any:
    """A column as float64, with NaN for gaps."""
    column = table[require_columns(table, [name], argument, subject)[0]]
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    text = column.astype(str).str.strip().where(column.notna(), "")
    numbers = parse_numbers(text)
    if (wrong := numbers.isna() & ~text.str.lower().isin(MISSING)).any():
        raise InputError(
            f"{subject} has '{text[wrong].iloc[0]}' in row {wrong.to_numpy().argmax() + 1} of "
            f"column '{name}', which must hold numbers. If that marks a gap, list it in `nodata`.",
            argument,
        )
    return numbers.to_numpy(float)


def evaluate(table: pd.DataFrame, expression: Expression) -> Any:
    def values(name: str) -> Any:
        column = table[name]
        if pd.api.types.is_datetime64_any_dtype(column):
            column = column.dt.strftime("%Y-%m-%d")
        if column.dtype == np.float32:  # Widened, its 0.1 would be above 0.1.
            return column.to_numpy()
        is_number = pd.api.types.is_numeric_dtype(column)
        return column.to_numpy(float if is_number else object, na_value=np.nan)

    result = expression.evaluate({name: values(name) for name in expression.names})
    return np.broadcast_to(result, len(table)).astype(float)


def with_points(
    table: pd.DataFrame, x: str | None, y: str | None, crs: str | None, subject: str
) -> pd.DataFrame:
    """The table with a point for each row that has coordinates, or as it is if none has."""
    x_name, y_name = find_column(table, "x", x, subject), find_column(table, "y", y, subject)
    if x_name is None or y_name is None:
        if x or y:
            absent = "x" if x_name is None else "y"
            raise InputError(f"Give `{absent}` as well, for {subject}.", absent)
        return table
    xs, ys = (
        numeric_column(table, x_name, "x", subject),
        numeric_column(table, y_name, "y", subject),
    )
    reference = parse_crs(crs or LONGITUDE_LATITUDE)
    placed = ~np.isnan(xs + ys)
    if reference.is_geographic and (wrong := placed & ((abs(ys) > 90) | (abs(xs) > 360))).any():
        row = int(wrong.argmax())
        swapped = (abs(xs[placed]) <= 90).all() and (abs(ys[placed]) <= 360).all()
        hint = "They look swapped: exchange `x` and `y`." if swapped else "Mend it, or give `crs`."
        raise InputError(
            f"Row {row + 1} of {subject} has {x_name} {xs[row]:g} and {y_name} {ys[row]:g}, "
            f"which are not a longitude and a latitude. {hint}",
            "x",
        )
    points = gpd.points_from_xy(xs, ys, crs=reference)
    points[~placed] = None
    return gpd.GeoDataFrame(table.assign(**{x_name: xs, y_name: ys}), geometry=points)
