"""Reading a column of text as numbers or dates, without guessing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nd", "null", "none", "-"})

_ISO_DATE = r"^(\d{4})([-/.]?)(\d\d?)\2(\d\d?)(?:[T ].*)?$"
_LOCAL_DATE = r"^(\d\d?)([-/.])(\d\d?)\2(\d{4})(?:[T ].*)?$"


def parse_numbers(text: pd.Series) -> pd.Series:
    """float64, with NaN for whatever is not a finite number."""
    is_number = text.str.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
    numbers = text.where(is_number).astype(float)
    return numbers.where(np.isfinite(numbers))


def typed(text: pd.Series, markers: Sequence[Any], decimal_comma: bool) -> pd.Series:
    """Numbers if every value is one or a gap. Otherwise text, in which NA is just a name."""
    codes, uniques = pd.factorize(text)
    distinct = pd.Series(uniques, dtype=str)
    spelled = distinct
    if decimal_comma and not distinct.str.contains(".", regex=False).any():
        spelled = distinct.str.replace(",", ".")
    numbers = parse_numbers(spelled)
    marker_text = pd.Series([str(marker) for marker in markers], dtype=str)
    marked = distinct.isin(marker_text) | numbers.isin(parse_numbers(marker_text).dropna())
    gaps = marked | distinct.str.lower().isin(MISSING)
    # A leading zero, or more digits than a float holds, makes an identifier.
    is_identifier = distinct.str.fullmatch(r"0\d+|\d{16,}").any()
    if is_identifier or not (gaps | numbers.notna()).all():
        return text.mask((marked | (distinct == "")).to_numpy()[codes])
    numbers = numbers.mask(gaps)
    if not gaps.any() and distinct.str.fullmatch(r"[-+]?\d+").all():
        numbers = numbers.astype("int64")
    return pd.Series(numbers.to_numpy()[codes], text.index)


def parse_dates(column: pd.Series, date_format: str | None, subject: str) -> pd.Series:
    """Calendar days as they were written, whatever time or zone follows them."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.tz_localize(None)
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    text = column.astype(str).where(column.notna(), "").str.strip()
    present = ~text.str.lower().isin(MISSING)
    if date_format is not None:
        dates = pd.to_datetime(text, format=date_format, errors="coerce").dt.tz_localize(None)
    else:
        dates = _from_parts(text.str.extract(_ISO_DATE), 0, 2, 3)
        dates = dates.fillna(_local_dates(text, subject))
    if (wrong := present & dates.isna()).any():
        raise InputError(
            f"{subject} has '{text[wrong].iloc[0]}' in row {wrong.to_numpy().argmax() + 1} of "
            f"column '{column.name}', which does not read as a date. Mend it, name the right "
            "column in `time`, or give a `date_format` such as '%d/%m/%Y'.",
            "date_format",
        )
    return dates


def _from_parts(parts: pd.DataFrame, year: int, month: int, day: int) -> pd.Series:
    padded = parts[year] + "-" + parts[month].str.zfill(2) + "-" + parts[day].str.zfill(2)
    # Without separators, only eight digits say where the month ends.
    complete = (parts[1] != "") | (parts[month].str.len() + parts[day].str.len() == 4)
    return pd.to_datetime(padded.where(complete), format="%Y-%m-%d", errors="coerce").astype(
        "M8[us]"
    )


def _local_dates(text: pd.Series, subject: str) -> pd.Series:
    """Day first or month first, whichever the data allows."""
    parts = text.str.extract(_LOCAL_DATE)
    day_first, month_first = _from_parts(parts, 3, 2, 0), _from_parts(parts, 3, 0, 2)
    if day_first.count() != month_first.count() or day_first.equals(month_first):
        return max(day_first, month_first, key=pd.Series.count)
    example = text[parts[0].notna() & (day_first != month_first)].iloc[0]
    raise InputError(
        f"The dates in column '{text.name}' of {subject}, such as '{example}', could be day first "
        "or month first. Give `date_format`: '%d/%m/%Y' or '%m/%d/%Y'.",
        "date_format",
    )
