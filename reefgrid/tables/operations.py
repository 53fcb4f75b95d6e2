"""Choosing rows, deriving columns, and joining, stacking and summarising tables."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from reefgrid.errors import InputError, abridge, suggest
from reefgrid.grid.units import same_units
from reefgrid.io.tables.columns import (
    as_table,
    as_text,
    evaluate,
    first_rows,
    numeric_column,
    require_columns,
)
from reefgrid.io.tables.opening import rows_where
from reefgrid.io.tables.places import with_points
from reefgrid.io.tables.points import point_coordinates, points_at
from reefgrid.tiling.operation import Table, is_rehearsing, operation

logger = logging.getLogger(__name__)

_STATISTICS = {"sd": "std", "distinct": "nunique"}
_STATISTICS |= {name: name for name in ("count", "sum", "mean", "median", "min", "max", "first")}


@operation
def subset(table: Table, *, where: str) -> Table:
    """Keep the rows that pass a test. The others are counted in the log.

    Parameters
    ----------
    table
        Any table.
    where
        An expression such as `depth < 30 and year(date) == 2016`. A row with a gap in it fails.
    """
    table = as_table(table, "table")
    kept = rows_where(table, where, "subset")
    # A stand-in's rows are all kept, for later steps to tell what its columns hold.
    return _made_from((table if is_rehearsing() else kept).reset_index(drop=True), [table])


@operation
def derive(
    table: Table, *, columns: Mapping[str, str] | None = None, drop: Sequence[str] = ()
) -> Table:
    """Add, replace or drop columns. Points follow any change to their coordinate columns.

    Parameters
    ----------
    table
        Any table.
    columns
        Names mapped to expressions, such as `{celsius: kelvin - 273.15}`. Each may use those
        before it.
    drop
        Columns to leave out afterwards.
    """
    result = as_table(table, "table").copy(deep=False)
    columns = columns or {}
    for name, expression in columns.items():
        result[name] = evaluate(result, str(expression), "columns")
        for known in ("sampled", "units"):
            result.attrs.get(known, {}).pop(name, None)
    x, y = result.attrs.get("coordinates") or (None, None)
    if {x, y} & columns.keys():
        result = with_points(result, x, y, result.crs, "The table")
    return _made_from(result.drop(columns=require_columns(result, drop, "drop")), [result])


@operation
def join(
    left: Table, right: Table, *, by: Sequence[str], how: Literal["left", "inner"] = "left"
) -> Table:
    """Give each row of one table the columns of its match in another.

    Rows without a match are counted in the log. A gap in a key matches nothing.

    Parameters
    ----------
    left
        The table whose rows are kept.
    right
        The table to look up, with at most one row for each key.
    by
        The key columns, which both tables have.
    how
        `left` keeps rows without a match, and `inner` drops them.
    """
    left, right = as_table(left, "left"), as_table(right, "right")
    keys = require_columns(left, by, "by", "`left`")
    require_columns(right, keys, "by", "`right`")
    if isinstance(left, gpd.GeoDataFrame) and isinstance(right, gpd.GeoDataFrame):
        right = right.drop(columns=right.geometry.name)
    if shared := [name for name in right.columns if name in left.columns and name not in keys]:
        logger.warning(
            "Both tables have %s: those of `right` gain the ending _right.", abridge(shared)
        )
        right = right.rename(columns={name: f"{name}_right" for name in shared})
    sought, lookup = left[keys].copy(), right.dropna(subset=keys).copy()
    for key in keys:
        # One table's 7 is the other's "7", if that one also has a "7b".
        if pd.api.types.is_numeric_dtype(left[key]) != pd.api.types.is_numeric_dtype(right[key]):
            sought[key], lookup[key] = as_text(sought[key]), as_text(lookup[key])
    if (repeated := lookup.duplicated(keys)).any():
        raise InputError(
            f"`right` has several rows for {abridge(lookup[keys][repeated].iloc[0])}, which would "
            "repeat rows of `left`. Use `summarise` on it first, or add to `by`.",
            "right",
        )
    found = sought.merge(pd.DataFrame(lookup), "left", keys, indicator="_matched")
    matched = found.pop("_matched") == "both"
    result = pd.concat([left.reset_index(drop=True), found.drop(columns=keys)], axis=1)
    if isinstance(right, gpd.GeoDataFrame):
        result = gpd.GeoDataFrame(result, geometry=right.geometry.name, crs=right.crs)
    if not matched.all():
        example = abridge(sought[~matched.to_numpy()].iloc[0])
        fate = "dropped" if how == "inner" else "kept with gaps"
        message = "%d of %d rows have no match, such as %s: %s."
        logger.warning(message, (~matched).sum(), len(left), example, fate)
    result = result[matched].reset_index(drop=True) if how == "inner" else result
    return _made_from(result, [left, right])


@operation
def concat(tables: Sequence[Table]) -> Table:
    """Stack tables, matching columns by name. The first one's CRS and date column serve for all.

    Parameters
    ----------
    tables
        The tables. A column that some lack has gaps in their rows, and is named in the log.
    """
    parts = [as_table(table, "tables") for table in tables]
    if not parts:
        raise InputError("`tables` is empty. List at least one.", "tables")
    crs = next((part.crs for part in parts if isinstance(part, gpd.GeoDataFrame)), None)
    time = next((part.attrs["time"] for part in parts if part.attrs.get("time")), None)
    conformed = []
    for part in parts:
        if part.attrs.get("time") and time not in part:
            part = part.rename(columns={part.attrs["time"]: time})
        if isinstance(part, gpd.GeoDataFrame):
            shapes = part.geometry if part.crs == crs else part.geometry.to_crs(crs)
            part = pd.DataFrame(part).drop(columns=shapes.name).assign(geometry=shapes)
        conformed.append(part)
    names = list(dict.fromkeys(name for part in conformed for name in part))
    if partial := [name for name in names if not all(name in part for part in conformed)]:
        logger.warning(
            "Only some of the tables have %s: the other rows have gaps.", abridge(partial)
        )
    for name in names:
        units = [x for part in parts if (x := part.attrs.get("units", {}).get(name))]
        if not all(same_units(units[0], each) for each in units):
            message = f"The tables have '{name}' in {abridge(dict.fromkeys(units))}."
            raise InputError(f"{message} Convert one with `derive`.", "tables")
        holders = [part for part in conformed if name in part and part[name].notna().any()]
        if len({part[name].dtype.kind.replace("i", "f") for part in holders}) > 1:
            conformed = [x.assign(**{name: _text(x[name])}) if name in x else x for x in conformed]
    result = pd.concat(conformed, ignore_index=True)
    return _made_from(gpd.GeoDataFrame(result, crs=crs, copy=False) if crs else result, parts)


@operation
def summarise(table: Table, *, by: Sequence[str] = (), columns: Mapping[str, str]) -> Table:
    """Reduce each group of rows to one. Gaps are skipped, and rows that lack a key form a group.

    A group of points is placed at their centre.

    Parameters
    ----------
    table
        Any table.
    by
        The columns whose values make a group. Without any, the whole table is one.
    columns
        Names mapped to a statistic of an expression, such as `mean(cover)`, `sum(bleached > 10)` or
        `count()`. The statistics are count, distinct, sum, mean, median, sd, min, max and first.
    """
    table = as_table(table, "table")
    keys = require_columns(table, by, "by")
    numbers = np.zeros(len(table), int)
    if keys:
        numbers = table.groupby(keys, dropna=False).ngroup().to_numpy()
    firsts = first_rows(numbers)
    result = pd.DataFrame(table[keys]).take(firsts).reset_index(drop=True)
    # As categories, they need not be numbered again for each statistic.
    groups = pd.Categorical.from_codes(numbers, range(len(firsts)), validate=False)
    for name, text in columns.items():
        result[name] = _statistic(table, groups, text)
    if (centres := _centres(table, groups)) is not None:
        result = gpd.GeoDataFrame(result, geometry=centres)
    return _made_from(result.reset_index(drop=True), [table])


def _statistic(table: Any, groups: pd.Categorical, text: str) -> pd.Series:
    """Each group's value of a call such as `mean(cover)`."""
    call = re.fullmatch(r"\s*(\w+)\((.*)\)\s*", text, re.DOTALL)
    if call is None or call[1] not in _STATISTICS:
        hint = suggest(call[1] if call else "", _STATISTICS)
        raise InputError(f"'{text}' must be a statistic, as in mean(cover). {hint}", "columns")
    statistic = _STATISTICS[call[1]]
    inner = call[2].strip() or "1"
    values = table[inner] if inner in table else pd.Series(evaluate(table, inner, "columns"))
    is_date = values.dtype.kind == "M" and statistic in ("min", "max")
    if statistic not in ("count", "nunique", "first") and not is_date:
        values = pd.Series(numeric_column(values.to_frame(inner), inner, "columns"))
    grouped = values.groupby(groups, observed=False)
    found = grouped.sum(min_count=1) if statistic == "sum" else grouped.agg(statistic)
    return found.reset_index(drop=True)


