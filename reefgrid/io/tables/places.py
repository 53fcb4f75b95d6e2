"""Surveys' places, from columns of coordinates."""

import logging
import re
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from reefgrid.errors import InputError, abridge
from reefgrid.grid.grid import LONGITUDE_LATITUDE, parse_crs
from reefgrid.io.tables.columns import (
    as_text,
    numeric_column,
    require_columns,
    unreadable,
    usual_column,
    with_columns,
)
from reefgrid.io.tables.numbers import parse_numbers
from reefgrid.io.tables.points import points_at

logger = logging.getLogger(__name__)

_PART = r"(\d+(?:[.,]\d+)?)"
_SEXAGESIMAL = re.compile(
    rf"([NSEW]?)\s*([-+\u2212]?){_PART}\s*[°º˚D:]?\s*"
    rf"(?:(?<![\d.,]){_PART}\s*['\u2032\u2019:]?\s*(?:(?<![\d.,]){_PART}\s*[\"'\u2033\u201d\u2019]*)?)?\s*([NSEW]?)"
)
_HEMISPHERES = {"x": "EW", "y": "NS"}
# With more impossible places than this, the fault is in the columns and not in a few rows.
_MOST_STRAYS = 0.1


def coordinate_columns(table: pd.DataFrame, projected: bool, subject: str) -> tuple[Any, Any]:
    """The usual x and y columns. Longitude and latitude do not serve a projected CRS."""
    for roles in [("longitude", "latitude"), ("x", "y")][projected:]:
        x, y = (
            usual_column(table, role, key, subject) for role, key in zip(roles, "xy", strict=True)
        )
        if x and y:
            return x, y
    return None, None


def with_points(
    table: pd.DataFrame, x: str | None, y: str | None, crs: str | None, subject: str
) -> pd.DataFrame:
    """The table with a point for each row that has coordinates, or as it is if it has none."""
    reference, known = parse_crs(crs or LONGITUDE_LATITUDE), table.attrs
    if isinstance(table, gpd.GeoDataFrame):
        table = table.drop(columns=table.geometry.name)
    usual = (x, y) if x and y else coordinate_columns(table, reference.is_projected, subject)
    names = {"x": x or usual[0], "y": y or usual[1]}
    for key, name in names.items():
        if name is None and (x or y or crs):
            raise InputError(
                f"Give `{key}`: the column of {subject} that is in {reference.name}.", key
            )
        if name is None:
            return table
        require_columns(table, name, key, subject)
    xs, ys = (_signed(table, name, key, subject) for key, name in names.items())
    placed = ~np.isnan(xs + ys)
    if reference.is_geographic:
        # The names may be what is swapped, but only a longitude past 90 can show that.
        if usual_column(table[[names["x"]]], "latitude", "x", subject) and not (abs(xs) > 90).any():
            raise InputError(f"`x` is '{x}'. x and y look swapped: x is the longitude.", "x")
        placed &= ~_impossible(table, xs, ys, names, subject)
    points = points_at(xs, ys, reference, placed)
    table = with_columns(table, {names["x"]: xs, names["y"]: ys})
    result = gpd.GeoDataFrame(
        table.rename(columns={"geometry": "geometry_text"}), geometry=points, copy=False
    )
    result.attrs = known | {"coordinates": list(names.values())}
    return result


