"""Surveys' dates: days, or just months or years, in one column or three."""

import datetime
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from reefgrid.errors import InputError
from reefgrid.grid.periods import MONTH_NAMES, parse_period, period_bounds
from reefgrid.io.tables.columns import (
    as_text,
    first_rows,
    require_columns,
    unreadable,
    usual_column,
)
from reefgrid_kernels.jit import Array

_CLOCK = r"[T ,]+\d\d?:\d\d[^/]*|(?<=\d)T\d+[^/]*"
_INTERVAL = r"^(\d{4}-\d\d(?:-\d\d)?)/(\d{4}-\d\d(?:-\d\d)?)$"
_YEAR_FIRST = r"^(?P<year>\d{4})(?:(?:[-/ ]|\.(?=.*\.))(?P<month>\w+)(?:[-/. ](?P<day>\d\d?))?)?$"
_EIGHT_DIGITS = r"^(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)$"
_NAMED_MONTH = r"(?P<month>[A-Za-z]{3,9})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DAY_THEN_NAME = rf"^(?:{_DAY}[-/. ]*)?{_NAMED_MONTH}[-/, ]*(?P<year>\d{{4}})$"
_NAME_THEN_DAY = rf"^{_NAMED_MONTH}[-/ ]{_DAY}[-/, ]+(?P<year>\d{{4}})$"
_YEAR_LAST = r"^(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4})$"
_MONTHS = {
    spelling: f"{number:02}"
    for number, name in enumerate(map(str.lower, MONTH_NAMES), 1)
    for spelling in (name, name[:3], name[:4], str(number), f"{number:02}")
}


def with_dates(
    table: pd.DataFrame, time: str | Sequence[str] | None, date_format: str | None, subject: str
) -> tuple[pd.DataFrame, str | None]:
    """The table with its dates understood, and the column that holds them.

    Days become datetimes. A column that holds months or years stays as ISO text or numbers.
    """
    names = (
        _usual_columns(table, subject)
        if time is None
        else require_columns(table, time, "time", subject)
    )
    if not names or len(names) > 3:
        if date_format or names:
            raise InputError(
                f"Give `time` for {subject}: its date column, or year, month and day.", "time"
            )
        return table, None
    name, column = names[0], table[names[0]]
    if len(names) > 1:
        name = next(each for each in ("date", "survey_date", "_".join(names)) if each not in table)
        parts = [as_text(table[each]) for each in names]
        column = parts[0].str.cat(parts[1:], "-").rename("-".join(names))
        column = column.str.replace(r"^-.*|--.*|-$", "", regex=True)  # As far as it is known.
    if pd.api.types.is_datetime64_any_dtype(column):
        return table.assign(**{name: column.dt.tz_localize(None)}), name
    codes, _ = pd.factorize(column, use_na_sentinel=False)
    rows = first_rows(codes)
    firsts = (
        column.iloc[rows]
        if column.index.name == "line"
        else column.iloc[rows].set_axis(pd.Index(rows + 1, name="row"))
    )
    labels = _labels(as_text(firsts), date_format, subject)
    lengths = set(labels.dropna().str.len())
    if lengths <= {10}:
        labels = pd.to_datetime(labels, format="%Y-%m-%d").astype("M8[us]")
    if not (lengths == {4} and pd.api.types.is_numeric_dtype(column)):
        column = labels.take(codes).set_axis(column.index)
    return table.assign(**{name: column}), name


