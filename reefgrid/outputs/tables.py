"""Tables as files, in which text stays text."""

import importlib
import io
from pathlib import Path
from typing import Any

import pandas as pd

from reefgrid.errors import InputError, needs_extra
from reefgrid.grid.grid import LONGITUDE_LATITUDE
from reefgrid.io.tables.points import point_coordinates
from reefgrid.io.tables.room import require_room_for_workbook
from reefgrid.locations import Location
from reefgrid.outputs.delimited import write_csv

_WORKSHEET_ROWS = 2**20
_PLAIN_TYPES = {"geometry", "str", "bool", "int64", "float32", "float64", "datetime64[us]"}


def check_table(table: pd.DataFrame, path: Location) -> None:
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        with needs_extra("tables", "Writing .xlsx"):
            importlib.import_module("xlsxwriter")
    if suffix == ".geojson" and getattr(table, "crs", None) is None:
        raise InputError(
            "GeoJSON needs shapes and a CRS, which this table lacks. Write a .csv.", "path"
        )
    if suffix == ".xlsx" and len(table) >= _WORKSHEET_ROWS:
        raise InputError(f"A worksheet holds {_WORKSHEET_ROWS} rows. Write a .csv.", "path")
    if suffix == ".xlsx":
        require_room_for_workbook(table.size)
    if suffix != ".gpkg":
        return
    seen: dict[str, str] = {}
    for name in map(str, table.columns):
        if (twin := seen.setdefault(name.lower(), name)) != name:
            message = f"A GeoPackage cannot tell the columns '{twin}' and '{name}' apart."
            raise InputError(f"{message} Rename one, or write a .csv.", "path")


def write_table(table: pd.DataFrame, path: Path, layer: str) -> None:
    """Write straight to `path`, which the caller publishes."""
    match path.suffix.lower():
        case ".csv":
            write_csv(_with_coordinates(table), path)
        case ".txt":
            plain = _with_coordinates(table)
            text = str(plain.iloc[0, 0]) if plain.shape == (1, 1) else plain.to_string(index=False)
            path.write_text(f"{text}\n", encoding="utf-8")
        case ".xlsx":
            path.write_bytes(_workbook(table))
        case ".parquet":
            plain = table.copy()
            plain.attrs = {}  # They name the user's folders.
            plain.to_parquet(path, index=False)
        case ".geojson":
            path.write_bytes(_vector(table.to_crs(LONGITUDE_LATITUDE), layer, "GeoJSON"))
        case _:
            path.write_bytes(_vector(table, layer, "GPKG"))


def _workbook(table: pd.DataFrame) -> memoryview:
    content, options = io.BytesIO(), {"options": {"in_memory": True}}
    with pd.ExcelWriter(content, engine="xlsxwriter", engine_kwargs=options) as book:
        sheet = book.book.add_worksheet("table")
        # Every string is stored as one, so none needs marking.
        sheet.add_write_handler(str, lambda _, *cell: sheet.write_string(*cell) if cell[2] else 0)
        _with_coordinates(table).to_excel(book, sheet_name="table", index=False)
    return content.getbuffer()


def _vector(table: pd.DataFrame, layer: str, driver: str) -> memoryview:
    """In memory, since GDAL does not report a disk that fills as it closes a file."""
    import pyogrio

    # The format's own two columns must not take over any of the user's.
    taken = {str(name).lower() for name in table.columns}
    options = {"FID": "fid", "GEOMETRY_NAME": "geom"} if driver == "GPKG" else {}
    for key in options:
        while options[key] in taken:
            options[key] += "_"
    # Arrow is twice as quick, but recasts other types, and in GeoJSON loses columns.
    is_plain = driver == "GPKG" and all(str(dtype) in _PLAIN_TYPES for dtype in table.dtypes)
    content = io.BytesIO()
    try:
        pyogrio.write_dataframe(
            table, content, layer=layer, driver=driver, layer_options=options, use_arrow=is_plain
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(str(error)) from error
    return content.getbuffer()


def _with_coordinates(table: Any) -> pd.DataFrame:
    if not (shapes := getattr(table, "active_geometry_name", None)):
        return pd.DataFrame(table)
    plain, geometry = pd.DataFrame(table).drop(columns=shapes), table.geometry
    if (places := point_coordinates(geometry)) is None:
        plain[shapes] = geometry.to_wkt()
        return plain
    x = pd.Series(places[0], plain.index)
    if not any(plain[name].equals(x) for name in plain.select_dtypes("float")):
        names = ("longitude", "latitude") if geometry.crs and geometry.crs.is_geographic else "xy"
        for name, values in zip(names, places, strict=True):
            plain[f"point_{name}" if name in plain else name] = values
    return plain