def _centres(table: pd.DataFrame, groups: pd.Categorical) -> Any:
    """None unless the table is of points."""
    places = point_coordinates(table.geometry) if isinstance(table, gpd.GeoDataFrame) else None
    if places is None or np.isnan(places[0]).all():
        return None
    x, y = (pd.Series(each, copy=False) for each in places)
    if table.crs is not None and table.crs.is_geographic and x.max() - x.min() > 180:
        first = x.groupby(groups).transform("first")
        x = x - 360 * ((x - first) / 360).round()  # A site may straddle 180°.
    x, y = (each.groupby(groups, observed=False).mean().to_numpy() for each in (x, y))
    return points_at(x, y, table.crs)


def _text(column: pd.Series) -> pd.Series:
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.strftime("%Y-%m-%d")
    if pd.api.types.is_numeric_dtype(column):
        return as_text(column).where(column.notna())
    return column


def _made_from(result: pd.DataFrame, sources: list[pd.DataFrame]) -> pd.DataFrame:
    """Pass on what is known of the columns that remain, and which files must not be overwritten."""
    known = [source.attrs for source in sources]
    sampled = {name: how for x in reversed(known) for name, how in x.get("sampled", {}).items()}
    units = {name: unit for x in known for name, unit in x.get("units", {}).items()}
    places: list[str] = []
    if hasattr(result, "crs"):
        places = next((x["coordinates"] for x in known if x.get("coordinates")), [])
    result.attrs = {
        "time": next((x["time"] for x in known if x.get("time") and x["time"] in result), None),
        "files": sorted({file for x in known for file in x.get("files", ())}),
        "units": {name: unit for name, unit in units.items() if name in result},
        "coordinates": places if all(name in result for name in places) else [],
        "sampled": {name: how for name, how in sampled.items() if name in result},
    }
    return result
