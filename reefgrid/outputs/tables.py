"""Tables as CSV files and GeoPackages."""

from pathlib import Path
from typing import Any

import pandas as pd

from reefgrid.errors import InputError
from reefgrid.io.files import published

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_table(table: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() != ".gpkg":
        return
    seen: dict[str, str] = {}
    for name in map(str, table.columns):
        if (twin := seen.setdefault(name.lower(), name)) != name:
            message = f"A GeoPackage cannot tell the columns '{twin}' and '{name}' apart."
            raise InputError(f"{message} Rename one, or write a .csv.", "path")


def write_table(table: pd.DataFrame, path: Path) -> None:
    with published(path) as partial:
        if path.suffix.lower() == ".gpkg":
            _write_geopackage(table, partial, path.stem)
        else:
            _for_spreadsheets(table).to_csv(partial, index=False, encoding="utf-8")


def _write_geopackage(table: pd.DataFrame, path: Path, layer: str) -> None:
    import pyogrio

    # The format's own two columns must not take over any of the user's.
    taken = {str(name).lower() for name in table.columns}
    options = {"FID": "fid", "GEOMETRY_NAME": "geom"}
    for key in options:
        while options[key] in taken:
            options[key] += "_"
    try:
        pyogrio.write_dataframe(table, path, layer=layer, driver="GPKG", layer_options=options)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(str(error)) from error


def _as_text(value: Any) -> Any:
    """An apostrophe stops a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _for_spreadsheets(table: Any) -> pd.DataFrame:
    plain = pd.DataFrame(table, copy=True)
    if shapes := getattr(table, "active_geometry_name", None):
        geometry = table.geometry
        plain = plain.drop(columns=shapes)
        if set(geometry.geom_type.dropna()) - {"Point"}:
            plain[shapes] = geometry.to_wkt()
        elif not any(plain[name].equals(geometry.x) for name in plain.select_dtypes("float")):
            names = (
                ("longitude", "latitude") if geometry.crs and geometry.crs.is_geographic else "xy"
            )
            for name, values in zip(names, (geometry.x, geometry.y), strict=True):
                plain[f"point_{name}" if name in plain else name] = values
    for name in plain.select_dtypes(["object", "string", "category"]):
        plain[name] = plain[name].map(_as_text)
    return plain.rename(columns=_as_text)