def _signed(table: pd.DataFrame, name: str, axis: str, subject: str) -> Any:
    """Coordinates, with any minutes, seconds or hemisphere that stand apart from them."""
    values = _coordinates(table[name], axis, subject)
    if name in table.attrs.get("coordinates", ()):  # They have been put together already.
        return values
    stem, letters = name.lower()[:3], _HEMISPHERES[axis]
    others = {x: re.sub("[^a-z]", "", str(x).lower()) for x in table.columns if x != name}
    size, is_negative = np.abs(values), np.signbit(values)
    if not (size > np.floor(size)).any():
        for part, divisor in (("min(utes?|s)?", 60), ("sec(onds?|s)?", 3600)):
            for other in (
                x for x, plain in others.items() if re.fullmatch(f"{stem}.*{part}", plain)
            ):
                size = size + np.nan_to_num(numeric_column(table, other, axis)) / divisor
    for other, plain in others.items():
        if plain.startswith((stem, "hemi")) or plain == letters.lower():
            text = as_text(table[other]).str.upper()
            if (text != "").any() and text.isin(["", *letters]).all():
                is_negative |= (text == letters[1]).to_numpy()
    label = f"{name} {table.attrs.get('units', {}).get(name, '')}"
    word = {"x": "w(est)?", "y": "s(outh)?"}[axis]
    if re.search(rf"[°º(_ ]{word}\b", label, re.IGNORECASE) and not is_negative.any():
        return -size
    return np.where(is_negative, -size, size)


def _coordinates(column: pd.Series, axis: str, subject: str) -> Any:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    text = as_text(column)
    values = parse_numbers(text.where(~text.str.contains(r"[\s,']"), ""))
    written_out = values.isna() & (text != "")
    values[written_out] = [_degrees(each, axis) for each in text[written_out]]
    if (wrong := values.isna() & written_out).any():
        hint = "If that marks a gap, list it in `nodata`."
        if not np.isnan(_degrees(text[wrong].iloc[0], "y" if axis == "x" else "x")):
            hint = "x and y look swapped: exchange them."
        raise InputError(
            f"{unreadable(text, wrong, subject)}, which must hold numbers, or degrees, minutes and "
            f"seconds. {hint}",
            axis,
        )
    return values.to_numpy(float)


def _degrees(text: str, axis: str) -> float:
    """From such as 14°40'30"S, S 14 40.5 or -14:40:30. NaN if it is not that."""
    if not (match := _SEXAGESIMAL.fullmatch(text.upper())):
        return np.nan
    before, sign, *written, after = match.groups()
    parts = [float(part.replace(",", ".")) for part in written if part]
    hemisphere, is_negative = before + after, sign not in ("", "+")
    if len(hemisphere) > 1 or hemisphere not in _HEMISPHERES[axis]:
        return np.nan
    if any(part >= 60 for part in parts[1:]) or any(part % 1 for part in parts[:-1]):
        return np.nan
    if is_negative and hemisphere in ("N", "E"):
        return np.nan
    size = sum(part / 60**index for index, part in enumerate(parts))
    return -size if is_negative or hemisphere in ("S", "W") else size


def _impossible(table: pd.DataFrame, xs: Any, ys: Any, names: dict[str, Any], subject: str) -> Any:
    """The few rows that are nowhere on Earth. Many, or a table that is swapped, are refused."""
    placed = ~np.isnan(xs + ys)
    wrong = placed & ((abs(ys) > 90) | (abs(xs) > 360))
    if not wrong.any():
        return wrong
    fits_swapped = (abs(xs) <= 90) & (abs(ys) <= 360)
    rows = table.index[wrong] if table.index.name == "line" else np.flatnonzero(wrong) + 1
    problem = (
        f"{subject} has impossible places, such as {names['x']} {xs[wrong][0]:g} with "
        f"{names['y']} {ys[wrong][0]:g}, in {table.index.name or 'row'} {abridge(rows)}."
    )
    if fits_swapped[placed].all():
        raise InputError(f"{problem} They look swapped: exchange `x` and `y`.", "x")
    swapped = " They look swapped." * bool(fits_swapped[wrong].all())
    if wrong.sum() > _MOST_STRAYS * placed.sum():
        raise InputError(
            f"{problem}{swapped} Mend them, list them in `nodata`, or give `crs`.", "x"
        )
    logger.warning("%s%s Those %d rows are left without a place.", problem, swapped, wrong.sum())
    return wrong