def date_spans(column: pd.Series) -> tuple[Array, Array]:
    """The first day of each date that `with_dates` understood, and the day after its last."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return period_bounds(column.to_numpy().astype("M8[D]"), "day")
    codes, labels = pd.factorize(as_text(column))
    spans = np.full((len(labels), 2), np.datetime64("NaT", "D"))
    for span, period in zip(spans, map(parse_period, labels), strict=True):
        if period:
            span[:] = np.ravel(period_bounds(np.array([period[0]]), period[1]))
    return spans[codes, 0], spans[codes, 1]


def _usual_columns(table: pd.DataFrame, subject: str) -> list[str]:
    date = usual_column(table, "date", "time", subject)
    if date is not None:
        text = as_text(table[date][:200])
        # Beside a year and a month, a column called date may hold the day.
        if text.str.fullmatch(r"\d{0,2}").all() and (text != "").any():
            parts = [usual_column(table, role, "time", subject) for role in ("year", "month")]
            if parts[0] and parts[1] and "date" in date.lower():
                return [parts[0], parts[1], date]
        # A column called time often holds the time of day, or a duration.
        if "date" in date.lower() or text.str.contains(r"\d{4}[-/]\d|\d[-/.]\d+[-/.]\d{4}").any():
            return [date]
    names: list[str] = []
    for role in ("year", "month", "day"):
        name = usual_column(table, role, "time", subject)
        if name is None or (
            role == "year" and not as_text(table[name]).str.fullmatch(r"(\d{4})?").all()
        ):
            break
        names.append(name)
    return names


def _labels(text: pd.Series, date_format: str | None, subject: str) -> pd.Series:
    """ISO days, months and years, as they were written, whatever time or zone follows them."""
    days = text if date_format else text.str.replace(_CLOCK, "", regex=True)
    distinct = pd.Series(days.unique(), dtype=str)
    if date_format is not None:
        # A workbook's true dates may stand among typed ones.
        as_iso = distinct.str.extract(r"^(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?:T.*)?$")
        labels = _by_format(distinct, date_format)
        labels = labels.fillna(_from_parts(as_iso)) if labels.notna().any() else labels
    else:
        labels = _either_way_round(distinct, str(text.name), subject)
        for pattern in (_YEAR_FIRST, _EIGHT_DIGITS, _DAY_THEN_NAME, _NAME_THEN_DAY):
            labels = labels.fillna(_from_parts(distinct[labels.isna()].str.extract(pattern)))
        ends = distinct[labels.isna()].str.extract(_INTERVAL).dropna()
        labels = labels.fillna(
            pd.Series(list(map(_period_holding, ends[0], ends[1], strict=True)), ends.index, object)
        )
    result = days.map(dict(zip(distinct, labels, strict=True))).astype(object)
    if (wrong := result.isna() & (text != "")).any():
        raise InputError(
            f"{unreadable(text, wrong, subject)}, which does not read as a date. Mend it, name the "
            "right column in `time`, or give a `date_format` such as '%d/%m/%y'.",
            "date_format",
        )
    return result.astype("string")


def _period_holding(start: str, end: str) -> str | None:
    """The shortest of a day, month and year that holds a Darwin Core interval."""
    shared = (start[:length] for length in (10, 7, 4) if start[:length] == end[:length])
    return next(filter(parse_period, shared), None)


def _from_parts(parts: pd.DataFrame) -> pd.Series:
    def label(year: str, month: str, day: str) -> str | None:
        number = _MONTHS.get(month.lower(), "?") if month else ""
        text = "-".join(filter(None, (year, number, day and day.zfill(2))))
        return text if year and parse_period(text) else None

    columns = (parts[key].fillna("").tolist() for key in ("year", "month", "day"))
    return pd.Series(list(map(label, *columns, strict=True)), parts.index, object)


def _either_way_round(distinct: pd.Series, name: str, subject: str) -> pd.Series:
    """Day first or month first, whichever the data allows."""
    parts = distinct.str.extract(_YEAR_LAST)
    day_first = _from_parts(parts)
    month_first = _from_parts(parts.rename(columns={"day": "month", "month": "day"}))
    if day_first.count() != month_first.count() or day_first.equals(month_first):
        return max(day_first, month_first, key=pd.Series.count)
    example = distinct[parts["year"].notna() & (day_first != month_first)].iloc[0]
    raise InputError(
        f"The dates in column '{name}' of {subject}, such as '{example}', could be day first or "
        "month first. Give `date_format`: '%d/%m/%Y' or '%m/%d/%Y'.",
        "date_format",
    )


def _by_format(distinct: pd.Series, date_format: str) -> pd.Series:
    directives = re.findall("%(.)", date_format)
    year, month, day = (bool(set(directives) & set(each)) for each in ("Yy", "mbBj", "dj"))
    unknown = set(directives) - set("YymbBdjHIMSfpzZaA")
    if not year or (day and not month) or unknown or len(set(directives)) < len(directives):
        raise InputError(
            f"`date_format` cannot be '{date_format}'. Use each of %Y (or %y), %m (or %b) and %d "
            "at most once. %M means minutes.",
            "date_format",
        )

    def label(text: str) -> str | None:
        try:
            date = datetime.datetime.strptime(text, date_format)
        except ValueError:
            return None
        return date.date().isoformat()[: 10 if day else 7 if month else 4]

    return pd.Series(list(map(label, distinct)), dtype=object)
