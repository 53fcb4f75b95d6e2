"""Finding a table's columns, and computing with them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError, abridge, suggest
from reefgrid.expressions import Expression
from reefgrid.io.tables.numbers import MISSING, parse_numbers
from reefgrid.tiling.operation import is_table

_DEGREES: tuple[str, ...] = (
    "",
    "degrees",
    "deg",
    "dd",
    "degreeseast",
    "degreesnorth",
    "wgs84",
    "dms",
)
_DEGREES += ("decimaldegrees", "n", "s", "e", "w", "degreessouth", "degreeswest")
# In order of preference, in lower case and without punctuation.
USUAL_NAMES = {
    "longitude": [
        *(
            name + unit
            for name in ("longitude", "decimallongitude", "lon", "long", "lng")
            for unit in _DEGREES
        ),
        "verbatimlongitude",
    ],
    "latitude": [
        *(name + unit for name in ("latitude", "decimallatitude", "lat") for unit in _DEGREES),
        "verbatimlatitude",
    ],
    "x": ["x", "easting", "eastingm", "pointx"],
    "y": ["y", "northing", "northingm", "pointy"],
    "date": [
        "date",
        "eventdate",
        "surveydate",
        "sampledate",
        "obsdate",
        "datetime",
        "timestamp",
        "timeutc",
        "time",
    ],
    "year": ["year", "dateyear", "surveyyear", "obsyear", "yr"],
    "month": ["month", "datemonth", "surveymonth"],
    "day": ["day", "dateday", "surveyday"],
}


def as_table(value: Any, argument: str) -> pd.DataFrame:
    if not is_table(value):
        message = f"`{argument}` must be a table (a DataFrame), not {type(value).__name__}."
        raise InputError(f"{message} Open files with open_table().", argument)
    return value


def usual_column(table: pd.DataFrame, role: str, argument: str, subject: str) -> str | None:
    """The column under the most usual name for a role."""
    plain = {name: re.sub("[^a-z0-9]", "", str(name).lower()) for name in table.columns}
    for usual in USUAL_NAMES[role]:
        found = [name for name in plain if plain[name] == usual]
        if len(found) > 1:
            raise InputError(
                f"{subject} has columns {abridge(found)}. Give `{argument}`.", argument
            )
        if found:
            return str(found[0])
    return None


def require_columns(
    table: pd.DataFrame, names: str | Sequence[str], argument: str, subject: str = "The table"
) -> list[str]:
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in names:
        if name not in table.columns:
            hint = suggest(name, table.columns)
            raise InputError(f"{subject} has no column '{name}'. {hint}", argument)
    return names


def with_columns(table: Any, columns: Mapping[str, Any]) -> Any:
    """As `assign`, but the table takes over the new arrays instead of copying them."""
    return table.assign(**{k: pd.Series(x, table.index, copy=False) for k, x in columns.items()})


def first_rows(codes: Any) -> Any:
    """Where each code first appears, given that they run from 0 and skip none."""
    firsts = np.full(codes.max(initial=-1) + 1, codes.size)
    np.minimum.at(firsts, codes, np.arange(codes.size))
    return firsts


def as_text(column: pd.Series) -> pd.Series:
    """Stripped text, empty for gaps, and without the .0 that a gap forces on whole numbers."""
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    text = column.astype(str).where(column.notna(), "").str.strip()
    return text.mask(text.str.lower().isin(MISSING), "")


def unreadable(text: pd.Series, wrong: pd.Series, subject: str) -> str:
    """The start of a message about the first wrong value. Opening a file indexes rows by line."""
    number = wrong.idxmax() if text.index.name in ("line", "row") else wrong.to_numpy().argmax() + 1
    place = f"on line {number}" if text.index.name == "line" else f"in row {number}"
    return f"{subject} has '{text[wrong].iloc[0]}' {place} of column '{text.name}'"


def numeric_column(table: pd.DataFrame, name: str, argument: str) -> Any:
    """A column as float64, with NaN for gaps."""
    column = table[require_columns(table, name, argument)[0]]
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    text = as_text(column)
    numbers = parse_numbers(text).fillna(text.str.lower().map({"true": 1.0, "false": 0.0}))
    if (wrong := numbers.isna() & (text != "")).any():
        raise InputError(
            f"{unreadable(text, wrong, 'The table')}, which must hold numbers. If that marks a "
            "gap, list it in `nodata`.",
            argument,
        )
    return numbers.to_numpy(float)


def evaluate(table: pd.DataFrame, text: str, argument: str) -> Any:
    """An expression's value in each row. Dates take part as ISO text."""
    expression, values = Expression(text, table.columns, argument, settles_gaps=True), {}
    for name in expression.names:
        column, texts = table[name], expression.texts_compared_with(name)
        if pd.api.types.is_datetime64_any_dtype(column):
            codes, days = pd.factorize(column, use_na_sentinel=False)
            column = pd.Series(days.strftime("%Y-%m-%d").to_numpy(object)[codes], dtype=object)
            for other in (x for x in texts if not re.fullmatch(r"\d{4}-\d\d-\d\d", x)):
                message = f"Compare the dates in '{name}' with one such as '2016-03-26'"
                raise InputError(f"{message}, not '{other}'; or use year({name}).", argument)
        if not pd.api.types.is_numeric_dtype(column):
            values[name] = column.to_numpy(object, na_value=np.nan)
        elif texts and column.isna().all():
            values[name] = np.full(len(table), np.nan, object)
        else:  # Widened, a float32 0.1 would be above 0.1.
            values[name] = column.to_numpy("f4" if column.dtype == "f4" else "f8", na_value=np.nan)
    try:
        result = expression.evaluate(values)
    except InputError:
        # Text such as 03 or TRUE is a number where one is needed. If it is not, this says which.
        for name in expression.names:
            if table[name].dtype.kind == "O" and not expression.texts_compared_with(name):
                values[name] = numeric_column(table, name, argument)
        result = expression.evaluate(values)
    return np.broadcast_to(result, len(table)).copy()
